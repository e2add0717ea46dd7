package explain

import (
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/internal/waiting"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

var awaitRemedies = map[backtrace.Awaited]string{
	backtrace.AwaitsTask:      "Find the code that should complete that task, such as the SetResult of a TaskCompletionSource, and the path on which it does not.",
	backtrace.AwaitsSemaphore: "Find who holds the semaphore: look for a path without Release, and for a method that waits for it again while it holds it.",
	backtrace.AwaitsForever:   "Only its cancellation token can end that delay. See who should cancel it.",
	backtrace.AwaitsChannel:   "See whether the other end of the channel still runs.",
	backtrace.AwaitsIO:        "See whether the other side answers, and give the call a timeout.",
}

// stuckAwait finds async calls of the application that wait, and that no thread shows.
func stuckAwait(fail *triage.Failure) []finding {
	stuck := fail.Stuck
	if stuck == nil {
		return nil
	}
	who, verb, what := english.Count(stuck.Calls, "async call"), english.Agreeing(stuck.Calls, "waits", "wait"), ""
	if stuck.Requests == stuck.Calls {
		who = english.Count(stuck.Calls, "request")
	}
	if words := waiting.Awaited(stuck.Stack.Awaited); words != "" {
		what = " for " + words
	}
	method, line := shortened(stuck.Frame.Method()), ""
	if f := stuck.Frame; f.Line > 0 {
		line = " at " + sourceOf(f.Place)
	}
	f := find(report.StuckAwait, report.Likely, "%s %s in %s%s%s. A suspended async method is on no thread, and a dump does not show how long it has waited.",
		who, verb, method, line, what)
	advice := "If a second dump has the same calls there, or more, they are stuck. " + awaitRemedies[stuck.Stack.Awaited]
	return f.next(strings.TrimSpace(advice)).titled(location, "Waiting at an await in "+method, who+" "+verb+what).withoutPlace().
		superseding(report.WrongThread).alone()
}
