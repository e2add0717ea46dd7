//go:build e2e && linux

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
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// build returns a program, built as stackstitch is shipped.
func build(b *testing.B, source string) string {
	program := filepath.Join(b.TempDir(), "program")
	lab.Run(b, "env", "CGO_ENABLED=0", "go", "build", "-C", lab.Root(), "-o", program, source)
	return program
}

// contestant is a named command.
type contestant struct {
	name    string
	command []string
}

// race prints each contestant's median time, its ratio to the first's, its processor time and its peak memory. They
// take turns, so that a machine whose speed drifts treats them alike.
func race(b *testing.B, title string, contestants ...contestant) {
	const turn, patience = 500 * time.Millisecond, 20 * time.Second
	times, cpu := make([][]float64, len(contestants)), make([][]float64, len(contestants))
	runs, round := make([]int, len(contestants)), 0.0
	for i, c := range contestants {
		warmUp := measure(b, c, 1).Times[0]
		runs[i], round = max(1, int(turn.Seconds()/warmUp)), round+warmUp
	}
	for range min(max(int(patience.Seconds()/round), 3), 9) {
		for i, c := range contestants {
			m := measure(b, c, runs[i])
			times[i], cpu[i] = append(times[i], m.Times...), append(cpu[i], m.User+m.System)
		}
	}
	fmt.Printf("\n%s\n", title)
	for i, c := range contestants {
		own := median(times[i])
		fmt.Printf("  %-28s %8.1f ms %7.1fx %8.1f ms of CPU %6d MB\n", c.name, own*1e3, own/median(times[0]), median(cpu[i])*1e3, peakKilobytes(b, c)/1000)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// measurement has the seconds that each run took, and the mean seconds on a processor.
type measurement struct {
	Times        []float64
	User, System float64
}

func measure(b *testing.B, c contestant, runs int) measurement {
	results := filepath.Join(b.TempDir(), "results.json")
	// eu-stack exits with 1 when it cannot finish a stack.
	lab.Run(b, testkit.Tool(b, "hyperfine"), "--shell=none", "--ignore-failure", "--runs", strconv.Itoa(runs), "--export-json", results,
		"'"+strings.Join(c.command, "' '")+"'")
	var measured struct{ Results []measurement }
	data, err := os.ReadFile(results)
	require.NoError(b, err)
	require.NoError(b, json.Unmarshal(data, &measured))
	return measured.Results[0]
}

// peakKilobytes asks GNU time, since a child of this process would be charged with this process's memory.
func peakKilobytes(b *testing.B, c contestant) int {
	record := filepath.Join(b.TempDir(), "peak")
	lab.Run(b, append([]string{"sh", "-c", `"$@" >/dev/null || true`, "sh", testkit.Tool(b, "time"), "--quiet", "-f", "%M", "-o", record}, c.command...)...)
	text, err := os.ReadFile(record)
	require.NoError(b, err)
	kilobytes, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(b, err)
	return kilobytes
}
