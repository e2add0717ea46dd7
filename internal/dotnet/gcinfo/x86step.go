package gcinfo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

const (
	maxInstructionLength = 15
	// An ebp frame begins with push ebp, of one byte, and mov ebp, esp, of two. Every push has one byte.
	afterPushEBP = 1
	afterSetEBP  = 3
	// A double-aligned one goes on with and esp, -8.
	afterAlign = 6

	ret = 0xc3
)

var errNotX86 = errors.New("only x86's GC info describes the frame")

// Depth returns where the word after the return address is, at an offset in the body of an x86 method: at
// base plus distance. base is NoRegister in a prolog or an epilog, where the instructions have the say.
func (i *Info) Depth(offset uint32) (base backtrace.Register, distance int64, err error) {
	m, ok := i.tables.(*x86Method)
	if !ok || !m.inBody(offset) {
		return backtrace.NoRegister, 0, nil
	}
	if m.Kind != ESPFrame {
		return ebp, 2 * x86Word, nil
	}
	_, state, err := m.stateAt(offset, offset)
	if err != nil {
		return backtrace.NoRegister, 0, damaged(err)
	}
	return esp, int64(m.fixedSize()) + int64(state.depth+1)*x86Word, nil
}

// Step returns the registers of the caller of an x86 method that starts at start: the callee-saved ones
// that are known, PC, and SP as it is once the method has popped its arguments. In a prolog or an epilog it
// reads the method's code from m.
//
// On Windows before version 4 handlers are no funclets. They run on the method's ebp, and so lead to its caller.
func (i *Info) Step(start backtrace.Address, pc backtrace.PC, registers backtrace.Registers, m backtrace.Memory) (backtrace.Registers, error) {
	u, err := i.unwinder(start, pc, registers, m)
	if err != nil {
		return backtrace.Registers{}, err
	}
	switch {
	case u.inEpilog(u.offset):
		u.finishEpilog(pc.Address())
	case u.Kind == ESPFrame:
		u.undoESPFrame(start)
	default:
		u.undoEBPFrame()
	}
	if i.VarArgs {
		return u.leave(0)
	}
	return u.leave(u.Arguments)
}

// StepFunclet is Step for a pc in the funclet that starts at funclet. A funclet has its parent's ebp, and
// saves no register.
func (i *Info) StepFunclet(start, funclet backtrace.Address, pc backtrace.PC, registers backtrace.Registers, m backtrace.Memory) (backtrace.Registers, error) {
	u, err := i.unwinder(start, pc, registers, m)
	if err != nil {
		return backtrace.Registers{}, err
	}
	if atReturn := pc.Interrupted() && bytes.HasPrefix(u.code(pc.Address()), []byte{ret}); !atReturn && pc.Address() != funclet {
		u.skipPushed()
		// On Linux the prolog is sub esp, 12, which keeps the stack aligned. On Windows there is none.
		if bytes.HasPrefix(u.code(funclet), []byte{0x83, 0xec, 12}) {
			u.skip(12)
		}
	}
	for _, register := range []backtrace.Register{ebx, esi, edi} {
		u.registers.Forget(register)
	}
	return u.leave(0)
}

// x86Unwinder turns a frame's registers into its caller's. It remembers its first failure.
type x86Unwinder struct {
	*x86Method
	memory    backtrace.Memory
	registers backtrace.Registers
	offset    uint32
	err       error
}

func (i *Info) unwinder(start backtrace.Address, pc backtrace.PC, registers backtrace.Registers, m backtrace.Memory) (*x86Unwinder, error) {
	method, ok := i.tables.(*x86Method)
	if !ok {
		return nil, errNotX86
	}
	if pc.Lookup()-start >= backtrace.Address(i.CodeLength) {
		return nil, fmt.Errorf("%v is not in the method at %v", pc.Address(), start)
	}
	return &x86Unwinder{x86Method: method, memory: m, registers: registers, offset: uint32(pc.Address() - start)}, nil
}

func (u *x86Unwinder) fail(err error) { u.err = cmp.Or(u.err, err) }

func (u *x86Unwinder) get(register backtrace.Register) backtrace.Address {
	value, known := u.registers.Get(register)
	if !known {
		u.fail(fmt.Errorf("%s is not known", backtrace.X86.RegisterName(register)))
	}
	return value
}

func (u *x86Unwinder) setSP(sp backtrace.Address) { u.registers.Set(esp, sp&0xffff_ffff) }

func (u *x86Unwinder) skip(size uint32) { u.setSP(u.get(esp).Add(int64(size))) }

func (u *x86Unwinder) skipPushed() {
	_, state, err := u.stateAt(u.offset, u.offset)
	u.fail(damaged(err))
	u.skip(state.depth * x86Word)
}

