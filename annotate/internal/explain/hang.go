package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/internal/waiting"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// mostHangs is how many cycles or locks get a finding of their own.
const mostHangs = 3

// hangFinding returns a finding at a thread's own frame. The first of the process's kind of hang gives the verdict.
func hangFinding(fail *triage.Failure, f finding, thread int, isChief bool, headline string, concerned ...[]int) finding {
	f = f.at(thread, triage.OwnFrame(fail.Stacks[thread]))
	if !fail.Stall.OnRequest {
		return f
	}
	if f.Threads = slices.Concat(concerned...); isChief {
		f = f.titled(knownProblem, headline, "").withoutPlace()
	}
	return f.superseding(report.WrongThread, report.ThreadSummary)
}

// deadlock finds threads that wait for each other. It may be why a process failed, so a crash shows it too.
func deadlock(fail *triage.Failure) (found []finding) {
	for n, d := range fail.Stall.Deadlocks[:min(len(fail.Stall.Deadlocks), mostHangs)] {
		var names, places, things, steps []string
		for _, i := range d.Cycle {
			stack := fail.Stacks[i]
			if names = append(names, nameOrID(stack)); stack.Wait.Kind == backtrace.JoinWait {
				things = appendNew(things, "a join")
			} else {
				things = appendNew(things, thingOf(stack.Wait))
			}
			if own := ownName(stack); own != "" {
				places = appendNew(places, own)
			}
			steps = append(steps, fmt.Sprintf("T%s waits%s for %s.", threadLabel(stack)[1:], ownPlace(stack), waitedFor(fail, i)))
		}
		headline := "Deadlock of " + listed(names)
		if len(names) > 3 {
			headline = "Deadlock of " + english.Count(len(names), "thread")
		}
		if len(places) > 0 {
			headline += " in " + listed(places[:min(len(places), 3)])
		}
		if len(d.Cycle) == 1 {
			headline += ": it waits for itself"
		} else {
			headline += ", over " + listedThings(things[:min(len(things), 3)])
		}
		if len(steps) > maxListed {
			steps = append(steps[:maxListed], fmt.Sprintf("The cycle has %s.", english.Count(len(d.Cycle), "thread")))
		}
		f := find(report.Deadlock, certainIf(d.Forever), "%s", strings.Join(steps, " "))
		if len(d.Behind) > 0 {
			f = f.adding(fmt.Sprintf("Behind them %s.", threadsThat(len(d.Behind), "waits", "wait")))
		}
		if !d.Forever {
			f = f.adding("A timeout or a cancellation could still end one of these waits.")
		}
		if rest := len(fail.Stall.Deadlocks) - mostHangs; rest > 0 && n == mostHangs-1 {
			f = f.adding("The process has " + english.Count(rest, "more such cycle") + ".")
		}
		found = append(found, hangFinding(fail, f.next(deadlockAdvice(fail, d.Cycle)), d.Cycle[0], n == 0, headline, d.Cycle))
	}
	return found
}

// listedThings says "the locks on A and B" where all are monitors.
func listedThings(things []string) string {
	const monitor = "the lock on "
	if len(things) == 1 || slices.ContainsFunc(things, func(thing string) bool { return !strings.HasPrefix(thing, monitor) }) {
		return listed(things)
	}
	return "the locks on " + strings.ReplaceAll(listed(things), monitor, "")
}

func deadlockAdvice(fail *triage.Failure, cycle []int) string {
	has := func(kind backtrace.WaitKind) bool {
		return slices.ContainsFunc(cycle, func(i int) bool { return fail.Stacks[i].Wait.Kind == kind })
	}
	initialises := func(i int) bool { return fail.Stacks[i].Frames.Named("..cctor") != none }
	switch {
	case has(backtrace.StaticConstructorWait) || has(backtrace.RuntimeLockWait) && slices.ContainsFunc(cycle, initialises):
		return "Do not wait for another thread in a static constructor: no other thread can use the type until it returns."
	case has(backtrace.TaskWait):
		return "Await the task, or release the lock before waiting for it."
	case has(backtrace.JoinWait):
		return "Release the lock before joining the thread."
	case len(cycle) == 1:
		return "This lock cannot be taken twice. Release it first, or make it recursive."
	default:
		return "Take the locks in the same order everywhere, or release one before taking the next."
	}
}

