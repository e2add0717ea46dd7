// Package symbolize gives frames their names, lines and inlined calls, and reads the exception on their thread.
package symbolize

import (
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/unwind"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/memo"
	"github.com/stackstitch/stackstitch/managed"
)

// Symbolizer names the frames of one process. It is safe for concurrent use.
type Symbolizer struct {
	*unwind.Unwinder
	places        memo.Map[*unwind.Site, []callstack.Place]
	waits         *managed.Waits
	calls         memo.Map[call, []callstack.Place]
	modulesByName map[string]*backtrace.Module
}

// New returns a Symbolizer for the walks of an Unwinder.
func New(u *unwind.Unwinder) *Symbolizer {
	return &Symbolizer{Unwinder: u, waits: u.Runtime.Waits(), modulesByName: byName(u.Process.Modules)}
}

// byName maps each path and file name to the first module that has it.
func byName(modules []*backtrace.Module) map[string]*backtrace.Module {
	named := make(map[string]*backtrace.Module, 2*len(modules))
	for _, module := range slices.Backward(modules) {
		named[module.Path], named[module.Name()] = module, module
	}
	delete(named, "")
	return named
}

// Options say how much to find out about a thread.
type Options struct {
	// References asks for the live references of managed frames.
	References bool
	// Exception asks for the exception that was thrown last.
	Exception bool
	// State asks for what it takes to read the variables later.
	State bool

	thrown *managed.Exception
}

// Stack names the frames of a walk.
func (y *Symbolizer) Stack(thread *backtrace.Thread, walk *unwind.Walk, options Options) *callstack.Stack {
	if options.Exception && len(walk.Frames) > 0 {
		options.thrown = y.Runtime.Exception(thread)
	}
	stack := &callstack.Stack{Target: y.Target, Thread: thread, Frames: y.frames(walk, options), End: walk.End, EndReason: walk.EndReason}
	if options.State {
		y.keepStates(stack.Frames, walk)
	}
	if options.Exception && len(walk.Frames) > 0 {
		stack.Exception = y.exception(options.thrown)
		if call := y.Runtime.FailFast(thread); call != nil {
			stack.FailFast = &callstack.FailFast{Message: call.Message, Exception: y.exception(call.Exception), Assertion: call.Assertion}
		}
	}
	if len(walk.Frames) > 0 {
		var role backtrace.ThreadRole
		if stack.Name, role = y.Runtime.ThreadName(thread); stack.Name == "" && role != "" {
			stack.Name = ".NET " + string(role)
		}
	}
	y.readActivity(stack, walk)
	return stack
}

// frames turns physical frames into named ones, each after the frames that are inlined in it.
func (y *Symbolizer) frames(walk *unwind.Walk, options Options) []callstack.Frame {
	var references [][]managed.Reference
	if options.References {
		references = y.Runtime.References(walk.Activations())
	}
	frames, sps := make([]callstack.Frame, 0, len(walk.Frames)), make([]backtrace.Address, len(walk.Frames))
	for i, physical := range walk.Frames {
		shared := callstack.Frame{FoundBy: physical.FoundBy, Signal: physical.Signal, AfterGap: physical.AfterGap}
		if sp, known := physical.Registers.Get(y.Process.Arch.SP()); known {
			sps[i], shared.SP = sp, &sps[i]
		}
		if physical.PC.Interrupted() {
			shared.Registers = new(physical.Registers)
		}
		places := y.placesOfFrame(walk, i, options)
		for j := range places {
			shared.Place = &places[j]
			frames, shared.AfterGap = append(frames, shared), false
		}
		frame := &frames[len(frames)-1]
		y.describe(frame, walk, i)
		if references != nil {
			for _, reference := range references[i] {
				frame.GCRefs = append(frame.GCRefs, report.GCRef(reference))
			}
		}
	}
	return frames
}

// describe adds what holds of one physical frame, and not of all that stand at its place.
func (y *Symbolizer) describe(frame *callstack.Frame, walk *unwind.Walk, i int) {
	physical := walk.Frames[i]
	frame.Mismatch = physical.Mismatch
	if i+1 < len(walk.Frames) && walk.Frames[i+1].PC.Interrupted() && walk.Frames[i+1].Signal != nil && !physical.HasTable() {
		frame.Place = new(*frame.Place)
		frame.Kind, frame.NoCFI = backtrace.Trampoline, false // known by its frame, since its code is missing
	}
	for _, record := range physical.Transitions {
		frame.Transitions = append(frame.Transitions, report.Transition{Type: record.Type, Address: record.Address, Method: record.Method()})
	}
	if !physical.IsManaged() {
		return
	}
	frame.NotSafepoint = physical.MustBeAtSafepoint() && !physical.Code.MayReturnTo(physical.PC)
	if exact := physical.Code.Instantiation(walk.Activation(i)); exact != "" {
		frame.Place = new(*frame.Place)
		frame.Display = exact
	}
}
