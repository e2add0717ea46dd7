package triage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
	"github.com/stackstitch/stackstitch/internal/cpu/disasm"
)

// Ending is what the innermost frames say of how the thread failed. They are read past each signal that led to
// the next: createdump above the handler of SIGABRT, above abort, above the handler of the fault.
type Ending struct {
	// Start is the frame that faulted, or else the innermost one of the last attempt to end the process.
	Start int
	// Faulted is set when the instruction at start raised a signal.
	Faulted bool
	// FaultLost is set when it was native code that faulted or aborted, and the input lacks its frames.
	FaultLost bool
	// Aborted is set when code chose to end the process, perhaps after a fault.
	Aborted bool
	// AbortTrapped is set when abort ran on to its trap instruction, because SIGABRT did not end the process.
	AbortTrapped bool
	// ByRuntime is set when it was the runtime's own code that did.
	ByRuntime bool
	// Victims are the frames that those signals interrupted.
	Victims []int
	// Sent is set when another process sent the signal.
	Sent bool
	// Signal is the one that matters, or nil.
	Signal *backtrace.Signal
	// Roles are those of the frames above the code that failed, which starts at reportingEnd.
	Roles        callstack.Role
	ReportingEnd int
}

func readEnding(fail *Failure) Ending {
	e := Ending{Signal: outerSignal(fail)}
	if len(fail.Frames) == 0 {
		e.Faulted = IsFault(e.Signal)
		return e
	}
	dumper := createdumpCaller(fail.Stack, 0)
	// A program that prints its own stack does so from a handler, and createdump is run from one.
	inHandler := fail.Can.TakenByRuntime || dumper != none ||
		fail.Frames[0].Does(callstack.Reporting) || fail.Can.FromHandler
	if row := fail.Frames[0].Row; row != nil && row.Interrupted && e.Signal == nil {
		e.Faulted = true
		return e
	}
	for {
		isAbort := abortsAt(fail, e.Start, e.Signal)
		e.Aborted = e.Aborted || isAbort
		if isAbort && IsFault(e.Signal) && (e.Start > 0 || !fail.Can.TakenByRuntime) && trapsInAbort(fail, e.Start) {
			e.AbortTrapped = true
		}
		// Other runtimes, such as Go's, raise a signal again from their handlers.
		if !isAbort && !wasRaised(e.Signal, fail.Process.PID) && (e.Start > 0 || IsFault(e.Signal) && !inHandler) {
			// A thread that waits in the kernel runs no instruction that could fault.
			e.Faulted = e.Signal == nil || IsFault(e.Signal) && (e.Signal.Code != nil || e.Signal.Address != nil || !fail.Frames[e.Start:].Idle())
			break
		}
		victim := victimBelow(fail, e.Start)
		if victim == none || victim > callstack.TopFrames {
			break
		}
		e.Start, e.Signal = victim, signalOf(fail, victim, e.Signal)
		e.Victims = append(e.Victims, victim)
	}
	if e.Signal == nil && e.Start == 0 && !inHandler && fail.Can.Text {
		// A paste may leave the signal out, and still show an instruction that cannot have run.
		address := accessAt(fail, 0, nil).Address
		e.Faulted = fail.Frames[0].Interrupted && address != nil && *address < NullPage
	}
	e.Sent = WasSent(e.Signal, fail.Process.PID)
	// The runtime runs createdump from its handler only for native code, which createdump's own unwinder may skip.
	if e.FaultLost = fail.Can.Text && fail.Can.TakenByRuntime && e.Start > 0 && fail.Frames[e.Start].MayBeManaged() && fail.Frames[e.Start-1].Owner == callstack.System; e.FaultLost {
		e.Aborted, e.ReportingEnd = e.Signal != nil && !e.Faulted, e.Start
		return e
	}
	readReporting(fail, &e, dumper)
	if inHandler && !e.Faulted && !e.Aborted && IsFault(e.Signal) {
		// The handler passed the signal on, which it does only for native code. Mono's marks no signal frame.
		e.Faulted, e.Start = true, min(e.ReportingEnd, len(fail.Frames)-1)
		e.FaultLost = e.ReportingEnd == len(fail.Frames) || fail.Frames[e.Start].MayBeManaged() && !fail.Can.FromHandler
	}
	return e
}

