package explain

import (
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/bytesize"
)

// unknownRuntime says why a core's managed frames may lack names.
func unknownRuntime(fail *triage.Failure) []finding {
	if !fail.Can.WholeProcess || fail.Identity.Problem == nil {
		return nil
	}
	if module := fail.Identity.Module; module != nil && fail.Stack.Target.ImageOf(module).Status == backtrace.Missing {
		return nil // the finding about the missing files says so
	}
	return find(report.UnknownRuntime, report.Certain, "The runtime's records could not be read: %v. JIT-compiled frames may have no names.", fail.Identity.Problem).
		next("A perf map names them: run the program with " + setting(fail, "PerfMapEnabled") + "=1, and give /tmp/perf-PID.map with --perf-map.").alone()
}

// truncatedCore says how much of a core is lost.
func truncatedCore(fail *triage.Failure) []finding {
	var sentences []string
	for _, name := range fail.CutShort {
		sentences = append(sentences, "The compressed file "+name+" ends too soon.")
	}
	for _, target := range fail.Targets {
		if missing := target.Process.MissingBytes; missing > 0 {
			sentences = append(sentences, "The core is cut short: its last "+bytesize.Words(missing)+" are missing.")
		}
		if damage := target.Process.Damage; damage != "" {
			sentences = append(sentences, "The core is damaged, so threads or modules may be lost: "+damage+".")
		}
	}
	if len(sentences) == 0 {
		return nil
	}
	return find(report.TruncatedCore, report.Certain, "%s Stacks may end early.", strings.Join(sentences, " ")).
		next("Copy it again if it was whole. Otherwise check ulimit -c, the free disk space, and the size limits in systemd's coredump.conf.").alone()
}

// lostLineBreaks warns of a paste whose rows could be told apart only by their shapes.
func lostLineBreaks(fail *triage.Failure) []finding {
	if fail.Input.RunTogether == 0 {
		return nil
	}
	return find(report.LostLineBreaks, report.Possible,
		"Line %d of the text seems to be several lines run together, so frames and registers may have been missed, or joined to a name.", fail.Input.RunTogether).
		next("Copy the text again from where it was printed, with its line breaks.").alone()
}

// differentCrash finds a pasted stack that fits no thread of the core given with it.
func differentCrash(fail *triage.Failure) []finding {
	if len(fail.Targets) == 0 || !fail.Targets[0].Process.Source.Capabilities().WholeProcess {
		return nil
	}
	for thread, stack := range fail.Stacks {
		if pasted := stack.Thread.Pasted; pasted != nil && stack.Thread.Crashed && stack.Target.Process.Capabilities().ManagedOnly && fail.Stack.Printed == nil {
			return find(report.DifferentCrash, report.Likely, "This trace does not fit the core, so it is of another crash.").at(thread, none).alone()
		} else if pasted != nil && slices.ContainsFunc(pasted.Frames, func(row backtrace.Frame) bool { return row.PC != nil }) && !stack.Target.Process.Capabilities().OnlyFault {
			return find(report.DifferentCrash, report.Likely,
				"The addresses of this pasted stack match no thread of the core, so it is of another crash or another run. It is shown apart.").at(thread, none).alone()
		}
	}
	return nil
}

// internalError owns up to a walk that failed.
func internalError(fail *triage.Failure) []finding {
	thread := slices.IndexFunc(fail.Stacks, func(stack *callstack.Stack) bool { return stack.End == report.Failed })
	if thread == none {
		return nil
	}
	return find(report.InternalError, report.Certain, "%s", fail.Stacks[thread].EndReason).at(thread, none).alone()
}
