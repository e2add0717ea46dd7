package explain

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/source/fetch"
	"github.com/stackstitch/stackstitch/internal/source/images"
)

func recursion(turns int) []callstack.Frame {
	return append(slices.Repeat([]callstack.Frame{method("Depot.Tree.Left"), method("Depot.Tree.Right")}, turns), method("Depot.App.Main"))
}

func TestCausesInDumps(t *testing.T) {
	scale := []callstack.Frame{native("libdepot.so", "scale"), method("Depot.App.Main")}
	faultAt := func(address backtrace.Address) dump {
		return dump{signal: raised("SIGSEGV", backtrace.NotMapped, address), code: readField, rdi: address - 0xc, frames: scale}
	}
	atNull := callstack.Frame{Place: &callstack.Place{Kind: backtrace.Unknown, PC: new(backtrace.Address(0))}}
	protection := raised("SIGSEGV", backtrace.SentByKernel, 0)
	wildStore := dump{
		signal: byAbort, exception: executionEngineException, code: readField, rdi: 0xbad0000,
		frames: underRuntime(interrupted(method("Depot.Shelf.Poke"), raised("SIGSEGV", backtrace.NotMapped, 0xbad000c))),
	}
	unhandled := dump{signal: byAbort, exception: "System.FormatException", frames: underRuntime(method("Depot.Shelf.Take", "HelperMethodFrame"))}
	failsFast := dump{signal: byAbort, exception: executionEngineException, frames: underRuntime(method("Depot.Shelf.Take", "HelperMethodFrame_1OBJ"))}
	staleException := dump{signal: byAbort, exception: "System.FormatException", frames: append(underRuntime()[:2:2], scale...)}
	afterGap := func(transition string) dump {
		take := method("Depot.Shelf.Take", transition)
		take.AfterGap = true
		return dump{signal: byAbort, exception: "System.FormatException", frames: []callstack.Frame{native("libc.so.6", ""), take}}
	}
	fatalUnder := func(callers ...callstack.Frame) dump {
		return dump{signal: byAbort, exception: executionEngineException, frames: underRuntime(callers...)}
	}
	qsort := native("libc.so.6", "qsort")
	asInit := dump{signal: protection, code: []byte{0xf4}, frames: append([]callstack.Frame{native("libc.so.6", "")}, scale...)}
	for _, c := range []struct {
		code         report.Code
		says         string
		fires, quiet dump
	}{
		{report.NullDereference, "a read of [rdi+0xc], with rdi = 0", faultAt(0xc), dump{signal: protection, code: readField, rdi: 1 << 60, frames: scale}},
		{report.AccessViolation, "non-canonical", dump{signal: protection, code: readField, rdi: 1 << 60, frames: scale}, asInit},
		{report.AccessViolation, "Depot.Shelf.Poke tried to read address 0xbad000c", wildStore, unhandled},
		{report.NullCall, "scale called a null", dump{signal: raised("SIGSEGV", backtrace.NotMapped, 0), frames: append([]callstack.Frame{atNull}, scale...)}, faultAt(0xc)},
		{report.MisalignedAccess, "multiple of 16", dump{signal: protection, code: []byte{0x0f, 0x28, 0x07}, rdi: 0x5000008, frames: scale}, faultAt(0x5000001)},
		{report.IllegalInstruction, "never be reached", dump{signal: raised("SIGILL", 2, codeAddress), code: []byte{0x0f, 0x0b}, frames: scale}, faultAt(0xc)},
		{report.FileReplaced, "cut short", dump{signal: raised("SIGBUS", backtrace.PastFileEnd, 0x5000000), frames: scale}, faultAt(0x5000000)},
		{report.AbortAsInit, "not a memory error", asInit, staleException},
		{report.Abort, "scale called abort", asInit, unhandled},
		{report.SignalSent, "sent by process 7", dump{signal: sent("SIGSEGV", 0, 7), frames: scale}, staleException},
		{report.UnhandledException, "Start in Depot.Shelf.Take", unhandled, staleException},
		{report.UnhandledException, "FormatException", dump{source: backtrace.Createdump, signal: byAbort, exception: "System.FormatException",
			frames: []callstack.Frame{native("libc.so.6", ""), native("libcoreclr.so", ""), method("Depot.Shelf.Take")}}, wildStore},
		{report.UnhandledException, "FormatException", afterGap("SoftwareExceptionFrame"), afterGap("InlinedCallFrame")},
		{report.FailFast, "Depot.Shelf.Take called", failsFast, wildStore},
		{report.RuntimeError, "fatal error", fatalUnder(method("Depot.Shelf.Take")), failsFast},
		{report.CollectedDelegate, "when scale called back", fatalUnder(scale...), fatalUnder(method("Depot.Shelf.Take"))},
		{report.CollectedDelegate, "when qsort called back", fatalUnder(qsort, method("Depot.Shelf.Take")), fatalUnder(native("libc.so.6", "start_thread"))},
		{
			report.StackOverflow, "400 times over, at 64 bytes a turn",
			dump{signal: raised("SIGSEGV", backtrace.NotPermitted, stackAddress-8), frames: recursion(400)}, dump{signal: raised("SIGSEGV", backtrace.NotMapped, 0xc), frames: recursion(400)},
		},
		{report.StackOverflow, "one frame is very large", faultAt(stackAddress - 0x1000), faultAt(stackAddress - 0x1000000)},
	} {
		t.Run(string(c.code), func(t *testing.T) { expect(t, c.code, c.says, c.fires.evidence(t), c.quiet.evidence(t)) })
	}

	t.Run("a fatal error is not an exception when its type has no name", func(t *testing.T) {
		evidence := failsFast.evidence(t)
		evidence.Stacks[0].Exception = &callstack.Exception{}
		assert.Equal(t, "FailFast in Depot.Shelf.Take", examined(evidence).Verdict)
	})
	t.Run("only a live exception is kept", func(t *testing.T) {
		inCatch := staleException
		inCatch.frames = slices.Clone(inCatch.frames)
		inCatch.frames[3].Place = new(*inCatch.frames[3].Place)
		inCatch.frames[3].Funclet = "catch"
		inEvent := staleException
		inEvent.frames = append(slices.Clone(inEvent.frames), method("System.AppContext.OnUnhandledException"))
		for _, c := range []struct {
			dump
			kept bool
		}{{unhandled, true}, {inCatch, true}, {inEvent, true}, {staleException, false}, {failsFast, false}} {
			assert.Equal(t, c.kept, examined(c.evidence(t)).Shown != nil, c.frames)
		}
	})
	t.Run("the signal is the one that matters", func(t *testing.T) {
		assert.Equal(t, &report.Signal{Name: "SIGSEGV", Address: new(backtrace.Address(0xbad000c))}, examined(wildStore.evidence(t)).Signal)
		assert.Equal(t, &report.Signal{Name: "SIGABRT"}, examined(asInit.evidence(t)).Signal)
	})
}

