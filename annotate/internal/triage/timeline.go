package triage

import (
	"cmp"
	"slices"
	"time"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
)

// A log may tell of several deaths, and of exceptions that the process survived. This file parts them.

const (
	// nearLines is how far apart the lines of one message may be.
	nearLines = 3
	// nearTime is how long a process may take to die, which is long if it is dumped.
	nearTime = 10 * time.Minute
)

// Crash is one death, with all that the inputs say of it.
type Crash struct {
	// Stacks are indexes in Evidence.Stacks.
	Stacks []int
	Events Events
	// Times is how often a log has it, and First and Last when, if it tells.
	Times       int
	First, Last time.Time

	stream, line int
	// tools are those that printed a stack of it, and can print only one.
	tools []backtrace.Source
	// followed is set once the program has printed more, so that it either lived or was started again.
	followed bool
	// onlyAborted is set while its one stack is an account that mayBeAbort.
	onlyAborted bool
}

// Timeline is the deaths in the order in which they came.
type Timeline struct {
	Crashes []*Crash
	// Logged are the stacks of exceptions that the process survived.
	Logged []int
	// isDebugged is set when the text has a debugger's stacks: then it is somebody's looks at one problem, and no log.
	isDebugged bool
	// traces are the other stacks that no message of the runtime calls fatal, and stray the events of no crash.
	traces []int
	stray  Events
}

// account is an event, or the stacks of one process.
type account struct {
	backtrace.Origin
	event  *backtrace.Event
	stacks []int
	// printed is nil for a dump whose runtime's own words are not among the inputs.
	printed *backtrace.PastedStack
	// mayBeAbort is set for the kernel's line about a fault in the C library, which is how process 1 aborts.
	mayBeAbort bool
}

func readTimeline(evidence Evidence) Timeline {
	var t Timeline
	var accounts, dumps []account
	for _, a := range processesOf(evidence.Stacks) {
		switch stack := evidence.Stacks[a.stacks[0]]; {
		case a.printed == nil || a.printed == stack.Pasted && stack.Target.Process.Capabilities().AllThreads:
			dumps = append(dumps, a)
		case !stack.Target.Process.Capabilities().ManagedOnly || stack.Thread.Crashed:
			accounts, t.isDebugged = append(accounts, a), t.isDebugged || stack.Target.Process.Capabilities().Debugger != ""
		case a.printed.Logged || a.printed.Followed:
			t.Logged = append(t.Logged, a.stacks...)
		default:
			t.traces = append(t.traces, a.stacks...)
		}
	}
	for i := range evidence.Input.Events {
		accounts = append(accounts, account{Origin: evidence.Input.Events[i].Origin, event: &evidence.Input.Events[i]})
	}
	slices.SortStableFunc(accounts, func(a, b account) int { return cmp.Compare(a.Line, b.Line) })
	for _, a := range accounts {
		t.add(a)
	}
	for _, a := range dumps {
		t.addDump(a, evidence.Stacks)
	}
	return t
}

func processesOf(stacks []*callstack.Stack) (processes []account) {
	index := map[*callstack.Target]int{}
	for i, stack := range stacks {
		if _, seen := index[stack.Target]; !seen {
			index[stack.Target] = len(processes)
			processes = append(processes, account{printed: stack.Thread.Pasted})
		}
		a := &processes[index[stack.Target]]
		a.mayBeAbort = stack.Target.Process.Capabilities().OnlyFault && len(stack.Frames) > 0 && stack.Frames[0].Part == callstack.CLibrary
		if a.stacks, a.printed = append(a.stacks, i), cmp.Or(stack.Printed, a.printed); a.printed != nil {
			a.Origin = a.printed.Origin
		}
	}
	return processes
}

