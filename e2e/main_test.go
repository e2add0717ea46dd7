//go:build e2e && linux

// Package e2e crashes real programs, and checks what the built stackstitch says of them.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// command runs the program under test. STACKSTITCH_COMMAND may name an installed one, with its emulator.
var command = strings.Fields(os.Getenv("STACKSTITCH_COMMAND"))

func TestMain(m *testing.M) {
	if len(command) == 0 {
		folder, err := os.MkdirTemp("", "stackstitch-e2e")
		if err == nil {
			defer os.RemoveAll(folder)
			command = []string{filepath.Join(folder, "stackstitch")}
			build := exec.Command("go", "build", "-o", command[0], "../cmd/stackstitch")
			// As it is shipped. With cgo, the C library would reserve address space for each thread, and upset the limits.
			build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
			err = build.Run()
		}
		if err != nil {
			panic(fmt.Sprint("cannot build stackstitch: ", err))
		}
	}
	m.Run()
}

// output runs stackstitch, which must succeed, and returns its standard output.
func output(t *testing.T, stdin io.Reader, args ...string) []byte {
	t.Helper()
	process := exec.CommandContext(t.Context(), command[0], slices.Concat(command[1:], args)...)
	var stderr bytes.Buffer
	process.Stdin, process.Stderr = stdin, &stderr
	printed, err := process.Output()
	require.NoError(t, err, "stackstitch %s:\n%s", strings.Join(args, " "), &stderr)
	return printed
}

// stitch returns the report of every thread.
func stitch(t *testing.T, args ...string) *report.Report {
	t.Helper()
	return stitchFrom(t, nil, args...)
}

func stitchFrom(t *testing.T, stdin io.Reader, args ...string) *report.Report {
	t.Helper()
	var made report.Report
	require.NoError(t, json.Unmarshal(output(t, stdin, append([]string{"--format", "json", "--all-threads"}, args...)...), &made))
	return &made
}

// write puts text in a file that lasts as long as the test.
func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
