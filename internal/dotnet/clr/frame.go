package clr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Frame is one of the records that the runtime leaves on a stack where managed code meets its own.
type Frame struct {
	Address backtrace.Address
	Type    FrameType
	// Idle is set on an InlinedCallFrame whose method is not in a native call at present.
	Idle bool
	// MethodDesc is the method that is being prepared or called, or 0. It is known to be sound.
	MethodDesc backtrace.Address
	// Caller is the state of the code that entered the runtime or native code, or nil. It has the pc, with its
	// Thumb bit, SP, and such other registers as the Frame records.
	Caller *backtrace.Registers
	// Interrupted says that Caller's pc was stopped, and is not a return address.
	Interrupted bool
	// TransitionBlock is the block that Caller comes from, or 0.
	TransitionBlock backtrace.Address
	// Protected are the objects that a HelperMethodFrame keeps alive. Under Environment.FailFast, before .NET 9,
	// they are its arguments.
	Protected []backtrace.Address
}

// maxFrames bounds a thread's chain.
const maxFrames = 1 << 17

func (r *Runtime) readChain(address backtrace.Address) (frames []Frame, err error) {
	if err := r.refused[stackWalk]; err != nil {
		return nil, err
	}
	// Addresses need not ascend, since a handler may run on a stack of its own.
	for mark := backtrace.Address(0); address != r.allOnes(); {
		if len(frames) == maxFrames {
			return frames, fmt.Errorf("a thread has more than %d Frames", maxFrames)
		}
		in := r.reader()
		identity, next := in.word(address, 0), in.word(address, r.word)
		kind, isFrame := r.frameType(identity)
		switch {
		case !r.isPointer(address) || in.err == nil && !isFrame:
			return frames, DamageError{"Frame", address}
		case in.err != nil:
			return frames, in.err
		case address == mark:
			return withoutRepeats(frames), fmt.Errorf("the chain of Frames runs in a circle at %v", address)
		}
		if n := len(frames); n&(n+1) == 0 { // Brent's test: the mark moves on at each power of two
			mark = address
		}
		frames = append(frames, r.readFrame(address, kind))
		address = next
	}
	return frames, nil
}

func withoutRepeats(frames []Frame) []Frame {
	seen := map[backtrace.Address]bool{}
	return slices.DeleteFunc(frames, func(f Frame) bool {
		repeat := seen[f.Address]
		seen[f.Address] = true
		return repeat
	})
}

// readFrame reads what a Frame of a known type records. What is absent or implausible is left out.
func (r *Runtime) readFrame(address backtrace.Address, kind FrameType) Frame {
	f, l, w := Frame{Address: address, Type: kind}, r.layout, r.word
	var method backtrace.Address
	switch kind {
	case InlinedCallFrame:
		// The low bits of the datum tell a target or a marker from a MethodDesc.
		if f.Caller, f.Idle = r.inlinedCaller(address); !f.Idle {
			method = r.peek(address, l["InlinedCallFrame.Datum"])
		}
	case PrestubMethodFrame, StubDispatchFrame, ExternalMethodFrame, DynamicHelperFrame, CallCountingFrame, PInvokeCalliFrame:
		f.TransitionBlock, method = r.peek(address, l["FramedMethodFrame.TransitionBlockPtr"]), r.peek(address, l["FramedMethodFrame.MethodDescPtr"])
	case multicastFrame, secureDelegateFrame:
		f.TransitionBlock, method = address.Add(3*w), r.peek(address, 2*w)
	case FaultingExceptionFrame:
		f.Caller, f.Interrupted = r.context(address.Add(l["FaultingExceptionFrame.TargetContext"])), true
	case ResumableFrame, RedirectedThreadFrame:
		f.Caller, f.Interrupted = r.context(r.peek(address, l["ResumableFrame.TargetContextPtr"])), true
	case SoftwareExceptionFrame:
		f.Caller = r.softwareCaller(address)
	case HijackFrame:
		f.Caller = r.hijackedCaller(address)
	default:
		if variant, isHelper := strings.CutPrefix(string(kind), string(HelperMethodFrame)); isHelper {
			f.Protected = r.protected(address.Add(6*w), variant)
			if f.Caller = r.helperCaller(address.Add(6 * w)); f.Caller != nil {
				method = r.peek(address, 2*w)
			}
		}
	}
	if f.TransitionBlock != 0 {
		if f.Caller = r.blockCaller(f.TransitionBlock); f.Caller == nil {
			f.TransitionBlock = 0
		}
	}
	if f.Caller == nil {
		f.Interrupted = false
	}
	if r.isPointer(method) {
		if _, err := r.Method(method); err == nil {
			f.MethodDesc = method
		}
	}
	return f
}

