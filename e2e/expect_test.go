//go:build e2e && linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/e2e/lab"
)

// call is a frame that a stack must have.
type call struct {
	// function is a part of the frame's name.
	function string
	// source, unless empty, is a part of the line that the frame must be at.
	source string
}

func crashedThread(t *testing.T, made *report.Report) report.Thread {
	t.Helper()
	at := slices.IndexFunc(made.Threads, func(thread report.Thread) bool { return thread.Crashed })
	require.GreaterOrEqual(t, at, 0, "no thread crashed")
	return made.Threads[at]
}

func threadByID(t *testing.T, made *report.Report, id int) report.Thread {
	t.Helper()
	at := slices.IndexFunc(made.Threads, func(thread report.Thread) bool { return thread.ID == id })
	require.GreaterOrEqual(t, at, 0, "no thread %d", id)
	return made.Threads[at]
}

// listing shows a stack in a failure's message.
func listing(thread report.Thread) string {
	var text strings.Builder
	for i, frame := range thread.Frames {
		fmt.Fprintf(&text, "%3d %v %s %s %s:%d by %s\n", i, frame.PC, frame.Kind, frame.Function, frame.Module, frame.Line, frame.FoundBy)
	}
	return fmt.Sprintf("thread %d\n%s%s %s", thread.ID, &text, thread.End, thread.EndReason)
}

// expectCalls checks that a stack has the calls in this order, and returns their frames.
func expectCalls(t *testing.T, thread report.Thread, calls ...call) []report.Frame {
	t.Helper()
	var found []report.Frame
	rest := thread.Frames
	for _, wanted := range calls {
		at := slices.IndexFunc(rest, func(frame report.Frame) bool { return strings.Contains(frame.Function, wanted.function) })
		require.GreaterOrEqual(t, at, 0, "no %s in its place:\n%s", wanted.function, listing(thread))
		if wanted.source != "" {
			assert.Contains(t, sourceLine(t, rest[at]), wanted.source, "%s is at the wrong line:\n%s", wanted.function, listing(thread))
		}
		found, rest = append(found, rest[at]), rest[at+1:]
	}
	return found
}

// sourceLine returns the text of a frame's line, or nothing where it has none in the lab's sources.
func sourceLine(t *testing.T, frame report.Frame) string {
	t.Helper()
	name, ours := strings.CutPrefix(frame.File, "/src/")
	if !ours || frame.Line == 0 {
		return ""
	}
	return strings.Split(read(t, lab.Source(name)), "\n")[frame.Line-1]
}

func framesOf(thread report.Thread, module string) []report.Frame {
	return slices.DeleteFunc(slices.Clone(thread.Frames), func(frame report.Frame) bool { return frame.Module != module })
}

func managedFrames(thread report.Thread) []report.Frame {
	return slices.DeleteFunc(slices.Clone(thread.Frames), func(frame report.Frame) bool { return frame.Kind != backtrace.Managed })
}

func expectComplete(t *testing.T, thread report.Thread) {
	t.Helper()
	assert.Equal(t, report.Complete, thread.End, listing(thread))
}

// expectWhole checks that a stack is complete, or, in a dump that may leave out the outermost native frames of a
// stack, that it says so.
func expectWhole(t *testing.T, made *report.Report, thread report.Thread) {
	t.Helper()
	if thread.End != report.MissingMemory || !slices.Contains(made.Sources, backtrace.Createdump) {
		expectComplete(t, thread)
	}
}

func expectFinding(t *testing.T, made *report.Report, code report.Code) report.Finding {
	t.Helper()
	at := slices.IndexFunc(made.Findings, func(finding report.Finding) bool { return finding.Code == code })
	require.GreaterOrEqual(t, at, 0, "no %s among %+v", code, made.Findings)
	return made.Findings[at]
}

func expectNoFinding(t *testing.T, made *report.Report, codes ...report.Code) {
	t.Helper()
	for _, finding := range made.Findings {
		assert.NotContains(t, codes, finding.Code, finding.Message)
	}
}

// expectUndamaged checks that a report does not cry wolf about sound inputs.
func expectUndamaged(t *testing.T, made *report.Report) {
	t.Helper()
	expectNoFinding(t, made, report.CFIMismatch, report.NotASafepoint, report.BadGCReference, report.ImageMismatch,
		report.ImageMissing, report.TruncatedCore, report.UnknownRuntime, report.DifferentCrash, report.InternalError)
}

func expectBlame(t *testing.T, made *report.Report, pattern string) {
	t.Helper()
	require.NotNil(t, made.Blame)
	assert.Regexp(t, pattern, made.Threads[made.Blame.Thread].Frames[made.Blame.Frame].Function)
}

func expectImage(t *testing.T, made *report.Report, name string, status backtrace.ImageStatus) {
	t.Helper()
	at := slices.IndexFunc(made.Modules, func(module report.Module) bool { return module.Name == name })
	require.GreaterOrEqual(t, at, 0, "no module %s among %+v", name, made.Modules)
	assert.Equal(t, status, made.Modules[at].Image, name)
}
