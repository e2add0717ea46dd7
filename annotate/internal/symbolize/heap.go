package symbolize

import (
	"cmp"
	"context"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

// Heap counts the heap's objects.
func (y *Symbolizer) Heap(ctx context.Context) backtrace.Heap {
	return y.Runtime.Heap(ctx, func() (locals []backtrace.Local) {
		for _, thread := range y.Process.Threads {
			walk := y.Walk(thread)
			for i, references := range y.Runtime.References(walk.Activations()) {
				for _, reference := range references {
					if reference.Value != nil && !reference.Interior {
						places := y.placesAt(walk.Frames[i].Site)
						method := places[len(places)-1]
						locals = append(locals, backtrace.Local{Object: *reference.Value, Method: cmp.Or(method.Display, method.Function)})
					}
				}
			}
			walk.Release()
		}
		return locals
	})
}

// AsyncStacks finds the suspended async methods in the heap.
func (y *Symbolizer) AsyncStacks(ctx context.Context) callstack.AsyncStacks {
	found := y.Runtime.AsyncStacks(ctx)
	all := callstack.AsyncStacks{Absent: found.Absent, Partial: found.Partial}
	for _, stack := range found.Stacks {
		all.Stacks = append(all.Stacks, &callstack.AsyncStack{
			Count: stack.Count, Frames: awaitFrames(stack.Awaits), Awaited: stack.Awaited, Blocks: stack.Blocks, Cut: stack.Cut,
		})
	}
	return all
}

// AsyncCallers returns the methods that await one that runs on a stack, or nil. The stack must have its references.
func (y *Symbolizer) AsyncCallers(stack *callstack.Stack) *callstack.AsyncStack {
	frames := func(yield func(managed.Resumed) bool) {
		for i := range stack.Frames {
			f := &stack.Frames[i]
			if f.Kind != backtrace.Managed || f.Inlined || f.PC == nil {
				continue
			}
			frame := managed.Resumed{Code: y.SiteAt(f.At).Code}
			for _, reference := range f.GCRefs {
				if reference.Value != nil && !reference.Interior {
					frame.Objects = append(frame.Objects, *reference.Value)
				}
			}
			if frame.Code != nil && !yield(frame) {
				return
			}
		}
	}
	if awaits := y.Runtime.AsyncCallers(stack.Thread, frames); len(awaits) > 0 {
		return &callstack.AsyncStack{Count: 1, Frames: awaitFrames(awaits)}
	}
	return nil
}

func awaitFrames(awaits []*managed.Position) callstack.Frames {
	frames := make(callstack.Frames, len(awaits))
	for i, a := range awaits {
		frames[i].Place = new(inMethod(callstack.Place{}, a))
	}
	return frames
}
