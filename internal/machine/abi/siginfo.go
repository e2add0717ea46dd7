package abi

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/cursor"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
)

const signalNames = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT " +
	"CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"

const (
	lastSignal = 64
	// Values of si_code.
	codeUser, codeQueue, codeThreadKill, codeKernel = 0, -1, -6, 0x80
)

// SignalName returns the name of a signal by its number on Linux.
func SignalName(number int) string {
	if names := strings.Fields(signalNames); number >= 1 && number <= len(names) {
		return "SIG" + names[number-1]
	}
	return "SIG" + strconv.Itoa(number)
}

// ReadSignal reads a siginfo_t. It returns nil if the bytes are missing, or are not one.
func ReadSignal(arch backtrace.Arch, c *cursor.Cursor) *backtrace.Signal {
	number, errno, code := int(int32(c.U32())), c.U32(), int(int32(c.U32()))
	c.Align(int64(arch.WordSize()))
	detail := c.Word(arch.WordSize())
	if c.Err() != nil || number < 1 || number > lastSignal || errno != 0 {
		return nil
	}
	signal := &backtrace.Signal{Name: SignalName(number), Code: &code}
	switch sender := int(int32(detail)); {
	case code == codeUser || code == codeQueue || code == codeThreadKill:
		if sender != 0 {
			signal.Sender = &sender
		}
	case code > 0 && code != codeKernel && slices.Contains([]string{"SIGILL", "SIGTRAP", "SIGBUS", "SIGFPE", "SIGSEGV"}, signal.Name):
		signal.Address = new(backtrace.Address(detail))
	}
	return signal
}

// Signal returns the signal that a frame delivered, or nil.
func (a *ABI) Signal(m backtrace.Memory, frame SignalFrame) *backtrace.Signal {
	if frame.Info == 0 {
		return nil
	}
	return ReadSignal(a.Arch, cursor.At(memory.ReaderAt(m, frame.Info), 0))
}

// IsSignalFrame reports whether the memory has the shape of a signal frame, for when the code that would tell
// is missing.
func (a *ABI) IsSignalFrame(m backtrace.Memory, frame SignalFrame) bool {
	word, err := memory.Uint(m, frame.Context.Add(a.signature.offset), 4)
	return err == nil && word&a.signature.mask == a.signature.value && a.Signal(m, frame) != nil
}
