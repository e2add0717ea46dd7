//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/e2e/lab"
)

// TestShapes holds our stacks against the runtime's own two accounts of them: System.Diagnostics.StackTrace on every
// runtime, and the crash report where there is one.
func TestShapes(t *testing.T) {
	modes := map[string]lab.Capture{
		"tiered":    bothDumps,
		"optimised": {Core: true, Dump: lab.Normal, Settings: []string{"TieredCompilation=0"}},
	}
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		for mode, capture := range modes {
			// The small dumps of these runtimes give no name to some emitted code.
			if version == lab.Net3 || version == lab.Net5 || version == lab.Net6 {
				capture.Dump = lab.WithHeap
			}
			t.Run(mode, func(t *testing.T) {
				crash := capture.Crash(t, lab.Runtime(t, version).Host, lab.Program(t, "Shapes"))
				eachDump(t, crash, func(t *testing.T, core string) {
					made := stitch(t, "--gc", core)
					expectUndamaged(t, made)
					for _, shape := range parkedShapes(t, crash.Console) {
						thread := threadByID(t, made, shape.thread)
						expectWhole(t, made, thread)
						shape.check(t, thread)
					}
					if version != lab.Net3 && version != lab.Net5 {
						expectCrashReport(t, made, crash.Report(t))
					}
				})
			})
		}
	})
}

// shape is a stack as Shapes.cs printed it.
type shape struct {
	name   string
	thread int
	frames []tracedFrame
}

type tracedFrame struct {
	module, method string
	token          report.Token
	line, ilOffset int
}

func parkedShapes(t *testing.T, console string) []shape {
	t.Helper()
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		require.NoError(t, err)
		return n
	}
	var shapes []shape
	for line := range strings.Lines(console) {
		switch fields := strings.Split(strings.TrimSpace(line), "\t"); fields[0] {
		case "thread":
			shapes = append(shapes, shape{name: fields[2], thread: number(fields[1])})
		case "frame":
			last := &shapes[len(shapes)-1]
			last.frames = append(last.frames, tracedFrame{
				module: fields[1], token: report.Token(number(fields[2])), line: number(fields[3]), ilOffset: number(fields[4]), method: fields[5],
			})
		case "shapes":
			require.Len(t, shapes, number(fields[1]))
			return shapes
		}
	}
	require.FailNow(t, "the program died early", console)
	return nil
}

func (f tracedFrame) is(frame report.Frame) bool {
	if !strings.HasSuffix(f.module, ".dll") || f.token == 0 {
		return strings.HasSuffix(frame.Function, f.method) // Emitted at run time.
	}
	return frame.Module == f.module && frame.Token == f.token && strings.HasSuffix(frame.Function, "."+f.method)
}

// check pairs each frame of the runtime's trace with one of ours. The trace leaves out IL stubs, inlined methods,
// and under a funclet the frames that the exception has passed and those that dispatch it. Any other frame of ours is one too many.
func (s shape) check(t *testing.T, thread report.Thread) {
	t.Helper()
	context := fmt.Sprintf("%s: the runtime says %v\n%s", s.name, s.frames, listing(thread))
	frames := slices.DeleteFunc(managedFrames(thread), func(frame report.Frame) bool {
		return strings.Contains(frame.Function, "IL_STUB") || frame.Inlined
	})
	park := slices.IndexFunc(frames, func(frame report.Frame) bool { return frame.Function == "Zoo.Keeper.Park" })
	if !assert.GreaterOrEqual(t, park, 0, context) {
		return
	}
	frames = frames[park+1:]
	kind, inFunclet := strings.CutPrefix(s.name, "funclet: ")
	if inFunclet && assert.NotEmpty(t, frames, context) {
		// Once the JIT has copied a finally into the method's body, it records what is left as a fault.
		assert.Equal(t, kind, strings.Replace(frames[0].Funclet, "fault", "finally", 1), context)
		assert.Contains(t, sourceLine(t, frames[0]), s.name, context)
		if kind != "filter" {
			// The trace shows the method's own frame in place of its handlers'.
			frames = slices.DeleteFunc(frames, func(frame report.Frame) bool { return frame.Funclet != "" })
		}
	}
	for _, traced := range s.frames {
		at := slices.IndexFunc(frames, traced.is)
		if !assert.True(t, at == 0 || at > 0 && inFunclet, "%s is not in its place in %s", traced.method, context) {
			return
		}
		if traced.ilOffset == 0 {
			// The trace also gives the method's first line for code that it cannot place.
			assert.GreaterOrEqual(t, frames[at].Line, traced.line, "the line of %s in %s", traced.method, context)
		} else if traced.line != 0 {
			assert.Equal(t, traced.line, frames[at].Line, "the line of %s in %s", traced.method, context)
		}
		frames = frames[at+1:]
	}
	assert.Empty(t, frames, context)
}

// expectCrashReport checks that each method in createdump's report is at the same pc and sp in ours.
func expectCrashReport(t *testing.T, made *report.Report, path string) {
	t.Helper()
	var theirs struct {
		Payload struct {
			Threads []struct {
				ID     backtrace.Address `json:"native_thread_id"`
				Frames []struct {
					Method string            `json:"method_name"`
					Token  report.Token      `json:"token"`
					PC     backtrace.Address `json:"native_address"`
					SP     backtrace.Address `json:"stack_pointer"`
				} `json:"stack_frames"`
			} `json:"threads"`
		} `json:"payload"`
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, path)), &theirs))
	compared := 0
	for _, known := range theirs.Payload.Threads {
		// Other threads run on between the dump and the kernel's core, or may even end.
		at := slices.IndexFunc(made.Threads, func(thread report.Thread) bool { return thread.ID == int(known.ID) })
		if at < 0 || !slices.ContainsFunc(made.Threads[at].Frames, func(frame report.Frame) bool { return frame.Module == "Shapes.dll" }) {
			continue
		}
		frames := managedFrames(made.Threads[at])
		for _, wanted := range known.Frames {
			if wanted.Method == "" {
				continue
			}
			compared++
			// The pc that the runtime records for a P/Invoke may lie a few instructions before the call.
			assert.True(t, slices.ContainsFunc(frames, func(frame report.Frame) bool {
				return *frame.SP == wanted.SP && (*frame.PC == wanted.PC || len(frame.Transitions) > 0)
			}), "no frame for %+v in %s", wanted, listing(made.Threads[at]))
		}
	}
	assert.NotZero(t, compared)
}
