package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/subject"
	"github.com/stackstitch/stackstitch/internal/source/images"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

const assemblies = "../../../../testdata/assemblies/"

func run(t *testing.T, path string, format render.Format) (string, int) {
	t.Helper()
	var out strings.Builder
	mismatches, err := Run(&out, subject.Request{Image: path, Format: format})
	require.NoError(t, err)
	return out.String(), mismatches
}

func audited(t *testing.T, path string) *result {
	t.Helper()
	out, mismatches := run(t, path, "json")
	r := new(result)
	require.NoError(t, json.Unmarshal([]byte(out), r))
	assert.Len(t, r.Mismatches, mismatches)
	assert.Equal(t, r.Functions, r.Agree+r.WithoutCalls+len(r.Mismatches)+len(r.Unjudged))
	assert.Empty(t, r.Problems)
	return r
}

// missed gives the bytes that each lying table misses, by the function's name or else its start.
func missed(r *result) map[string]int64 {
	bytes := map[string]int64{}
	for _, m := range r.Mismatches {
		name := m.Function
		if name == "" {
			name = m.Start.String()
		}
		bytes[name] = m.Calls[0].Code - m.Calls[0].Table
	}
	return bytes
}

func changed(t *testing.T, path string, change func([]byte) []byte) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	path = filepath.Join(t.TempDir(), filepath.Base(path))
	require.NoError(t, os.WriteFile(path, change(data), 0o600))
	return path
}

func TestAssembly(t *testing.T) {
	for file, want := range map[string]struct {
		missed    map[string]int64
		agree     int
		uncovered []string
	}{
		"arm":   {map[string]int64{"lying_stub": 16, "lying_arm_stub": 16}, 2, []string{"refuses true"}},
		"arm64": {map[string]int64{"lying_frame": 16}, 1, nil},
		"x86":   {map[string]int64{"lying_helper": 12}, 2, []string{"no_entry false"}},
		"x64":   {map[string]int64{"\x1b[2J\n```": -16}, 2, nil},
	} {
		r := audited(t, "testdata/"+file+".elf")
		assert.Equal(t, want.missed, missed(r), file)
		assert.Equal(t, want.agree, r.Agree, file)
		var uncovered []string
		for _, u := range r.Uncovered {
			uncovered = append(uncovered, fmt.Sprint(u.Function, " ", u.CantUnwind))
		}
		assert.Equal(t, want.uncovered, uncovered, file)
	}
}

func TestText(t *testing.T) {
	out, _ := run(t, "testdata/x86.elf", "")
	assert.Equal(t, `x86.elf: the unwind tables disagree with the code in 1 function
ELF · x86 · 4 functions with an entry · 4 calls compared
agree: 2 · disagree: 1 · make no call: 0 · could not be judged: 1

Mismatches: at these calls, debuggers and C++ exceptions unwind to the wrong place
  0x1bc  lying_helper
    at 0x1bf (call eax)
    the table misses 12 bytes: it puts the caller's SP at esp+4, and the code at esp+16

Could not be judged
      1  the depth is computed at run time, or differs from path to path

Code with no unwind entry: 3 bytes in 1 range
  0x1d1        3 bytes  no_entry
`, out)
}

func TestNamesAreInert(t *testing.T) {
	for _, format := range []render.Format{"text", "markdown", "json"} {
		out, _ := run(t, "testdata/x64.elf", format)
		assert.NotContains(t, out, "\x1b")
		assert.NotContains(t, out, "\n```\n    at")
	}
	out, _ := run(t, "testdata/x64.elf", "markdown")
	assert.True(t, strings.HasPrefix(out, "````"), out)
}

func TestReadyToRun(t *testing.T) {
	for _, file := range []string{"r2r/Crasher.dll", "r2r-arm/Crasher.dll", "r2r-arm64/Crasher.dll", "composite/Crasher.r2r.dll"} {
		r := audited(t, assemblies+file)
		assert.Empty(t, r.Mismatches, file)
		assert.Greater(t, r.Agree, 20, file)
	}
}

