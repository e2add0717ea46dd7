package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

// memoryFault explains a read or a write that the processor refused.
func memoryFault(fail *triage.Failure) []finding {
	bySignal := fail.Faulted && (fail.SignalIs("SIGSEGV", "SIGBUS") || fail.Signal == nil && runtimeSawBadAccess(fail))
	byText := fail.Said.Has(backtrace.AccessViolation) && !fail.Said.Has(backtrace.Assertion, backtrace.HeapMisuse, backtrace.CollectedDelegate)
	if !bySignal && !byText || fail.Sent || fail.Kind == triage.Overflow && fail.EarlierVictim == none {
		return nil
	}
	a := fail.Access
	switch {
	case fail.JumpedAway:
		return cause(fail, report.AccessViolation, report.Certain, "Control passed to %s, which is not executable code.", fail.FaultPC()).
			next("Look for a function pointer or return address that was overwritten, or that points into a library that was unloaded.").
			titled(signalLevel, "Jump to a bad address", "").alone()
	case isMisaligned(fail, a):
		return misalignedAccess(fail, a).alone()
	case a.Address != nil && *a.Address < triage.NullPage:
		return nullDereference(fail, a).alone()
	case a.Address == nil && !byText && fail.NullArgument != "":
		return cause(fail, report.NullDereference, likelyIf(fail.NullArgument == "this"),
			"%s faulted, and its argument %s is null.", nameAt(fail, fail.Start), fail.NullArgument).
			next("Find out why its caller passed a null pointer.").titled(signalLevel, "Null dereference (SIGSEGV)", "").alone()
	case fail.Kind == triage.Unhandled:
		return nil
	}
	return accessViolation(fail, a, byText).alone()
}

// runtimeSawBadAccess is for a fault whose signal is lost. The runtime makes a fatal error of no other kind.
func runtimeSawBadAccess(fail *triage.Failure) bool {
	return fail.Access.Address != nil || fail.RecordedFatalError || len(fail.Frames) > 0 && fail.Frames[0].Row != nil && fail.Frames[0].Row.Interrupted
}

// isWildAccess reports whether an instruction touched memory that it may not, other than through null.
func isWildAccess(fail *triage.Failure) bool {
	return fail.Kind == triage.Faulting && fail.Faulted && fail.SignalIs("SIGSEGV", "SIGBUS") && !isMisaligned(fail, fail.Access) &&
		(fail.Access.Address == nil && fail.NullArgument == "" || fail.Access.Address != nil && *fail.Access.Address >= triage.NullPage)
}

func actor(fail *triage.Failure) string {
	if fail.FaultLost {
		return "Native code"
	}
	if len(fail.Frames) == 0 {
		return "The program"
	}
	if faulting := faultingFrame(fail); faulting != none {
		return sentenceCase(nameAt(fail, faulting))
	}
	return sentenceCase(nameAt(fail, fail.Blame))
}

// faultingFrame returns the frame in which a fault happened. The runtime's trace of one starts there.
func faultingFrame(fail *triage.Failure) int {
	switch {
	case fail.Faulted && !fail.FaultLost:
		return fail.Start
	case fail.Kind == triage.Faulting && !fail.FaultLost && fail.ReportingEnd < fail.Blame:
		return fail.ReportingEnd
	default:
		return none
	}
}

func withSignal(fail *triage.Failure, headline string) string {
	if fail.Signal == nil || !fail.Faulted {
		return headline
	}
	return headline + " (" + fail.Signal.Name + ")"
}

func nullDereference(fail *triage.Failure, a triage.Access) finding {
	// lldb prints the address 0 for a general protection fault too. A low address may also be a number used as a pointer.
	hasNullBase := slices.Contains(slices.Collect(maps.Values(maps.Collect(a.Values.All()))), 0)
	proved := (fail.Signal != nil || fail.Start > 0) && (hasNullBase || *a.Address == 0 && fail.Signal != nil && fail.Signal.Code != nil)
	proved = proved && !fail.FaultLost // without its frame, a call through null looks the same
	f := cause(fail, report.NullDereference, certainIf(proved), "%s tried to %s address %s, which is a null pointer", actor(fail), a.Verb, a.Address)
	if *a.Address != 0 {
		f.Message += " plus a field's offset"
	}
	f.Message += "."
	if f = f.adding(describeInstruction(fail), handlerNote(fail)); fail.Kind == triage.Unhandled {
		return f
	}
	advice := "Find where that pointer comes from, starting with the arguments that the callers pass."
	if fail.Caller != none && fail.Frames[fail.Caller].Kind == backtrace.Managed && !fail.Frames[fail.Blame].MayBeManaged() {
		advice = "Check the pointers and handles that " + nameAt(fail, fail.Caller) + " hands to native code: one may be zero, or already disposed of."
	}
	return f.next(advice).namingNullArgument(fail).titled(signalLevel, withSignal(fail, "Null dereference"), "")
}

