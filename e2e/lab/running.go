//go:build e2e && linux

package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/internal/testkit"
)

// Stuck builds Stuck.cs for a runtime, and returns the command that runs it.
func Stuck(t testing.TB, version Version) []string {
	t.Helper()
	host := Runtime(t, version).Host
	if version != Net9 && version != Net10 {
		return []string{host, Program(t, "Stuck")}
	}
	folder := built(t, "Stuck-9", []string{"Stuck.cs"}, func(folder string) {
		compileFor(t, Runtime(t, Net9), Source("Stuck.cs"), filepath.Join(folder, "Stuck.dll"), "-debug:portable", "-define:NET9_0_OR_GREATER")
	})
	return []string{host, filepath.Join(folder, "Stuck.dll")}
}

// Running is a program that runs until it is aborted, or the test ends.
type Running struct {
	PID int
	// Ready is what followed that word on its line.
	Ready string

	process *exec.Cmd
	folder  string
}

// Start runs a command, and returns when it has printed a line that starts with "ready".
func (c Capture) Start(t testing.TB, command ...string) Running {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*maxRunTime)
	r := Running{folder: t.TempDir()}
	r.process = exec.CommandContext(ctx, testkit.Tool(t, "prlimit"), append([]string{"--core=" + c.coreLimit(t), "--"}, command...)...)
	r.process.Dir, r.process.Env = r.folder, c.environment(r.folder)
	output, err := r.process.StdoutPipe()
	require.NoError(t, err)
	r.process.Stderr = r.process.Stdout
	require.NoError(t, r.process.Start())
	t.Cleanup(func() {
		cancel()
		_ = r.process.Wait() // it was killed
	})
	var console strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if rest, isReady := strings.CutPrefix(lines.Text(), "ready"); isReady {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			r.PID, r.Ready = r.process.Process.Pid, strings.TrimSpace(rest)
			r.settle()
			return r
		}
		fmt.Fprintln(&console, lines.Text())
	}
	t.Fatalf("the program did not get ready:\n%s", &console)
	return r
}

// settle gives the first thread a moment to get from printing that line to whatever it then waits in.
func (r Running) settle() {
	const looks, enough = 100, 4
	for i, asleep := 0, 0; i < looks && asleep < enough; i++ {
		time.Sleep(25 * time.Millisecond)
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.PID)); strings.Contains(string(status), "State:\tS") {
			asleep++
		} else {
			asleep = 0
		}
	}
}

// Dump has createdump write a dump, with one of its options such as --withheap, and returns its path.
func (r Running) Dump(t testing.TB, version Version, kind string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "dump")
	if output, err := exec.CommandContext(t.Context(), filepath.Join(Runtime(t, version).Framework, "createdump"), kind, "-f", path, strconv.Itoa(r.PID)).CombinedOutput(); err != nil {
		testkit.Unavailable(t, "createdump cannot read a running process: %v\n%s", err, output)
	}
	return path
}

// Abort sends SIGABRT, as a watchdog does, and returns what that leaves.
func (r Running) Abort(t testing.TB) Crash {
	t.Helper()
	ended := make(chan error)
	go func() { ended <- r.process.Wait() }()
	// The runtime may handle the first, and go on.
	for again := time.Tick(3 * time.Second); ; {
		_ = r.process.Process.Signal(syscall.SIGABRT) // it may have ended just now
		select {
		case err := <-ended:
			require.Error(t, err)
			return Crash{folder: r.folder}
		case <-again:
		}
	}
}
