// Package triage decides what ended or stalls a process, and in which thread and frame.
package triage

import (
	"slices"
	"time"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/classify"
	"github.com/stackstitch/stackstitch/annotate/internal/values"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/source/fetch"
	"github.com/stackstitch/stackstitch/managed"
)

const none = callstack.None

// Evidence is all that the earlier stages found.
type Evidence struct {
	// Targets are the processes, a core's first.
	Targets []*callstack.Target
	// Stacks are classified. They become the report's threads, index for index.
	Stacks []*callstack.Stack
	// Input is the inputs as they were read, with their events and what their readers left out.
	Input backtrace.Crash
	// CutShort names the compressed inputs that end too soon.
	CutShort []string
	// Values reads variables. It may be nil.
	Values *values.Reader
	// Fetched is set when the user named a symbol server; FetchFailures are what none of them had.
	Fetched       bool
	FetchFailures []fetch.Failure
	HeapSource    HeapSource
}

// Failure is what triage decides. Nothing changes it afterwards. An index is callstack.None where there is none.
type Failure struct {
	Evidence
	Kind Kind
	// Timeline has every death that the inputs tell of. Crash is the one that this failure is, or nil.
	Timeline
	Crash *Crash
	// Others are the failures of the latest other crashes.
	Others []*Failure
	// Survived is set when the failure is only an exception that was logged.
	Survived bool
	// Said are the events that bear on the failure, those in a dump's own messages too.
	Said Events

	// PID, Time and Dump are the process, the time and the path of its dump, as far as the inputs tell.
	PID  int
	Time time.Time
	Dump string

	// Stack is the one that failed, Thread its index and Frames its frames. Without one, Stack is empty.
	Stack  *callstack.Stack
	Thread int
	Frames callstack.Frames
	// Crashed is set when the input shows that the thread crashed.
	Crashed bool
	// PassedOver is the idle stack that the input puts first, when another one shows the failure.
	PassedOver int
	// NoThreadNamed is set for a dump with threads, of which none is known to have crashed.
	NoThreadNamed bool
	// Process is empty when the input has only messages.
	Process  *backtrace.Process
	Can      backtrace.Capabilities
	Identity managed.RuntimeIdentity
	Runtime  *report.Runtime
	Modules  []callstack.UsedModule

	Ending
	Fault
	Exceptions
	InHeap
	Clues
	// Cycle is the recursion that the thread is in, if it may have run out of stack.
	Cycle Cycle
	// Proved is set when the input leaves no doubt about the Kind.
	Proved bool
	// Allocator is the outermost frame of malloc or free, if the failure is inside them.
	Allocator int
	// Blame is the frame to look at first, and Caller the application's that led to it.
	Blame, Caller int
	Focus
	// Stall is what the threads wait for, and whether that is a hang.
	Stall Stall
}

// Examine returns the failure that the evidence shows.
func Examine(evidence Evidence) *Failure {
	const maxOthers = 16
	timeline := readTimeline(evidence)
	fail := examine(evidence, timeline, timeline.chief(evidence.Stacks))
	fail.Modules, fail.Runtime = callstack.UsedModules(fail.Targets, fail.Stacks), classify.Runtime(fail.Stack.Target, fail.Targets, fail.Input.Events)
	fail.Stall = readStall(fail)
	fail.InHeap = readHeap(fail)
	for _, crash := range timeline.Crashes[max(len(timeline.Crashes)-maxOthers, 0):] {
		if crash != fail.Crash {
			fail.Others = append(fail.Others, examine(evidence, Timeline{}, crash))
		}
	}
	fail.Focus = focusOf(fail)
	return fail
}

func examine(evidence Evidence, timeline Timeline, crash *Crash) *Failure {
	fail := &Failure{Evidence: evidence, Timeline: timeline, Crash: crash, Stack: &callstack.Stack{Thread: &backtrace.Thread{}}, Process: &backtrace.Process{}}
	candidates, events := timeline.bearingOn(crash, evidence.Stacks)
	if fail.Thread, fail.PassedOver, fail.Crashed = chooseAmong(fail.Stacks, candidates); fail.Thread != none {
		fail.Survived = slices.Contains(timeline.Logged, fail.Thread)
		fail.Stack = fail.Stacks[fail.Thread]
	} else if len(candidates) > 0 {
		fail.Stack.Target = fail.Stacks[candidates[0]].Target
	} else if len(fail.Targets) > 0 && len(fail.Stacks) == 0 {
		fail.Stack.Target = fail.Targets[0]
	}
	if target := fail.Stack.Target; target != nil {
		fail.Process, fail.Can, fail.Identity = target.Process, target.Process.Capabilities(), target.Runtime.Identity()
	}
	fail.Frames = fail.Stack.Frames
	fail.NoThreadNamed = fail.Can.WholeProcess && len(fail.Stacks) > 0 && !fail.Crashed && fail.Stack.Pasted == nil

	// Each step may use what those before it decided.
	fail.RecordedFatalError = fail.ExceptionIs(callstack.FatalErrorRecord)
	fail.Ending = readEnding(fail)
	fail.ByRuntime = endedByRuntime(fail)
	fail.Fault = readFault(fail)
	fail.Allocator = allocatorFrame(fail)
	fail.Thrown = exceptionIsCause(fail)
	fail.Said = whatWasSaid(fail, events)
	fail.PID, fail.Time, fail.Dump = whereabouts(fail)
	fail.Blame = chooseBlame(fail)
	fail.Cycle = cycleOf(fail)
	fail.Kind, fail.Proved = kindOf(fail)
	if fail.Kind == Overflow && fail.Cycle.Turns >= TurnsOfExcerpt {
		fail.Blame = fail.Cycle.Author(fail.Frames) // whatever was running when the stack ran out, the recursion used it up
	}
	fail.Caller = callerOf(fail)
	fail.Thrower, fail.Guard = throwerOf(fail)
	fail.Shown = shownException(fail)
	fail.Clues = readClues(fail)
	return fail
}

// NativeRun returns the frames from the failure down to the first that may be managed.
func (fail *Failure) NativeRun() callstack.Frames {
	frames := fail.Frames.Top(fail.Start)
	if i := frames.First(0, (*callstack.Frame).MayBeManaged); i != none {
		return frames[:i]
	}
	return frames
}

// EndsEarly reports whether the outer frames of a dump's crashed thread are lost, and with them any fault that
// the inner ones are the handling of.
func (fail *Failure) EndsEarly() bool {
	return fail.Can.WholeProcess && fail.Stack.End != report.Complete
}
