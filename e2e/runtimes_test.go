//go:build e2e && linux

package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/e2e/lab"
)

// scenario is a way in which Crasher.cs dies, and what the report must say of it.
type scenario struct {
	name  string
	calls []call
	// finding is the cause, or for an abort whatever else must be said.
	finding report.Code
	blame   string
	// exceptions are the type and message of the exception, and then of those inside it.
	exceptions [][2]string
	// undumped are the runtimes that do not start createdump for this crash.
	undumped []lab.Version
}

var (
	nullRead = []call{{"codec::Reader<int>::read", ""}, {"decode_frame", "reader.read(length)"}}
	aborts   = call{"check_invariant", "abort()"}
	// Before .NET 6 the runtime has no handler for SIGABRT.
	noAbortHandler = []lab.Version{lab.Net3, lab.Net5}

	pinvoke = scenario{
		name: "pinvoke", finding: "null-dereference", blame: "codec::Reader",
		calls: append(nullRead[:2:2],
			call{"<PInvoke>b__", "Native.decode_frame"}, call{".ToArray", ""}, call{"Shop.Ledger`1.Settle", ".Select(settle)"},
			call{"Shop.Scenarios.PInvoke", "OneOrder().Settle"}, call{"Shop.Program.Main", `case "pinvoke"`}),
	}
	callback = scenario{
		name: "callback", blame: "check_invariant", undumped: noAbortHandler,
		calls: []call{
			aborts, {"<Callback>b__", "check_invariant(value)"}, {"visit_all", "visitor(i)"},
			{"Shop.Scenarios.Callback", ""}, {"Shop.Program.Main", `case "callback"`},
		},
	}
	failFast = scenario{
		name: "failfast", finding: "failfast", blame: "FailFastAsync",
		calls: []call{{"<FailFastAsync>d__0.MoveNext", "Environment.FailFast"}, {"TimerQueueTimer.Fire", ""}},
	}
	scenarios = []scenario{
		pinvoke, callback, failFast,
		{
			name: "unhandled", finding: "unhandled-exception", blame: "Unhandled|NameLength",
			calls: []call{{"Shop.Scenarios.Unhandled", "throw new"}, {"Shop.Program.Main", `case "unhandled"`}},
			exceptions: [][2]string{
				{"System.InvalidOperationException", "order has no customer"},
				{"System.NullReferenceException", "Object reference not set to an instance of an object."},
			},
		},
		{
			name: "wildstore", finding: "access-violation", blame: "Poke",
			calls: []call{{"Poke", "*target = *source"}, {"WildStore", "Poke((int*)"}, {"Shop.Program.Main", `case "wildstore"`}},
		},
		{
			name: "overflow", finding: "stack-overflow", blame: "Expand|Reduce",
			calls: []call{{"Expand", ""}, {"Reduce", "Expand(depth + 1)"}, {"Expand", "Reduce(depth + 1)"}, {"<Overflow>b__", "Expand(0)"}},
		},
		{
			name: "prestub", blame: "check_invariant", undumped: noAbortHandler,
			calls: []call{aborts, {"<Prestub>b__", "check_invariant"}, {"Shop.Scenarios.Prestub", "UsePlugin()"}, {"Shop.Program.Main", ""}},
		},
		{
			name: "framelessstub", finding: report.NoCFI, blame: "check_invariant", undumped: noAbortHandler,
			calls: []call{aborts, {"store_check", ""}, {"store_through_stub", "(store_check)"}, {"FramelessStub", ""}, {"Shop.Program.Main", ""}},
		},
	}
)

// crash runs the scenario on a runtime.
func (s scenario) crash(t *testing.T, version lab.Version, capture lab.Capture) lab.Crash {
	t.Helper()
	return capture.Crash(t, lab.Runtime(t, version).Host, lab.Crasher(t), s.name)
}

func (s scenario) check(t *testing.T, made *report.Report) {
	t.Helper()
	thread := crashedThread(t, made)
	expectCalls(t, thread, s.calls...)
	expectWhole(t, made, thread)
	expectUndamaged(t, made)
	exception := thread.Exception
	for _, wanted := range s.exceptions {
		require.NotNil(t, exception, "no %s", wanted[0])
		assert.Equal(t, wanted, [2]string{exception.Type, exception.Message})
		exception = exception.Inner
	}
	expectBlame(t, made, s.blame)
	if s.finding != "" {
		expectFinding(t, made, s.finding)
	}
}

// eachVersion runs a subtest for each runtime.
func eachVersion(t *testing.T, versions []lab.Version, test func(*testing.T, lab.Version)) {
	t.Helper()
	t.Parallel()
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

// eachDump runs a subtest for the kernel's core and one for createdump's.
func eachDump(t *testing.T, crash lab.Crash, test func(t *testing.T, core string)) {
	t.Helper()
	t.Run("kernel", func(t *testing.T) { test(t, crash.Core(t)) })
	t.Run("createdump", func(t *testing.T) { test(t, crash.Dump(t)) })
}

// TestRuntimes gives stackstitch nothing but the core, as on the machine that crashed.
func TestRuntimes(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		for _, s := range scenarios {
			t.Run(s.name, func(t *testing.T) {
				crash := s.crash(t, version, lab.Capture{Core: true, Dump: lab.WithHeap})
				check := func(t *testing.T, core string) {
					made := stitch(t, core)
					require.NotNil(t, made.Runtime)
					assert.Equal(t, filepath.Base(lab.Runtime(t, version).Framework), made.Runtime.Version)
					s.check(t, made)
					for _, thread := range made.Threads {
						expectWhole(t, made, thread)
					}
				}
				if slices.Contains(s.undumped, version) {
					t.Run("kernel", func(t *testing.T) { check(t, crash.Core(t)) })
				} else {
					eachDump(t, crash, check)
				}
			})
		}
	})
}

// TestMainJob is the quick check of an installed stackstitch: a paste and a core, as JSON and as text.
func TestMainJob(t *testing.T) {
	t.Parallel()
	paste := write(t, "paste.txt", `#0  0xb6a1c2d4 in _ZN5codec6decodeEi () from /app/libcodec.so
#1  0xb28d0a5e in ?? ()
Backtrace stopped: previous frame identical to this frame (corrupt stack?)
`)
	expectFinding(t, stitch(t, paste), report.IdenticalFrame)
	assert.Contains(t, string(output(t, nil, paste)), "codec::decode")

	dump := pinvoke.crash(t, lab.Net10, lab.Capture{Dump: lab.WithHeap}).Dump(t)
	pinvoke.check(t, stitch(t, dump))
	assert.Contains(t, string(output(t, nil, dump)), "Shop.Ledger<Order>.Settle<int>")
}
