package rules

import (
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

func (c *crash) isMisaligned(a access) bool {
	switch {
	case c.signalIs("SIGBUS") && c.signalCodeIs(misaligned):
		return true
	case c.signalIs("SIGBUS") && c.signal.Code == nil && c.message("Alignment trap") != "":
		return true
	default:
		// x64 reports a misaligned vector as a general protection fault.
		return a.address != nil && a.alignment != 0 && *a.address%a.alignment != 0 &&
			(c.signalCodeIs(sentByKernel) || c.signalIs("SIGBUS") && c.signal.Code == nil)
	}
}

func (c *crash) misalignedAccess(a access) finding {
	f := c.cause(report.MisalignedAccess, report.Certain, "%s used an address that is not aligned as its instruction requires.", c.actor())
	if a.address != nil && a.alignment != 0 {
		f = f.adding(fmt.Sprintf("The address %s is not a multiple of %d.", a.address, uint64(a.alignment)))
	} else if a.address != nil {
		f = f.adding(fmt.Sprintf("The address is %s.", a.address))
	}
	return f.adding(a.evidence).titled(c.withSignal("Misaligned access"), "").
		next("Look for a packed structure, or a pointer cast into a byte buffer. Align the data, or use Unsafe.ReadUnaligned, " +
			"Unsafe.WriteUnaligned or memcpy. Atomic operations always need aligned data.")
}

// misalignmentHint is for text that has no fault code to go by.
func misalignmentHint(c *crash) []finding {
	switch {
	case c.has(report.MisalignedAccess):
	case c.said("DataMisalignedException") != "":
		return c.misalignedAccess(access{}).alone()
	case c.faulted && c.signalIs("SIGBUS") && c.signal.Code == nil && c.process.Arch == backtrace.ARM:
		return c.cause(report.MisalignedAccess, report.Possible, "On ARM32, SIGBUS mostly means an address that is not aligned as the instruction requires.").
			next(`Look for "Alignment trap" in the output of dmesg.`).alone()
	}
	return nil
}