// The runtime answers a fault with abort, and only the frames further out show that it did.
func TestAStackThatEndsEarlyProvesNoCause(t *testing.T) {
	explain := func(d dump, end report.End) outcome {
		evidence := d.evidence(t)
		evidence.Stacks[0].End = end
		return examined(evidence)
	}
	aborted := dump{signal: byAbort, frames: underRuntime()}
	assert.Equal(t, report.Certain, findingOf(explain(aborted, report.Complete), report.Abort).Certainty)
	assert.Equal(t, report.Likely, findingOf(explain(aborted, report.MissingMemory), report.Abort).Certainty)
	large := dump{signal: raised("SIGSEGV", backtrace.NotPermitted, stackAddress-8), frames: recursion(1)}.evidence(t)
	large.Stacks[0].End, large.Stacks[0].Frames[2].SP = report.MissingMemory, new(stackAddress+8<<20)
	assert.Contains(t, findingOf(examined(large), report.StackOverflow).Next, "stackalloc", "unless the known frames fill the stack")
	waiting := dump{source: backtrace.Createdump, signal: byAbort, frames: []callstack.Frame{native("libc.so.6", "wait4")}}
	assert.NotNil(t, findingOf(explain(waiting, report.Complete), report.SignalSent))
	assert.Nil(t, findingOf(explain(waiting, report.MissingMemory), report.SignalSent))
}