// returning makes the state at a return address, or returns nil if it is not plausible.
func (r *Runtime) returning(pc, sp backtrace.Address) *backtrace.Registers {
	if pc < lowestPointer || !r.isPointer(sp) {
		return nil
	}
	registers := new(backtrace.Registers)
	registers.Set(r.arch.PC(), pc)
	registers.Set(r.arch.SP(), sp)
	return registers
}

// restore sets registers, where there are any, from consecutive words.
func (r *Runtime) restore(registers *backtrace.Registers, order []backtrace.Register, from backtrace.Address) *backtrace.Registers {
	if registers == nil {
		return nil
	}
	data := make([]byte, int64(len(order))*r.word)
	n := int64(r.memory.Read(from, data))
	for i, register := range order[:n/r.word] {
		registers.Set(register, r.wordIn(data[int64(i)*r.word:]))
	}
	return registers
}

func (r *Runtime) inlinedCaller(frame backtrace.Address) (caller *backtrace.Registers, idle bool) {
	l, in := r.layout, r.reader()
	pc, sp, fp := in.word(frame, l["InlinedCallFrame.CallerReturnAddress"]), in.word(frame, l["InlinedCallFrame.CallSiteSP"]), in.word(frame, l["InlinedCallFrame.CalleeSavedFP"])
	if caller = r.returning(pc, sp); caller == nil || in.err != nil {
		return nil, in.err == nil && pc == 0
	}
	caller.Set(r.arch.FP(), fp)
	if r.arch == backtrace.ARM {
		// A method that uses stackalloc keeps its SP in r9, and is unwound from that. In any other this is not r9.
		const r9 = 9
		if fixed := r.peek(frame, l["InlinedCallFrame.CalleeSavedFP"]+2*r.word); fixed >= sp && fixed <= frame {
			caller.Set(r9, fixed)
		}
	}
	return caller, false
}

func (r *Runtime) blockCaller(block backtrace.Address) *backtrace.Registers {
	machine := machines[r.arch]
	caller := r.returning(r.peek(block, machine.blockReturn), block.Add(abi.Of(r.arch).TransitionBlockSize))
	return r.restore(caller, machine.calleeSaved, block.Add(machine.blockSaved))
}

// softwareCaller reads a context of which only what a call preserves was filled in, and not the flags.
func (r *Runtime) softwareCaller(frame backtrace.Address) *backtrace.Registers {
	machine := machines[r.arch]
	all := r.restore(new(backtrace.Registers), machine.context, frame.Add(r.layout["SoftwareExceptionFrame.TargetContext"]+machine.contextFirst))
	pc, _ := all.Get(r.arch.PC())
	sp, _ := all.Get(r.arch.SP())
	caller := r.returning(pc, sp)
	if caller == nil || pc&^thumbBit != r.peek(frame, r.layout["SoftwareExceptionFrame.ReturnAddress"])&^thumbBit {
		return nil
	}
	for _, register := range machine.calleeSaved {
		if value, known := all.Get(register); known {
			caller.Set(register, value)
		}
	}
	return caller
}

