//go:build e2e && linux

// Package lab installs .NET, builds the programs of testdata/crashlab and crashes them, for the end-to-end tests.
// What it installs and builds is kept in the user's cache folder. Where the machine cannot provide something,
// the test that asked for it is skipped, with the reason.
package lab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Root returns the top folder of the repository.
func Root() string { return root }

// root is found at the start, since a test may change its folder.
var root = func() string {
	module, _ := exec.CommandContext(context.Background(), "go", "env", "GOMOD").Output()
	return filepath.Dir(string(module))
}()

// Source returns the path of a file in testdata/crashlab.
func Source(name string) string { return filepath.Join(Root(), "testdata", "crashlab", name) }

// Run runs a command that must succeed, and returns all that it printed.
func Run(t testing.TB, command ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	require.NoError(t, err, "%s:\n%s", command[0], output)
	return string(output)
}

// cached returns a folder of the cache, which fill creates unless an earlier call has finished doing so.
// Tests in several processes may ask for the same one at once.
func cached(t testing.TB, name string, fill func(folder string)) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	folder := filepath.Join(cache, "stackstitch-e2e", name)
	require.NoError(t, os.MkdirAll(filepath.Dir(folder), 0o755))

	lock, err := os.Create(folder + ".lock")
	require.NoError(t, err)
	defer lock.Close()
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	finished := filepath.Join(folder, ".finished")
	if _, err := os.Stat(finished); err != nil {
		require.NoError(t, os.RemoveAll(folder))
		fill(folder)
		require.NoError(t, os.WriteFile(finished, nil, 0o644))
	}
	return folder
}

// only returns the one path that matches a pattern.
func only(t testing.TB, pattern ...string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(pattern...))
	require.NoError(t, err)
	require.Len(t, paths, 1, filepath.Join(pattern...))
	return paths[0]
}
