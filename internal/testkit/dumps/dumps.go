// Package dumps opens core files for tests. It is apart from testkit, which the packages below backtrace/core use too.
package dumps

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/core"
)

// Open returns the process in the core at path, which stays open until the test ends.
func Open(t testing.TB, path string) *backtrace.Process {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	info, err := file.Stat()
	require.NoError(t, err)
	crash, err := core.Read(file, info.Size())
	require.NoError(t, err)
	return crash.Processes[0]
}
