package rules

import (
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// arithmeticFault explains SIGFPE, which despite its name comes from integer division.
func arithmeticFault(c *crash) []finding {
	if !c.faulted || !c.signalIs("SIGFPE") {
		return nil
	}
	f := c.cause(report.ArithmeticFault, report.Likely, "%s divided an integer by zero, or the lowest integer by -1.", c.actor())
	if in, known := c.instructionAt(c.start); known {
		f = f.adding(fmt.Sprintf("The instruction is %s.", quoted(in.String())))
	}
	return f.titled("Division by zero (SIGFPE)", "").alone()
}
