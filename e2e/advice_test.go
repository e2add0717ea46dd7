//go:build e2e && linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// These tests take a command or a setting from a report, and follow it.

// advice returns a finding about a text, which says what runtime it is of unless version is empty.
func advice(t *testing.T, version lab.Version, text string, code report.Code) report.Finding {
	t.Helper()
	if version != "" {
		text = ".NET Version: " + filepath.Base(lab.Runtime(t, version).Framework) + "\n" + text
	}
	return expectFinding(t, stitch(t, write(t, "log.txt", text)), code)
}

// settingIn returns the first variable in a finding's advice whose name has the word, with its value if it gives one.
func settingIn(t *testing.T, f report.Finding, word string) string {
	t.Helper()
	setting := regexp.MustCompile(`(?:DOTNET|COMPlus)_\w*` + word + `\w*(?:=\w+)?`).FindString(f.Next)
	require.NotEmpty(t, setting, f.Next)
	return setting
}

// shell runs a command after some lines of a script, in a folder that is also its TMPDIR.
func shell(t *testing.T, folder string, lines []string, command ...string) (printed string, err error) {
	t.Helper()
	script := "ulimit -S -c 0\n" + strings.Join(lines, "\n") + "\nexec " + shellquote.Join(command...)
	process := exec.CommandContext(t.Context(), testkit.Tool(t, "bash"), "-c", script)
	process.Dir, process.Env = folder, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + folder, "TMPDIR=" + folder}
	output, err := process.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func showSetting(t *testing.T, version lab.Version, what string, lines ...string) (string, error) {
	t.Helper()
	return shell(t, t.TempDir(), lines, lab.Runtime(t, version).Host, lab.Program(t, "Settings"), what)
}

func followDumpAdvice(t *testing.T, lines []string, command ...string) {
	t.Helper()
	folder := t.TempDir()
	script := strings.ReplaceAll(strings.Join(lines, "\n"), "/tmp/dump", folder+"/dump")
	printed, err := shell(t, folder, []string{script}, command...)
	require.Error(t, err)
	dumps, _ := filepath.Glob(filepath.Join(folder, "dump.[0-9]*"))
	if strings.HasPrefix(script, "ulimit") {
		if dumps, _ = filepath.Glob(filepath.Join(folder, "core*")); len(dumps) == 0 {
			testkit.Unavailable(t, "the kernel writes cores elsewhere")
		}
	}
	require.Len(t, dumps, 1, printed)
	expectCalls(t, crashedThread(t, stitch(t, dumps[0])), call{"Shop.Program.Main", ""})
}

const segfault = "Segmentation fault (core dumped)\n"

func TestDumpAdvice(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		host := lab.Runtime(t, version).Host
		followDumpAdvice(t, advice(t, version, segfault, report.CollectMore).Commands, host, lab.Crasher(t), "pinvoke")
		if version != lab.Net3 {
			followDumpAdvice(t, advice(t, "", segfault, report.CollectMore).Commands, host, lab.Crasher(t), "pinvoke")
		}
	})
}

func TestDumpAdviceForASingleFile(t *testing.T) {
	t.Parallel()
	f := advice(t, lab.Net10, segfault, report.CollectMore)
	followDumpAdvice(t, append(f.Commands, "export "+settingIn(t, f, "Type")), lab.Bundle{}.SingleFile(t, lab.Crasher(t)), "unhandled")
}

func TestStackSizeAdvice(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		f := advice(t, version, "Stack overflow.\n   at Mill.Grind()\n   at Mill.Main()\n", report.StackOverflow)
		depth := func(lines ...string) int {
			printed, err := showSetting(t, version, "depth", append(lines, "ulimit -s 2048")...)
			require.NoError(t, err, printed)
			n, err := strconv.Atoi(printed)
			require.NoError(t, err)
			return n
		}
		assert.Greater(t, depth("export "+settingIn(t, f, "StackSize")+"=1000000"), 4*depth())
	})
}

