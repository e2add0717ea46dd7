package annotate_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

func TestWithoutImagesNoExactFrameIsInvented(t *testing.T) {
	cores, err := filepath.Glob(testkit.Corpus(t, "*", "*", "*.core"))
	require.NoError(t, err)
	require.NotEmpty(t, cores)
	empty := t.TempDir()
	for _, core := range cores {
		whole, err := annotate.Run(t.Context(), []string{core}, annotate.Options{Sysroot: filepath.Join(core, "..", "..", "sysroot")})
		require.NoError(t, err)
		bare, err := annotate.Run(t.Context(), []string{core}, annotate.Options{Sysroot: empty})
		require.NoError(t, err)
		for i, thread := range bare.Threads {
			assert.Equal(t, whole.Threads[i].Crashed, thread.Crashed, "%s: thread %d", core, thread.ID)
			for _, frame := range thread.Frames {
				// The record of a P/Invoke has a pc a little before the return address.
				if !frame.FoundBy.Inferred() && len(frame.Transitions) == 0 {
					isReal := slices.ContainsFunc(whole.Threads[i].Frames, func(known report.Frame) bool { return *known.PC == *frame.PC })
					assert.True(t, isReal, "%s: thread %d has %v, by %s", core, thread.ID, frame.PC, frame.FoundBy)
				}
			}
		}
	}
}