// abandonedLock finds a lock that nothing will release.
func abandonedLock(fail *triage.Failure) (found []finding) {
	for n, queue := range fail.Stall.Abandoned[:min(len(fail.Stall.Abandoned), mostHangs)] {
		first := triage.Commonest(fail.Stacks, queue.Waiters)[0]
		stack := fail.Stacks[first]
		f := find(report.AbandonedLock, report.Likely, "%s The thread that took it has ended without releasing it.", queueSentence(fail, queue)).
			next("Look for an Enter whose Exit can be missed: after an exception, an early return, or an await that goes on in another thread.")
		headline := fmt.Sprintf("Abandoned lock: %s%s for %s, whose holder has ended", threadsThat(len(queue.Waiters), "waits", "wait"), inOwn(stack), thingOf(stack.Wait))
		found = append(found, hangFinding(fail, f, first, n == 0 && fail.Stall.Hang == triage.Abandoned, headline, queue.Waiters))
	}
	return found
}

// lockContention finds a lock that many threads wait for, and says what its holder does.
func lockContention(fail *triage.Failure) (found []finding) {
	for n, queue := range fail.Stall.Contended[:min(len(fail.Stall.Contended), mostHangs)] {
		lead := triage.Commonest(fail.Stacks, queue.Waiters)[0]
		stack := fail.Stacks[lead]
		f := find(report.LockContention, report.Likely, "%s", queueSentence(fail, queue))
		headline := fmt.Sprintf("Lock contention: %d threads wait%s for ", len(queue.Waiters), inOwn(stack))
		if len(queue.Chain) == 0 {
			f, headline = f.adding(unknownHolder(stack.Wait)), headline+thingOf(stack.Wait)
		} else {
			holder := fail.Stacks[queue.Chain[0]]
			headline += waiting.Owned(stack.Wait.Kind, thingOf(stack.Wait), nameOrID(holder)) + " while it " + activity(holder, 1) + inOwn(holder)
			f, lead = f.adding(fmt.Sprintf("Its holder is %s.", threadLabel(holder))), queue.Chain[len(queue.Chain)-1]
		}
		for _, i := range queue.Chain[:min(len(queue.Chain), maxListed)] {
			if holder := fail.Stacks[i]; fail.Stall.Holders[i] != none {
				f = f.adding(fmt.Sprintf("That thread waits%s for %s.", ownPlace(holder), waitedFor(fail, i)))
			} else {
				f = f.adding(fmt.Sprintf("That thread %s%s.", activity(holder, 1), ownPlace(holder)))
			}
		}
		f = f.next("Move slow work out of the lock. This is one moment: a second look shows whether the holder is stuck, or the lock is only busy.")
		found = append(found, hangFinding(fail, f, lead, n == 0 && fail.Stall.Hang == triage.Contended, headline, queue.Chain, queue.Waiters))
	}
	return found
}

func unknownHolder(w *backtrace.Wait) string {
	if w.Kind == backtrace.ReaderWriterLockWait {
		return "No thread holds it for writing, and it does not record which hold it for reading."
	}
	return "No holder is recorded, as happens while a busy lock passes from one thread to the next."
}

func queueSentence(fail *triage.Failure, queue triage.Queue) string {
	most := triage.Commonest(fail.Stacks, queue.Waiters)
	stack := fail.Stacks[most[0]]
	waiters, place := threadsThat(len(queue.Waiters), "waits", "wait"), ownPlace(stack)
	if place != "" && len(most) < len(queue.Waiters) {
		return fmt.Sprintf("%s for %s, %d of them%s.", waiters, thingOf(stack.Wait), len(most), place)
	}
	return waiters + place + " for " + thingOf(stack.Wait) + "."
}

