package rules

import "github.com/stackstitch/stackstitch/annotate/report"

// abort explains a deliberate end that no other rule has a reason for.
func abort(c *crash) []finding {
	if !c.aborted || c.faulted || c.isExplained() || c.blame == none {
		return nil
	}
	blamed, certainty, doubt := &c.frames[c.blame], report.Certain, ""
	if c.endsEarly() || c.isCore() && blamed.NoCFI {
		certainty, doubt = report.Likely, "Part of the stack could not be read, so the abort may itself be the answer to a fault."
	}
	if !c.endedByRuntime() && (mayBeManaged(blamed) || blamed.AfterGap) {
		return c.cause(report.Abort, certainty, "Native code under %s called abort, which ends the process on purpose.", c.name(c.blame)).
			adding(doubt).next("Read the last lines of the program's standard error, which may give the reason.").titled("SIGABRT", "").alone()
	}
	if !c.endedByRuntime() && !isSystem(blamed) {
		return c.cause(report.Abort, certainty, "%s called abort, which ends the process on purpose.", sentenceCase(c.name(c.blame))).
			adding(doubt).next("Read its source at that call, and the last lines of the program's standard error.").titled("SIGABRT", "").alone()
	}
	f := c.cause(report.Abort, certainty, "The process ended itself with abort.")
	if c.endedByRuntime() {
		f.Message = "The runtime ended the process on purpose, as it does for an unhandled exception, FailFast or a fatal error. The input does not show which."
	}
	return f.adding(doubt).next("Read the last lines of the program's standard error, which should give the reason.").titled("SIGABRT", "").alone()
}