// pop restores a register, or makes it unknown and says why.
func (u *x86Unwinder) pop(register backtrace.Register) error {
	value, err := memory.Word(u.memory, backtrace.X86, u.get(esp))
	if u.registers.Set(register, value); err != nil {
		u.registers.Forget(register)
	}
	u.skip(x86Word)
	return err
}

// popSaved restores those of the saved registers that a prolog has pushed after so many bytes of pushes.
func (u *x86Unwinder) popSaved(pushes uint32) {
	for n := min(pushes, uint32(len(u.Saved))); n > 0; n-- {
		_ = u.pop(u.Saved[n-1]) // the caller can be found without it
	}
}

func (u *x86Unwinder) leave(arguments uint32) (backtrace.Registers, error) {
	u.fail(u.pop(backtrace.X86.PC()))
	u.skip(arguments)
	if u.err != nil {
		return backtrace.Registers{}, u.err
	}
	for _, register := range []backtrace.Register{eax, ecx, edx, backtrace.Status} {
		u.registers.Forget(register)
	}
	return u.registers, nil
}

func (u *x86Unwinder) undoEBPFrame() {
	if u.offset < afterSetEBP {
		if u.offset >= afterPushEBP {
			_ = u.pop(ebp) // the caller can be found without it
		}
		return
	}
	frame := u.get(ebp)
	top, firstPush := frame, uint32(afterSetEBP)
	if u.Kind == DoubleAlignedFrame {
		top, firstPush = frame&^7, afterAlign
	}
	pushes := min(max(u.offset, firstPush)-firstPush, uint32(len(u.Saved)))
	u.setSP(top.Add(-int64(pushes) * x86Word))
	u.popSaved(pushes)
	u.setSP(frame)
	_ = u.pop(ebp) // the caller can be found without it
}

func (u *x86Unwinder) undoESPFrame(start backtrace.Address) {
	if u.offset >= u.PrologSize {
		u.skipPushed()
		u.skip(u.Locals)
	} else {
		u.skip(u.allocated(start.Add(int64(len(u.Saved))), start.Add(int64(u.offset))))
	}
	u.popSaved(u.offset)
}

// allocated returns how much of the locals the prolog's instructions from at up to pc have made room for.
// Stack probes may come first.
func (u *x86Unwinder) allocated(at, pc backtrace.Address) uint32 {
	var size uint32
	for at < pc && size < u.Locals && u.err == nil {
		instruction := u.instruction(at)
		if instruction.Op == x86asm.PUSH {
			size += x86Word
		} else if instruction.Args[0] == x86asm.ESP {
			return u.Locals
		}
		at = at.Add(int64(instruction.Len))
	}
	return size
}

// finishEpilog runs the rest of an epilog, up to its return or its jump.
func (u *x86Unwinder) finishEpilog(at backtrace.Address) {
	for end := at.Add(int64(u.EpilogSize)); at < end && u.err == nil; {
		instruction := u.instruction(at)
		target, _ := instruction.Args[0].(x86asm.Reg)
		immediate, isImmediate := instruction.Args[1].(x86asm.Imm)
		place, _ := instruction.Args[1].(x86asm.Mem)
		switch op := instruction.Op; {
		case op == x86asm.RET, op == x86asm.JMP:
			return
		case op == x86asm.POP && target >= x86asm.EAX && target <= x86asm.EDI:
			_ = u.pop(backtrace.Register(target - x86asm.EAX)) // the caller can be found without it
		case op == x86asm.ADD && target == x86asm.ESP && isImmediate:
			u.skip(uint32(immediate))
		case op == x86asm.MOV && target == x86asm.ESP && instruction.Args[1] == x86asm.EBP:
			u.setSP(u.get(ebp))
		case op == x86asm.LEA && target == x86asm.ESP && place.Base == x86asm.EBP:
			u.setSP(u.get(ebp).Add(place.Disp))
		case op == x86asm.VZEROUPPER:
		default:
			u.fail(fmt.Errorf("the instruction at %v does not belong in an epilog", at))
		}
		at = at.Add(int64(instruction.Len))
	}
	u.fail(fmt.Errorf("the epilog does not end by %v", at))
}

func (u *x86Unwinder) code(at backtrace.Address) []byte {
	code := make([]byte, maxInstructionLength)
	code = code[:u.memory.Read(at, code)]
	if len(code) == 0 {
		u.fail(memory.AbsentError{Address: at})
	}
	return code
}

func (u *x86Unwinder) instruction(at backtrace.Address) x86asm.Inst {
	instruction, err := x86asm.Decode(u.code(at), 32)
	if err != nil {
		u.fail(fmt.Errorf("the instruction at %v: %w", at, err))
	}
	return instruction
}
