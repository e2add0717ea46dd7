package managed

import (
	"errors"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeaot"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Activation is one frame of a walked stack.
type Activation struct {
	// Code is nil for a native frame.
	Code *Code
	PC   backtrace.PC
	// Registers are those known to be valid in the frame.
	Registers *backtrace.Registers
	// CallerSP is 0 when unknown.
	CallerSP backtrace.Address
	// Transitions are the records of this frame.
	Transitions []*Transition
}

// Reference is a live slot that is not null.
type Reference struct {
	// Location is a register or a stack slot: "rbx", "rbp-0x30".
	Location string
	// Value is nil when the register or the slot is unknown.
	Value *backtrace.Address
	// Type is the object's, where that can be read.
	Type             string
	Interior, Pinned bool
	// Bad is set when Value points at no valid object.
	Bad bool
}

// object is what the header at an address says.
type object struct {
	typeName string
	invalid  bool
}

func (a *Activation) isManaged() bool { return a.Code != nil && a.Code.Kind != StubCode }

func (a *Activation) funclet() il.HandlerKind {
	return a.Code.funcletAt(a.Code.instructionOffset(a.PC))
}

// References returns the live references of each frame of a stack, whose innermost frame comes first.
// As in the runtime, the frames between a running handler and its method are dead, and have none.
func (r *Runtime) References(stack []Activation) [][]Reference {
	references := make([][]Reference, len(stack))
	for i, at := range r.amongHandlers(stack) {
		if a := &stack[i]; a.isManaged() && at.Staleness != Abandoned {
			frame := gcinfo.Frame{
				Offset: a.Code.offsetOf(a.PC), Interrupted: a.PC.Interrupted(), Aborted: a.isAborted(),
				Filter: at.funclet == il.Filter, FuncletParent: at.isParent,
			}
			references[i] = r.referencesOf(a, frame, at.Staleness == StaleRegisters)
		}
	}
	return references
}

// isSameCall reports whether a runs the same call of the same method as a funclet, whose frame pointer it shares.
func (r *Runtime) isSameCall(funclet, a *Activation) bool {
	inner, knowsInner := funclet.Registers.Get(r.arch.FP())
	outer, knowsOuter := a.Registers.Get(r.arch.FP())
	return funclet.Code.entry == a.Code.entry && (inner == outer || !knowsInner || !knowsOuter)
}

func (a *Activation) isAborted() bool {
	return slices.ContainsFunc(a.Transitions, func(t *Transition) bool { return t.Type == string(clr.FaultingExceptionFrame) })
}

func (r *Runtime) referencesOf(a *Activation, frame gcinfo.Frame, staleRegisters bool) []Reference {
	// Where the method records nothing, the slots that come with the error need not be initialised.
	slots, err := a.Code.liveSlots(frame)
	var references []Reference
	for _, slot := range slots {
		reference := Reference{Interior: slot.Interior, Pinned: slot.Pinned}
		if value, known := r.valueAt(a, slot.Location); known && value == 0 {
			continue
		} else if known {
			reference.Value = &value
			if !slot.Interior {
				found := r.objectAt(a.Code, value)
				isCurrent := err == nil && (!staleRegisters || slot.Base != gcinfo.InRegister)
				reference.Type, reference.Bad = found.typeName, found.invalid && isCurrent
			}
		}
		reference.Location = slot.Name(r.arch)
		references = append(references, reference)
	}
	return references
}

func (r *Runtime) valueAt(a *Activation, location gcinfo.Location) (backtrace.Address, bool) {
	base, known := a.Registers.Get(location.Register)
	switch location.Base {
	case gcinfo.InRegister:
		return base, known
	case gcinfo.CallerSPBase:
		base, known = a.CallerSP, a.CallerSP != 0
	}
	if !known {
		return 0, false
	}
	value, err := memory.Word(r.memory, r.arch, base.Add(int64(location.Offset)))
	return value, err == nil
}

func (r *Runtime) objectAt(holder *Code, address backtrace.Address) object {
	return r.objects.Get(address, func() object {
		if holder.Kind == NativeAOTCode {
			name, err := r.aotImage(holder.holder).loaded.ObjectType(address)
			if err != nil {
				// What is absent from an input that has all that was ever written holds no object.
				isWholeCore := r.process.Capabilities().AllWritten && r.process.Capabilities().AllRegions
				return object{invalid: errors.Is(err, nativeaot.ErrNotAnObject) || isWholeCore && errors.As(err, new(memory.AbsentError))}
			}
			return object{typeName: displayOf(name)}
		}
		if r.core == nil {
			return object{}
		}
		read := r.core.Object(address)
		return object{typeName: displayOf(read.Type), invalid: read.Validity == clr.Invalid}
	})
}

func displayOf(t names.Type) string {
	if t.Name == "" && t.Element == nil {
		return ""
	}
	return t.Display()
}

// Instantiation returns the Display of a frame of shared generic code with its real type arguments, where the
// frame keeps the context that tells them. Otherwise it returns "".
func (c *Code) Instantiation(a Activation) string {
	if c.Kind == StubCode || c.runtime.core == nil {
		return ""
	}
	m := c.method()
	if len(m.name.Arguments)+len(m.name.Owner.Arguments) == 0 || m.definedIn == nil {
		return ""
	}
	info, err := c.gcInfo()
	if err != nil {
		return ""
	}
	slot := info.GenericsAt(gcinfo.Frame{Offset: c.offsetOf(a.PC), Interrupted: a.PC.Interrupted()})
	if slot == nil || slot.Base == gcinfo.CallerSPBase && a.funclet() != "" {
		return ""
	}
	context, known := c.runtime.valueAt(&a, slot.Location)
	if !known {
		return ""
	}
	exact, err := c.runtime.core.Instantiate(m.name, m.definedIn, m.token, slot.Kind, context)
	if err != nil {
		return ""
	}
	return exact.Display()
}
