package explain

import (
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/bytesize"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// stackOverflow finds a thread that ran out of stack, and the recursion that used it up.
func stackOverflow(fail *triage.Failure) []finding {
	const mostOfAStack = 1 << 20
	if fail.Kind != triage.Overflow {
		return nil
	}
	loop := fail.Cycle
	f := cause(fail, report.StackOverflow, certainIf(fail.Proved), "The thread ran out of stack.").titled(reason, "Stack overflow", "").
		superseding(report.GCHeapCorruption, report.JITCrash)
	if loop.Turns >= triage.TurnsOfExcerpt {
		return describeRecursion(fail, f, loop).alone()
	}
	large := "Look for stackalloc or a large local. Check ulimit -s, or set " + stackSizeSetting(fail) + ", in hex bytes, for the runtime's threads."
	used := stackUsed(fail)
	if used > 0 {
		f = f.adding(fmt.Sprintf("Its %s take %s.", english.Count(len(fail.Frames)-fail.Start, "frame"), bytesize.Words(used)))
	}
	if len(fail.Frames) >= triage.DeepStack || fail.Stack.End != report.Complete && used < mostOfAStack {
		return f.next("Look for methods that appear again and again in the whole stack. If none does, one frame is very large. " + large).alone()
	}
	return f.adding("Nothing recurses far, so one frame is very large or the stack is small, as on musl or in a thread that native code made.").
		next(large).alone()
}

// recursionInExcerpt is for a paste that ends inside a recursion, and shows too little of it to be sure.
func recursionInExcerpt(fail *triage.Failure) []finding {
	loop, isNull := fail.Cycle, fail.NullArgument != "" || fail.Access.Address != nil && *fail.Access.Address < triage.NullPage
	if fail.Can.WholeProcess || fail.Kind == triage.Overflow || isNull || loop.Turns < triage.MinTurns || !loop.RunsOff(fail.Frames) {
		return nil
	}
	f := find(report.StackOverflow, report.Possible, "The paste ends inside a recursion, so the thread may have run out of stack.")
	return describeRecursion(fail, f.at(fail.Thread, loop.Author(fail.Frames)), loop).next("See how many frames the whole stack has: an overflow has thousands.").alone()
}

func stackUsed(fail *triage.Failure) int64 {
	if len(fail.Frames) == 0 {
		return 0
	}
	inner, outer := fail.Frames[fail.Start].SP, fail.Frames[len(fail.Frames)-1].SP
	if inner == nil || outer == nil || *outer < *inner {
		return 0
	}
	return int64(*outer - *inner)
}

// describeCycle names the functions of a turn. Where a sentence cannot hold them all, .NET's own give way.
func describeCycle(fail *triage.Failure, loop triage.Cycle) string {
	var names, own []string
	for _, f := range slices.Backward(loop.Turn(fail.Frames)) {
		name := nameOf(f.Place)
		names = appendNew(names, name)
		if f.IsApplicationMethod() || f.IsForeign() {
			own = appendNew(own, name)
		}
	}
	through := ""
	if len(names) > maxListed && len(own) > 0 && len(own) < len(names) {
		names, through = own, " through "+english.Count(len(names)-len(own), "other function")
	}
	if len(names) == 1 {
		return sentenceCase(names[0]) + " calls itself" + through
	}
	return sentenceCase(listed(names)) + " call each other in a cycle" + through
}

func describeRecursion(fail *triage.Failure, f finding, loop triage.Cycle) finding {
	f = f.adding(fmt.Sprintf("%s, %d times over", describeCycle(fail, loop), loop.Turns))
	if loop.Bytes > 0 {
		f.Message += fmt.Sprintf(", at %s a turn (%s in all)", bytesize.Words(loop.Bytes), bytesize.Words(loop.Bytes*int64(loop.Turns)))
	}
	f.Message += "."
	f.detail = fmt.Sprintf("%d turns of a recursion", loop.Turns)
	return f.next("Find out why the recursion does not end. If it is meant to go this deep, make it a loop or give its thread a larger stack.")
}