// outerSignal returns the signal that the input records. An old createdump writes SIGABRT even of a healthy process.
func outerSignal(fail *Failure) *backtrace.Signal {
	if fail.Can.TakenByRuntime && !fail.Crashed {
		return nil
	}
	return cmp.Or(fail.Stack.Thread.Signal, fail.Process.Signal)
}

// readReporting finds where the frames that report the failure end, and what they are. dumper is the frame that
// runs createdump, or none.
func readReporting(fail *Failure, e *Ending, dumper int) {
	dumping := dumper != none || fail.Can.TakenByRuntime && (outerSignal(fail) != nil || fail.Crashed)
	reports := e.Aborted || dumping || fail.Frames[0].Does(callstack.Reporting) || fail.Can.FromHandler && IsFault(e.Signal) ||
		fail.Can.Text && fail.Frames[0].Owner == callstack.System && e.Signal == nil && (fail.Crash.givesUp() || reportsUnderSystem(fail))
	byRuntime := false
	for ; e.ReportingEnd < min(len(fail.Frames), callstack.TopFrames+e.Start); e.ReportingEnd++ {
		i := e.ReportingEnd
		known := fail.Frames[i].Role & callstack.Reporting
		if i >= max(e.Start, dumper) && (e.Faulted || !reports || known == 0 && !isScaffolding(fail, i, e.Roles)) {
			break
		}
		e.Roles |= known
		byRuntime = byRuntime || fail.Frames[i].Owner == callstack.Runtime
	}
	// createdump runs before abort is called. A fault in native code is passed on instead, and a signal that
	// was sent is none of the runtime's doing.
	switch {
	case !byRuntime || !dumping && e.Roles&(callstack.Asserts|callstack.ReportsFatalError|callstack.FailsFast) == 0:
	case e.Faulted:
		e.Aborted = e.Aborted || fail.Frames[e.Start].MayBeManaged()
	case e.Start == 0 && !IsFault(e.Signal) && !WasSent(e.Signal, fail.Process.PID):
		e.Aborted = true
	}
}

// reportsUnderSystem reports whether the system's frames at the top were called by one that reports a failure.
func reportsUnderSystem(fail *Failure) bool {
	i := fail.Frames.First(0, func(f *callstack.Frame) bool { return f.Owner != callstack.System })
	return i != none && fail.Frames[i].Owner != callstack.Runtime && fail.Frames[i].Kind == backtrace.Native && fail.Frames[i].Does(callstack.Assists)
}

// isScaffolding reports whether a frame without a role of its own is still part of the reporting.
func isScaffolding(fail *Failure, i int, above callstack.Role) bool {
	f := &fail.Frames[i]
	switch {
	case f.Owner == callstack.System:
		return true
	case f.Inlined && i+1 < len(fail.Frames) && fail.Frames[i+1].Does(callstack.Reporting):
		return true
	case above&callstack.Asserts != 0 && f.Owner == callstack.Runtime && f.Kind == backtrace.Native && fail.Can.Runtime == backtrace.Mono:
		return false // Mono exports its assertion, and few of the functions that call it
	case f.Function != "" && (above&callstack.Asserts != 0 || fail.Identity.Name == backtrace.NativeAOT):
		return false // the caller of an assertion is the one that failed, and a NativeAOT image has the program's code too
	case isNamelessCoreLib(f):
		// FailFast and exception dispatch end in a few managed frames, which need their image to be named.
		const managedReporting = 3
		for j := max(i-managedReporting, 0); j < i; j++ {
			if fail.Frames[j].Owner == callstack.Runtime || fail.Frames[j+1].AfterGap {
				return true
			}
		}
		return false
	case f.Kind == backtrace.Managed && f.Function == "" && i+1 < len(fail.Frames):
		return fail.Frames[i+1].Does(callstack.FailsFast | callstack.Dispatches)
	default:
		return f.Owner == callstack.Runtime || f.Does(callstack.Marshals) && i+1 < len(fail.Frames) && fail.Frames[i+1].Does(callstack.Reporting)
	}
}

