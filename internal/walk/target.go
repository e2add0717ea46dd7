package walk

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/dwarfcfi"
	"github.com/stackstitch/stackstitch/internal/images"
	"github.com/stackstitch/stackstitch/internal/machine/abi"
	"github.com/stackstitch/stackstitch/internal/machine/memo"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
	"github.com/stackstitch/stackstitch/internal/machine/simulate"
	"github.com/stackstitch/stackstitch/internal/perfmap"
	"github.com/stackstitch/stackstitch/managed"
)

// Sources are where the bytes and names of a process come from, other than its own memory.
type Sources struct {
	Images  backtrace.Images
	Symbols backtrace.Symbols
	// PerfMap may be nil.
	PerfMap PerfMap
}

// PerfMap names code that was generated at run time.
type PerfMap interface {
	At(backtrace.Address) (perfmap.Entry, bool)
}

// Target is a process, ready for its threads to be walked, in parallel if need be.
type Target struct {
	Process *backtrace.Process
	// Memory is the process's own, with the read-only parts of its images behind it. It is never nil.
	Memory  backtrace.Memory
	Modules memory.Modules
	Runtime *managed.Runtime
	Sources

	abi           *abi.ABI // nil where the architecture cannot be unwound
	simulator     *simulate.Unwinder
	modulesByName map[string]*backtrace.Module
	tables        memo.Results[*backtrace.Module, *dwarfcfi.Table]
	sites         memo.Map[backtrace.PC, *site]
}

// NewTarget prepares a process. It completes the modules of a pasted one, where their images tell more.
func NewTarget(process *backtrace.Process, sources Sources) *Target {
	placeModules(process, sources)
	t := &Target{
		Process:       process,
		modulesByName: byName(process.Modules),
		Memory:        images.Overlay(process, sources.Images),
		Modules:       memory.IndexModules(process.Modules),
		Sources:       sources,
		abi:           abi.Of(process.Arch),
		simulator:     simulate.New(process.Arch),
	}
	t.Runtime = managed.Attach(process, t.Memory, sources.Images, sources.Symbols)
	return t
}

// ImageOf returns the outcome of looking for a module's file, with the runtime's records as the last judge.
func (t *Target) ImageOf(module *backtrace.Module) backtrace.Image { return t.Runtime.Image(module) }

// Options say how much to find out about each frame.
type Options struct {
	// References asks for the live references of managed frames.
	References bool
}

// Walk returns a thread's stack. It depends on no other thread's.
func (t *Target) Walk(thread *backtrace.Thread, options Options) *Stack {
	stack := &Stack{Target: t, Thread: thread, Pasted: thread.Pasted}
	if w := newWalker(t, thread); w != nil {
		steps, end := w.unwind()
		stack.Frames, stack.walked = t.nameSteps(steps, options)
		stack.End, stack.EndReason = t.explainEnd(steps[len(steps)-1], end)
		if thread.Crashed {
			stack.Exception = t.exceptionOf(thread, steps)
		}
		w.arena.release()
	} else if thread.Pasted == nil {
		stack.End, stack.EndReason = report.NoCaller, "The dump has no registers for this thread."
	}
	if thread.Pasted != nil {
		t.addPasted(stack)
	}
	return stack
}