// threadPoolStarvation finds a pool whose workers are blocked while work waits for them.
func threadPoolStarvation(fail *triage.Failure) []finding {
	pool := fail.Stall.Starved
	if pool == nil {
		return nil
	}
	most := triage.Commonest(fail.Stacks, pool.Blocked)
	stack, queued := fail.Stacks[most[0]], english.Count(pool.Queued, "work item")
	workers := fmt.Sprintf("%d of %d workers %s", len(most), pool.Workers, activity(stack, len(most)))
	f := find(report.ThreadPoolStarvation, report.Likely, "The thread pool has %s queued, and no free worker: %s%s.", queued, workers, ownPlace(stack))
	if others := len(pool.Blocked) - len(most); others > 0 {
		f = f.adding(fmt.Sprintf("Elsewhere %s blocked too.", threadsThat(others, "is", "are")))
	}
	if pool.OnTasks {
		f = f.adding("A task may need the pool to complete, so each worker that waits for one makes the others wait longer.").
			next("Await the task in place of .Result, .Wait() or .GetAwaiter().GetResult(). A higher ThreadPool.SetMinThreads only buys time.")
	} else {
		f = f.next("Make the call asynchronous, or give work that blocks a thread of its own.")
	}
	headline := fmt.Sprintf("Thread pool starvation: %s%s, with %s queued", workers, inOwn(stack), queued)
	isChief := fail.Stall.Hang == triage.Starved
	if !isChief && !pool.OnTasks {
		return hangFinding(fail, f.next("Put the lock right first: that may free the workers."), most[0], false, "").alone()
	}
	return hangFinding(fail, f, most[0], isChief, headline, most).alone()
}

func threadsThat(n int, singular, plural string) string {
	return english.Count(n, "thread") + " " + english.Agreeing(n, singular, plural)
}

// activity says what n threads like this one do, as a verb and its object.
func activity(stack *callstack.Stack, n int) string {
	switch w := stack.Wait; {
	case w != nil && w.Kind == backtrace.SleepWait:
		return english.Agreeing(n, "sleeps", "sleep")
	case w != nil:
		return english.Agreeing(n, "waits", "wait") + " for " + thingOf(w)
	case triage.IsBlocked(stack):
		return english.Agreeing(n, "is", "are") + " blocked"
	default:
		return english.Agreeing(n, "runs", "run")
	}
}

func thingOf(w *backtrace.Wait) string {
	return waiting.Thing(w.Kind, shortened(w.Type), shortened(w.Method))
}

// waitedFor names what a thread waits for, with the thread that is in the way.
func waitedFor(fail *triage.Failure, thread int) string {
	w := fail.Stacks[thread].Wait
	return waiting.Owned(w.Kind, thingOf(w), threadLabel(fail.Stacks[fail.Stall.Holders[thread]]))
}

// nameOrID is the name that the program gave a thread, or else its id. The pool's threads all have one name.
func nameOrID(stack *callstack.Stack) string {
	if stack.Name == "" || strings.HasPrefix(stack.Name, ".NET ") {
		return fmt.Sprintf("thread %d", stack.Thread.ID)
	}
	return quoted(stack.Name)
}

func threadLabel(stack *callstack.Stack) string {
	if name := nameOrID(stack); strings.HasPrefix(name, `"`) {
		return fmt.Sprintf("thread %d %s", stack.Thread.ID, name)
	}
	return nameOrID(stack)
}

func ownName(stack *callstack.Stack) string {
	if i := triage.OwnFrame(stack); i != none {
		return nameOf(stack.Frames[i].Place)
	}
	return ""
}

// inOwn returns " in" and the application's method, or "".
func inOwn(stack *callstack.Stack) string {
	if name := ownName(stack); name != "" {
		return " in " + name
	}
	return ""
}

// ownPlace is inOwn with the line.
func ownPlace(stack *callstack.Stack) string {
	if i := triage.OwnFrame(stack); i != none && stack.Frames[i].Line > 0 {
		return inOwn(stack) + " at " + sourceOf(stack.Frames[i].Place)
	}
	return inOwn(stack)
}