func TestWalkFindingsInDumps(t *testing.T) {
	sound := dump{signal: byAbort, frames: []callstack.Frame{native("libc.so.6", "abort"), native("libdepot.so", "check"), native("depot", "main")}}
	mapped := func(e *triage.Evidence, name string) {
		f := &e.Stacks[0].Frames[1]
		f.Image = &backtrace.Module{Path: "/lib/" + name, ID: "c0ffee"}
		f.Module, f.Function, f.ModuleOffset = name, "", new(backtrace.Offset(0x40))
	}
	badReference := func(f *callstack.Frame) {
		f.GCRefs = []report.GCRef{{Location: "rbx", Value: new(codeAddress), Bad: true}}
	}
	for _, c := range []struct {
		code   report.Code
		says   string
		change func(*triage.Evidence, *callstack.Frame)
	}{
		{report.NoCFI, "C++ exceptions may fail", func(_ *triage.Evidence, f *callstack.Frame) { f.NoCFI = true }},
		{report.Stub, "a precode", func(_ *triage.Evidence, f *callstack.Frame) { f.Stub = "a precode" }},
		{report.DebuggerBreak, "not corrupt", func(_ *triage.Evidence, f *callstack.Frame) { *f = method("Depot.App.Main") }},
		{report.DebuggerBreak, "not corrupt at that frame", func(e *triage.Evidence, f *callstack.Frame) {
			*f, e.Stacks[0].End = method("Depot.App.Main"), report.NoCaller
		}},
		{report.CFIMismatch, "counts 8 bytes too many", func(_ *triage.Evidence, f *callstack.Frame) {
			f.Mismatch = &callstack.Mismatch{ByTable: 0x108, ByRecord: 0x100}
		}},
		{report.NotASafepoint, "GC info", func(_ *triage.Evidence, f *callstack.Frame) { f.NotSafepoint = true }},
		{report.BadGCReference, "HeapVerify", func(_ *triage.Evidence, f *callstack.Frame) { badReference(f) }},
		{report.BadGCReference, "may be misread", func(_ *triage.Evidence, f *callstack.Frame) { badReference(f); f.FoundBy = report.ByScan }},
		{report.ImageMissing, "libdepot.so (c0ffee)", func(e *triage.Evidence, _ *callstack.Frame) { mapped(e, "libdepot.so") }},
		{report.ImageMissing, "docker://", func(e *triage.Evidence, _ *callstack.Frame) { mapped(e, "libcoreclr.so") }},
		{report.MissingSymbols, "--symbol-server=microsoft", func(e *triage.Evidence, _ *callstack.Frame) { mapped(e, "libcoreclr.so") }},
		{report.MissingSymbols, "libdepot.so: not found", func(e *triage.Evidence, _ *callstack.Frame) {
			e.Fetched, e.FetchFailures = true, []fetch.Failure{{Request: fetch.Request{Name: "libdepot.so"}, Reason: "not found"}}
		}},
		{report.TruncatedCore, "20 MiB", func(e *triage.Evidence, _ *callstack.Frame) { e.Targets[0].Process.MissingBytes = 20 << 20 }},
		{report.TruncatedCore, "core.zst", func(e *triage.Evidence, _ *callstack.Frame) { e.CutShort = []string{"core.zst"} }},
		{report.LostLineBreaks, "Line 7", func(e *triage.Evidence, _ *callstack.Frame) { e.Input.RunTogether = 7 }},
		{report.InternalError, "a bug", func(e *triage.Evidence, _ *callstack.Frame) {
			e.Stacks[0].End, e.Stacks[0].EndReason = report.Failed, "a bug"
		}},
		{report.DifferentCrash, "no thread of the core", func(e *triage.Evidence, _ *callstack.Frame) {
			e.Stacks = append(e.Stacks, evidenceOf(t, gdb("", "scale", "main")).Stacks...)
		}},
	} {
		t.Run(string(c.code), func(t *testing.T) {
			changed := sound.evidence(t)
			c.change(&changed, &changed.Stacks[0].Frames[1])
			expect(t, c.code, c.says, changed, sound.evidence(t))
		})
	}

	t.Run("a core without its files says so first", func(t *testing.T) {
		evidence := sound.evidence(t)
		mapped(&evidence, "libcoreclr.so")
		assert.Equal(t, report.ImageMissing, examined(evidence).Findings[0].Code)
	})
}

func TestFindingsAboutFiles(t *testing.T) {
	with := func(image backtrace.Image) *triage.Failure {
		return &triage.Failure{Modules: []callstack.UsedModule{{Module: &backtrace.Module{Path: "/lib/libdepot.so", ID: "aa"}, Image: image}}}
	}
	verified := with(backtrace.Image{Status: backtrace.Verified})
	refused := imageMismatch(with(backtrace.Image{Status: backtrace.Mismatch, Path: "new/libdepot.so", ID: "bb"}))
	assert.Contains(t, refused[0].Message, "its identity is bb, and the process had aa")
	assert.Empty(t, imageMismatch(verified))
	assert.Contains(t, unverifiedImages(with(backtrace.Image{Status: backtrace.Unverified}))[0].Message, "libdepot.so")
	assert.Empty(t, unverifiedImages(verified))
	assert.Contains(t, unverifiedImages(with(backtrace.Image{Status: backtrace.Unverified, Reason: images.CutShort}))[0].Message, "cut short")

	c := triage.Examine(dump{}.evidence(t))
	assert.Empty(t, unknownRuntime(c))
	c.Identity.Problem = os.ErrInvalid
	assert.Contains(t, unknownRuntime(c)[0].Next, "--perf-map")
}

func BenchmarkExplain(b *testing.B) {
	overflow := dump{signal: raised("SIGSEGV", backtrace.NotPermitted, stackAddress-8), frames: recursion(250_000)}.evidence(b)
	threads := dump{signal: byAbort, frames: underRuntime(recursion(40)...)}.evidence(b)
	threads.Stacks = slices.Repeat(threads.Stacks, 200)
	for name, evidence := range map[string]triage.Evidence{"overflow": overflow, "threads": threads} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				examined(evidence)
			}
		})
	}
}