// abortsAt reports whether the frames from an interrupted one on are those of abort.
func abortsAt(fail *Failure, start int, signal *backtrace.Signal) bool {
	for i := start; i < min(len(fail.Frames), start+callstack.LibraryFrames); i++ {
		f := &fail.Frames[i]
		known := f.Role & callstack.Reporting
		if known == callstack.Aborts {
			return true
		}
		if i > start && (f.Kind == backtrace.Trampoline || f.Interrupted && !fail.Frames[i-1].Inlined) || known == 0 && f.Owner != callstack.System && !f.Inlined {
			break
		}
	}
	if signal == nil || fail.Frames[start].Owner != callstack.System || createdumpCaller(fail.Stack, start) != none || start == 0 && fail.Can.TakenByRuntime {
		return false
	}
	return signal.Name == "SIGABRT" && !WasSent(signal, fail.Process.PID) && !fail.Frames[start:].Idle() || IsFault(signal) && trapsInAbort(fail, start)
}

// trapsInAbort reports whether a frame stands at the instruction with which abort gives up on SIGABRT.
func trapsInAbort(fail *Failure, start int) bool {
	f := &fail.Frames[fail.Frames.Physical(start)]
	if f.Function != "" {
		return f.Is("abort")
	}
	in, known := fail.InstructionAt(start)
	return known && in.Flow == disasm.Traps && f.Owner == callstack.System
}

// victimBelow returns the frame whose signal is being handled by the frames from start on. Managed code in
// between means that the signal became an exception, and is over.
func victimBelow(fail *Failure, start int) int {
	afterHardwareThrow := false
	for i := fail.Frames.Physical(start) + 1; i < min(len(fail.Frames), start+callstack.TopFrames); i++ {
		f, callee := &fail.Frames[i], &fail.Frames[i-1]
		known := f.Role & callstack.Reporting
		switch {
		case f.Kind == backtrace.Trampoline:
		case f.Interrupted || callee.Is("restore_rt", "sigtramp") || isBareTrampoline(fail, start, i-1):
			if f.Signal != nil && !abi.IsFaultSignal(f.Signal.Name) && f.Signal.Name != "SIGABRT" {
				return none
			}
			return i
		case known != 0:
			afterHardwareThrow = afterHardwareThrow || known == callstack.DispatchesFault
		case afterHardwareThrow && f.Owner != callstack.Runtime && f.Owner != callstack.System:
			return i
		case f.MayBeManaged() && !isScaffolding(fail, i, 0):
			return none
		}
	}
	return none
}

// isBareTrampoline reports whether a row is the signal trampoline, where a tool does not mark it. It has no symbol,
// so it is a row of the C library under a handler, without a name or with that of the function before it.
func isBareTrampoline(fail *Failure, start, i int) bool {
	const handlerFrames, startingFrames = 4, 3
	f := &fail.Frames[i]
	if !fail.Can.Text || start > 0 || f.Part != callstack.CLibrary && !strings.HasPrefix(f.Module, "libpthread") && !f.Is("sigaction") {
		return false
	}
	if fail.Can.FromHandler {
		return i <= handlerFrames && (f.Function == "" || f.Is("sigaction", "killpg")) && (i == 0 || fail.Frames[i-1].Owner != callstack.System)
	}
	// The C library also starts a thread.
	isOthers := func(f callstack.Frame) bool { return f.Owner != callstack.Runtime && f.Owner != callstack.System }
	dumper := createdumpCaller(fail.Stack, start)
	return dumper != none && dumper < i && (i+startingFrames < len(fail.Frames) || slices.ContainsFunc(fail.Frames[i:], isOthers)) &&
		!slices.ContainsFunc(fail.Frames[dumper:i], func(f callstack.Frame) bool { return f.Owner != callstack.Runtime })
}

