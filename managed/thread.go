package managed

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
)

// Thread is what the runtime has recorded of a thread's stack.
type Thread struct {
	// Transitions come innermost first.
	Transitions []Transition
	// Hijack is set while the runtime has replaced a return address, to stop the thread for a collection.
	Hijack *Hijack
}

// Transition is an explicit Frame: the runtime's record of where managed code called out, or was stopped.
type Transition struct {
	// Type is the runtime's name for it, such as "InlinedCallFrame", or empty.
	Type    string
	Address backtrace.Address
	// Caller has the PC and SP of the managed frame, and whichever other registers were recorded.
	Caller backtrace.Registers
	// Interrupted says that Caller's PC is not a return address.
	Interrupted bool
	// Updated says that the collector keeps the references in Caller up to date.
	Updated bool
	// Block is the address of the TransitionBlock that a stub pushed, or 0.
	Block backtrace.Address

	runtime    *Runtime
	methodDesc backtrace.Address
}

// Method returns the name of the method that is being prepared or called, or "".
func (t *Transition) Method() string {
	if t.methodDesc == 0 {
		return ""
	}
	if name := t.runtime.describeMethod(t.methodDesc).name; name.Name != "" {
		return name.Function()
	}
	return ""
}

// Hijack is a stack slot and the return address that belongs there.
type Hijack struct{ Slot, ReturnAddress backtrace.Address }

func (r *Runtime) record(thread *backtrace.Thread) (*clr.Thread, error) {
	if r.core == nil {
		return nil, nil
	}
	return r.threads.Get(thread, func() (*clr.Thread, error) {
		sp, _ := thread.Registers.Get(r.arch.SP())
		return r.core.Thread(thread.ID, sp)
	})
}

// Thread returns the runtime's record of a thread, which is empty if it has none.
func (r *Runtime) Thread(thread *backtrace.Thread) Thread {
	var known Thread
	record, _ := r.record(thread) // the walk does without, and says so where it has to infer
	if record == nil {
		return known
	}
	if record.Hijack != nil {
		known.Hijack = &Hijack{record.Hijack.Slot, record.Hijack.Original}
	}
	for _, frame := range record.Frames {
		if frame.Caller != nil && !frame.Idle {
			known.Transitions = append(known.Transitions, Transition{
				Type: string(frame.Type), Address: frame.Address, Caller: *frame.Caller, Interrupted: frame.Interrupted,
				Updated: frame.Type != clr.InlinedCallFrame, Block: frame.TransitionBlock, runtime: r, methodDesc: frame.MethodDesc,
			})
		}
	}
	return known
}

// ContextAt reads the registers in a CONTEXT, the runtime's own form of a thread's state.
func (r *Runtime) ContextAt(a backtrace.Address) (backtrace.Registers, error) {
	return clr.ReadContext(r.arch, r.memory, a)
}

// ThreadName returns a thread's Thread.Name and its role. Either may be empty, and both are in NativeAOT.
func (r *Runtime) ThreadName(thread *backtrace.Thread) (string, backtrace.ThreadRole) {
	record, _ := r.record(thread)
	if record == nil {
		return "", ""
	}
	return r.core.ThreadName(record)
}
