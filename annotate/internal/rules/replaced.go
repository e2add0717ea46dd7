package rules

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

// fileReplaced finds a fault that comes of changing a file while it is mapped.
func fileReplaced(c *crash) []finding {
	const advice = "Stop the process before deploying, or replace files by renaming new ones over them. Never copy over a file that is in use."
	if c.faulted && c.signalIs("SIGBUS") && c.signalCodeIs(pastFileEnd) {
		file, certainty := "a mapped file", report.Possible
		if c.signal.Address != nil {
			if module := c.stack.Target.Modules.At(*c.signal.Address); module != nil {
				file, certainty = module.Name(), report.Likely
			}
		}
		return c.cause(report.FileReplaced, certainty,
			"The address lies past the end of %s, so the file was cut short or overwritten while in use, or its disk is full.", file).next(advice).alone()
	}
	if c.faulted && c.signalIs("SIGBUS") && c.signal.Code == nil && c.process.Arch != backtrace.ARM && !c.has(report.MisalignedAccess) {
		return c.cause(report.FileReplaced, report.Possible,
			"SIGBUS mostly means that a mapped file, such as an assembly, was cut short or overwritten while in use.").next(advice).alone()
	}
	if c.exceptionIsCause() && c.said("BadImageFormatException") != "" && c.said("Bad IL", "Index not found", "signature is incorrect") != "" {
		return c.cause(report.FileReplaced, report.Possible,
			"Assemblies are mapped from their files, so one that is overwritten while the process runs reads as corrupt.").next(advice).alone()
	}
	return nil
}
