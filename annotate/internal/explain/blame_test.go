package explain

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

func TestAnExceptionIsPlacedWhereItBegan(t *testing.T) {
	const awaiter = "System.Runtime.CompilerServices.TaskAwaiter.ThrowForNonSuccess"
	thrownIn := func(kind string, inner *callstack.Exception, functions ...string) *callstack.Exception {
		e := &callstack.Exception{Type: kind, Inner: inner}
		for _, function := range functions {
			e.Frames = append(e.Frames, method(function))
		}
		return e
	}
	awaitedInMain := func(e *callstack.Exception) outcome {
		evidence := dump{signal: byAbort, frames: underRuntime(method(awaiter), method("Depot.App.Main"))}.evidence(t)
		evidence.Stacks[0].Exception = e
		return examined(evidence)
	}

	awaited := thrownIn("System.FormatException", nil, "System.Int32.Parse", "Depot.Shelf+<Take>d__3.MoveNext", awaiter, "Depot.App.Main")
	explanation := awaitedInMain(awaited)
	assert.Equal(t, "Unhandled System.FormatException in Depot.Shelf+<Take>d__3.MoveNext", explanation.Verdict)
	printed := "Unhandled exception. System.FormatException: No.\n   at System.Int32.Parse(String s)\n   at Depot.Shelf.Take()\n   at Depot.App.Main()\n"
	assert.Equal(t, examined(evidenceOf(t, printed)).Signature, explanation.Signature, "the same crash, as the runtime prints it")

	elsewhere := awaitedInMain(thrownIn("System.FormatException", nil, "Depot.Shelf+<Put>d__4.MoveNext", awaiter, "Depot.App.Main"))
	assert.NotEqual(t, explanation.Signature, elsewhere.Signature)

	wrapped := awaitedInMain(thrownIn("System.AggregateException", awaited, "System.Threading.Tasks.Task.Wait", "Depot.App.Main"))
	assert.Equal(t, "Unhandled System.FormatException in Depot.Shelf+<Take>d__3.MoveNext (wrapped in System.AggregateException)", wrapped.Verdict)

	direct := awaitedInMain(thrownIn("System.FormatException", nil, "Depot.App.Main"))
	assert.Equal(t, "Unhandled System.FormatException in Depot.App.Main", direct.Verdict)
}

func TestARecursionIsBlamedOnTheApplication(t *testing.T) {
	overflowIn := func(turn ...callstack.Frame) outcome {
		return examined(dump{signal: raised("SIGSEGV", backtrace.NotPermitted, stackAddress-8), frames: slices.Repeat(turn, 300)}.evidence(t))
	}
	format, toString := method("System.String.Format"), method("Depot.Box.ToString")
	explanation := overflowIn(format, toString)
	assert.Equal(t, "Stack overflow in Depot.Box.ToString: 300 turns of a recursion", explanation.Verdict)
	assert.Contains(t, explanation.Findings[0].Message, "Depot.Box.ToString and System.String.Format call each other")
	assert.Equal(t, "Stack overflow in System.String.Format: 300 turns of a recursion", overflowIn(format).Verdict)

	long := []callstack.Frame{format, toString}
	for i := range maxListed {
		long = append(long, native("libcoreclr.so", fmt.Sprint("Bind", i)))
	}
	assert.Contains(t, overflowIn(long...).Findings[0].Message, "Depot.Box.ToString calls itself through 9 other functions, 300 times")
}

func TestAPrintedAccessViolationIsInTheInnermostMethod(t *testing.T) {
	explanation := examined(evidenceOf(t, "Fatal error. System.AccessViolationException: Attempted to read or write protected memory.\n"+
		"   at System.Buffer.Memmove(Byte ByRef, Byte ByRef, UIntPtr)\n"+managedAt))
	assert.Equal(t, "Access violation in System.Buffer.Memmove, called from Depot.Shelf.Take", explanation.Verdict)
	assert.Contains(t, explanation.Findings[0].Message, "System.Buffer.Memmove tried to")
	assert.Equal(t, &report.Place{Frame: 1}, explanation.Blame)
}

func TestAdviceOnAnAccessViolationFitsItsPlace(t *testing.T) {
	advice := func(d dump) string {
		found := findingOf(examined(d.evidence(t)), report.AccessViolation)
		require.NotNil(t, found)
		return found.Next
	}
	wild, take := raised("SIGSEGV", backtrace.NotMapped, 0xbad000c), method("Depot.Shelf.Take")
	assert.Contains(t, advice(dump{signal: wild, frames: []callstack.Frame{native("libcoreclr.so", ""), take}}), "HeapVerify")
	assert.Contains(t, advice(dump{signal: wild, frames: []callstack.Frame{native("libdepot.so", ""), take}}), "P/Invoke")
	assert.Contains(t, advice(dump{signal: byAbort, frames: underRuntime(interrupted(take, wild))}), "stale reference")
	assert.Empty(t, advice(dump{signal: byAbort, frames: underRuntime(interrupted(take, raised("SIGBUS", backtrace.PastFileEnd, 0xbad000c)))}))
}
