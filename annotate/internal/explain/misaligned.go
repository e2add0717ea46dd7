package explain

import (
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

func isMisaligned(fail *triage.Failure, a triage.Access) bool {
	switch {
	case fail.SignalIs("SIGBUS") && fail.SignalCodeIs(backtrace.Misaligned):
		return true
	case fail.SignalIs("SIGBUS") && fail.Signal.Code == nil && fail.Said.Has(backtrace.AlignmentTrap):
		return true
	default:
		// x64 reports a misaligned vector as a general protection fault.
		return a.Address != nil && a.Alignment != 0 && *a.Address%a.Alignment != 0 &&
			(fail.SignalCodeIs(backtrace.SentByKernel) || fail.SignalIs("SIGBUS") && fail.Signal.Code == nil)
	}
}

func misalignedAccess(fail *triage.Failure, a triage.Access) finding {
	f := cause(fail, report.MisalignedAccess, report.Certain, "%s used an address that is not aligned as its instruction requires.", actor(fail))
	if a.Address != nil && a.Alignment != 0 {
		f = f.adding(fmt.Sprintf("The address %s is not a multiple of %d.", a.Address, uint64(a.Alignment)))
	} else if a.Address != nil {
		f = f.adding(fmt.Sprintf("The address is %s.", a.Address))
	}
	return f.adding(describeInstruction(fail)).titled(signalLevel, withSignal(fail, "Misaligned access"), "").
		next("Look for a packed structure, or a pointer cast into a byte buffer. Align the data, or use Unsafe.ReadUnaligned, " +
			"Unsafe.WriteUnaligned or memcpy. Atomic operations always need aligned data.")
}

// misalignmentHint is for text that has no fault code to go by.
func misalignmentHint(fail *triage.Failure) []finding {
	switch {
	case isMisaligned(fail, fail.Access):
	case fail.Thrown && fail.ExceptionIs("System.DataMisalignedException"):
		return misalignedAccess(fail, triage.Access{}).alone()
	case fail.Faulted && fail.SignalIs("SIGBUS") && fail.Signal.Code == nil && fail.Process.Arch == backtrace.ARM:
		return cause(fail, report.MisalignedAccess, report.Possible, "On ARM32, SIGBUS mostly means an address that is not aligned as the instruction requires.").
			next(`Look for "Alignment trap" in the output of dmesg.`).alone()
	}
	return nil
}
