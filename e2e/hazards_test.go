//go:build e2e && linux

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/e2e/lab"
)

func hazard(t *testing.T, version lab.Version, capture lab.Capture, name string) lab.Crash {
	t.Helper()
	return capture.Crash(t, lab.Runtime(t, version).Host, lab.Program(t, "Hazards"), name)
}

// expectOnly checks that the calls are all that the crashed thread has of Hazards.cs, and that nothing else is amiss.
func expectOnly(t *testing.T, made *report.Report, calls ...call) []report.Frame {
	t.Helper()
	thread := crashedThread(t, made)
	frames := expectCalls(t, thread, calls...)
	stub := func(frame report.Frame) bool { return frame.Token == 0 }
	ours := slices.DeleteFunc(framesOf(thread, "Hazards.dll"), stub)
	assert.Len(t, ours, len(calls), listing(thread))
	expectWhole(t, made, thread)
	expectUndamaged(t, made)
	return frames
}

// compiledAs returns the perf map's name for the code at pc, which ends in its tier.
func compiledAs(t *testing.T, crash lab.Crash, pc backtrace.Address) string {
	t.Helper()
	for line := range strings.Lines(read(t, crash.PerfMap(t))) {
		var start, size backtrace.Address
		if _, err := fmt.Sscanf(strings.TrimPrefix(line, "0x"), "%x %x", &start, &size); err == nil && pc-start < size {
			return line
		}
	}
	return ""
}

func TestRecompiledMethod(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		crash := hazard(t, version, lab.Capture{Core: true, Dump: lab.WithHeap, PerfMap: true}, "tiered")
		eachDump(t, crash, func(t *testing.T, core string) {
			frames := expectOnly(t, stitch(t, core), call{"Hot", "// hot"}, call{"Tiered", "// tiered"}, call{"Main", `case "tiered"`})
			assert.Contains(t, compiledAs(t, crash, *frames[0].PC), "Tier1", "the scenario missed its mark")
		})
	})
}

// TestOnStackReplacement has two bodies of one method share a frame, which must be shown once.
func TestOnStackReplacement(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net7, lab.Net8, lab.Net9, lab.Net10}, func(t *testing.T, version lab.Version) {
		crash := hazard(t, version, lab.Capture{Core: true, Dump: lab.WithHeap, PerfMap: true}, "osr")
		eachDump(t, crash, func(t *testing.T, core string) {
			frames := expectOnly(t, stitch(t, core), call{"Hot", "// hot"}, call{"LongLoop", "// long loop"}, call{"Main", `case "osr"`})
			assert.Contains(t, compiledAs(t, crash, *frames[1].PC), "OSR", "the scenario missed its mark")
		})
	})
}

func TestHijackedReturnAddress(t *testing.T) {
	eachVersion(t, lab.Versions[1:], func(t *testing.T, version lab.Version) {
		made := stitch(t, hazard(t, version, lab.Capture{Core: true}, "hijack").Core(t))
		frames := expectOnly(t, made, call{"AwaitHijack", "raise(SIGXCPU)"}, call{"Program.Hijack", "// hijack"}, call{"Main", `case "hijack"`})
		assert.False(t, frames[1].FoundBy.Inferred(), "the runtime keeps the true address")
	})
}

// TestFaultAtStartOfTry would miss the region, and name the line before, if one were taken off the faulting address.
func TestFaultAtStartOfTry(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		eachDump(t, hazard(t, version, bothDumps, "try"), func(t *testing.T, core string) {
			frame := expectOnly(t, stitch(t, core), call{"FirstInTry", "// first in try"}, call{"Main", `case "try"`})[0]
			assert.True(t, frame.Interrupted)
			require.Len(t, frame.TryRegions, 1)
			assert.Equal(t, "catch", frame.TryRegions[0].Handler)
			assert.Equal(t, *frame.FunctionOffset, frame.TryRegions[0].Start)
		})
	})
}

func TestGenericArguments(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		eachDump(t, pinvoke.crash(t, version, bothDumps), func(t *testing.T, core string) {
			frame := expectCalls(t, crashedThread(t, stitch(t, core)), call{"Settle", ""})[0]
			assert.Equal(t, "Shop.Ledger<Order>.Settle<int>(Func<Order, int>)", frame.Display)
		})
	})
}

func TestBadReference(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		crash := hazard(t, version, lab.Capture{Core: true}, "badreference")
		forged := regexp.MustCompile(`0x[0-9a-f]+`).FindString(crash.Console)
		require.NotEmpty(t, forged, crash.Console)

		frame := expectCalls(t, crashedThread(t, stitch(t, "--gc", crash.Core(t))), call{"BadReference", ""})[0]
		assert.True(t, slices.ContainsFunc(frame.GCRefs, func(ref report.GCRef) bool { return ref.Bad }), "%+v", frame.GCRefs)
		for _, ref := range frame.GCRefs {
			assert.Equal(t, ref.Value != nil && ref.Value.String() == forged, ref.Bad, ref.Location)
		}
		// It is reported without --gc too.
		assert.Contains(t, expectFinding(t, stitch(t, crash.Core(t)), report.BadGCReference).Message, forged)
	})
}
