package explain

import (
	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

// maxNoCFI is how many frames without unwind information are explained. The report marks them all.
const maxNoCFI = 4

// noCFI explains the frames without unwind information on the stack that failed, and on pasted ones.
func noCFI(fail *triage.Failure) []finding {
	found := framesWithoutCFI(fail)
	for i, f := range found {
		// It bears on the cause where the failure is, where an exception could not pass, and where the walk had to guess.
		frames := fail.Stacks[*f.Thread].Frames
		isGuess := *f.Frame+1 < len(frames) && frames[*f.Frame+1].FoundBy == report.ByScan
		found[i].Minor = i > 0 || *f.Thread != fail.Thread || !isGuess && *f.Frame != fail.Blame && fail.Roles&callstack.Terminates == 0
	}
	return found
}

func framesWithoutCFI(fail *triage.Failure) (found []finding) {
	seen := map[backtrace.Address]bool{}
	explainedLibrary := false
	for thread, stack := range fail.Stacks {
		if thread != fail.Thread && stack.Pasted == nil || len(stack.Frames) < 2 {
			continue
		}
		explainedPasted := false
		for i := range stack.Frames {
			switch f := &stack.Frames[i]; {
			case len(found) == maxNoCFI:
				return found
			case !f.NoCFI && f.Kind != backtrace.Unknown || f.PC == nil || *f.PC < triage.NullPage || seen[*f.PC] || f.Unreadable != "":
			case thread == fail.Thread && i == fail.Start && fail.JumpedAway:
			case f.Owner == callstack.System:
				// The C library has many such frames, and following its instructions is all but exact.
				if !explainedLibrary && i+1 < len(stack.Frames) && stack.Frames[i+1].FoundBy == report.ByScan {
					explainedLibrary = true
					found = append(found, find(report.NoCFI, report.Certain, "%s has no unwind information. %s", nameAndModule(f.Place), howWalkWentOn(stack, i)).at(thread, i))
				}
			case f.Kind == backtrace.Unknown:
				if seen[*f.PC] = true; !explainedPasted {
					explainedPasted = true
					found = append(found, namelessCode(fail, stack, i, len(found) == 0).at(thread, i))
				}
			default:
				seen[*f.PC] = true
				found = append(found, find(report.NoCFI, report.Certain, "%s has no unwind information (CFI), so debuggers and C++ exceptions may fail to pass it.",
					sentenceCase(nameAndModule(f.Place))).adding(howWalkWentOn(stack, i)).at(thread, i))
			}
		}
	}
	return found
}

// namelessCode explains a frame that is in no module and that nothing names.
func namelessCode(fail *triage.Failure, stack *callstack.Stack, i int, inFull bool) finding {
	f := find(report.NoCFI, report.Likely, "%s is in no known module", sentenceCase(nameOf(stack.Frames[i].Place)))
	switch {
	case !inFull:
		f.Message += " either."
		return f
	case stubCalling(stack.Frames, i) != "":
		f.Message += "."
	case stack.Target.Process.Source.Capabilities().WholeProcess && fail.Runtime == nil:
		f.Message += ", so it was generated at run time."
	default:
		f.Message += ", so it is likely managed code that the JIT compiled, or a stub of the runtime."
	}
	return f.adding("Such code has no unwind information (CFI) that debuggers or C++ exceptions can use.", howWalkWentOn(stack, i))
}

func howWalkWentOn(stack *callstack.Stack, i int) string {
	if i+1 == len(stack.Frames) {
		return ""
	}
	return waysOn[stack.Frames[i+1].FoundBy]
}

var waysOn = map[report.FoundBy]string{
	report.ByPrologue:     "Its caller was inferred from its instructions.",
	report.ByFramePointer: "Its caller was inferred from the frame pointer.",
	report.ByScan:         "Its caller is a guess, from a search of the stack for a return address.",
	report.ByTransition:   "Its caller is known from the runtime's own record.",
	report.ByPaste:        "The rows after it may be incomplete.",
}
