package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/classify"
	"github.com/stackstitch/stackstitch/annotate/internal/signature"
	"github.com/stackstitch/stackstitch/annotate/internal/stacktest"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/paste"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/source/images"
	"github.com/stackstitch/stackstitch/internal/source/symbols"
)

// evidenceOf reads a paste as the command does, with no files at hand.
func evidenceOf(t testing.TB, text string) triage.Evidence {
	t.Helper()
	crash, err := paste.Read(strings.NewReader(text), paste.Options{})
	require.NoError(t, err)
	return walked(t, crash)
}

func walked(t testing.TB, crash *backtrace.Crash) triage.Evidence {
	evidence := triage.Evidence{Input: *crash}
	for _, process := range crash.Processes {
		stacks := stacktest.Walk(process, stacktest.Files{})
		target := targetOf(t, process)
		if len(stacks) > 0 {
			target = stacks[0].Target
		}
		evidence.Targets, evidence.Stacks = append(evidence.Targets, target), append(evidence.Stacks, stacks...)
	}
	return evidence
}

func targetOf(t testing.TB, process *backtrace.Process) *callstack.Target {
	finder := images.New(process, images.Options{Sysroot: t.TempDir()})
	t.Cleanup(func() { assert.NoError(t, finder.Close()) })
	return callstack.NewTarget(process, callstack.Sources{Images: finder, Symbols: symbols.New(finder)})
}

// gdb returns a backtrace, after the line that tells of a signal if there is one. A row is "function",
// "function@library" or "??", and may bring its own arguments.
func gdb(signal string, rows ...string) string {
	var text strings.Builder
	if signal != "" {
		fmt.Fprintf(&text, "Program received signal %s, Signal.\n", signal)
	}
	for i, row := range rows {
		function, library, found := strings.Cut(row, "@")
		if !strings.Contains(function, "(") {
			function += " ()"
		}
		if found {
			function += " from /lib/" + library
		}
		if row == trampoline {
			fmt.Fprintf(&text, "#%d  %s\n", i, row)
		} else {
			fmt.Fprintf(&text, "#%d  0x%016x in %s\n", i, 0x7f0000001000+0x10010*int64(i), function)
		}
	}
	return text.String()
}

const trampoline = "<signal handler called>"

// aborting returns a backtrace of abort and its callers.
func aborting(callers ...string) string {
	return gdb("SIGABRT", append([]string{"raise@libc.so.6", "abort@libc.so.6"}, callers...)...)
}

const (
	codeAddress  backtrace.Address = 0x5500_0000_1000
	stackAddress backtrace.Address = 0x7ffc_0000_8000
	ownPID                         = 40
)

func native(module, function string) callstack.Frame {
	return callstack.Frame{Place: &callstack.Place{Kind: backtrace.Native, Module: module, Function: function}, FoundBy: report.ByCFI}
}

func method(function string, transitions ...string) callstack.Frame {
	f := callstack.Frame{Place: &callstack.Place{Kind: backtrace.Managed, Code: "jit", Function: function}, FoundBy: report.ByJIT}
	for _, transition := range transitions {
		f.Transitions = append(f.Transitions, report.Transition{Type: transition})
	}
	return f
}

func raised(name string, code int, address backtrace.Address) *backtrace.Signal {
	return &backtrace.Signal{Name: name, Code: &code, Address: &address}
}

func sent(name string, code, sender int) *backtrace.Signal {
	return &backtrace.Signal{Name: name, Code: &code, Sender: &sender}
}

// dump is a hand-built x64 core of one thread. Every frame stands at the same code, 32 bytes above the last.
type dump struct {
	source    backtrace.Source
	signal    *backtrace.Signal
	code      []byte
	rdi       backtrace.Address
	frames    []callstack.Frame
	exception string
}

