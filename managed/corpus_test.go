package managed

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/source/images"
	"github.com/stackstitch/stackstitch/internal/source/symbols"
	"github.com/stackstitch/stackstitch/internal/testkit"
	"github.com/stackstitch/stackstitch/internal/testkit/dumps"
)

// eachDump runs a test on the corpus's dumps whose case matches a pattern.
func eachDump(t *testing.T, pattern string, test func(t *testing.T, r *Runtime, name string)) {
	root := testkit.Corpus(t)
	paths, err := filepath.Glob(filepath.Join(root, pattern, "*.core"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		name, _ := filepath.Rel(root, path)
		t.Run(name, func(t *testing.T) {
			process := dumps.Open(t, path)
			finder := images.New(process, images.Options{Sysroot: filepath.Join(path, "../../sysroot")})
			defer finder.Close()
			test(t, Attach(process, images.Overlay(process, finder), finder, symbols.New(finder)), name)
		})
	}
}

func TestCorpusFailFast(t *testing.T) {
	eachDump(t, "*/*", func(t *testing.T, r *Runtime, name string) {
		var calls []FailFast
		for _, thread := range r.process.Threads {
			if call := r.FailFast(thread); call != nil {
				calls = append(calls, *call)
			}
		}
		if !strings.Contains(name, "failfast") {
			assert.Empty(t, calls)
			return
		}
		require.Len(t, calls, 1)
		if r.process.Capabilities().AllWritten || calls[0].Message != "" {
			assert.Equal(t, FailFast{Message: "ledger is out of balance"}, calls[0])
		}
	})
}

func TestCorpusEntryAndThreads(t *testing.T) {
	eachDump(t, "*/pinvoke*", func(t *testing.T, r *Runtime, _ string) {
		if r.core == nil {
			assert.Empty(t, r.EntryAssembly())
			return
		}
		assert.Equal(t, "Crasher.dll", r.EntryAssembly())
		assert.NotNil(t, r.core.ModuleNamed("System.Linq"))
		finalizers := slices.DeleteFunc(slices.Clone(r.process.Threads), func(thread *backtrace.Thread) bool {
			_, role := r.ThreadName(thread)
			return role != backtrace.FinalizerThread
		})
		assert.Len(t, finalizers, 1)
	})
}

func TestCorpusLibraries(t *testing.T) {
	eachDump(t, "single-file/pinvoke", func(t *testing.T, r *Runtime, _ string) {
		for file, want := range map[string]LibraryKind{"Crasher.dll": Project, "System.Linq.dll": RuntimePack, "libc.so.6": ""} {
			assert.Equal(t, want, r.LibraryOf(file), file)
		}
	})
}

func TestCorpusHiddenInNativeAOT(t *testing.T) {
	eachDump(t, "nativeaot/unhandled-net10", func(t *testing.T, r *Runtime, _ string) {
		image, hidden := r.aotImage(r.program()), map[string]bool{}
		for offset := range backtrace.Offset(r.images.Image(r.program()).File.Size()) {
			if name, err := image.MethodName(offset); err == nil {
				hidden[name.Function()] = image.IsHidden(offset)
			}
		}
		assert.True(t, hidden["Internal.Runtime.CompilerHelpers.ThrowHelpers.ThrowOverflowException"])
		assert.Contains(t, hidden, "Shop.Scenarios.Unhandled")
		assert.False(t, hidden["Shop.Scenarios.Unhandled"])
	})
}
