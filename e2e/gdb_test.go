//go:build e2e && linux

package e2e

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// gdb returns the start of a command line that has gdb run the commands and leave.
func gdb(t *testing.T, commands ...string) []string {
	t.Helper()
	line := []string{testkit.Tool(t, "gdb"), "--batch", "--nx", "-iex", "set debuginfod enabled off"}
	for _, command := range commands {
		line = append(line, "-ex", command)
	}
	return line
}

// askGDB runs commands on a core, and returns what gdb printed and the folder that it worked in.
func askGDB(t *testing.T, program, core string, commands ...string) (printed, folder string) {
	t.Helper()
	line := append(gdb(t, commands...), program, core)
	process := exec.CommandContext(t.Context(), line[0], line[1:]...)
	process.Dir = t.TempDir()
	said, err := process.CombinedOutput()
	require.NoError(t, err, string(said))
	return string(said), process.Dir
}

func managedPCs(thread report.Thread) (pcs []backtrace.Address) {
	for _, frame := range managedFrames(thread) {
		pcs = append(pcs, *frame.PC)
	}
	return pcs
}

// TestCollectMore does as a report of a thin paste says: it runs its commands in gdb, and feeds the output back.
func TestCollectMore(t *testing.T) {
	eachVersion(t, longTerm, func(t *testing.T, version lab.Version) {
		crash := pinvoke.crash(t, version, lab.Capture{Core: true, PerfMap: true})
		host, core := lab.Runtime(t, version).Host, crash.Core(t)
		whole := crashedThread(t, stitch(t, core))

		thin, _ := askGDB(t, host, core, "bt")
		findings := stitch(t, write(t, "bt.txt", thin)).Findings
		byText := slices.IndexFunc(findings, func(f report.Finding) bool { return f.Code == report.CollectMore && f.Minor })
		require.GreaterOrEqual(t, byText, 0)
		advice := findings[byText]
		_, folder := askGDB(t, host, core, advice.Commands...)
		require.Contains(t, advice.Next, "stackstitch.txt")
		collected := filepath.Join(folder, "stackstitch.txt")

		t.Run("with a perf map", func(t *testing.T) {
			thread := stitch(t, "--sysroot", "/", "--perf-map", crash.PerfMap(t), collected).Threads[0]
			expectCalls(t, thread, call{"decode_frame", ""}, call{"<PInvoke>b__", ""}, call{"Settle", ""},
				call{"Shop.Scenarios.PInvoke", ""}, call{"Shop.Program.Main", ""}, call{"coreclr_execute_assembly", ""})
			assert.Equal(t, managedPCs(whole), managedPCs(thread), listing(thread))
			assert.Contains(t, []report.End{report.Complete, report.Gap}, thread.End) // a chain of frame pointers may skip a method
		})
		t.Run("without", func(t *testing.T) {
			thread := stitch(t, "--sysroot", "/", collected).Threads[0]
			expectCalls(t, thread, call{"decode_frame", ""}, call{"coreclr_execute_assembly", ""})
			for _, pc := range managedPCs(whole) {
				assert.True(t, slices.ContainsFunc(thread.Frames, func(frame report.Frame) bool { return *frame.PC == pc }),
					"no frame at %v in %s", pc, listing(thread))
			}
			expectNoWrongFrame(t, whole, thread)
			expectComplete(t, thread)
		})
	})
}

func TestPasteWithItsCore(t *testing.T) {
	t.Parallel()
	capture := lab.Capture{Core: true}
	core := pinvoke.crash(t, lab.Net10, capture).Core(t)
	printed, _ := askGDB(t, lab.Runtime(t, lab.Net10).Host, core, "bt")
	paste := write(t, "bt.txt", printed)

	alone, together := stitch(t, core), stitch(t, paste, core)
	pinvoke.check(t, together)
	assert.Len(t, together.Threads, len(alone.Threads))
	assert.Equal(t, listing(crashedThread(t, alone)), listing(crashedThread(t, together)))
	expectFinding(t, together, report.GarbageFrames)

	expectFinding(t, stitch(t, paste, callback.crash(t, lab.Net10, capture).Core(t)), report.DifferentCrash)
}
