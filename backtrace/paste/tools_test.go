package paste_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// debug returns what gdb prints for the commands, on a core of the corpus.
func debug(t *testing.T, set, program string, commands ...string) string {
	t.Helper()
	arguments := []string{"-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set sysroot " + testkit.Corpus(t, set, "sysroot")}
	for _, command := range commands {
		arguments = append(arguments, "-ex", command)
	}
	arguments = append(arguments, testkit.Corpus(t, set, "sysroot", program), testkit.Corpus(t, set, "pinvoke", "kernel.core"))
	gdb, err := exec.LookPath("gdb-multiarch")
	if err != nil {
		gdb = testkit.Tool(t, "gdb")
	}
	output, err := exec.Command(gdb, arguments...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestRealGDB(t *testing.T) {
	for _, core := range []struct {
		set, program string
		arch         backtrace.Arch
	}{
		{"x64-net10", "usr/share/dotnet/dotnet", backtrace.X64},
		{"arm-net8", "app/Crasher", backtrace.ARM},
		{"arm64-net10", "app/Crasher", backtrace.ARM64},
	} {
		t.Run(core.set, func(t *testing.T) {
			t.Parallel()
			const registers = "thread apply all info registers"
			texts := strings.Split(debug(t, core.set, core.program, `echo ====\n`, "thread apply all bt", registers, `echo ====\n`,
				"set width 60", "thread apply all bt full", registers), "====\n")
			if !strings.Contains(texts[1], "decode_frame") {
				t.Skip("this gdb cannot read cores of " + core.arch)
			}
			plain := read(t, texts[0]+texts[1])
			require.Len(t, plain.Processes, 1)
			process := plain.Processes[0]
			assert.Equal(t, core.arch, process.Arch)
			assert.Len(t, process.Threads, strings.Count(texts[1], "\n#0 "))
			for i, thread := range process.Threads {
				_, hasSP := thread.Registers.Get(core.arch.SP())
				assert.True(t, hasSP)
				assert.Equal(t, i == len(process.Threads)-1, thread.Crashed)
			}
			assert.NotContains(t, outline(plain), "unreadable")
			assert.Equal(t, outline(plain), outline(read(t, texts[0]+texts[2])), "bt full on a narrow terminal")
		})
	}
}
