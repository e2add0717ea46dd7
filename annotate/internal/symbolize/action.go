package symbolize

import (
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/managed"
)

// withAction adds the frame of a controller's action, where that was inlined into the code that ASP.NET Core emits.
// The activations are the physical frames.
func (y *Symbolizer) withAction(frames callstack.Frames, activations []managed.Activation) callstack.Frames {
	physical, callee := 0, 0 // where the frames of the last physical one start
	for start := 0; start < min(len(frames), callstack.TopFrames); physical++ {
		i := frames.Physical(start)
		if action := y.Runtime.ActionIn(activations[physical:]); action != nil {
			if physical == 0 || slices.ContainsFunc(frames[callee:i], func(f callstack.Frame) bool { return f.Function == action.Function }) {
				break
			}
			own := &frames[i]
			place := inMethod(callstack.Place{PC: own.PC, At: own.At, Code: own.Code, Inlined: true, FromIL: true}, action)
			return slices.Insert(frames, i, callstack.Frame{SP: own.SP, FoundBy: own.FoundBy, Place: &place})
		}
		callee, start = start, i+1
	}
	return frames
}
