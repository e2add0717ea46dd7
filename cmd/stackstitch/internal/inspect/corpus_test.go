package inspect

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/dwarfcfi"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/cpu/disasm"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

func TestWindowsX86(t *testing.T) {
	out := run(t, question{Image: testkit.Corpus(t, "images/win-x86/System.Private.CoreLib.dll"), Query: "0x1e49f0"})
	for _, want := range []string{"for windows-x86", "String.Concat(string, string)", "ebp frame", "saved edi", "0x006b  [ebp-0x14] esi"} {
		assert.Contains(t, out, want)
	}
}

func TestEHABIOpcodes(t *testing.T) {
	paths, err := filepath.Glob(testkit.Corpus(t, "arm-net8/sysroot/usr/share/dotnet/shared") + "/*/*/libcoreclr.so")
	require.NoError(t, err)
	require.Len(t, paths, 1)
	assert.Contains(t, run(t, question{Image: paths[0], Query: "coreclr_initialize"}), "ab: pop {r4, r5, r6, r7, lr}")
}

// loaded is the memory of a process that has an image at address 0.
type loaded struct{ *elffile.File }

func (l loaded) Read(a backtrace.Address, p []byte) int {
	n, _ := l.Loaded().ReadAt(p, int64(a))
	return n
}

func (l loaded) jumpEndsAt(end backtrace.Address) bool {
	for length := range int64(8) {
		in, err := disasm.At(l.Arch, l, l.Arch.ReturnPC(end.Add(-length)))
		if err == nil && in.Flow == disasm.Jumps && in.End() == end {
			return true
		}
	}
	return false
}

func TestEveryNativeAOTMethod(t *testing.T) {
	for _, program := range []string{"aot8", "aot9", "aot10", "aot10-arm64"} {
		path := testkit.Corpus(t, "nativeaot/sysroot/srv", program, "Crasher")
		out := run(t, question{Image: path, Query: "Shop.Scenarios.Funclet"})
		assert.Equal(t, 2, strings.Count(out, "  CFI 0x"), program)
		assert.Contains(t, out, "System.FormatException", program)

		data, err := os.ReadFile(path)
		require.NoError(t, err)
		n := new(native)
		n.file, err = elffile.Open(bytes.NewReader(data))
		require.NoError(t, err)
		n.table, err = dwarfcfi.Open(bytes.NewReader(data), nil)
		require.NoError(t, err)
		n.aot, err = describe.Describe(bytes.NewReader(data), nil)
		require.NoError(t, err)
		var count struct{ Version, Methods, Safepoints, AfterTailCalls int }
		for e := range n.table.Entries() {
			method := n.methodOf(e)
			if method == nil || method.RVA != e.Start {
				continue
			}
			method.Decode()
			require.Empty(t, method.Problems, "%s at %v", program, e.Start)
			for _, safepoint := range method.GC.Safepoints {
				pc := n.file.Arch.ReturnPC(backtrace.Address(e.Start + safepoint.Offset))
				if _, verdict := disasm.CallBefore(n.file.Arch, loaded{n.file}, pc); verdict != disasm.Yes {
					require.True(t, loaded{n.file}.jumpEndsAt(pc.Address()), "%s at %v", program, pc.Address())
					count.AfterTailCalls++
				}
			}
			count.Version, count.Methods, count.Safepoints = method.GC.Version, count.Methods+1, count.Safepoints+len(method.GC.Safepoints)
		}
		assert.Greater(t, count.Methods, 1000)
		t.Logf("%s: %+v", program, count)
	}
}
