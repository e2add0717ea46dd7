package explain

import (
	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

// abortAsInit explains why an abort shows as a fault: the kernel does not let process 1 kill itself by a signal.
func abortAsInit(fail *triage.Failure) []finding {
	const advice = "Start the container with an init process (docker run --init) to get an ordinary SIGABRT."
	switch {
	case fail.AbortTrapped:
		return find(report.AbortAsInit, certainIf(fail.Process.PID == 1),
			"The signal that ended the process is not a memory error. SIGABRT is ignored for process 1 of a container, "+
				"so abort went on to crash on purpose.").next(advice).alone()
	case mayBeAbortTrap(fail):
		return cause(fail, report.AbortAsInit, report.Likely,
			"A general protection fault in the C library is usually abort crashing on purpose, because SIGABRT is ignored for process 1 of a container.").
			next("Read the program's standard error for the real failure. "+advice).superseding(report.AccessViolation).titled(signalLevel, "Likely an abort in process 1 of a container, which ends in a fault", "").withoutPlace().alone()
	case announcesAbort(fail.Said) && fail.Said.Death().Signal == "SIGSEGV" && !fail.Faulted:
		return find(report.AbortAsInit, report.Likely,
			"The SIGSEGV at the end is not a second failure: as process 1 of a container, abort ends in SIGSEGV.").next(advice).alone()
	}
	return nil
}

// mayBeAbortTrap is for a kernel log line without code bytes: abort's hlt is a general protection fault.
func mayBeAbortTrap(fail *triage.Failure) bool {
	if !fail.Faulted || !fail.SignalCodeIs(backtrace.SentByKernel) || len(fail.Frames) != 1 {
		return false
	}
	_, decoded := fail.InstructionAt(0)
	return !decoded && fail.Frames[0].Function == "" && fail.Frames[0].Part == callstack.CLibrary
}

// announcesAbort reports whether the process said something after which it calls abort.
func announcesAbort(said triage.Events) bool {
	return said.Has(backtrace.UnhandledException, backtrace.FailFast, backtrace.FatalError, backtrace.StackOverflow, backtrace.Assertion,
		backtrace.HeapMisuse, backtrace.BufferOverrun, backtrace.Terminate, backtrace.MissingOpenSSL)
}
