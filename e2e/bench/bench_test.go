//go:build e2e && linux

// Package bench times whole processes side by side, on cores that it has just made. "make bench" runs it.
package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

func BenchmarkWholeProcesses(b *testing.B) {
	stackstitch := build(b, "./cmd/stackstitch")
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
			contestant{"eu-stack -s -i", []string{testkit.Tool(b, "eu-stack"), "-s", "-i", "-n", "0", "--core", core, "-e", host}},
			contestant{"gdb", []string{testkit.Tool(b, "gdb"), "-nx", "-batch", "-ex", "thread apply all bt", host, core}},
			contestant{"lldb", []string{testkit.Tool(b, "lldb"), "--no-lldbinit", "--batch", "-o", "bt all", "--core", core, host}},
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
