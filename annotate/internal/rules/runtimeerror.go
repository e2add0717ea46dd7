package rules

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

func (c *crash) printedInternalError() bool {
	return c.message("Internal CLR error", "0x80131506") != ""
}

// runtimeError finds the runtime giving up on its own state.
func runtimeError(c *crash) []finding {
	printed := c.printedInternalError()
	recorded := !c.faulted && c.endedByRuntime() && (c.exceptionIs(executionEngineException) || c.roles&reportsFatalError != 0) &&
		c.roles&(failsFast|dispatchesFault) == 0 && !c.looksLikeFailFast() && !c.isExplained() &&
		c.blame != none && c.frames[c.blame].Kind != backtrace.Unknown && c.message("Process terminated.", "AccessViolation") == ""
	if !printed && !recorded {
		return nil
	}
	f := c.cause(report.RuntimeError, certainIf(printed),
		"The runtime found its own state broken, and ended the process. The stack shows where it noticed, which is seldom where the damage was done.").
		next(verifyHeapAdvice+" Suspect generated IL too. If there is none of these, report it with a dump.").titled("Internal error of the runtime", "")
	if !printed {
		f.Message = "The runtime recorded a fatal error and ended the process. The dump does not say which."
		f = f.next("Read the last lines of the program's standard error, which give the reason.").titled("Fatal error of the runtime", "")
	}
	return f.alone()
}
