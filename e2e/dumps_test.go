//go:build e2e && linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// smallHeap keeps the runtime from reserving 256 GB, all of which some writers of dumps would go through.
const smallHeap = "GCHeapHardLimit=0x4000000"

func TestCreatedumpTypes(t *testing.T) {
	types := map[string]lab.DumpType{"normal": lab.Normal, "heap": lab.WithHeap, "triage": lab.Triage, "full": lab.Full}
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		for name, kind := range types {
			// A full dump of the oldest runtimes takes gigabytes, whatever the limit on the heap.
			if kind == lab.Full && (version == lab.Net3 || version == lab.Net5) {
				continue
			}
			t.Run(name, func(t *testing.T) {
				made := stitch(t, pinvoke.crash(t, version, lab.Capture{Dump: kind, Settings: []string{smallHeap}}).Dump(t))
				assert.Equal(t, []backtrace.Source{backtrace.Createdump}, made.Sources)
				pinvoke.check(t, made)
			})
		}
	})
}

func TestGcore(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net6, lab.Net8, lab.Net10}, func(t *testing.T, version lab.Version) {
		core := filepath.Join(t.TempDir(), "core")
		lab.Capture{Settings: []string{smallHeap}}.Crash(t, append(gdb(t, "handle SIG34 nostop noprint", "run",
			"generate-core-file "+core, "kill", "quit 1"), "--args", lab.Runtime(t, version).Host, lab.Crasher(t), pinvoke.name)...)
		made := stitch(t, core)
		assert.Equal(t, []backtrace.Source{backtrace.GDBCore}, made.Sources)
		pinvoke.check(t, made)
	})
}

// TestQEMU reads the cores that qemu-user writes, which list no files.
func TestQEMU(t *testing.T) {
	t.Parallel()
	targets := map[string]struct {
		triplet, emulator string
		program, library  []string
	}{
		"arm calls thumb": {"arm-linux-gnueabihf", "qemu-arm", []string{"-marm"}, []string{"-mthumb"}},
		"thumb calls arm": {"arm-linux-gnueabihf", "qemu-arm", []string{"-mthumb"}, []string{"-marm"}},
		"x86":             {triplet: "i686-linux-gnu", emulator: "qemu-i386"},
		"arm64":           {triplet: "aarch64-linux-gnu", emulator: "qemu-aarch64"},
	}
	main := call{"main", ""}
	underHandler := []call{aborts, {"on_fault", "check_invariant"}, nullRead[0], nullRead[1], {"fault_under_handler", "decode_frame"}, main}
	underStub := []call{aborts, {"store_check", "check_invariant"}, {"store_through_stub", "(store_check)"}, main}
	crashes := map[string][]call{
		"fault": {nullRead[0], nullRead[1], {"main", `"fault"`}}, "nullcall": {{"call_hook", "hook()"}, main},
		"handler": underHandler, "rthandler": underHandler, "stub": underStub, "framelessstub": underStub,
	}
	for name, target := range targets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder, compiler, sysroot := t.TempDir(), target.triplet+"-g++", "/usr/"+target.triplet
			program := filepath.Join(folder, "plain")
			lab.NativeLibrary(t, compiler, folder, target.library...)
			lab.Run(t, append([]string{
				compiler, "-O2", "-g", "-fomit-frame-pointer", "-funwind-tables", "-fdebug-prefix-map=" + lab.Source("") + "=/src",
				"-o", program, lab.Source("plain.cpp"), "-L" + folder, "-lcrashnative", "-Wl,-rpath," + folder,
			}, target.program...)...)

			for scenario, calls := range crashes {
				t.Run(scenario, func(t *testing.T) {
					crash := lab.Capture{Core: true}.Crash(t, testkit.Tool(t, target.emulator), "-L", sysroot, program, scenario)
					made := stitch(t, "--sysroot", sysroot, "--images", folder, crash.EmulatorCore(t))
					assert.Equal(t, []backtrace.Source{backtrace.QEMUCore}, made.Sources)
					expectCalls(t, crashedThread(t, made), calls...)
					expectUndamaged(t, made)
					for _, thread := range made.Threads {
						expectComplete(t, thread)
					}
				})
			}
		})
	}
}

func TestCompressedAndPiped(t *testing.T) {
	t.Parallel()
	dump := pinvoke.crash(t, lab.Net10, lab.Capture{Dump: lab.Normal}).Dump(t)
	plain := stitch(t, dump)
	pinvoke.check(t, plain)

	// A reader that is not a file reaches the program through a pipe.
	t.Run("piped", func(t *testing.T) { assert.Equal(t, plain, stitchFrom(t, strings.NewReader(read(t, dump)))) })
	for _, tool := range []string{"zstd", "lz4", "xz", "gzip"} {
		t.Run(tool, func(t *testing.T) {
			packed, err := exec.CommandContext(t.Context(), testkit.Tool(t, tool), "-1", "-c", dump).Output()
			require.NoError(t, err)
			assert.Equal(t, plain, stitch(t, write(t, "crash", string(packed))))
			assert.Equal(t, plain, stitchFrom(t, strings.NewReader(string(packed)), "-"))
		})
	}
}

func TestCutShortByLimit(t *testing.T) {
	t.Parallel()
	// The main thread's stack is the last thing in a core, so any cut loses it.
	core := pinvoke.crash(t, lab.Net10, lab.Capture{Core: true, CoreLimit: 2 << 20}).Core(t)
	made := stitch(t, core)
	thread := crashedThread(t, made)
	expectCalls(t, thread, nullRead[0])
	assert.Equal(t, report.MissingMemory, thread.End)
	assert.NotEmpty(t, thread.EndReason)
	assert.Regexp(t, `\d`, expectFinding(t, made, report.TruncatedCore).Message, "says how much is missing")
}

// TestAbortAsInit has abort fail to raise its signal, which the first process of a container ignores. It then faults
// on purpose, and that fault is not the cause.
func TestAbortAsInit(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net6, lab.Net8, lab.Net10}, func(t *testing.T, version lab.Version) {
		unshare := []string{testkit.Tool(t, "unshare"), "--pid", "--fork", "--mount-proc", "--kill-child"}
		if os.Geteuid() != 0 {
			unshare = append(unshare, "--map-root-user")
		}
		if said, err := exec.CommandContext(t.Context(), unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
			t.Skipf("needs a PID namespace: %s", said)
		}
		// unshare passes the signal on by dying of it, and its own core would replace the one that is wanted.
		asInit := slices.Concat([]string{"prlimit", "--core=0:"}, unshare, []string{"sh", "-c", `ulimit -c "$(ulimit -Hc)" && exec "$@"`, "sh"})
		for _, s := range []scenario{callback, failFast} {
			t.Run(s.name, func(t *testing.T) {
				crash := lab.Capture{Core: true}.Crash(t, append(asInit, lab.Runtime(t, version).Host, lab.Crasher(t), s.name)...)
				made := stitch(t, crash.Core(t))
				require.Equal(t, 1, made.PID)
				s.check(t, made)
				expectNoFinding(t, made, "access-violation", "null-dereference", "illegal-instruction")
				assert.Regexp(t, `(?i)abort|abrt|failfast`, made.Verdict)
			})
		}
	})
}
