package walk

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

// exceptionOf returns the exception that is in flight on a thread of a core, or nil.
func (t *Target) exceptionOf(thread *backtrace.Thread, steps []*step) *report.Exception {
	return t.nameException(t.Runtime.Exception(thread, activations(steps)))
}

func (t *Target) nameException(exception *managed.Exception) *report.Exception {
	if exception == nil {
		return nil
	}
	named := &report.Exception{Type: exception.Type, Message: exception.Message, Inner: t.nameException(exception.Inner)}
	for _, pc := range exception.Trace {
		s := t.siteAt(pc)
		if s.afterCall == no { // NativeAOT records a fault by the address of the instruction itself
			s = t.siteAt(t.Process.Arch.InterruptedAt(pc.Address(), &backtrace.Registers{}))
		}
		for _, frame := range t.namesOf(s) {
			frame.Interrupted = false // a trace does not tell
			named.Frames = append(named.Frames, frame)
		}
	}
	return named
}
