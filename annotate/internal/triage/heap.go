package triage

import (
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
)

// HeapSource reads the GC heap of a dump. A walk takes long, so only triage knows whether the failure is worth one.
type HeapSource struct {
	// Asked is set when the user wants the heap counted, whatever the failure.
	Asked bool
	// Target is nil when no input has a process's memory, and then so are the functions.
	Target       *callstack.Target
	Count        func() backtrace.Heap
	AsyncStacks  func() callstack.AsyncStacks
	AsyncCallers func(*callstack.Stack) *callstack.AsyncStack
}

// InHeap is what the heap adds to a failure.
type InHeap struct {
	// Heap is nil unless it was asked for, or memory ran out.
	Heap *backtrace.Heap
	// DiedOfMemory is set when the lack of it ended the process, and was not merely mentioned.
	DiedOfMemory bool
	// AsyncCallers await a method on the thread that crashed, or are nil.
	AsyncCallers *callstack.AsyncStack
	// Async is read only for a process that did not fail by itself.
	Async callstack.AsyncStacks
	// Stuck is the application's await that looks least like idling. It is nil if the threads show a hang.
	Stuck *StuckAwait
}

// StuckAwait is a place where async calls of the application wait.
type StuckAwait struct {
	// Frame is the application's innermost, and Stack the commonest that has it there.
	Frame *callstack.Frame
	Stack *callstack.AsyncStack
	// Calls counts the stacks that wait there for the same kind of thing, and Requests those that a web server awaits.
	Calls, Requests int
	// unusual is set when an idle program would hardly wait so.
	unusual bool
}

func readHeap(fail *Failure) (in InHeap) {
	source := fail.HeapSource
	if source.Target == nil {
		return in
	}
	const outOfMemory = "System.OutOfMemoryException"
	isOwn := fail.Stack.Target == source.Target && source.Target.Runtime.Identity().Name == backtrace.CoreCLR
	ranOut := isOwn && fail.Said.Has(backtrace.OutOfMemory)
	in.DiedOfMemory = ranOut && (fail.Thrown && fail.Stack.Exception.Root().Type == outOfMemory || !fail.Thrown && fail.Aborted && !fail.Faulted)
	if source.Asked || ranOut {
		in.Heap = new(source.Count())
	}
	switch {
	case !isOwn:
	case fail.Stall.OnRequest:
		if in.Async = source.AsyncStacks(); fail.Stall.Hang == NoHang {
			in.Stuck = stuckAwait(in.Async.Stacks)
		}
	case fail.Crashed:
		in.AsyncCallers = source.AsyncCallers(fail.Stack)
	}
	return in
}

func stuckAwait(stacks []*callstack.AsyncStack) (chosen *StuckAwait) {
	var all []*StuckAwait
	for _, stack := range stacks {
		own := stack.Frames.First(0, (*callstack.Frame).IsApplicationMethod)
		// A loop that waits for its next turn or its next item is at rest.
		if own == none || stack.Awaited == backtrace.AwaitsTimer || stack.Awaited == backtrace.AwaitsChannel && !stack.Request {
			continue
		}
		// A Main that waits, itself or in a host, is waiting to be shut down.
		holdsUpThread := stack.Blocks && (stack.Awaited == backtrace.AwaitsSemaphore || stack.Awaited == backtrace.AwaitsTask && own == 0 && len(stack.Frames) > 1)
		f := &stack.Frames[own]
		i := slices.IndexFunc(all, func(s *StuckAwait) bool {
			return s.Frame.Function == f.Function && s.Frame.Line == f.Line && s.Stack.Awaited == stack.Awaited
		})
		if i < 0 {
			i, all = len(all), append(all, &StuckAwait{Frame: f, Stack: stack})
		}
		s := all[i]
		if s.Calls += stack.Count; stack.Request {
			s.Requests += stack.Count
		}
		// Work that is queued or running shows on the threads, which tell more.
		s.unusual = stack.Awaited != backtrace.AwaitsWork && (s.unusual || s.Requests > 0 || s.Calls >= manyCalls && stack.Awaited != "" || holdsUpThread)
	}
	for _, s := range all {
		if s.unusual && (chosen == nil || s.Requests > chosen.Requests || s.Requests == chosen.Requests && s.Calls > chosen.Calls) {
			chosen = s
		}
	}
	return chosen
}

// manyCalls are more than the workers that a program keeps waiting at one place.
const manyCalls = 10
