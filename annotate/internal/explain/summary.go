package explain

import (
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// threadSummary says what the threads of a process do, when it has not failed and shows no hang.
func threadSummary(fail *triage.Failure) []finding {
	const mostGroups = 4
	s := fail.Stall
	if !s.OnRequest {
		return nil
	}
	f := find(report.ThreadSummary, report.Certain, "No deadlock, contended lock or starved thread pool was found.").
		next("If the process is stuck, look again in a few seconds, and see which threads have not moved.")
	headline, detail := "No crash or deadlock is shown", "no thread is in the application's code"
	if s.Unread > 0 {
		f = f.adding(fmt.Sprintf("That rules none out: %s for something whose holder is not known.", threadsThat(s.Unread, "waits", "wait")))
	}
	if s.MayBeStarved {
		f = f.adding("The pool's workers are blocked, and whether work is queued for them cannot be read.")
	}
	if s.Unread > 0 || s.MayBeStarved {
		if headline = "No cause is shown"; fail.Can.Minidump {
			f = f.next("If this dump was made without the heap, which has the locks and the queue, make one with it:", "createdump --withheap PID")
		}
	}
	own, listed := 0, 0
	for n, group := range s.Groups {
		stack, count := fail.Stacks[group[0]], len(group)
		if own += count; n == 0 {
			detail = fmt.Sprintf("%d of %s %s%s", count, english.Count(len(fail.Stacks), "thread"), activity(stack, count), inOwn(stack))
		}
		if n < mostGroups {
			f = f.adding(fmt.Sprintf("%s %s%s.", english.Count(count, "thread"), activity(stack, count), ownPlace(stack)))
			f.Threads, listed = append(f.Threads, group...), listed+count
		}
	}
	if own > listed {
		f = f.adding(threadsThat(own-listed, "is", "are") + " elsewhere in the application.")
	}
	running := 0
	for _, stack := range fail.Stacks {
		if triage.OwnFrame(stack) == none && !triage.IsBlocked(stack) {
			running++
		}
	}
	if others := len(fail.Stacks) - own; running > 0 {
		f = f.adding(fmt.Sprintf("Of %s outside the application, %d %s.", english.Count(others, "thread"), running, english.Agreeing(running, "runs", "run")))
	} else if others > 0 {
		f = f.adding(threadsThat(others, "waits", "wait") + " outside the application.")
	}
	return f.titled(bareSignal, headline, detail).withoutPlace().superseding(report.WrongThread).alone()
}
