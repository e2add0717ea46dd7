package main

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/audit"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/inspect"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/subject"
)

// The commands that read an image alone may refuse a damaged one, but never panic.
func TestDamagedImages(t *testing.T) {
	const ways, flips = 25, 8
	for name, query := range map[string]string{
		"elf/x64.elf": "0x354", "elf/arm.elf": "decode", "assemblies/r2r/Crasher.dll": "Main", "assemblies/r2r-arm/Crasher.dll": "Main",
	} {
		whole, err := os.ReadFile("../../testdata/" + name)
		require.NoError(t, err)
		random, path := rand.New(rand.NewPCG(1, 1)), filepath.Join(t.TempDir(), filepath.Base(name))
		for way := range ways {
			damaged := slices.Clone(whole)
			for range flips {
				damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
			}
			if way%5 == 0 {
				damaged = damaged[:random.IntN(len(damaged))]
			}
			require.NoError(t, os.WriteFile(path, damaged, 0o600))
			require.NotPanics(t, func() {
				_ = inspect.Run(io.Discard, subject.Request{Image: path}, "")
				_ = inspect.Run(io.Discard, subject.Request{Image: path}, query)
				_, _ = audit.Run(io.Discard, subject.Request{Image: path})
			}, "%s, way %d", name, way)
		}
	}
}
