//go:build e2e && linux

package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/internal/testkit"
)

// maxRunTime ends a program that fails to die.
const maxRunTime = 2 * time.Minute

// DumpType is the kind of dump that createdump writes.
type DumpType int

// The values of DOTNET_DbgMiniDumpType.
const (
	Normal DumpType = iota + 1
	WithHeap
	Triage
	Full
)

// Capture says how to run a program, and what to keep of its crash.
type Capture struct {
	// Core asks for a core file from the kernel, or from the emulator that runs the program.
	Core bool
	// CoreLimit is the size in bytes at which the core is cut short, or 0 for none.
	CoreLimit int64
	// Dump asks for a dump by createdump, and from .NET 6 on for its crash report.
	Dump DumpType
	// PerfMap asks for the names of JIT-compiled code.
	PerfMap bool
	// Settings are the runtime's, without a prefix: "TieredCompilation=0".
	Settings []string
}

// Crash is what a crash left. The files are deleted when the test ends.
type Crash struct {
	// Console is what the program printed.
	Console string

	folder string
}

// Crash runs a command that must die.
func (c Capture) Crash(t testing.TB, command ...string) Crash {
	t.Helper()
	const maxAttempts = 3
	for attempt := 1; ; attempt++ {
		// An old createdump gives up if a thread ends while it is attaching to the others.
		crash := c.run(t, command)
		if attempt == maxAttempts || !strings.Contains(crash.Console, "FAILED No such process") {
			t.Cleanup(func() { crash.keepIfFailed(t) })
			return crash
		}
	}
}

func (c Capture) run(t testing.TB, command []string) Crash {
	t.Helper()
	folder := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), maxRunTime)
	defer cancel()

	process := exec.CommandContext(ctx, testkit.Tool(t, "prlimit"), append([]string{"--core=" + c.coreLimit(t), "--"}, command...)...)
	process.Dir = folder
	process.Env = c.environment(folder)
	process.WaitDelay = time.Second
	output, err := process.CombinedOutput()
	require.NoError(t, ctx.Err(), "the program did not die:\n%s", output)
	var died *exec.ExitError
	require.ErrorAs(t, err, &died, "the program did not die:\n%s", output)

	crash := Crash{Console: string(output), folder: folder}
	if c.PerfMap {
		// Some runtimes write theirs to /tmp, whatever TMPDIR says.
		strays, _ := filepath.Glob(fmt.Sprintf("/tmp/perf*-%d.map", died.Pid()))
		for _, stray := range strays {
			Run(t, "mv", stray, folder)
		}
	}
	return crash
}

// environment holds only what the runtime needs, since a process's environment ends up in its core.
func (c Capture) environment(folder string) []string {
	var settings []string
	if c.Dump != 0 {
		settings = append(settings, "DbgEnableMiniDump=1", fmt.Sprint("DbgMiniDumpType=", c.Dump), "EnableCrashReport=1",
			"DbgMiniDumpName="+filepath.Join(folder, "dump"))
	}
	if c.PerfMap {
		settings = append(settings, "PerfMapEnabled=3")
	}
	environment := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + folder, "TMPDIR=" + folder}
	for _, setting := range append(settings, c.Settings...) {
		environment = append(environment, "DOTNET_"+setting, "COMPlus_"+setting) // The second is for .NET 5 and before.
	}
	return environment
}

func (c Capture) coreLimit(t testing.TB) string {
	t.Helper()
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_CORE, &limit))
	if !c.Core || !coresStayHere() {
		return "0"
	}
	return strconv.FormatUint(min(cmp.Or(uint64(c.CoreLimit), limit.Max), limit.Max), 10)
}

// coresStayHere reports whether the kernel writes a core to the folder of the process that crashed.
func coresStayHere() bool {
	pattern, err := os.ReadFile("/proc/sys/kernel/core_pattern")
	return err == nil && strings.HasPrefix(string(pattern), "core") && !strings.Contains(string(pattern), "/")
}

// Core returns the path of the kernel's core file. It skips the test where the machine sends cores elsewhere.
func (c Crash) Core(t testing.TB) string {
	t.Helper()
	return c.coreNamed(t, "core*")
}

// EmulatorCore returns the path of the core file that qemu-user wrote.
func (c Crash) EmulatorCore(t testing.TB) string {
	t.Helper()
	return c.coreNamed(t, "qemu_*.core")
}

func (c Crash) coreNamed(t testing.TB, pattern string) string {
	t.Helper()
	if (Capture{Core: true}).coreLimit(t) == "0" {
		t.Skip(`needs core files: kernel.core_pattern must be a file name that starts with "core", and "ulimit -Hc" not 0`)
	}
	return c.file(t, pattern)
}

// Dump returns the path of createdump's dump.
func (c Crash) Dump(t testing.TB) string {
	t.Helper()
	return c.file(t, "dump")
}

// Report returns the path of createdump's crash report.
func (c Crash) Report(t testing.TB) string {
	t.Helper()
	return c.file(t, "dump.crashreport.json")
}

// PerfMap returns the path of the perf map.
func (c Crash) PerfMap(t testing.TB) string {
	t.Helper()
	return c.file(t, "perf-*.map")
}

func (c Crash) file(t testing.TB, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(c.folder, pattern))
	require.NoError(t, err)
	require.Len(t, paths, 1, "the crash left no %s:\n%s", pattern, c.Console)
	return paths[0]
}

// keepIfFailed moves what a failed test's crash left to the folder that STACKSTITCH_E2E_KEEP names.
func (c Crash) keepIfFailed(t testing.TB) {
	keep := os.Getenv("STACKSTITCH_E2E_KEEP")
	if keep == "" || !t.Failed() {
		return
	}
	kept := filepath.Join(keep, t.Name())
	require.NoError(t, os.MkdirAll(kept, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(kept, "console.txt"), []byte(c.Console), 0o644))
	// cp keeps the holes of a core.
	require.NoError(t, exec.Command("cp", "-a", c.folder+"/.", kept).Run())
	t.Log("kept in", kept)
}
