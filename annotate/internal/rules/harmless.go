package rules

import (
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// harmlessSignal finds a debugger that stopped at a signal which the runtime uses in its normal work.
func harmlessSignal(c *crash) []finding {
	if c.dialect() != "gdb" && c.dialect() != "lldb" || c.signal == nil {
		return nil
	}
	pass := func(name string) string {
		if c.dialect() == "lldb" {
			return "process handle " + name + " --stop false --pass true"
		}
		return "handle " + name + " nostop noprint pass"
	}
	if c.signalIs("SIG34", "SIG35", "SIGRTMIN") {
		return find(report.HarmlessSignal, report.Likely, "%s is not a crash: the runtime uses it to pause threads for the garbage collector.", c.signal.Name).
			at(c.thread, none).next("Let the signal through, and go on:", pass(c.signal.Name), "continue").titled("Harmless "+c.signal.Name, "").alone()
	}
	if !c.faulted || c.start > 0 || len(c.frames) == 0 || !c.signalIs("SIGSEGV") || c.jumpedAway() ||
		!mayBeManaged(&c.frames[0]) && !strings.Contains(c.frames[0].Function, "WriteBarrier") {
		return nil
	}
	if address := c.faultingAccess().address; address != nil && *address >= nullPage {
		return nil
	}
	return c.cause(report.HarmlessSignal, report.Possible,
		"In managed code a null dereference becomes an ordinary NullReferenceException, but a debugger stops at the signal first.").
		next("If the process is still running, continue, and see whether it survives.").alone()
}
