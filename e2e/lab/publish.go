//go:build e2e && linux

package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Copy copies a built program to a folder that the test may change, and returns the new path of its assembly.
func Copy(t testing.TB, assembly string) string {
	t.Helper()
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(filepath.Dir(assembly))))
	return filepath.Join(folder, filepath.Base(assembly))
}

// SelfContained lays out a built program and the SDK's runtime in one flat folder, and returns the path of its host.
func SelfContained(t testing.TB, assembly string) string {
	t.Helper()
	return selfContained(t, assembly, "apphost")
}

// SingleFile bundles a built program with the SDK's runtime, and returns the path of the bundle.
// The program's own native library and symbols stay beside it, as they do when published.
func SingleFile(t testing.TB, assembly string) string {
	t.Helper()
	parts, name := filepath.Split(selfContained(t, assembly, "singlefilehost"))
	folder := t.TempDir()
	publisher(t, "bundle", parts, name, folder)
	for _, file := range []string{"libcrashnative.so", name + ".pdb"} {
		require.NoError(t, os.Rename(filepath.Join(parts, file), filepath.Join(folder, file)))
	}
	return filepath.Join(folder, name)
}

func selfContained(t testing.TB, assembly, host string) string {
	t.Helper()
	tools := sdk(t)
	program := strings.TrimSuffix(Copy(t, assembly), ".dll")
	folder := filepath.Dir(program)
	require.NoError(t, os.CopyFS(folder, os.DirFS(tools.Framework)))
	require.NoError(t, os.CopyFS(folder, os.DirFS(only(t, tools.Root, "host/fxr/*"))))
	config := fmt.Sprintf(`{"runtimeOptions": {
  "includedFrameworks": [{"name": "Microsoft.NETCore.App", "version": %q}],
  "configProperties": {"System.Globalization.Invariant": true}
}}`, filepath.Base(tools.Framework))
	require.NoError(t, os.WriteFile(program+".runtimeconfig.json", []byte(config), 0o644))
	publisher(t, "host", only(t, tools.Root, "packs/Microsoft.NETCore.App.Host.*/*/runtimes/*/native", host), folder, filepath.Base(program))
	return program
}

// publisher runs Publisher.cs, which calls the SDK's library for hosts and bundles.
func publisher(t testing.TB, args ...string) {
	t.Helper()
	tools := sdk(t)
	folder := built(t, "Publisher", []string{"Publisher.cs"}, func(folder string) {
		library := only(t, tools.Root, "sdk/*/Microsoft.NET.HostModel.dll")
		require.NoError(t, os.Symlink(library, filepath.Join(folder, filepath.Base(library))))
		compileFor(t, tools, Source("Publisher.cs"), filepath.Join(folder, "Publisher.dll"), "-r:"+library)
	})
	Run(t, append([]string{tools.Host, filepath.Join(folder, "Publisher.dll")}, args...)...)
}
