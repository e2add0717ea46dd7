// Package testkit holds what the tests of several packages share.
package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Corpus returns a path in the corpus of real crashes, whose folder STACKSTITCH_CORPUS names.
// The corpus holds runtime binaries, so it is not part of the repository: without it the test is skipped.
func Corpus(t testing.TB, elements ...string) string {
	t.Helper()
	root := os.Getenv("STACKSTITCH_CORPUS")
	if root == "" {
		t.Skip("needs the corpus of real crashes: set STACKSTITCH_CORPUS to its folder")
	}
	return filepath.Join(append([]string{root}, elements...)...)
}

// Unavailable skips the test, because the machine lacks something. With STACKSTITCH_E2E_STRICT set it fails instead,
// so that a machine that is meant to run everything cannot pass by skipping.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("STACKSTITCH_E2E_STRICT") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Tool returns the path of a program that the test cannot do without.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, "needs %s, which is not installed", name)
	}
	return path
}

// EmptyHome gives the test a home and a cache folder of its own, with no credentials or packages in it.
func EmptyHome(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	for _, name := range []string{"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "HOME", "USERPROFILE", "LocalAppData"} {
		t.Setenv(name, folder)
	}
	for _, name := range []string{"DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "DOTNET_ROOT", "NUGET_PACKAGES", "DEBUGINFOD_CACHE_PATH", "DEBUGINFOD_HEADERS_FILE"} {
		t.Setenv(name, "")
	}
	return folder
}
