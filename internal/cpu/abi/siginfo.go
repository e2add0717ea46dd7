package abi

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Linux numbers its signals alike on all the architectures.
const signalNames = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT " +
	"CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"

const (
	lastSignal = 64
	// Values of si_code.
	codeUser, codeQueue, codeThreadKill = 0, -1, -6
)

// SignalName returns the name of a signal by its number on Linux.
func SignalName(number int) string {
	if names := strings.Fields(signalNames); number >= 1 && number <= len(names) {
		return "SIG" + names[number-1]
	}
	return "SIG" + strconv.Itoa(number)
}

// IsFaultSignal reports whether a signal is one that an instruction raises.
func IsFaultSignal(name string) bool {
	return slices.Contains([]string{"SIGILL", "SIGTRAP", "SIGBUS", "SIGFPE", "SIGSEGV"}, name)
}

// SignalInfo is the start of a siginfo_t.
type SignalInfo struct {
	Number, Errno, Code int
	// Detail is the sender's id or the address that faulted, or neither, as Number and Code decide.
	Detail backtrace.Address
}

// ReadSignalInfo reads a siginfo_t.
func ReadSignalInfo(arch backtrace.Arch, c *cursor.Cursor) SignalInfo {
	info := SignalInfo{Number: int(int32(c.U32())), Errno: int(int32(c.U32())), Code: int(int32(c.U32()))}
	c.Align(int64(arch.WordSize()))
	info.Detail = backtrace.Address(c.Word(arch.WordSize()))
	return info
}

// Signal returns what the fields mean.
func (info SignalInfo) Signal() *backtrace.Signal {
	code := info.Code
	signal := &backtrace.Signal{Name: SignalName(info.Number), Code: &code}
	switch sender := int(int32(info.Detail)); {
	case code == codeUser || code == codeQueue || code == codeThreadKill:
		if sender != 0 {
			signal.Sender = &sender
		}
	case code > 0 && code != backtrace.SentByKernel && IsFaultSignal(signal.Name):
		signal.Address = &info.Detail
	}
	return signal
}

// Signal returns the signal that a frame delivered, or nil if its siginfo_t is missing, or is not one.
func (a *ABI) Signal(m backtrace.Memory, frame SignalFrame) *backtrace.Signal {
	if frame.Info == 0 {
		return nil
	}
	c := cursor.At(memory.ReaderAt(m, frame.Info), 0)
	info := ReadSignalInfo(a.Arch, c)
	if c.Err() != nil || info.Number < 1 || info.Number > lastSignal || info.Errno != 0 {
		return nil
	}
	// For a handler that does not ask for it, the kernel leaves what the stack held before. Any small number followed
	// by a zero reads as a signal from kill, so that must also have the zeros with which the kernel pads the record.
	const lowestCode, highestCode, usedSize, size = -7, 15, 48, 128
	var padding [size - usedSize]byte
	m.Read(frame.Info+usedSize, padding[:])
	if info.Code != backtrace.SentByKernel && (info.Code < lowestCode || info.Code > highestCode) || info.Code == codeUser && padding != [len(padding)]byte{} {
		return nil
	}
	return info.Signal()
}

// IsSignalFrame reports whether the memory has the shape of a signal frame, for when the code that would tell
// is missing.
func (a *ABI) IsSignalFrame(m backtrace.Memory, frame SignalFrame) bool {
	word, err := memory.Uint(m, frame.Context.Add(a.signature.offset), 4)
	// The kernel fills in the signal only for a handler that asks for it, but a short signature proves little alone.
	return err == nil && word&a.signature.mask == a.signature.value && (a.signature.mask >= 0xffff || a.Signal(m, frame) != nil)
}
