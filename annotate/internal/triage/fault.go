package triage

import (
	"cmp"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/cpu/disasm"
)

// NullPage is the end of the addresses that Linux never maps, which a null pointer with an offset leads to.
const NullPage = 64 << 10

// Fault is what is known of an instruction that raised a signal.
type Fault struct {
	Access Access
	// JumpedAway is set when the fault is in fetching the instruction, and not in running it.
	JumpedAway bool
	// AtStackEnd is set when the address is one that a push, a new frame or a stack probe would touch.
	AtStackEnd bool
	// EarlierVictim is the frame whose signal the code that faulted was handling.
	EarlierVictim int
	// NullArgument names a null pointer among the arguments that a debugger printed for the frame, "this" for choice.
	NullArgument string
}

func readFault(fail *Failure) Fault {
	fault := Fault{Access: faultingAccess(fail), JumpedAway: jumpedAway(fail), EarlierVictim: none}
	fault.AtStackEnd = isJustBelowSP(fail, fault.Access.Address)
	if !fail.Faulted || fail.FaultLost || len(fail.Frames) == 0 {
		return fault
	}
	physical := fail.Frames.Physical(fail.Start)
	i := fail.Frames.First(physical+1, func(f *callstack.Frame) bool { return f.Interrupted || f.MayBeManaged() })
	if i != none && fail.Frames[i].Interrupted && !fail.Frames[fail.Start].MayBeManaged() {
		fault.EarlierVictim = i
	}
	for _, f := range fail.Frames[fail.Start : physical+1] {
		for _, argument := range f.Arguments {
			if strings.HasPrefix(argument.Value, "0x") && strings.Trim(argument.Value[2:], "0") == "" && (fault.NullArgument == "" || argument.Name == "this") {
				fault.NullArgument = argument.Name
			}
		}
	}
	return fault
}

// InstructionAt decodes the instruction at which a frame stands, if the input has its bytes.
func (fail *Failure) InstructionAt(frame int) (disasm.Instruction, bool) {
	if frame >= len(fail.Frames) || fail.Frames[frame].PC == nil {
		return disasm.Instruction{}, false
	}
	in, err := disasm.At(fail.Process.Arch, fail.Stack.Target.Memory, fail.Frames[frame].At)
	return in, err == nil
}

// FaultPC returns the address of the instruction that faulted, where the input has it.
func (fail *Failure) FaultPC() *backtrace.Address {
	if !fail.Faulted || fail.FaultLost || len(fail.Frames) == 0 {
		return nil
	}
	return fail.Frames[fail.Start].PC
}

func jumpedAway(fail *Failure) bool {
	pc := fail.FaultPC()
	if pc == nil || fail.Signal != nil && !fail.SignalIs("SIGSEGV", "SIGBUS") {
		return false
	}
	// The kernel's log gives some frames as an offset only.
	return *pc < NullPage && fail.Frames[fail.Start].Module == "" && fail.Frames[fail.Start].Function == "" ||
		fail.SignalIs("SIGSEGV") && (fail.Signal.Access == "execute" || fail.Signal.Address != nil && *fail.Signal.Address&^1 == *pc&^1)
}

// Access is the memory operation that faulted. Any part may be unknown.
type Access struct {
	Address *backtrace.Address
	// Verb is "read", "write" or "access".
	Verb string
	// Instruction and Operand are as a disassembler has them.
	Instruction, Operand string
	// Values are those of the registers from which the address was made.
	Values backtrace.Registers
	// Alignment is what the instruction needs, or 0.
	Alignment backtrace.Address
}

func (a *Access) use(registers *backtrace.Registers, used ...backtrace.Register) {
	for _, r := range used {
		if value, known := registers.Get(r); known {
			a.Values.Set(r, value)
		}
	}
}

// faultingAccess joins what the signal says with what the instruction and the registers do.
func faultingAccess(fail *Failure) Access {
	bySignal := Access{Verb: "access"}
	if fail.Signal != nil {
		bySignal.Verb = cmp.Or(fail.Signal.Access, bySignal.Verb)
		if !fail.SignalCodeIs(backtrace.SentByKernel) {
			bySignal.Address = fail.Signal.Address
		}
	}
	if !fail.Faulted || fail.FaultLost || len(fail.Frames) == 0 {
		return bySignal
	}
	a := accessAt(fail, fail.Start, bySignal.Address)
	a.Address, a.Verb = cmp.Or(bySignal.Address, a.Address), cmp.Or(a.Verb, bySignal.Verb)
	return a
}

// accessAt returns what a frame's instruction does to memory, by its bytes or else by a pasted listing.
func accessAt(fail *Failure, frame int, fault *backtrace.Address) (a Access) {
	registers := cmp.Or(fail.Frames[frame].Registers, &backtrace.Registers{})
	in, known := fail.InstructionAt(frame)
	if !known {
		return listedAccess(fail, &fail.Frames[frame], registers)
	}
	a.Instruction = in.String()
	if operand, found := faultingOperand(in.Accesses(), registers, fault); found {
		if address, known := operand.Address(registers); known {
			a.Address = &address
		}
		if a.Verb, a.Alignment = "read", backtrace.Address(operand.Alignment); operand.Write {
			a.Verb = "write"
		}
		a.Operand = operand.String()
		a.use(registers, operand.Base, operand.Index)
	}
	return a
}

// faultingOperand returns the operand that covers the address, or the only one there is.
func faultingOperand(operands []disasm.Access, registers *backtrace.Registers, fault *backtrace.Address) (disasm.Access, bool) {
	const widest = 128 // ARM32's vpush
	for _, operand := range operands {
		address, known := operand.Address(registers)
		if known && fault != nil && *fault-address < widest || (!known || fault == nil) && len(operands) == 1 {
			return operand, true
		}
	}
	return disasm.Access{}, false
}

func isJustBelowSP(fail *Failure, address *backtrace.Address) bool {
	const probeReach = 64 << 10
	if address == nil || fail.FaultLost || len(fail.Frames) == 0 || fail.Frames[fail.Start].SP == nil || *address < NullPage {
		return false
	}
	sp := *fail.Frames[fail.Start].SP
	if *address < sp {
		return sp-*address <= probeReach
	}
	// Above the sp, only if the sp has left the stack too: otherwise this is a buffer overrun off its other end.
	region, _ := backtrace.Find(fail.Process.Regions, sp)
	return *address-sp < probeReach && fail.Can.AllRegions && !region.Write || *address/elffile.SmallestPage == sp/elffile.SmallestPage
}
