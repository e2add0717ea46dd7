package explain

import (
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// garbageFrames says that rows were dropped, once for each of the first few stacks.
func garbageFrames(fail *triage.Failure) (found []finding) {
	for thread, stack := range fail.Stacks {
		if stack.Pasted == nil || len(stack.Pasted.Garbage) == 0 || len(stack.Frames) == 0 || len(found) == maxListed {
			continue
		}
		last := lastPastedFrame(stack)
		f := find(report.GarbageFrames, report.Likely, "After %s, gdb printed %s of stack contents as if they were calls. They are left out.",
			nameOf(stack.Frames[last].Place), english.Count(len(stack.Pasted.Garbage), "row")).at(thread, last)
		if last+1 < len(stack.Frames) {
			f = f.adding("The stack is not corrupt: the walk found the real callers.")
		} else {
			f = f.adding("The stack is probably not corrupt: gdb cannot unwind .NET's code.")
		}
		found = append(found, f)
	}
	return sayOnce(found)
}