func (t *Timeline) add(a account) {
	var crash *Crash
	for _, earlier := range slices.Backward(t.Crashes[max(len(t.Crashes)-callstack.TopFrames, 0):]) {
		if earlier.stream == a.Stream || earlier.stream == 0 || a.Stream == 0 {
			crash = earlier
			break
		}
	}
	if e := a.event; e != nil && (!e.Fatal || e.Logged) {
		if crash == nil || e.Logged || a.Line > crash.line+nearLines && e.Kind != backtrace.DumpWritten && e.Kind != backtrace.DumpFailed {
			t.stray = append(t.stray, *e)
		} else {
			crash.Events, crash.line = append(crash.Events, *e), a.Line
		}
		return
	}
	if crash == nil || !t.isDebugged && !crash.takes(a) {
		crash = &Crash{Times: 1, First: a.Time}
		t.Crashes = append(t.Crashes, crash)
	}
	crash.stream, crash.line, crash.Last = cmp.Or(crash.stream, a.Stream), a.Line, cmp.Or(a.Time, crash.Last)
	if e := a.event; e != nil {
		crash.Events, crash.followed = append(crash.Events, *e), e.Followed
		return
	}
	if crash.onlyAborted && a.printed.Dialect.Capabilities().ManagedOnly {
		crash.Stacks = nil // the trace says why it aborted
	}
	crash.onlyAborted = a.mayBeAbort && len(crash.Stacks) == 0
	crash.Stacks, crash.followed = append(crash.Stacks, a.stacks...), a.printed.Followed
	crash.tools, crash.Times, crash.First = append(crash.tools, a.printed.Dialect), max(crash.Times, a.printed.Occurrences), cmp.Or(a.printed.FirstTime, crash.First)
}

// takes reports whether an account can be of the same death as those before it.
func (c *Crash) takes(a account) bool {
	if !a.Time.IsZero() && !c.Last.IsZero() && a.Time.Sub(c.Last) > nearTime {
		return false
	}
	if a.event == nil {
		can := a.printed.Dialect.Capabilities()
		if can.ManagedOnly && c.onlyAborted && a.Time.IsZero() && c.Last.IsZero() {
			return true // they are from two logs, so their order in a paste means nothing
		}
		isAnnounced := can.ManagedOnly || can.OnlyFault || can.FirstThreadCrashed || can.FromHandler
		return !isAnnounced || !slices.Contains(c.tools, a.printed.Dialect) && !c.followed && (!can.ManagedOnly || !c.isOver())
	}
	e, death := a.event, c.Events.Death()
	switch kill := c.Events.Of(backtrace.OOMKill); {
	case a.Line == c.line:
		return true
	case e.Kind == backtrace.OOMKill || e.Kind == backtrace.Died && e.Signal == "SIGKILL" && kill != nil && death.Kind == "":
		// The kernel tells of a kill at length, amid other lines, and before or after the supervisor does.
		isOther := func(earlier backtrace.Event) bool {
			return earlier.Kind == e.Kind && earlier.PID != 0 && e.PID != 0 && earlier.PID != e.PID && earlier.Subject != ""
		}
		return (kill != nil || death.Signal == "SIGKILL") && !slices.ContainsFunc(c.Events, isOther)
	case e.Kind == backtrace.Died:
		// The runtime turns a fault into an abort, and process 1 an abort into a fault.
		// Other threads, and a supervisor that relays the output, may log more before the abort that was announced.
		isAwaited := death.Kind == "" && e.Signal == "SIGABRT" && c.showsCause()
		return isAwaited || !c.followed && (death.Signal == "" || e.Signal == "" || (death.Signal == "SIGKILL") == (e.Signal == "SIGKILL"))
	case e.Kind == backtrace.StartFailed && len(c.Events) == 1 && c.Events[0].Kind == e.Kind:
		return a.Line <= c.line+nearLines && c.Events[0].Detail != e.Detail // the host repeats what the GC has said
	default:
		return !c.Events.Has(e.Kind) && (a.Line <= c.line+nearLines && (!c.followed || !c.isOver()) || !c.followed && !c.isOver())
	}
}

// isOver reports whether the crash has both a cause and a notice of the death, so that nothing more of it is to come.
func (c *Crash) isOver() bool { return c.Events.Has(backtrace.Died) && c.showsCause() }

