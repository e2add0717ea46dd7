//go:build e2e && linux

package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

var kernelCore = lab.Capture{Core: true}

// compileC builds a file of testdata/elf, and returns the result's path.
func compileC(t *testing.T, source, name, flags string) string {
	t.Helper()
	built := filepath.Join(t.TempDir(), name)
	lab.Run(t, append([]string{testkit.Tool(t, "gcc"), "-g", "-w", "-o", built, filepath.Join(lab.Root(), "testdata", "elf", source)}, strings.Fields(flags)...)...)
	return built
}

func functionsOf(frames []report.Frame) (functions []string) {
	for _, frame := range frames {
		functions = append(functions, frame.Function)
	}
	return functions
}

func TestProgramWithoutLibc(t *testing.T) {
	for _, flags := range []string{"-O0", "-O2", "-O2 -fno-plt -no-pie"} {
		program := compileC(t, "inlibc.c", "inlibc", flags+" -pthread")
		for _, how := range []string{"assert", "free", "strlen", "printf", "fprintf", "qsort", "handler"} {
			for _, where := range []string{"main", "deep", "thread"} {
				t.Run(flags+" "+how+" "+where, func(t *testing.T) {
					core := kernelCore.Crash(t, program, how, where).Core(t)
					whole, partial := crashedThread(t, stitch(t, core)), crashedThread(t, stitch(t, "--sysroot", t.TempDir(), "--images", program, core))
					want := functionsOf(framesOf(whole, "inlibc"))
					require.Contains(t, want, "fail")
					assert.Equal(t, want, functionsOf(framesOf(partial, "inlibc")), listing(partial))
					assert.NotEqual(t, report.Complete, partial.End, "frames of libc are missing")
				})
			}
		}
	}
}

func TestLibraryLoadedTwice(t *testing.T) {
	program, library := compileC(t, "loader.c", "loader", "-O1"), compileC(t, "loader.c", "libtwice.so", "-O1 -DLIBRARY -shared -fPIC")
	for how, name := range map[string]string{"memfd": "memfd:plugin", "dlmopen": "libtwice.so"} {
		t.Run(how, func(t *testing.T) {
			made := stitch(t, kernelCore.Crash(t, program, how, library).Core(t))
			thread := crashedThread(t, made)
			frames := framesOf(thread, name)
			require.Equal(t, []string{"enter", "enter"}, functionsOf(frames), listing(thread))
			assert.NotEqual(t, frames[0].PC.Add(-int64(*frames[0].ModuleOffset)), frames[1].PC.Add(-int64(*frames[1].ModuleOffset)), "each has its own base")
			assert.Len(t, slices.DeleteFunc(made.Modules, func(m report.Module) bool { return m.Name != name }), 2)
			expectComplete(t, thread)
		})
	}
}

func TestJavasInterpreter(t *testing.T) {
	library := compileC(t, "loader.c", "libboom.so", "-O2 -DLIBRARY -shared -fPIC")
	source := write(t, "Deep.java", `public class Deep {
		static native void boom();
		static void descend(int n) { if (n == 0) boom(); else descend(n - 1); }
		public static void main(String[] args) { System.load(args[0]); descend(10); }
	}`)
	lab.Run(t, testkit.Tool(t, "javac"), source)
	crash := kernelCore.Crash(t, testkit.Tool(t, "java"), "-Xint", "-Xmx16m", "-XX:+UseSerialGC", "-cp", filepath.Dir(source), "Deep", library)
	thread := crashedThread(t, stitch(t, crash.Core(t)))
	assert.Len(t, framesOf(thread, ""), 14, "boom, eleven of descend, main and the stub that calls it:\n%s", listing(thread))
	expectComplete(t, thread)
}

func TestFaultInCgo(t *testing.T) {
	source := write(t, "main.go", `package main
		// __attribute__((noinline)) int poke(volatile int *p) { return *p; }
		import "C"
		func main() {
			C.poke(nil)
		}`)
	program := filepath.Join(t.TempDir(), "cgo")
	lab.Run(t, "env", "CGO_ENABLED=1", "CC="+testkit.Tool(t, "gcc"), "go", "build", "-o", program, source)
	made := stitch(t, kernelCore.Crash(t, "env", "GOTRACEBACK=crash", program).Core(t))
	assert.True(t, expectCalls(t, crashedThread(t, made), call{function: "poke"})[0].Interrupted)
	expectFinding(t, made, report.NullDereference)
}
