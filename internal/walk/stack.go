// Package walk turns each thread of a Crash into a stack of named frames.
package walk

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

// Stack is one thread, walked and named.
type Stack struct {
	Target *Target
	Thread *backtrace.Thread
	// Pasted is the thread's own pasted stack, or another input's view of the same thread, or nil.
	Pasted    *backtrace.PastedStack
	Frames    []Frame
	End       report.End
	EndReason string
	Exception *report.Exception

	// walked is what the frames of a walk point into. It becomes the report's, which saves a copy of a deep stack.
	walked []report.Frame
}

// ReportFrames returns the frames as a report has them.
func (s *Stack) ReportFrames() []report.Frame {
	if s.Pasted == nil && s.walked != nil {
		return s.walked
	}
	frames := make([]report.Frame, len(s.Frames))
	for i := range frames {
		frames[i] = *s.Frames[i].Frame
	}
	return frames
}

// Frame is a frame of the report, with the evidence that only the rules need.
type Frame struct {
	*report.Frame
	// At is valid when PC is set.
	At backtrace.PC
	// Registers are those known in a frame that was interrupted, and otherwise nil.
	Registers *backtrace.Registers
	// Image is the module that holds the code, or nil.
	Image *backtrace.Module
	// Row is the pasted row that shows this frame, or nil.
	Row *backtrace.Frame
	// Signal is the signal that interrupted this frame, where a signal frame keeps it.
	Signal *backtrace.Signal
	// Mismatch is set when this frame's unwind table and the runtime's record disagree about its caller.
	Mismatch *Mismatch
	// NotSafepoint is set when a managed return address is one that the method's GC info does not allow.
	NotSafepoint bool
}

// Mismatch holds the two answers for a caller's stack pointer.
type Mismatch struct {
	ByTable, ByRecord backtrace.Address
	// Record is the type of the runtime's explicit Frame.
	Record string
}