func (c *Crash) showsCause() bool {
	return len(c.Stacks) > 0 || slices.ContainsFunc(c.Events, func(e backtrace.Event) bool { return e.Fatal && e.Kind != backtrace.Died })
}

// addDump gives a dump the last crash that has no stack of its own and ended by a signal that fits, or one of its own.
func (t *Timeline) addDump(a account, stacks []*callstack.Stack) {
	process := stacks[a.stacks[0]].Target.Process
	for _, crash := range slices.Backward(t.Crashes) {
		isOther := slices.ContainsFunc(crash.tools, func(tool backtrace.Source) bool { return tool.Capabilities().ManagedOnly })
		if !isOther && (process.Signal == nil || crash.Events.Death().Signal != "SIGKILL") {
			crash.Stacks = slices.Concat(a.stacks, crash.Stacks)
			return
		}
	}
	t.Crashes = append(t.Crashes, &Crash{Stacks: a.stacks, Times: 1})
}

// chief returns the crash that a report is about: the one that was dumped, or else the last that shows a cause.
func (t *Timeline) chief(stacks []*callstack.Stack) *Crash {
	isDumped := func(c *Crash) bool {
		return slices.ContainsFunc(c.Stacks, func(i int) bool { return !stacks[i].Target.Process.Capabilities().Text })
	}
	for _, fits := range []func(*Crash) bool{isDumped, (*Crash).showsCause, func(*Crash) bool { return true }} {
		for _, crash := range slices.Backward(t.Crashes) {
			if fits(crash) {
				return crash
			}
		}
	}
	return nil
}

// bearingOn returns the stacks that may show a crash, and the events that bear on it. With no crash, the report
// is about a trace.
func (t *Timeline) bearingOn(crash *Crash, stacks []*callstack.Stack) (candidates []int, events Events) {
	for _, e := range t.stray {
		if crash == nil && len(stacks) == 0 || !e.Logged && !e.Followed {
			events = append(events, e)
		}
	}
	if crash == nil {
		if len(t.traces) == 0 && len(t.Logged) > 0 {
			// A program that gives up often logs more exceptions as it shuts down.
			last := t.Logged[len(t.Logged)-1]
			for _, i := range t.Logged {
				if stacks[i].Pasted.LoggedAsFatal {
					last = i
				}
			}
			return []int{last}, events
		}
		return t.traces, events
	}
	candidates, events = slices.Clone(crash.Stacks), append(slices.Clone(crash.Events), events...)
	// A paste may have lost the runtime's first words. An exception explains an abort, and no other death.
	explainsAbort := !slices.ContainsFunc(crash.Events, func(e backtrace.Event) bool {
		return e.Kind == backtrace.Died && e.Signal != "SIGABRT" || e.Kind == backtrace.HeapMisuse || e.Kind == backtrace.OOMKill || e.Kind == backtrace.Terminate
	})
	for _, i := range t.traces {
		if stacks[i].Exception == nil || explainsAbort {
			candidates = append(candidates, i)
		}
	}
	// A handler of AppDomain.UnhandledException logs the exception just before the abort, into a log without standard error.
	if n := len(t.Logged); n > 0 && len(candidates) == 0 && !crash.showsCause() && crash.Events.Death().Signal == "SIGABRT" {
		if last := stacks[t.Logged[n-1]].Pasted; last.LoggedAsFatal && !last.Followed && last.Line < crash.line {
			candidates = t.Logged[n-1:]
		}
	}
	slices.Sort(candidates)
	return candidates, events
}

// Deaths counts them all.
func (t *Timeline) Deaths() (count int) {
	for _, crash := range t.Crashes {
		count += crash.Times
	}
	return count
}

// givesUp reports whether native code said that it was about to abort. The crash may be nil.
func (c *Crash) givesUp() bool {
	return c != nil && c.Events.Has(backtrace.Terminate, backtrace.TerminateWithoutException, backtrace.HeapMisuse, backtrace.BufferOverrun, backtrace.Assertion)
}