func TestReadyToRunWithChangedCode(t *testing.T) {
	r := audited(t, changed(t, assemblies+"r2r/Crasher.dll", func(data []byte) []byte {
		// push rbx; sub rsp, 0x10 becomes push rbx; sub rsp, 0x30
		return bytes.ReplaceAll(data, []byte{0x53, 0x48, 0x83, 0xec, 0x10}, []byte{0x53, 0x48, 0x83, 0xec, 0x30})
	}))
	require.NotEmpty(t, r.Mismatches)
	for name, bytes := range missed(r) {
		assert.Contains(t, name, "Shop.")
		assert.EqualValues(t, 0x20, bytes)
	}
}

func TestRefusals(t *testing.T) {
	for path, want := range map[string]string{
		"testdata/absent":                    "testdata/absent: ",
		"testdata":                           "not a regular file",
		"testdata/arm.s":                     "neither an ELF image nor a readable assembly",
		assemblies + "il/Crasher.dll":        "IL only",
		assemblies + "composite/Crasher.dll": "code is in Crasher.r2r.dll",
		changed(t, "testdata/x86.elf", func(data []byte) []byte { return data[:0x1b8] }): "cut short",
	} {
		_, err := Run(io.Discard, subject.Request{Image: path})
		assert.ErrorContains(t, err, want)
	}
	_, err := Run(io.Discard, subject.Request{Image: "testdata/x86.elf", Format: "xml"})
	assert.ErrorContains(t, err, "unknown format")
}

// Each mismatch here is a true one: docs/audit.md says what they are.
func TestCorpus(t *testing.T) {
	const runtime = "/sysroot/usr/share/dotnet/shared/Microsoft.NETCore.App/"
	for path, want := range map[string]map[string]int64{
		"x64-net10/sysroot/usr/lib/x86_64-linux-gnu/libc.so.6":           {},
		"x64-net10/sysroot/usr/lib/x86_64-linux-gnu/libstdc++.so.6.0.30": {},
		"native/sysroot/usr/lib32/libc.so.6":                             {"swapcontext": 4},
		"arm64-net10/sysroot/lib/aarch64-linux-gnu/libc.so.6":            {},
		"arm-net8/sysroot/lib/arm-linux-gnueabihf/libc.so.6":             {},
		"arm-net8" + runtime + "8.0.6/libcoreclr.so":                     {"0x2b3eb6": 80, "0x2b3ef6": 80, "0x2b3f36": 80, "0x2f97a8": 8},
		"arm-net8/sysroot/srv/badcfi/libcoreclr.so": {
			"0x2b3eb6": 80, "0x2b3ef6": 80, "0x2b3f36": 80, "0x2f97a8": 8,
			"0x2b3e0a": 16, "0x2b3e34": 16, "0x2b3e7e": 16, "0x2b4626": 16, "0x2b4920": 16, "0x2b4954": 16, "0x2b4994": 16,
		},
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			r := audited(t, testkit.Corpus(t, path))
			assert.Equal(t, want, missed(r))
			assert.Less(t, len(r.Unjudged), r.Functions/25)
		})
	}
}

func FuzzAudit(f *testing.F) {
	fixtures, _ := filepath.Glob("testdata/*.elf")
	for _, path := range append(fixtures, assemblies+"r2r-arm/Crasher.dll") {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(data)
	}
	empty := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		image := subject.New(bytes.NewReader(data), "/image", images.Options{Sysroot: empty})
		defer image.Finder.Close()
		if r, err := audit(image); err == nil {
			require.Equal(t, r.Functions, r.Agree+r.WithoutCalls+len(r.Mismatches)+len(r.Unjudged))
			require.NotContains(t, text(r), "\x1b")
		}
	})
}
