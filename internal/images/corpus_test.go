package images_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/core"
	"github.com/stackstitch/stackstitch/internal/images"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

func readCore(t testing.TB, path string) *backtrace.Process {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	info, err := file.Stat()
	require.NoError(t, err)
	crash, err := core.Read(file, info.Size())
	require.NoError(t, err)
	return crash.Processes[0]
}

func newFinder(t testing.TB, process *backtrace.Process, options images.Options) *images.Finder {
	finder := images.New(process, options)
	t.Cleanup(func() { finder.Close() })
	return finder
}

func TestNoImageOfTheCorpusIsRefused(t *testing.T) {
	paths, err := filepath.Glob(testkit.Corpus(t, "*", "*", "*.core"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	counts := map[string]int{}
	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, testkit.Corpus(t)+"/"), func(t *testing.T) {
			process := readCore(t, path)
			finder := newFinder(t, process, images.Options{Sysroot: filepath.Join(path, "..", "..", "sysroot")})
			for _, m := range process.Modules {
				image := finder.Image(m)
				counts[string(process.Source)+", "+filepath.Ext(strings.TrimRight(m.Path, ".0123456789"))+", "+string(image.Status)+": "+image.Reason]++
				assert.NotEqual(t, backtrace.Mismatch, image.Status, "%s: %s", m.Path, image.Reason)
				if m.ID != "" && image.Path != "" {
					assert.Equal(t, backtrace.Verified, image.Status, m.Path)
				}
			}
		})
	}
	for outcome, count := range counts {
		t.Log(outcome, count)
	}
}
