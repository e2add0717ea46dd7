package clr

import (
	"cmp"

	"github.com/stackstitch/stackstitch/backtrace"
)

// ThreadName returns the name of a thread's System.Threading.Thread, or "", and what the runtime uses the thread for.
func (r *Runtime) ThreadName(t *Thread) (string, backtrace.ThreadRole) {
	const background, runtimeOwns, inPool = 0x200, 0x1000, 0x1000000
	list, err := r.threads()
	if err != nil || !list.frameFound {
		return "", ""
	}
	handle := r.layout["Thread.GCHandle"] + list.shift
	object := r.peek(r.peek(t.link, handle), 0)
	name := r.as(object, ThreadClass).text("_name")

	// A Thread's state comes just before its Frames, and at most a vtable before that.
	state := t.link.Add(list.frame - 8)
	finalizer := r.peek(cmp.Or(r.table.finalizer, r.slot(r.table.address, r.layout["DacTable.FinalizerThread"])), 0)
	if finalizer == state || finalizer == state.Add(-r.word) {
		return name, backtrace.FinalizerThread
	}
	// No other thread of the runtime's has a base for managed calls and no managed object.
	hasBase := len(t.Frames) > 0 && t.Frames[len(t.Frames)-1].Type == catchHandlerFrame
	if r.major >= firstTieringThread && finalizer != 0 && hasBase && r.isNull(r.peek(t.link, handle)) &&
		r.reader().u32(state, 0)&(background|runtimeOwns|inPool) == background|runtimeOwns {
		return name, backtrace.TieredCompilationThread
	}
	return name, ""
}