func TestHeapVerifyAdvice(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		f := advice(t, version, "#0  0x00007f0000001000 in WKS::gc_heap::mark_object_simple () from libcoreclr.so\n", report.GCHeapCorruption)
		printed, _ := showSetting(t, version, "damage")
		require.Equal(t, "unnoticed", printed)
		printed, err := showSetting(t, version, "damage", "export "+settingIn(t, f, "HeapVerify"))
		assert.Error(t, err, printed)
	})
}

func TestICUAdvice(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		f := advice(t, version, "Process terminated. Couldn't find a valid ICU package installed on the system.\n", report.MissingICU)
		program := lab.Copy(t, lab.Program(t, "Settings"))
		config := strings.TrimSuffix(program, ".dll") + ".runtimeconfig.json"
		require.NoError(t, os.WriteFile(config, []byte(strings.ReplaceAll(read(t, config), "System.Globalization.Invariant", "Unused")), 0o644))
		printed, err := shell(t, t.TempDir(), []string{"export " + settingIn(t, f, "INVARIANT")}, lab.Runtime(t, version).Host, program, "cultures")
		require.NoError(t, err, printed)
		assert.Equal(t, "1", printed)
	})
}

func TestAddressLimitAdvice(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net7, lab.Net8}, func(t *testing.T, version lab.Version) {
		const limit = "ulimit -v 8000000"
		printed, err := showSetting(t, version, "cultures", limit)
		require.Error(t, err, printed)
		f := advice(t, version, printed, report.AddressSpace)
		printed, err = showSetting(t, version, "cultures", limit, "export "+settingIn(t, f, "HardLimit")+"=10000000")
		assert.NoError(t, err, printed)
	})
}

func TestDiagnosticsAdvice(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		f := advice(t, version, "Failed to create CoreCLR, HRESULT: 0x80004005\n", report.RuntimeError)
		with, _ := showSetting(t, version, "sockets")
		without, _ := showSetting(t, version, "sockets", "export "+settingIn(t, f, "EnableDiagnostics"))
		assert.Equal(t, []string{"1", "0"}, []string{with, without})
	})
}

func TestRollForwardAdvice(t *testing.T) {
	eachVersion(t, lab.Versions[1:], func(t *testing.T, version lab.Version) {
		program := lab.Copy(t, lab.Program(t, "Settings"))
		const config = `{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "3.1.0"},
			"configProperties": {"System.Globalization.Invariant": true}}}`
		require.NoError(t, os.WriteFile(strings.TrimSuffix(program, ".dll")+".runtimeconfig.json", []byte(config), 0o644))
		host := lab.Runtime(t, version).Host
		printed, err := shell(t, t.TempDir(), nil, host, program, "cultures")
		require.Error(t, err, printed)
		f := advice(t, "", printed, report.MissingFramework)
		printed, err = shell(t, t.TempDir(), []string{"export " + settingIn(t, f, "ROLL_FORWARD")}, host, program, "cultures")
		assert.NoError(t, err, printed)
		listed, _ := shell(t, t.TempDir(), nil, append([]string{host}, strings.Fields(f.Commands[0])[1:]...)...)
		assert.Contains(t, listed, "Microsoft.NETCore.App "+string(version))
	})
}

func TestUndefinedSymbolAdvice(t *testing.T) {
	t.Parallel()
	folder, cc := t.TempDir(), testkit.Tool(t, "cc")
	library, program := filepath.Join(folder, "lib mill.so"), filepath.Join(folder, "mill")
	lab.Run(t, cc, "-shared", "-fPIC", "-o", library, write(t, "mill.c", "int sift(void); int grind(void) { return sift(); }"))
	lab.Run(t, cc, "-o", program, write(t, "main.c", "int grind(void); int main(void) { return grind(); }"), library, "-Wl,--allow-shlib-undefined")
	printed, err := shell(t, folder, nil, program)
	require.Error(t, err)
	f := advice(t, "", printed, report.MissingLibrary)
	listed, _ := shell(t, folder, f.Commands, "true")
	assert.Contains(t, listed, "undefined symbol: sift")
}
