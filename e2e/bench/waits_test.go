//go:build e2e && linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// These are the cases for which people wait.

func coreOf(b *testing.B, command ...string) string {
	return lab.Capture{Core: true}.Crash(b, command...).Core(b)
}

func BenchmarkCompressed(b *testing.B) {
	stackstitch, host := build(b, "./cmd/stackstitch"), lab.Runtime(b, lab.Net10).Host
	for _, megabytes := range []string{"0", "3072"} {
		core := coreOf(b, host, lab.Program(b, "Bulk"), "written", megabytes)
		lab.Run(b, testkit.Tool(b, "zstd"), "--quiet", "--rm", "-T0", core)
		require.Contains(b, lab.Run(b, stackstitch, core+".zst"), "SIGABRT in check_invariant")
		race(b, "a zstd core with "+megabytes+" MB of written heap",
			contestant{"zstd -d", []string{"zstd", "--quiet", "-d", "--force", core + ".zst"}},
			contestant{"stackstitch", []string{stackstitch, core + ".zst"}})
	}
}

func BenchmarkFleet(b *testing.B) {
	stackstitch, folder := build(b, "./cmd/stackstitch"), b.TempDir()
	core := coreOf(b, lab.Runtime(b, lab.Net10).Host, lab.Crasher(b), "pinvoke")
	for i := range 1000 {
		require.NoError(b, os.Link(core, filepath.Join(folder, fmt.Sprint("core.", i))))
	}
	require.Contains(b, lab.Run(b, stackstitch, "group", folder), "1000 crashes in 1 bucket")
	race(b, "1,000 cores of one build", contestant{"group", []string{stackstitch, "group", folder}})
}

func BenchmarkOverflow(b *testing.B) {
	stackstitch, host, program := build(b, "./cmd/stackstitch"), lab.Runtime(b, lab.Net10).Host, lab.Program(b, "Bulk")
	overflow := func(stack int) string {
		return coreOf(b, "prlimit", fmt.Sprint("--stack=", stack), host, program, "overflow")
	}
	race(b, "stack overflows",
		contestant{"524,000 frames", []string{stackstitch, overflow(8 << 20)}},
		contestant{"a pack at the frame limit", []string{stackstitch, "pack", overflow(20 << 20), "-o", filepath.Join(b.TempDir(), "crash.zip")}})
}

// BenchmarkCorpus has no debug file of the C library, which would slow every tool down.
func BenchmarkCorpus(b *testing.B) {
	stackstitch, sysroot := build(b, "./cmd/stackstitch"), testkit.Corpus(b, "x64-net10", "sysroot")
	for _, scenario := range []string{"pinvoke", "threads"} {
		core := testkit.Corpus(b, "x64-net10", scenario, "kernel.core")
		race(b, "the corpus's "+scenario+" core, all threads",
			contestant{"stackstitch", []string{stackstitch, "--all-threads", "--sysroot", sysroot, core}},
			contestant{"gdb", []string{
				testkit.Tool(b, "gdb"), "-nx", "-batch", "-iex", "set sysroot " + sysroot, "-iex", "set debug-file-directory " + sysroot,
				"-ex", "thread apply all bt", filepath.Join(sysroot, "usr/share/dotnet/dotnet"), core,
			}})
	}
}

func BenchmarkStart(b *testing.B) {
	empty := filepath.Join(b.TempDir(), "empty.go")
	require.NoError(b, os.WriteFile(empty, []byte("package main\n\nfunc main() {}\n"), 0o644))
	race(b, "starting", contestant{"an empty Go program", []string{build(b, empty)}}, contestant{"--version", []string{build(b, "./cmd/stackstitch"), "--version"}})
}