// hijackedCaller reads what OnHijackTripThread pushed when a method returned into it.
func (r *Runtime) hijackedCaller(frame backtrace.Address) *backtrace.Registers {
	const maxReturnRegisters = 4
	machine := machines[r.arch]
	pc, arguments := r.peek(frame, r.layout["HijackFrame.ReturnAddress"]), r.peek(frame, r.layout["HijackFrame.HijackArgsPtr"])
	if r.arch == backtrace.ARM64 { // it has the saved registers first
		return r.restore(r.returning(pc, arguments.Add(r.layout["HijackArgs.!"])), machine.calleeSaved, arguments)
	}
	// The others have the method's results, whose number varies, the saved registers and the return address.
	saved := int64(len(machine.calleeSaved))
	for results := int64(1); results <= maxReturnRegisters; results++ {
		if end := (results + saved) * r.word; r.peek(arguments, end) == pc {
			return r.restore(r.returning(pc, arguments.Add(end+r.word)), machine.calleeSaved, arguments.Add(results*r.word))
		}
	}
	return nil
}

// helperCaller reads a LazyMachState: pointers to where the registers of a helper's caller are, and that caller's
// pc and SP. They are filled in only once something has needed them.
func (r *Runtime) helperCaller(state backtrace.Address) *backtrace.Registers {
	order := machines[r.arch].captured
	n := int64(len(order))
	// Word indexes. ARM has the arrays first, and a flag; x64 has a pointer that serves as one, and a third array.
	pointers, pc, valid := n, 2*n, 2*n+2
	if r.arch == backtrace.X64 {
		pointers, pc = 2+n, 0
	}
	in := r.reader()
	word := func(index int64) backtrace.Address { return in.word(state, index*r.word) }
	unwound := in.u32(state, valid*r.word) == 1
	if r.arch == backtrace.X64 {
		unwound = word(valid) == state
	}
	caller := r.returning(word(pc), word(pc+1))
	if !unwound || caller == nil {
		return nil
	}
	for i, register := range order {
		place := word(pointers + int64(i))
		if place == 0 && r.arch == backtrace.X64 {
			place = state.Add((valid + 1 + int64(i)) * r.word)
		}
		if value, err := memory.Word(r.memory, r.arch, place); err == nil {
			caller.Set(register, value)
		}
	}
	return caller
}

// protected reads the pointers to references that follow a helper's LazyMachState.
func (r *Runtime) protected(state backtrace.Address, variant string) (objects []backtrace.Address) {
	n := int64(len(machines[r.arch].captured))
	end := 2*n + 5
	if r.arch == backtrace.X64 {
		end += n
	}
	for i := range int64(slices.Index([]string{"", "_1OBJ", "_2OBJ", "_3OBJ"}, variant)) {
		objects = append(objects, r.peek(r.peek(state, (end+i)*r.word), 0))
	}
	return objects
}

func (r *Runtime) context(address backtrace.Address) *backtrace.Registers {
	registers, err := ReadContext(r.arch, r.memory, address)
	if err != nil {
		return nil
	}
	return &registers
}

// ReadContext decodes a CONTEXT of the runtime's platform layer. On ARM32 the pc is as stored, and may have the Thumb bit.
func ReadContext(arch backtrace.Arch, m backtrace.Memory, address backtrace.Address) (backtrace.Registers, error) {
	const control, integer = 1, 2
	var registers backtrace.Registers
	machine := machines[arch]
	if machine == nil {
		return registers, fmt.Errorf("the layout of a CONTEXT is not known for the architecture %q", arch)
	}
	in := reader{memory: m, size: arch.WordSize()}
	flags := in.u32(address, machine.contextFlags)
	for i, register := range machine.context {
		value := in.word(address, machine.contextFirst+int64(i*in.size))
		if flags&integer != 0 || register == arch.PC() || register == arch.SP() {
			registers.Set(register, value)
		}
	}
	registers.Set(backtrace.Status, backtrace.Address(in.u32(address, machine.contextStatus)))
	if in.err != nil {
		return backtrace.Registers{}, in.err
	}
	if sp, _ := registers.Get(arch.SP()); flags&control == 0 || sp < lowestPointer {
		return backtrace.Registers{}, DamageError{"CONTEXT", address}
	}
	return registers, nil
}
