package explain

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

func libc(function string) callstack.Frame    { return native("libc.so.6", function) }
func coreclr(function string) callstack.Frame { return native("libcoreclr.so", function) }

// unmarked returns a core in which no thread is marked as crashed: a sleeping main thread, and a second with the frames.
func unmarked(t *testing.T, source backtrace.Source, signal string, frames ...callstack.Frame) triage.Evidence {
	asleep := []callstack.Frame{libc("pthread_cond_timedwait"), coreclr(""), method("Depot.App.Main")}
	evidence := dump{source: source, signal: &backtrace.Signal{Name: signal}, frames: asleep}.evidence(t)
	evidence.Stacks = append(evidence.Stacks, dump{frames: frames}.evidence(t).Stacks...)
	for _, stack := range evidence.Stacks {
		stack.Target, stack.Thread.Crashed, stack.Thread.Signal = evidence.Targets[0], false, nil
	}
	return evidence
}

func TestDumpingThread(t *testing.T) {
	failing := []callstack.Frame{coreclr(""), method("Depot.Shelf.Take"), libc("start_thread")}
	serving := []callstack.Frame{coreclr(""), coreclr(""), libc("start_thread")}
	for name, c := range map[string]struct {
		top, rest    []callstack.Frame
		waits, found bool
	}{
		"waiting":              {[]callstack.Frame{libc("wait4")}, failing, false, true},
		"still in fork":        {[]callstack.Frame{libc("_Fork"), libc("__libc_fork")}, failing, false, true},
		"still in prctl":       {[]callstack.Frame{libc("prctl")}, failing, false, true},
		"in a fork handler":    {[]callstack.Frame{libc("sleep"), native("libdepot.so", "after_fork"), libc("fork")}, failing, false, true},
		"waiting, nameless":    {[]callstack.Frame{libc("")}, failing, true, true},
		"a runtime's thread":   {[]callstack.Frame{libc("wait4"), coreclr("PROCAbort")}, serving, false, true},
		"nameless":             {[]callstack.Frame{libc("")}, failing, false, false},
		"on request":           {[]callstack.Frame{libc("wait4")}, serving, true, false},
		"on request, named":    {[]callstack.Frame{libc("wait4"), coreclr("PROCCreateCrashDump"), coreclr("PAL_GenerateCoreDump")}, serving, true, false},
		"the program's child":  {[]callstack.Frame{libc("wait4"), native("libSystem.Native.so", ""), method("Depot.Tool.Run")}, failing, true, false},
		"the program's vfork":  {[]callstack.Frame{libc("vfork")}, failing, false, false},
		"a library's own wait": {[]callstack.Frame{libc("wait4"), native("libdepot.so", "reap")}, failing, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			evidence := unmarked(t, backtrace.Createdump, "SIGABRT", slices.Concat(c.top, c.rest)...)
			evidence.Stacks[1].Thread.WaitsForChild = c.waits
			got := examined(evidence)
			assert.Equal(t, c.found, got.Crashed && got.Thread == 1)
		})
	}
}

func TestForkHandlerIsNotBlamed(t *testing.T) {
	for _, fork := range []string{"fork", ""} {
		explanation := examined(dump{source: backtrace.Createdump, signal: byAbort, exception: "System.FormatException", frames: []callstack.Frame{
			libc(""), native("libdepot.so", "after_fork"), libc(fork), coreclr(""), method("Depot.Shelf.Take", "HelperMethodFrame"),
		}}.evidence(t))
		assert.Equal(t, "Unhandled System.FormatException in Depot.Shelf.Take: the shelf is empty", explanation.Verdict)
	}
}

func TestCoreThatNamesNoThread(t *testing.T) {
	t.Run("of a healthy process", func(t *testing.T) {
		explanation := examined(unmarked(t, backtrace.Createdump, "SIGABRT", libc("wait4"), coreclr("PROCCreateCrashDump"), libc("start_thread")))
		assert.Equal(t, "No cause is shown: 1 of 2 threads is blocked in Depot.App.Main", explanation.Verdict)
		assert.Nil(t, explanation.Signal)
		assert.Nil(t, explanation.Blame)
		assert.Empty(t, explanation.Signature)
		assert.Nil(t, findingOf(explanation, report.Abort))
		assert.NotNil(t, findingOf(explanation, report.ThreadSummary))
	})
	t.Run("whose crashed thread is lost", func(t *testing.T) {
		explanation := examined(unmarked(t, backtrace.KernelCore, "SIGSEGV", native("libdepot.so", "scale")))
		assert.Equal(t, &report.Signal{Name: "SIGSEGV"}, explanation.Signal)
		assert.Nil(t, explanation.Blame)
		assert.NotNil(t, findingOf(explanation, report.WrongThread))
	})
	fault := interrupted(native("libdepot.so", "scale"), raised("SIGSEGV", backtrace.NotMapped, 0xc))
	t.Run("with a thread that handles a fault", func(t *testing.T) {
		explanation := examined(unmarked(t, backtrace.Createdump, "SIGABRT", libc(""), coreclr(""), fault))
		assert.Equal(t, "Null dereference (SIGSEGV) in scale (libdepot.so)", explanation.Verdict)
		assert.Equal(t, &report.Place{Thread: 1, Frame: 2}, explanation.Blame)
		found := findingOf(explanation, report.WrongThread)
		require.NotNil(t, found)
		assert.Equal(t, report.Likely, found.Certainty)
	})
	t.Run("with a fault that was caught", func(t *testing.T) {
		assert.Nil(t, examined(unmarked(t, backtrace.Createdump, "SIGABRT", method("Depot.Shelf.Log"), coreclr(""), fault)).Blame)
	})
}