func (d dump) evidence(t testing.TB) triage.Evidence {
	var known memory.Sparse
	known.Write(codeAddress, d.code)
	thread := &backtrace.Thread{ID: ownPID, Crashed: true, Signal: d.signal}
	target := targetOf(t, &backtrace.Process{
		Source: cmp.Or(d.source, backtrace.KernelCore), Arch: backtrace.X64, PID: ownPID, Signal: d.signal, Memory: &known, Threads: []*backtrace.Thread{thread},
		Regions: []backtrace.Region{{Range: backtrace.Range{Start: stackAddress, End: stackAddress + 1<<30}, Read: true, Write: true}},
	})
	var registers backtrace.Registers
	rdi, _ := backtrace.X64.RegisterNamed("rdi")
	registers.Set(rdi, d.rdi)
	stack := &callstack.Stack{Target: target, Thread: thread, Frames: slices.Clone(d.frames), End: report.Complete}
	for i := range stack.Frames {
		f := &stack.Frames[i]
		f.Place = new(*f.Place) // cases share their frames
		f.Interrupted = f.Interrupted || i == 0
		f.PC, f.SP, f.Registers = cmp.Or(f.PC, new(codeAddress)), new(stackAddress.Add(32*int64(i))), &registers
		f.At = backtrace.X64.InterruptedAt(*f.PC, &registers)
	}
	if d.exception != "" {
		stack.Exception = &callstack.Exception{Type: d.exception, Message: "the shelf is empty"}
	}
	return triage.Evidence{Targets: []*callstack.Target{target}, Stacks: []*callstack.Stack{stack}}
}

var (
	readField = []byte{0x8b, 0x47, 0x0c} // mov eax, [rdi+0xc]
	byAbort   = sent("SIGABRT", -6, ownPID)
)

// underRuntime returns the frames of a stripped runtime that calls abort, and then the callers.
func underRuntime(callers ...callstack.Frame) []callstack.Frame {
	return append([]callstack.Frame{native("libc.so.6", "raise"), native("libc.so.6", "abort"), native("libcoreclr.so", ""), native("libcoreclr.so", "")}, callers...)
}

func interrupted(f callstack.Frame, signal *backtrace.Signal) callstack.Frame {
	f.Place = new(*f.Place)
	f.Interrupted, f.Signal = true, signal
	return f
}

func findingOf(explanation outcome, code report.Code) *report.Finding {
	if i := slices.IndexFunc(explanation.Findings, func(f report.Finding) bool { return f.Code == code }); i != none {
		return &explanation.Findings[i]
	}
	return nil
}

// expect checks that a rule fires on one input, saying something, and does not on a like one.
func expect(t *testing.T, code report.Code, says string, fires, quiet triage.Evidence) {
	t.Helper()
	explanation := examined(fires)
	if found := findingOf(explanation, code); assert.NotNil(t, found, "%+v", explanation.Explanation) {
		assert.Contains(t, found.Message+" "+found.Next+" "+strings.Join(found.Commands, "\n"), says)
		assert.NotContains(t, found.Message+found.Next, "%!")
	}
	assert.Nil(t, findingOf(examined(quiet), code))

	reversed := slices.Clone(rules)
	slices.Reverse(reversed)
	other := explain(explanation.Failure, reversed)
	assert.Equal(t, explanation.Verdict, other.Verdict, "the order of the rules must not matter")
	assert.ElementsMatch(t, explanation.Findings, other.Findings, "the order of the rules must not matter")
}

const executionEngineException = "System.ExecutionEngineException"

// outcome is what the stages from classify on make of some evidence.
type outcome struct {
	Explanation
	*triage.Failure
	Blame     *report.Place
	Signal    *report.Signal
	Signature string
}

func examined(evidence triage.Evidence) outcome {
	classify.Stacks(evidence.Stacks, nil)
	fail := triage.Examine(evidence)
	o := outcome{Explanation: Failure(fail), Failure: fail, Signal: fail.ReportedSignal(), Signature: signature.Of(fail)}
	if fail.Blame != none {
		o.Blame = &report.Place{Thread: fail.Thread, Frame: fail.Blame}
	}
	return o
}
