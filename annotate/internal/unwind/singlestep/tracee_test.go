//go:build e2e && linux && amd64

package singlestep

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/symbolize"
	"github.com/stackstitch/stackstitch/annotate/internal/unwind"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/paste"
	"github.com/stackstitch/stackstitch/internal/source/images"
	"github.com/stackstitch/stackstitch/internal/source/symbols"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

const pageSize = 4096

// tracee is the main thread of a process under ptrace. It is also the process's Memory.
type tracee struct {
	t      *testing.T
	pid    int
	memory *os.File
	// pages are those read since the last step.
	pages map[backtrace.Address][]byte
}

// start runs a program up to the first SIGTRAP that it raises.
func start(t *testing.T, environment []string, command ...string) *tracee {
	runtime.LockOSThread() // ptrace answers only the thread that attached
	t.Cleanup(runtime.UnlockOSThread)
	process := exec.CommandContext(t.Context(), command[0], command[1:]...)
	process.Env, process.Stderr = append([]string{"DOTNET_EnableDiagnostics=0"}, environment...), os.Stderr
	process.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Pdeathsig: syscall.SIGKILL}
	if err := process.Start(); err != nil {
		testkit.Unavailable(t, "cannot trace a process here: %v", err)
	}
	t.Cleanup(func() {
		_ = process.Process.Kill() // it may be gone already
		_ = process.Wait()
	})
	p := &tracee{t: t, pid: process.Process.Pid, pages: map[backtrace.Address][]byte{}}
	p.wait() // the stop after exec
	for signal := syscall.Signal(0); signal != syscall.SIGTRAP; signal = p.wait() {
		require.NoError(t, syscall.PtraceCont(p.pid, int(signal)))
	}
	var err error
	p.memory, err = os.Open(fmt.Sprintf("/proc/%d/mem", p.pid))
	require.NoError(t, err)
	t.Cleanup(func() { p.memory.Close() })
	return p
}

func (p *tracee) wait() syscall.Signal {
	var status syscall.WaitStatus
	_, err := syscall.Wait4(p.pid, &status, 0, nil)
	for err == syscall.EINTR {
		_, err = syscall.Wait4(p.pid, &status, 0, nil)
	}
	require.NoError(p.t, err)
	require.True(p.t, status.Stopped(), "the process ended: %v", status)
	return status.StopSignal()
}

func (p *tracee) step() {
	require.NoError(p.t, syscall.PtraceSingleStep(p.pid))
	require.Equal(p.t, syscall.SIGTRAP, p.wait())
	clear(p.pages)
}

func (p *tracee) thread() *backtrace.Thread {
	var r syscall.PtraceRegs
	require.NoError(p.t, syscall.PtraceGetRegs(p.pid, &r))
	thread := &backtrace.Thread{ID: p.pid}
	for number, value := range []uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip} {
		thread.Registers.Set(backtrace.Register(number), backtrace.Address(value))
	}
	return thread
}

func (p *tracee) Read(a backtrace.Address, buffer []byte) int {
	done := 0
	for done < len(buffer) {
		at := a.Add(int64(done))
		page, cached := p.pages[at&^(pageSize-1)]
		if !cached {
			page = make([]byte, pageSize)
			n, _ := p.memory.ReadAt(page, int64(at&^(pageSize-1))) // what is not mapped is absent
			page = page[:n]
			p.pages[at&^(pageSize-1)] = page
		}
		if len(page) < pageSize {
			break
		}
		done += copy(buffer[done:], page[at%pageSize:])
	}
	return done
}

func (p *tracee) procFile(name string) []byte {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, name))
	require.NoError(p.t, err)
	return data
}

// target shows the process as a kernel core taken now would.
func (p *tracee) target() (*symbolize.Symbolizer, *images.Finder) {
	crash, err := paste.Read(bytes.NewReader(append([]byte("#0  0x0000000000000000 in ?? ()\n"), p.procFile("maps")...)), paste.Options{})
	require.NoError(p.t, err)
	process := crash.Processes[0]
	process.Source, process.Arch, process.Memory = backtrace.KernelCore, backtrace.X64, p
	process.Threads = []*backtrace.Thread{p.thread()}
	const atEntry = 9
	for auxv := p.procFile("auxv"); len(auxv) >= 16; auxv = auxv[16:] {
		if binary.LittleEndian.Uint64(auxv) == atEntry {
			process.Entry = backtrace.Address(binary.LittleEndian.Uint64(auxv[8:]))
		}
	}
	finder := images.New(process, images.Options{})
	return symbolize.New(unwind.New(process, callstack.Sources{Images: finder, Symbols: symbols.New(finder)})), finder
}
