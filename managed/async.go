package managed

import (
	"context"
	"iter"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
)

var awaitedKinds = map[clr.Awaited]backtrace.Awaited{
	clr.AwaitsTask: backtrace.AwaitsTask, clr.AwaitsWork: backtrace.AwaitsWork, clr.AwaitsTimer: backtrace.AwaitsTimer, clr.AwaitsForever: backtrace.AwaitsForever,
	clr.AwaitsSemaphore: backtrace.AwaitsSemaphore, clr.AwaitsChannel: backtrace.AwaitsChannel, clr.AwaitsIO: backtrace.AwaitsIO,
}

// AsyncStack is a chain of suspended async methods, each of which awaits the one before.
type AsyncStack struct {
	// Count is how many chains are alike.
	Count int
	// Awaits are in the MoveNext of their state machines, where they have one.
	Awaits []*Position
	// Awaited is what the first waits for.
	Awaited backtrace.Awaited
	// Blocks is set when a thread waits for one of the methods to end. Cut is set when the chain goes on.
	Blocks, Cut bool
}

// AsyncStacks is what the heap holds of suspended async methods.
type AsyncStacks struct {
	// Stacks come by their count, the highest first.
	Stacks []AsyncStack
	// Absent is set when the dump lacks the heap, and Partial when damage or a limit hides some stacks.
	Absent, Partial bool
}

// AsyncStacks walks the heap, which takes time in proportion to its objects. If ctx ends, the result is not to be used.
func (r *Runtime) AsyncStacks(ctx context.Context) AsyncStacks {
	if r.core == nil {
		return AsyncStacks{}
	}
	found, known := r.core.AsyncStacks(ctx), map[clr.Await]*Position{}
	all := AsyncStacks{Absent: found.Absent, Partial: found.Partial}
	for _, stack := range found.Stacks {
		if stack.Count > 0 && len(stack.Awaits) > 0 {
			all.Stacks = append(all.Stacks, AsyncStack{stack.Count, r.awaits(stack.Awaits, known), awaitedKinds[stack.Awaited], stack.Blocks, stack.Cut})
		}
	}
	return all
}

// Resumed is a managed frame with the objects that it refers to.
type Resumed struct {
	Code    *Code
	Objects []backtrace.Address
}

// AsyncCallers returns the suspended methods that await the innermost async method among a thread's frames that has
// any, without a walk of the heap.
func (r *Runtime) AsyncCallers(thread *backtrace.Thread, frames iter.Seq[Resumed]) []*Position {
	// The frames that resume a method are a few of .NET's, just outside it.
	const resumingFrames = 6
	if r.core == nil {
		return nil
	}
	var running []clr.Running
	var ends []int // for each of running, the first frame that is too far out
	i := 0
	for frame := range frames {
		if frame.Code.Kind != StubCode {
			if m := frame.Code.method(); m.name.Body == names.AsyncBody && m.name.Name == "MoveNext" && m.definedIn != nil {
				machine, _ := m.definedIn.DeclaringType(m.token)
				running, ends = append(running, clr.Running{Module: m.definedIn, Machine: machine}), append(ends, i+resumingFrames)
			}
		}
		for j := len(running) - 1; j >= 0 && i < ends[j]; j-- {
			running[j].Objects = append(running[j].Objects, frame.Objects...)
		}
		i++
	}
	if len(running) == 0 {
		return nil
	}
	sp, _ := thread.Registers.Get(r.arch.SP())
	return r.awaits(r.core.AsyncCallers(sp, running), map[clr.Await]*Position{})
}

func (r *Runtime) awaits(places []clr.Await, known map[clr.Await]*Position) (all []*Position) {
	for _, place := range places {
		if known[place] == nil {
			known[place] = r.await(place)
		}
		all = append(all, known[place])
	}
	return all
}

func (r *Runtime) await(place clr.Await) *Position {
	if place.IP != 0 {
		pc := r.arch.InterruptedAt(place.IP, &backtrace.Registers{})
		if code := r.CodeAt(pc.Address()); code != nil {
			return new(code.Position(pc))
		}
	}
	record, err := r.core.Module(place.Module)
	if err != nil {
		return &Position{}
	}
	a := r.recordedAssembly(record)
	await := new(method{assembly: a}.position())
	tables, err := a.metadata()
	if err != nil {
		return await
	}
	tokens, _ := tables.MethodsNamed(metadata.TypeDef.Token(place.Machine), "MoveNext")
	if len(tokens) == 0 {
		return await
	}
	name, err := tables.Method(tokens[0])
	if err != nil {
		return await
	}
	*await = method{name: name, token: tokens[0], assembly: a}.position()
	if a.file != nil {
		if offset, found := il.Suspension(a.file, tables, tokens[0], place.State); found {
			await.Source = a.lineAt(tokens[0], offset)
		}
	}
	return await
}