// signalOf returns the signal that interrupted a frame. Where its record is lost, the handler's name may tell,
// and a fault that the thread died of is the one that was passed on.
func signalOf(fail *Failure, victim int, outer *backtrace.Signal) *backtrace.Signal {
	if signal := fail.Frames[victim].Signal; signal != nil {
		return signal
	}
	if IsFault(outer) {
		return outer
	}
	for i := victim - 1; i >= 0; i-- {
		for _, name := range []string{"sigsegv", "sigfpe", "sigill", "sigbus"} {
			if strings.Contains(fail.Frames[i].Function, name+"_") {
				return &backtrace.Signal{Name: strings.ToUpper(name)}
			}
		}
	}
	if abortsAt(fail, victim, nil) {
		return outer
	}
	return nil
}

// IsFault reports whether an instruction raised the signal, as far as is known.
func IsFault(signal *backtrace.Signal) bool {
	return signal != nil && (signal.Code == nil || *signal.Code > 0) && abi.IsFaultSignal(signal.Name)
}

// WasSent reports whether another process sent the signal.
func WasSent(signal *backtrace.Signal, pid int) bool {
	const byKill, byQueue = 0, -1 // SI_USER, SI_QUEUE; raise and abort give SI_TKILL
	return signal != nil && signal.Code != nil && (*signal.Code == byKill || *signal.Code == byQueue) && signal.Sender != nil && *signal.Sender != pid
}

// wasRaised reports whether the process sent the signal to itself.
func wasRaised(signal *backtrace.Signal, pid int) bool {
	return signal != nil && signal.Code != nil && *signal.Code <= 0 && signal.Sender != nil && *signal.Sender == pid
}

// SignalIs reports whether the signal that matters has one of the names.
func (fail *Failure) SignalIs(names ...string) bool {
	return fail.Signal != nil && slices.Contains(names, fail.Signal.Name)
}

// SignalCodeIs reports whether the signal is known to have this si_code.
func (fail *Failure) SignalCodeIs(code int) bool {
	return fail.Signal != nil && fail.Signal.Code != nil && *fail.Signal.Code == code
}

// ReportedSignal returns the signal at the bottom of the chain: a fault that the runtime turned into an abort is the fault.
func (fail *Failure) ReportedSignal() *report.Signal {
	switch {
	case fail.AbortTrapped && !fail.Faulted:
		return &report.Signal{Name: "SIGABRT"}
	case fail.Signal == nil:
		if outer := outerSignal(fail); outer != nil {
			return &report.Signal{Name: outer.Name}
		}
		if death := fail.Said.Death(); death.Signal != "" && death.Status == 0 && len(fail.Frames) == 0 {
			return &report.Signal{Name: death.Signal}
		}
		return nil
	case !fail.Faulted || fail.SignalCodeIs(backtrace.SentByKernel):
		return &report.Signal{Name: fail.Signal.Name}
	default:
		return &report.Signal{Name: fail.Signal.Name, Address: fail.Signal.Address}
	}
}

// endedByRuntime reports whether the runtime's own code called abort.
func endedByRuntime(fail *Failure) bool {
	if !fail.Aborted || fail.FaultLost {
		return false
	}
	for i := range fail.Frames[:fail.ReportingEnd] {
		if f := &fail.Frames[i]; f.Owner == callstack.Runtime && (fail.Faulted || i >= fail.Start) || f.Is("PROCAbort") {
			return true
		}
	}
	// Without its image the runtime's frames may be lost in a gap, but its records show that it was at work.
	below := fail.Frames[:min(fail.ReportingEnd+1, len(fail.Frames))]
	return slices.ContainsFunc(below, func(f callstack.Frame) bool {
		return f.AfterGap && (fail.RecordedFatalError || f.HasTransition("HelperMethodFrame", "SoftwareExceptionFrame"))
	})
}

func isNamelessCoreLib(f *callstack.Frame) bool {
	return f.Function == "" && f.Module == "System.Private.CoreLib.dll"
}
