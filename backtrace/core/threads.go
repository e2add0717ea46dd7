package core

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/cursor"
)

// Linux numbers its signals alike on all four processors.
const signalNames = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT " +
	"CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"

const (
	sigIll, sigTrap, sigBus, sigFPE, sigSegv, sigStop = 4, 5, 7, 8, 11, 19

	// Values of si_code.
	codeUser, codeQueue, codeThreadKill, codeKernel = 0, -1, -6, 0x80
)

// threadNotes is a status note, and the signal note that followed it.
type threadNotes struct {
	// thread is nil if the status note was damaged.
	thread *backtrace.Thread
	signal int
	info   *signalInfo
}

// signalInfo is a siginfo_t. Which of address and sender means anything depends on number and code.
type signalInfo struct {
	number, code, sender int
	address              backtrace.Address
}

// readStatus reads an elf_prstatus.
func (n *notes) readStatus(c *cursor.Cursor) {
	word := int64(n.wordSize)
	c.Skip(12) // an abridged siginfo
	signal := int(c.U16())
	c.Skip(2 + 2*word) // padding, pending and held signals
	thread := &backtrace.Thread{ID: int(int32(c.U32()))}
	c.Skip(3*4 + 8*word) // parent, group and session; four times
	for _, r := range n.registerOrder {
		thread.Registers.Set(r, backtrace.Address(c.Word(n.wordSize)))
	}
	if c.Err() != nil {
		thread = nil
	}
	n.threads = append(n.threads, threadNotes{thread: thread, signal: signal})
}

func (n *notes) readSignal(c *cursor.Cursor) {
	info := &signalInfo{number: int(int32(c.U32()))}
	c.Skip(4) // errno
	info.code = int(int32(c.U32()))
	c.Align(int64(n.wordSize))
	info.address = backtrace.Address(c.Word(n.wordSize))
	info.sender = int(int32(info.address))
	if c.Err() == nil && len(n.threads) > 0 {
		n.threads[len(n.threads)-1].info = info
	}
}

// threadsOf returns the threads, with the one that took the signal marked if the notes tell, and that signal.
func threadsOf(all []threadNotes, source backtrace.Source) ([]*backtrace.Thread, *backtrace.Signal) {
	var threads []*backtrace.Thread
	var signalled []threadNotes
	for _, t := range all {
		if t.thread != nil {
			threads = append(threads, t.thread)
		}
		// SIGSTOP is how a debugger halts a healthy process.
		if t.signal != 0 && t.signal != sigStop {
			signalled = append(signalled, t)
		}
	}
	if len(signalled) == 0 {
		return threads, nil
	}
	// The kernel and gdb give every thread the signal, and put the one that took it first. An old createdump
	// gives it to every thread too, but keeps them in order of id.
	first := signalled[0]
	signal := first.describeSignal(source)
	certain := first == all[0]
	if source == backtrace.Createdump {
		certain = len(signalled) == 1
	}
	if certain && first.thread != nil {
		first.thread.Crashed, first.thread.Signal = true, signal
	}
	return threads, signal
}

func (t threadNotes) describeSignal(source backtrace.Source) *backtrace.Signal {
	signal := &backtrace.Signal{Name: signalName(t.signal)}
	info := t.info
	// createdump leaves zeros where the runtime gave it only the signal's number.
	if info == nil || info.number != t.signal || source == backtrace.Createdump && info.code == 0 && info.sender == 0 {
		return signal
	}
	signal.Code = &info.code
	switch {
	case info.code == codeUser || info.code == codeQueue || info.code == codeThreadKill:
		if info.sender != 0 {
			signal.Sender = &info.sender
		}
	case info.code > 0 && info.code != codeKernel && slices.Contains([]int{sigIll, sigTrap, sigBus, sigFPE, sigSegv}, info.number):
		signal.Address = &info.address
	}
	return signal
}

func signalName(number int) string {
	if names := strings.Fields(signalNames); number <= len(names) {
		return "SIG" + names[number-1]
	}
	return "SIG" + strconv.Itoa(number)
}