func accessViolation(fail *triage.Failure, a triage.Access, byText bool) finding {
	// A signal's name alone does not show that an instruction raised it, nor a fault which kind it was.
	proved := byText || a.Address != nil || fail.Signal != nil && fail.Signal.Code != nil
	f := cause(fail, report.AccessViolation, certainIf(proved), "%s tried to %s memory that it may not", actor(fail), a.Verb)
	if a.Address != nil {
		f.Message = fmt.Sprintf("%s tried to %s address %s", actor(fail), a.Verb, a.Address)
		if why := describeAddress(fail, a); why != "" {
			f.Message += ", " + why
		}
	}
	f.Message += "."
	headline := withSignal(fail, "Access violation")
	if fail.SignalIs("SIGBUS") {
		headline = "Bus error (SIGBUS)"
	} else if !proved && fail.Signal == nil {
		headline = "A fault"
	}
	f = f.adding(describeInstruction(fail), handlerNote(fail)).titled(signalLevel, headline, "")
	if fail.SignalCodeIs(backtrace.SentByKernel) && a.Address == nil {
		f = f.adding("It was a general protection fault, which mostly means a pointer that is not an address at all.")
	}
	const lifetimes = "Check the P/Invoke signatures, the sizes of buffers, and that nothing handed to native code was freed, collected or moved."
	switch {
	case fail.EarlierVictim != none:
		return f.at(fail.Thread, fail.Start).next("Look for a signal stack that is too small, and for another library's signal handler.")
	case fail.SignalIs("SIGBUS"):
		return f // the pointer may be sound, and other rules give the advice
	case fail.Blame == none && fail.FaultLost:
		return f.adding("The frames shown are the signal's handler, waiting for createdump. The one that faulted lies below the end of the paste.")
	case fail.Blame == none:
		return f.next(lifetimes)
	case fail.Frames[fail.Blame].MayBeManaged() && !fail.FaultLost && (byText || fail.Aborted):
		return inManagedCode(fail, f)
	case a.Address == nil && fail.Can.Debugger == backtrace.GDB:
		return f.next("The paste does not give the address. Add the output of these to it:", "x/i $pc", "info registers")
	case fail.Frames[fail.Blame].Part == callstack.Engine && fail.Frames[fail.Start].Owner != callstack.System:
		return f.next("The runtime mostly faults because the managed heap was damaged earlier. " + verifyHeapAdvice(fail))
	case fail.Frames[fail.Start].Owner == callstack.System:
		return f.adding("The C library uses the pointers that it is given, so the mistake is likely its caller's.").next(lifetimes)
	default:
		return f.next(lifetimes)
	}
}

// inManagedCode completes the finding of a fault that the runtime reported.
func inManagedCode(fail *triage.Failure, f finding) finding {
	const interop = "Check that P/Invoke's signature, and the pointers and handles that it is given: one may be null, freed or disposed of."
	switch top := &fail.Frames[fail.ReportingEnd]; {
	case fail.Faulted && fail.Start > 0:
		f = f.adding("The runtime ends the process at such a fault, and the frames above are its reporting.")
		if blamed := &fail.Frames[fail.Blame]; blamed.FunctionOffset != nil && blamed.PC == nil {
			f = f.adding(fmt.Sprintf("%s + %s is the faulting instruction itself, not a return address.", nameAt(fail, fail.Blame), blamed.FunctionOffset))
		}
		if fail.Access.Address == nil {
			f = f.adding("The address was not null, or this would have been a NullReferenceException.")
		}
	case top.Does(callstack.Marshals):
		f.Message = "Native code under " + nameOf(top.Place) + ", a P/Invoke, tried to access memory that it may not."
		return f.next(interop)
	case fail.Can.ManagedOnly:
		f = f.adding("The trace has only managed frames, so if that method is a P/Invoke, the fault is in the native code that it calls.")
	}
	if fail.Frames[fail.Blame].Owner == callstack.Framework && strings.Contains(fail.Frames[fail.Blame].Parameters, "*") && fail.Caller != none {
		return f.next("That method of .NET uses the pointer that it is given. Check the pointers and lengths that " + nameAt(fail, fail.Caller) + " passes down.")
	}
	return f.next("If the method uses pointers, Unsafe or interop, check those first. In safe code this suggests a stale reference: " +
		"the GC moved or freed an object that was still in use, because of earlier memory corruption or a bug in the runtime.")
}

func handlerNote(fail *triage.Failure) string {
	if fail.EarlierVictim == none {
		return ""
	}
	return fmt.Sprintf("This happened while the thread was handling an earlier signal, which had stopped %s.", nameAt(fail, fail.EarlierVictim))
}

// describeAddress says, as a clause, what is wrong with an address, or returns "".
func describeAddress(fail *triage.Failure, a triage.Access) string {
	address := *a.Address
	region, listed := backtrace.Find(fail.Process.Regions, address)
	const userBits = 47
	high := int64(address) >> userBits
	switch {
	case fail.Process.Arch == backtrace.X64 && high != 0 && high != -1:
		return "which is not a valid address at all (it is non-canonical), so the pointer was overwritten or never set"
	case fail.SignalIs("SIGSEGV") && fail.SignalCodeIs(backtrace.NotMapped):
		return "where nothing is mapped"
	case listed && !region.Read && !region.Write && !region.Execute:
		return "which is a guard page or reserved memory that allows no access"
	case listed && a.Verb == "write" && !region.Write:
		return "which is read-only"
	case fail.SignalIs("SIGSEGV") && fail.SignalCodeIs(backtrace.NotPermitted):
		return "where the page's protection forbids that"
	case !listed && fail.Can.AllRegions && fail.Can.AllWritten:
		return "where nothing is mapped"
	default:
		return ""
	}
}

// describeInstruction returns a sentence with the instruction that faulted and its registers, or "".
func describeInstruction(fail *triage.Failure) string {
	a := &fail.Access
	var values []string
	for r, value := range a.Values.All() {
		values = append(values, fail.Process.Arch.RegisterName(r)+" = "+number(value))
	}
	switch sentence := "The instruction is " + quoted(a.Instruction); {
	case a.Instruction == "":
		return ""
	case len(values) == 0:
		return sentence + "."
	case a.Operand == "":
		return fmt.Sprintf("%s, with %s.", sentence, listed(values))
	default:
		return fmt.Sprintf("%s: a %s of %s, with %s.", sentence, a.Verb, a.Operand, listed(values))
	}
}
