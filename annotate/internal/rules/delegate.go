package rules

import (
	"cmp"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// collectedDelegate finds native code calling a delegate that the GC has freed.
func collectedDelegate(c *crash) []finding {
	line := c.said("garbage collected delegate")
	if line == "" && c.frameNamed("::ReportViolation", "CallbackOnCollectedDelegate") == none {
		return nil
	}
	delegate := "a delegate"
	if kind := strings.TrimSuffix(strings.Trim(after(line, "of type "), "'."), "::Invoke"); kind != "" {
		delegate += " of type " + shortened(cmp.Or(after(kind, "!"), kind))
	}
	return c.cause(report.CollectedDelegate, report.Certain,
		"Native code called %s after the garbage collector had freed it. A function pointer does not keep its delegate alive.", delegate).
		next("Keep the delegate in a field for as long as native code may call it, or use an UnmanagedCallersOnly method.").
		titled("Callback on a collected delegate", "").alone()
}
