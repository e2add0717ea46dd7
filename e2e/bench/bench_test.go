//go:build e2e && linux

// Package bench times whole processes side by side, on cores that it has just made. "make bench" runs it.
package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/e2e/lab"
)

// contestant is a named command.
type contestant struct {
	name    string
	command []string
}

func BenchmarkWholeProcesses(b *testing.B) {
	stackstitch := filepath.Join(b.TempDir(), "stackstitch")
	lab.Run(b, "env", "CGO_ENABLED=0", "go", "build", "-C", lab.Root(), "-o", stackstitch, "./cmd/stackstitch")
	host := lab.Runtime(b, lab.Net10).Host
	crash := func(command ...string) string {
		return lab.Capture{Core: true}.Crash(b, append([]string{host}, command...)...).Core(b)
	}
	ours := func(name string, args ...string) contestant {
		return contestant{name, append([]string{stackstitch, "--all-threads"}, args...)}
	}

	for _, scenario := range []string{"pinvoke", "threads"} {
		core := crash(lab.Crasher(b), scenario)
		race(b, scenario+" core, all threads",
			ours("stackstitch", core),
			ours("stackstitch --format json", "--format", "json", core),
			contestant{"eu-stack -s -i", []string{lab.Tool(b, "eu-stack"), "-s", "-i", "-n", "0", "--core", core, "-e", host}},
			contestant{"gdb", []string{lab.Tool(b, "gdb"), "-nx", "-batch", "-ex", "thread apply all bt", host, core}},
			contestant{"lldb", []string{lab.Tool(b, "lldb"), "--no-lldbinit", "--batch", "-o", "bt all", "--core", core, host}},
		)
	}

	scale := lab.Program(b, "Scale")
	race(b, "larger crashes",
		ours("200 threads, 60 deep", crash(scale, "200", "60", "0")),
		ours("with a 10 GB heap", crash(scale, "200", "60", "10240")),
		ours("ten times the threads", crash(scale, "2000", "60", "0")),
		ours("ten times the depth", crash(scale, "200", "600", "0")),
	)
	race(b, "logs with one stack", ours("100 MB", writeLog(b, 100)), ours("400 MB", writeLog(b, 400)))
}

// writeLog returns a service's log with a backtrace in the middle.
func writeLog(b *testing.B, megabytes int) string {
	stack, err := os.ReadFile(filepath.Join(lab.Root(), "testdata", "pastes", "01-gdb-x64.txt"))
	require.NoError(b, err)
	var half strings.Builder
	for i := 0; half.Len() < megabytes*1e6/2; i++ {
		fmt.Fprintf(&half, "2031-03-02T09:%02d:%02d.%06dZ info: Kiln.Web[%d] GET /ovens/%d answered 200 in %d ms\n", i/60%60, i%60, i%1e6, i%7, i, i%90)
	}
	path := filepath.Join(b.TempDir(), "service.log")
	require.NoError(b, os.WriteFile(path, []byte(half.String()+string(stack)+half.String()), 0o644))
	return path
}

// race prints each contestant's median time, its ratio to the first's, and its peak memory. They take turns, so that
// a machine whose speed drifts treats them alike.
func race(b *testing.B, title string, contestants ...contestant) {
	const rounds, turn = 9, 500 * time.Millisecond
	times := make([][]float64, len(contestants))
	runs := make([]int, len(contestants))
	for i, c := range contestants {
		warmUp := seconds(b, c, 1)[0]
		runs[i] = max(1, int(turn.Seconds()/warmUp))
	}
	for range rounds {
		for i, c := range contestants {
			times[i] = append(times[i], seconds(b, c, runs[i])...)
		}
	}
	fmt.Printf("\n%s\n", title)
	for i, c := range contestants {
		own := median(times[i])
		fmt.Printf("  %-28s %8.1f ms %7.1fx %6d MB\n", c.name, own*1e3, own/median(times[0]), peakKilobytes(b, c)/1000)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// seconds returns the time of each of a number of runs.
func seconds(b *testing.B, c contestant, runs int) []float64 {
	results := filepath.Join(b.TempDir(), "results.json")
	// eu-stack exits with 1 when it cannot finish a stack.
	lab.Run(b, lab.Tool(b, "hyperfine"), "--shell=none", "--ignore-failure", "--runs", strconv.Itoa(runs), "--export-json", results,
		"'"+strings.Join(c.command, "' '")+"'")
	var measured struct{ Results []struct{ Times []float64 } }
	data, err := os.ReadFile(results)
	require.NoError(b, err)
	require.NoError(b, json.Unmarshal(data, &measured))
	return measured.Results[0].Times
}

// peakKilobytes asks GNU time, since a child of this process would be charged with this process's memory.
func peakKilobytes(b *testing.B, c contestant) int {
	record := filepath.Join(b.TempDir(), "peak")
	lab.Run(b, append([]string{"sh", "-c", `"$@" >/dev/null || true`, "sh", lab.Tool(b, "time"), "--quiet", "-f", "%M", "-o", record}, c.command...)...)
	text, err := os.ReadFile(record)
	require.NoError(b, err)
	kilobytes, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(b, err)
	return kilobytes
}
