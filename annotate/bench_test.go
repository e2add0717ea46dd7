package annotate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// BenchmarkRun is for profiling; "make bench" times whole processes.
func BenchmarkRun(b *testing.B) {
	for _, scenario := range []string{"pinvoke", "threads"} {
		b.Run(scenario, func(b *testing.B) {
			core := testkit.Corpus(b, "x64-net10", scenario, "kernel.core")
			options := annotate.Options{Sysroot: testkit.Corpus(b, "x64-net10", "sysroot")}
			b.ReportAllocs()
			for b.Loop() {
				_, err := annotate.Run(b.Context(), []string{core}, options)
				require.NoError(b, err)
			}
		})
	}
}
