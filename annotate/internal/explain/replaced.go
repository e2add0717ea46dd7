package explain

import (
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
)

// fileReplaced finds a fault that comes of changing a file while it is mapped.
func fileReplaced(fail *triage.Failure) []finding {
	const advice = "Stop the process before deploying, or replace files by renaming new ones over them. Never copy over a file that is in use."
	if fail.Faulted && fail.SignalIs("SIGBUS") && fail.SignalCodeIs(backtrace.PastFileEnd) {
		file, certainty := "a mapped file", report.Possible
		if fail.Signal.Address != nil {
			if module := fail.Stack.Target.Modules.At(*fail.Signal.Address); module != nil {
				file, certainty = module.Name(), report.Likely
			}
		}
		return cause(fail, report.FileReplaced, certainty,
			"The address lies past the end of %s, so the file was cut short or overwritten while in use, or its disk is full.", file).next(advice).
			superseding(report.NativeLibraryFault).alone()
	}
	if fail.Faulted && fail.SignalIs("SIGBUS") && fail.Signal.Code == nil && fail.Process.Arch != backtrace.ARM && !isMisaligned(fail, fail.Access) {
		return cause(fail, report.FileReplaced, report.Possible,
			"SIGBUS mostly means that a mapped file, such as an assembly, was cut short or overwritten while in use.").next(advice).alone()
	}
	if fail.Thrown && fail.ExceptionIs("System.BadImageFormatException") && anyof.Contains(fail.Stack.Exception.Message, "Bad IL", "Index not found", "signature is incorrect") {
		return cause(fail, report.FileReplaced, report.Possible,
			"Assemblies are mapped from their files, so one that is overwritten while the process runs reads as corrupt.").next(advice).alone()
	}
	return nil
}
