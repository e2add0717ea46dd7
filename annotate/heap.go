package annotate

import (
	"context"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/classify"
	"github.com/stackstitch/stackstitch/annotate/internal/symbolize"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

// heapSource gives triage what it asks for of the heap, named and classified. The first process is the core's, if
// there is one.
func heapSource(ctx context.Context, symbolizers []*symbolize.Symbolizer, options Options) triage.HeapSource {
	source := triage.HeapSource{Asked: options.Heap}
	if len(symbolizers) == 0 || symbolizers[0].Process.Capabilities().Text || len(symbolizers[0].Process.Threads) == 0 {
		return source
	}
	y := symbolizers[0]
	source.Target = y.Target
	source.Count = func() backtrace.Heap { return y.Heap(ctx) }
	source.AsyncStacks = func() callstack.AsyncStacks {
		found := y.AsyncStacks(ctx)
		classify.AsyncStacks(y.Target, found.Stacks, options.InApp)
		return found
	}
	source.AsyncCallers = func(stack *callstack.Stack) *callstack.AsyncStack {
		found := y.AsyncCallers(stack)
		if found != nil {
			classify.AsyncStacks(y.Target, []*callstack.AsyncStack{found}, options.InApp)
		}
		return found
	}
	return source
}

func heapOf(heap *backtrace.Heap) *report.Heap {
	if heap == nil || len(heap.Types) == 0 {
		return nil
	}
	return &report.Heap{
		Bytes: heap.Bytes, Objects: heap.Objects, Free: heap.Free, Limit: heap.Limit, ServerHeaps: heap.ServerHeaps,
		Uncounted: heap.Uncounted, Types: heap.Types, OtherTypes: heap.OtherTypes,
	}
}

func asyncStacksOf(fail *triage.Failure) (all []report.AsyncStack) {
	if callers := fail.AsyncCallers; callers != nil {
		all = append(all, report.AsyncStack{Count: 1, Thread: fail.Stack.Thread.ID, Frames: framesOf(callers.Frames)})
	}
	for _, stack := range fail.Async.Stacks {
		all = append(all, report.AsyncStack{
			Count: stack.Count, Awaits: stack.Awaited, Blocks: stack.Blocks, Cut: stack.Cut, Frames: framesOf(stack.Frames),
		})
	}
	return all
}
