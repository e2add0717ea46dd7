package rules

import (
	"cmp"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// failFast finds code that asked for the process to end at once.
func failFast(c *crash) []finding {
	if c.faulted || c.has(report.UnhandledException, report.StackOverflow, report.Assertion, report.RuntimeError) || c.said("Access Violation") != "" {
		return nil
	}
	line := c.message("Process terminated.", "FailFast:", "application requested process termination")
	named := line != "" || c.roles&failsFast != 0
	if !named && !c.looksLikeFailFast() {
		return nil
	}
	reason := cmp.Or(c.fatalMessage(), after(line, "Process terminated.", "FailFast:"))
	if c.has(report.CollectedDelegate) {
		return nil // the runtime reports that by way of FailFast
	}
	f := c.cause(report.FailFast, certainIf(named), "%s called Environment.FailFast, which ends the process at once and on purpose.", sentenceCase(c.name(c.blame)))
	switch {
	case c.has(report.MissingICU):
	case reason != "":
		f = f.adding("It gave the reason " + quoted(reason) + ".").next("Find out why the condition that this code checks did not hold.")
	default:
		f = f.next(`Read the reason that it gave, which follows "Process terminated." in the program's standard error.`)
	}
	return f.titled("FailFast", reason).alone()
}

// looksLikeFailFast is for a stripped runtime up to .NET 8, where FailFast has no managed frame: it is a
// helper that protects its arguments, and it records a fatal error.
func (c *crash) looksLikeFailFast() bool {
	return c.endedByRuntime() && c.blame != none && (c.stack.Exception == nil || c.exceptionIs(executionEngineException)) &&
		hasTransition(&c.frames[c.blame], "HelperMethodFrame_")
}
