package symbolize

import (
	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

func (y *Symbolizer) exception(exception *managed.Exception) *callstack.Exception {
	if exception == nil {
		return nil
	}
	named := &callstack.Exception{Type: exception.Type, Message: exception.Message, Inner: y.exception(exception.Inner), Omitted: exception.Omitted}
	for _, other := range exception.Others {
		named.Others = append(named.Others, y.exception(other))
	}
	for i, pc := range exception.Trace {
		s := y.SiteAt(pc)
		if !s.MayFollowCall() { // NativeAOT records a fault by the address of the instruction itself
			s = y.SiteAt(y.Process.Arch.InterruptedAt(pc.Address(), &backtrace.Registers{}))
		}
		for _, place := range y.placesInTrace(exception, i, s) {
			place.Interrupted = false // a trace does not tell
			named.Frames = append(named.Frames, callstack.Frame{Place: &place})
		}
	}
	return named
}

func pastedException(exception *backtrace.Exception) *callstack.Exception {
	if exception == nil {
		return nil
	}
	shown := &callstack.Exception{Type: exception.Type, Message: exception.Message, Inner: pastedException(exception.Inner), Omitted: exception.Omitted}
	for _, other := range exception.Others {
		shown.Others = append(shown.Others, pastedException(other))
	}
	for i := range exception.Frames {
		shown.Frames = append(shown.Frames, rowFrame(&exception.Frames[i]))
	}
	return shown
}
