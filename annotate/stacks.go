package annotate

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stackstitch/stackstitch/annotate/internal/rules"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/walk"
)

// walkAll returns the stack of every thread: a core's first, then the pasted ones as they were given.
func walkAll(ctx context.Context, targets []*walk.Target, gc bool) ([]*walk.Stack, error) {
	var stacks []*walk.Stack
	for _, target := range targets {
		for _, thread := range target.Process.Threads {
			stacks = append(stacks, &walk.Stack{Target: target, Thread: thread})
		}
	}
	// A walker may wait long for debug information to be unpacked, and the others can use its processor meanwhile.
	const walkersPerProcessor = 8
	var walkers errgroup.Group
	walkers.SetLimit(walkersPerProcessor * runtime.GOMAXPROCS(0))
	for _, stack := range stacks {
		walkers.Go(func() error {
			if ctx.Err() == nil {
				walkThread(stack, gc)
			}
			return ctx.Err()
		})
	}
	if err := walkers.Wait(); err != nil {
		return nil, err
	}
	if crashed := rules.DumpingThread(stacks); crashed != nil {
		crashed.Thread.Crashed, crashed.Thread.Signal = true, crashed.Target.Process.Signal
		walkThread(crashed, gc)
	}
	slices.SortStableFunc(stacks, func(a, b *walk.Stack) int { return cmp.Compare(inputLine(a.Thread), inputLine(b.Thread)) })
	return walk.Merge(stacks), nil
}

func inputLine(thread *backtrace.Thread) int {
	if thread.Pasted == nil {
		return 0
	}
	return thread.Pasted.InputLine
}

// walkThread fills in a stack. As a last resort, a bug of ours costs this thread and no other.
func walkThread(stack *walk.Stack, gc bool) {
	defer func() {
		if bug := recover(); bug != nil {
			stack.End = report.Failed
			stack.EndReason = fmt.Sprintf("stackstitch met a bug of its own in this thread (%v). Please report it, with the input.", bug)
		}
	}()
	// The crashed thread's references are always checked, since a bad one explains the crash.
	*stack = *stack.Target.Walk(stack.Thread, walk.Options{References: gc || stack.Thread.Crashed})
}
