package managed

import (
	"iter"

	"github.com/stackstitch/stackstitch/internal/dotnet/il"
)

// Staleness says which references of a frame the collector may have left behind.
type Staleness uint8

// The degrees of staleness.
const (
	Current Staleness = iota
	// StaleRegisters holds beyond a running handler, for which the dispatcher keeps its own copy of the registers.
	StaleRegisters
	// Abandoned holds from a running handler to its method, whose frames will never be returned to.
	Abandoned
)

// StalenessOf returns that of each frame of a stack, whose innermost frame comes first.
func (r *Runtime) StalenessOf(stack []Activation) []Staleness {
	all := make([]Staleness, len(stack))
	for i, at := range r.amongHandlers(stack) {
		all[i] = at.Staleness
	}
	return all
}

// standing is how a frame stands to the handlers that run inside it.
type standing struct {
	Staleness
	// funclet is the kind of handler that the frame itself runs, or "".
	funclet il.HandlerKind
	// isParent is set for the frame that shares its slots with a running catch or finally.
	isParent bool
}

func (r *Runtime) amongHandlers(stack []Activation) iter.Seq2[int, standing] {
	return func(yield func(int, standing) bool) {
		beyond := Current
		var handler *Activation // the catch or finally funclet whose parent has not been reached yet
		for i := range stack {
			a, at := &stack[i], standing{Staleness: beyond}
			switch {
			case a.isManaged() && (handler == nil || r.isSameCall(handler, a)):
				at.funclet, at.isParent = a.funclet(), handler != nil
				handler = nil
			case handler != nil:
				at.Staleness = Abandoned
			}
			if at.funclet != "" {
				beyond = StaleRegisters
				if at.funclet != il.Filter {
					handler = a
				}
			}
			if !yield(i, at) {
				return
			}
		}
	}
}
