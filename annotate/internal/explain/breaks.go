package explain

import (
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// lastPastedFrame returns the last frame that the debugger reached.
func lastPastedFrame(stack *callstack.Stack) int {
	last := len(stack.Frames) - 1
	for i := range stack.Frames {
		if stack.Frames[i].Row != nil {
			last = i
		}
	}
	return last
}

// pastedBreaks explains each stack at which gdb gave up. The first speaks for the rest.
func pastedBreaks(fail *triage.Failure) (found []finding) {
	for thread, stack := range fail.Stacks {
		if !gdbGaveUp(stack) {
			continue
		}
		code, complaint := report.IdenticalFrame, "previous frame identical to this frame"
		if stack.Pasted.Break == backtrace.InnerFrame {
			code, complaint = report.InnerFrame, "previous frame inner to this frame"
		}
		last := lastPastedFrame(stack)
		name := placeOf(stack.Frames[last].Place)
		f := find(code, report.Certain, `gdb gave up at %s, saying "%s".`, name, complaint).at(thread, last)
		switch passed := len(stack.Frames) - 1 - last; {
		case passed > 0 && stack.Frames[last+1].FoundBy == report.ByScan:
			f = f.adding("The stack is probably not corrupt, though the walk had to guess at the next frame.")
		case passed > 0:
			f = f.adding(fmt.Sprintf("The stack is not corrupt: the walk went on for %s.", english.Count(passed, "more frame")))
		default:
			f = f.adding("The stack is probably not corrupt: gdb says this when it has no unwind information for a frame, and it has none for .NET's code.")
		}
		found = append(found, f)
	}
	return sayOnce(found)
}

func gdbGaveUp(stack *callstack.Stack) bool {
	return stack.Pasted != nil && len(stack.Frames) > 0 && (stack.Pasted.Break == backtrace.IdenticalFrame || stack.Pasted.Break == backtrace.InnerFrame)
}
