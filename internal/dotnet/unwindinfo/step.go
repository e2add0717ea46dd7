package unwindinfo

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// UnknownRegisterError reports a register that a step needs and whose value is not known.
type UnknownRegisterError struct{ Name string }

func (e UnknownRegisterError) Error() string { return "the value of " + e.Name + " is not known" }

// action is one effect of undoing an instruction.
type action struct {
	kind     actionKind
	register backtrace.Register
	amount   int64
}

type actionKind uint8

const (
	release       actionKind = iota // SP += amount
	rebase                          // SP = register - amount
	load                            // register = [SP + amount]
	loadFromFrame                   // register = [the bottom of the fixed frame + amount], on x64
)

func releasing(amount uint32) action { return action{kind: release, amount: int64(amount)} }

func rebasing(r backtrace.Register, amount int64) action {
	return action{kind: rebase, register: r, amount: amount}
}

func loading(r backtrace.Register, offset uint32) action {
	return action{kind: load, register: r, amount: int64(offset)}
}

// Step undoes the frame that stands at pc, in the runtime function whose first instruction is at start.
//
// In the result, SP and the PC register are the caller's; the PC is the raw return word, with any Thumb bit
// or signature. Saved registers are restored, or forgotten if their slots are absent; the rest are unchanged.
// The error is a memory.AbsentError when m lacks the return address, or the instructions at an interrupted
// pc on x64, and an UnknownRegisterError when registers lacks one that is needed.
//
// On x64 a jump between the hot and cold parts of a method looks like a tail call, so sameMethod, unless it is
// nil, is asked about the target of a jump that leaves this runtime function. It must say no for the method's own
// first instruction.
func (i *Info) Step(start backtrace.Address, pc backtrace.PC, registers backtrace.Registers, m backtrace.Memory,
	sameMethod func(target backtrace.Address) bool,
) (backtrace.Registers, error) {
	if i.arch == backtrace.ARM {
		start &^= 1
	}
	offset := pc.Address() - start
	if offset > backtrace.Address(i.Length) {
		return backtrace.Registers{}, fmt.Errorf("%v is outside the %d bytes of the function at %v", pc.Address(), i.Length, start)
	}
	f := frame{arch: i.arch, registers: registers, memory: m, sp: i.arch.SP(), wordSize: i.arch.WordSize(), word: new([8]byte)}
	switch i.arch {
	case backtrace.X64:
		i.stepX64(&f, start, pc, sameMethod)
	case backtrace.ARM, backtrace.ARM64:
		i.stepARM(&f, start, pc)
	default:
		f.fail(errors.New("x86 frames are undone by their GC info, not by unwind codes"))
	}
	if f.err != nil {
		return backtrace.Registers{}, f.err
	}
	return f.registers, nil
}

// Depth returns what the codes claim before the instruction at offset runs: the caller's SP is base plus
// distance. So the stack depth is a constant, which on x64 counts the return address, when base is SP.
// base is NoRegister when the codes do not tell. On x64 the answer does not hold inside an epilog.
func (i *Info) Depth(offset uint32) (base backtrace.Register, distance int64) {
	base = i.arch.SP()
	follow := func(code *Code) {
		for _, a := range code.actions {
			switch {
			case a.kind == release:
				distance += a.amount
			case a.kind == rebase && base != backtrace.NoRegister:
				base, distance = a.register, -a.amount
			}
		}
		if code.role == setsPC || code.role == cannotExecute {
			base = backtrace.NoRegister
		}
	}
	switch i.arch {
	case backtrace.X64:
		for code := range i.executedX64(offset) {
			follow(code)
		}
		distance += x64WordSize
	case backtrace.ARM, backtrace.ARM64:
		codes := i.executedARM(offset)
		if epilog := i.epilogAt(offset); epilog != nil {
			codes = epilog.remaining(offset)
		}
		for n := range codes {
			follow(&codes[n])
		}
	default:
		base = backtrace.NoRegister
	}
	return base, distance
}

// frame is the state of a step. It remembers its first failure.
type frame struct {
	arch      backtrace.Arch
	sp        backtrace.Register
	wordSize  int
	registers backtrace.Registers
	memory    backtrace.Memory
	word      *[8]byte          // one buffer for all reads, since it escapes
	bottom    backtrace.Address // what loadFromFrame counts from
	returned  bool              // a code has set the PC
	err       error
}

func (f *frame) fail(err error) { f.err = cmp.Or(f.err, err) }

func (f *frame) need(r backtrace.Register) backtrace.Address {
	value, known := f.registers.Get(r)
	if !known {
		f.fail(UnknownRegisterError{f.arch.RegisterName(r)})
	}
	return value
}

func (f *frame) undo(code *Code) {
	if code.role == cannotExecute {
		f.fail(fmt.Errorf("the unwind code %q cannot be followed", code.Text))
	}
	f.returned = f.returned || code.role == setsPC
	for _, a := range code.actions {
		f.apply(a)
	}
}

func (f *frame) apply(a action) {
	switch a.kind {
	case release:
		// An unknown SP does no harm if a later code recovers it from the frame register.
		if sp, known := f.registers.Get(f.sp); known {
			f.registers.Set(f.sp, memory.Wrap(f.arch, sp.Add(a.amount)))
		}
	case rebase:
		f.registers.Set(f.sp, memory.Wrap(f.arch, f.need(a.register).Add(-a.amount)))
	case load:
		f.restore(a.register, memory.Wrap(f.arch, f.need(f.sp).Add(a.amount)))
	case loadFromFrame:
		f.restore(a.register, f.bottom.Add(a.amount))
	}
}

func (f *frame) restore(r backtrace.Register, slot backtrace.Address) {
	if f.err != nil {
		return
	}
	switch {
	case f.memory.Read(slot, f.word[:f.wordSize]) == f.wordSize:
		f.registers.Set(r, backtrace.Address(binary.LittleEndian.Uint64(f.word[:])))
	case r == f.sp || r == f.arch.PC() || r == f.arch.LR():
		f.fail(memory.AbsentError{Address: slot})
	default:
		f.registers.Forget(r)
	}
}
