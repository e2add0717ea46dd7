package explain

import (
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// firstFrameWhere returns the first frame that passes the test, on the thread that failed for choice, how many
// do, and whether tables or records vouch for every step to it.
func firstFrameWhere(fail *triage.Failure, test func(*callstack.Frame) bool) (place report.Place, count int, exact bool) {
	for thread, stack := range fail.Stacks {
		sure, first := true, true
		for i := range stack.Frames {
			f := &stack.Frames[i]
			sure = sure && !f.FoundBy.Inferred() && !f.AfterGap
			if !test(f) {
				continue
			}
			if count++; count == 1 || first && thread == fail.Thread {
				place, exact = report.Place{Thread: thread, Frame: i}, sure
			}
			first = false
		}
	}
	return place, count, exact
}

func othersToo(count int) string {
	if count < 2 {
		return ""
	}
	return fmt.Sprintf("The same holds for %s.", english.Count(count-1, "other frame"))
}

// notASafepoint finds a return address that the method's GC info does not know.
func notASafepoint(fail *triage.Failure) []finding {
	place, count, exact := firstFrameWhere(fail, func(f *callstack.Frame) bool { return f.NotSafepoint })
	if count == 0 {
		return nil
	}
	return find(report.NotASafepoint, likelyIf(exact),
		"The return address in %s is not one that its GC info lists. The frame may be wrong, the stack damaged, or the assembly not the one that ran.",
		nameOf(fail.Stacks[place.Thread].Frames[place.Frame].Place)).adding(othersToo(count)).at(place.Thread, place.Frame).alone()
}

func isBadReference(ref report.GCRef) bool { return ref.Bad && ref.Value != nil }

// badGCReference finds a live reference that points at no object.
func badGCReference(fail *triage.Failure) []finding {
	place, count, exact := firstFrameWhere(fail, func(f *callstack.Frame) bool { return slices.ContainsFunc(f.GCRefs, isBadReference) })
	if count == 0 {
		return nil
	}
	frame := &fail.Stacks[place.Thread].Frames[place.Frame]
	ref := frame.GCRefs[slices.IndexFunc(frame.GCRefs, isBadReference)]
	f := find(report.BadGCReference, likelyIf(exact), "In %s, %s should hold a reference, but %s is not a valid object.", nameOf(frame.Place), ref.Location, ref.Value).
		adding(othersToo(count)).at(place.Thread, place.Frame)
	if !exact {
		return f.adding("The way to this frame was partly inferred, so the value may be misread.").alone()
	}
	return f.adding("Unless a collection was moving objects just then, the heap or this frame was damaged.").next(verifyHeapAdvice(fail)).alone()
}
