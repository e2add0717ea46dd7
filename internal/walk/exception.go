package walk

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

// exceptionOf returns the exception that is in flight on a thread of a core, or nil.
func (t *Target) exceptionOf(thread *backtrace.Thread) *report.Exception {
	return t.nameException(t.Runtime.Exception(thread))
}

func (t *Target) nameException(exception *managed.Exception) *report.Exception {
	if exception == nil {
		return nil
	}
	named := &report.Exception{Type: exception.Type, Message: exception.Message, Inner: t.nameException(exception.Inner)}
	for _, pc := range exception.Trace {
		named.Frames = append(named.Frames, t.namesOf(t.siteAt(pc))...)
	}
	return named
}
