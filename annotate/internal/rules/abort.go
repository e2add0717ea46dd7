package rules

import "github.com/stackstitch/stackstitch/annotate/report"

// abort explains a deliberate end that no other rule has a reason for.
func abort(c *crash) []finding {
	if !c.aborted || c.faulted || c.isExplained() || c.blame == none {
		return nil
	}
	blamed := &c.frames[c.blame]
	if !c.endedByRuntime() && (mayBeManaged(blamed) || blamed.AfterGap) {
		return c.cause(report.Abort, report.Certain, "Native code under %s called abort, which ends the process on purpose.", c.name(c.blame)).
			next("Read the last lines of the program's standard error, which may give the reason.").titled("SIGABRT", "").alone()
	}
	if !c.endedByRuntime() && !isSystem(blamed) {
		return c.cause(report.Abort, report.Certain, "%s called abort, which ends the process on purpose.", sentenceCase(c.name(c.blame))).
			next("Read its source at that call, and the last lines of the program's standard error.").titled("SIGABRT", "").alone()
	}
	f := c.cause(report.Abort, report.Certain, "The process ended itself with abort.")
	if c.endedByRuntime() {
		f.Message = "The runtime ended the process on purpose, as it does for an unhandled exception, FailFast or a fatal error. The input does not show which."
	}
	return f.next("Read the last lines of the program's standard error, which should give the reason.").titled("SIGABRT", "").alone()
}
