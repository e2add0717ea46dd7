package triage

import (
	"cmp"
	"math"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

// Stall is what the threads of a dump wait for. A thread is an index in Stacks.
type Stall struct {
	// OnRequest is set when the process had not failed: it is running, was dumped as it ran, or was sent a signal.
	OnRequest bool
	// Holders has, for each thread, the one that it waits for, or none.
	Holders []int
	// Deadlocks are the cycles, in which each thread waits for the next. The one that holds up most threads is first.
	Deadlocks []Deadlock
	// Abandoned are the locks whose holder has ended, and Contended those that many wait for, the longest queue first.
	Abandoned, Contended []Queue
	// Starved is nil unless the thread pool is.
	Starved *Pool
	// MayBeStarved is set when only the pool's queue, which cannot be read, would tell.
	MayBeStarved bool
	// Groups are the threads that are in the application's code, by what they do there: those that run, then the most.
	Groups [][]int
	// Unread counts the threads that may wait for a lock whose holder is not known.
	Unread int

	// Hang is the first of these that the process has, if OnRequest. Lead is the thread to look at first, and
	// Stuck are those whose places tell this hang from another.
	Hang  Hang
	Lead  int
	Stuck []int
}

// Hang is a way of being stuck.
type Hang string

// The hangs. A signature includes their spelling.
const (
	NoHang     Hang = ""
	Deadlocked Hang = "deadlock"
	Abandoned  Hang = "abandoned-lock"
	Contended  Hang = "lock-contention"
	Starved    Hang = "thread-pool-starvation"
)

// Deadlock is a cycle of threads.
type Deadlock struct {
	Cycle []int
	// Behind are the other threads that wait for one of them, directly or not.
	Behind []int
	// Forever is set when no timeout or cancellation can end any of the waits.
	Forever bool
}

// Queue is the threads that wait for one lock.
type Queue struct {
	Waiters []int
	// Chain is the holder, the thread that it waits for, and so on. It is empty if the holder is unknown.
	Chain []int
}

// Pool is a thread pool that has work, and no thread to run it.
type Pool struct {
	Workers, Queued int
	// Blocked are the workers that wait, and OnTasks is set if most of them wait for a task.
	Blocked []int
	OnTasks bool
}

const (
	// manyWaiters is how many threads make a lock contended.
	manyWaiters = 3
	// fewestWorkers is the smallest pool that counts as starved.
	fewestWorkers = 2
)

func readStall(fail *Failure) Stall {
	s := Stall{Holders: holdersOf(fail.Stacks), Lead: none}
	wasRunning := fail.Kind == Unknown && fail.Thread == none && fail.Signal == nil && fail.Process.Damage == ""
	s.OnRequest = fail.Can.WholeProcess && (fail.Kind == Sent || wasRunning)
	s.Deadlocks = deadlocksOf(fail.Stacks, s.Holders)
	if !s.OnRequest {
		return s
	}
	s.Abandoned, s.Contended = queuesOf(fail.Stacks, s)
	s.Starved, s.MayBeStarved = starvedPool(fail)
	s.Groups = groupsOf(fail.Stacks)
	for i, stack := range fail.Stacks {
		if s.Holders[i] == none && mayWaitForLock(stack) {
			s.Unread++
		}
	}
	switch {
	case len(s.Deadlocks) > 0:
		s.Hang, s.Stuck = Deadlocked, s.Deadlocks[0].Cycle
	case len(s.Abandoned) > 0:
		s.Hang, s.Stuck = Abandoned, Commonest(fail.Stacks, s.Abandoned[0].Waiters)
	// Where the holder waits for a task too, it is the pool that keeps it from going on.
	case len(s.Contended) > 0 && (s.Starved == nil || !s.Starved.OnTasks):
		s.Hang, s.Stuck = Contended, Commonest(fail.Stacks, s.Contended[0].Waiters)
		if chain := s.Contended[0].Chain; len(chain) > 0 {
			s.Lead = chain[len(chain)-1]
		}
	case s.Starved != nil:
		s.Hang, s.Stuck = Starved, Commonest(fail.Stacks, s.Starved.Blocked)
	}
	if s.Lead == none && s.Hang != NoHang {
		s.Lead = s.Stuck[0]
	}
	return s
}

// mayWaitForLock is also true of the application's code where the reason that it is blocked cannot be read.
func mayWaitForLock(stack *callstack.Stack) bool {
	w, frames := stack.Wait, stack.Frames
	switch {
	case w != nil && (w.IsLock() || w.Kind == backtrace.JoinWait):
		return true
	case !IsBlocked(stack) || OwnFrame(stack) == none:
		return false
	case w != nil: // without names, a wait for a Lock or a task looks like any other
		top := frames.First(0, (*callstack.Frame).MayBeManaged)
		return top != none && frames[top].Function == ""
	}
	caller := frames.First(0, func(f *callstack.Frame) bool { return f.Owner != callstack.System })
	return stack.Activity.Blocked || caller != none && frames[caller].Part == callstack.Engine || stack.Target.Runtime.Identity().Name == backtrace.NativeAOT
}

func holdersOf(stacks []*callstack.Stack) []int {
	indexes, holders := map[*backtrace.Thread]int{}, make([]int, len(stacks))
	for i, stack := range stacks {
		indexes[stack.Thread] = i
	}
	var runners map[backtrace.Address]int
	for i, stack := range stacks {
		holder, known := none, false
		switch w := stack.Wait; {
		case w == nil:
		case w.Kind == backtrace.TaskWait && w.Object != 0:
			if runners == nil {
				runners = taskRunners(stacks)
			}
			holder, known = runners[w.Object]
		default:
			holder, known = indexes[w.Owner]
		}
		if holders[i] = none; known {
			holders[i] = holder
		}
	}
	return holders
}

// taskRunners maps each task to a thread whose stack must unwind before the task can complete.
func taskRunners(stacks []*callstack.Stack) map[backtrace.Address]int {
	runners := map[backtrace.Address]int{}
	for i, stack := range slices.Backward(stacks) {
		for _, running := range stack.Activity.Tasks {
			for _, task := range stack.Target.Runtime.Dependents(running) {
				runners[task] = i
			}
		}
	}
	return runners
}

func deadlocksOf(stacks []*callstack.Stack, holders []int) (deadlocks []Deadlock) {
	const unseen, onPath = -2, -3
	leadsTo := slices.Repeat([]int{unseen}, len(holders)) // an index in deadlocks, or none
	for start := range holders {
		var path []int
		next := start
		for ; next != none && leadsTo[next] == unseen; next = holders[next] {
			leadsTo[next], path = onPath, append(path, next)
		}
		found, behind := none, path
		if next != none && leadsTo[next] == onPath {
			at := slices.Index(path, next)
			cycle := path[at:]
			first := slices.Index(cycle, slices.Min(cycle))
			mayEnd := func(i int) bool { return !stacks[i].Wait.Forever || stacks[i].Wait.Kind == backtrace.TaskWait }
			found, behind = len(deadlocks), path[:at]
			deadlocks = append(deadlocks, Deadlock{Cycle: slices.Concat(cycle[first:], cycle[:first]), Forever: !slices.ContainsFunc(cycle, mayEnd)})
		} else if next != none {
			found = leadsTo[next]
		}
		for _, i := range path {
			leadsTo[i] = found
		}
		if found != none {
			deadlocks[found].Behind = append(deadlocks[found].Behind, behind...)
		}
	}
	slices.SortStableFunc(deadlocks, func(a, b Deadlock) int { return cmp.Compare(len(b.Cycle)+len(b.Behind), len(a.Cycle)+len(a.Behind)) })
	return deadlocks
}

// queuesOf leaves out the locks that a deadlock explains.
func queuesOf(stacks []*callstack.Stack, s Stall) (abandoned, contended []Queue) {
	explained := map[int]bool{}
	for _, deadlock := range s.Deadlocks {
		for _, i := range slices.Concat(deadlock.Cycle, deadlock.Behind) {
			explained[i] = true
		}
	}
	for _, waiters := range gather(indexesOf(stacks), func(i int) (backtrace.Address, bool) {
		if w := stacks[i].Wait; w != nil && w.IsLock() && !explained[i] && !isRuntimesMutex(stacks[i]) {
			return w.Key, w.Key != 0
		}
		return 0, false
	}) {
		switch queue := (Queue{Waiters: waiters}); {
		case stacks[waiters[0]].Wait.Abandoned:
			abandoned = append(abandoned, queue)
		case len(waiters) >= manyWaiters:
			for next := s.Holders[waiters[0]]; next != none; next = s.Holders[next] {
				queue.Chain = append(queue.Chain, next)
			}
			contended = append(contended, queue)
		}
	}
	return abandoned, contended
}

// isRuntimesMutex tells the locks for which threads queue for a moment in a healthy process, such as the JIT's.
func isRuntimesMutex(stack *callstack.Stack) bool {
	caller := stack.Frames.First(0, func(f *callstack.Frame) bool { return f.Owner != callstack.System })
	return (stack.Wait.Kind == backtrace.MutexWait || stack.Wait.Kind == backtrace.RuntimeLockWait) && (caller == none || stack.Frames[caller].Owner == callstack.Runtime)
}

// starvedPool needs every worker to be taken, and three in four to be blocked. Blocking on anything but a task must
// also have left more work queued than there are workers.
func starvedPool(fail *Failure) (starved *Pool, mayBe bool) {
	var workers []managed.Activity
	var blocked, onTasks []int
	for i, stack := range fail.Stacks {
		if !stack.Activity.InPool {
			continue
		}
		if workers = append(workers, stack.Activity); !stack.Activity.Working {
			if IsBlocked(stack) {
				return nil, false
			}
		} else if IsBlocked(stack) {
			if blocked = append(blocked, i); stack.Wait != nil && stack.Wait.Kind == backtrace.TaskWait {
				onTasks = append(onTasks, i)
			}
		}
	}
	if len(blocked) < fewestWorkers || 4*len(blocked) < 3*len(workers) {
		return nil, false
	}
	pool := &Pool{Workers: len(workers), Blocked: blocked, OnTasks: 2*len(onTasks) > len(blocked)}
	var known bool
	if pool.Queued, known = fail.Stack.Target.Runtime.QueuedWork(workers); !known {
		return nil, true
	}
	if pool.OnTasks {
		pool.Blocked = onTasks
	}
	if pool.Queued == 0 || !pool.OnTasks && pool.Queued <= pool.Workers {
		return nil, false
	}
	return pool, false
}

// IsBlocked reports whether a thread waits for anything, known or not.
func IsBlocked(stack *callstack.Stack) bool {
	return stack.Blocked || stack.Wait != nil || stack.Frames.Idle()
}

// OwnFrame returns the innermost frame of the application, or else of a package, or none.
func OwnFrame(stack *callstack.Stack) int {
	if i := stack.Frames.First(0, (*callstack.Frame).IsApplicationMethod); i != none {
		return i
	}
	for _, owner := range []callstack.Owner{callstack.Application, callstack.Package} {
		if i := stack.Frames.First(0, func(f *callstack.Frame) bool { return f.Owner == owner && !f.Does(callstack.Marshals) }); i != none {
			return i
		}
	}
	return none
}

// doing is what makes threads alike in a summary.
type doing struct {
	function, module string
	line             int
	kind             backtrace.WaitKind
	runs             bool
}

func doingOf(stack *callstack.Stack) (d doing, isOwn bool) {
	if d.runs = !IsBlocked(stack); stack.Wait != nil {
		d.kind = stack.Wait.Kind
	}
	i := OwnFrame(stack)
	if i != none {
		f := &stack.Frames[i]
		if d.function, d.module = f.Function, f.Module; !d.runs {
			d.line = f.Line
		}
	} else if stack.Wait != nil {
		d.function = stack.Wait.Method
	}
	return d, i != none
}

func groupsOf(stacks []*callstack.Stack) [][]int {
	groups := gather(indexesOf(stacks), func(i int) (doing, bool) { return doingOf(stacks[i]) })
	weight := func(threads []int) int {
		switch first := stacks[threads[0]]; {
		case !IsBlocked(first):
			return math.MaxInt
		case mayWaitForLock(first): // among as many, it tells more than a Main that sleeps
			return 2*len(threads) + 1
		default:
			return 2 * len(threads)
		}
	}
	slices.SortStableFunc(groups, func(a, b []int) int { return cmp.Compare(weight(b), weight(a)) })
	return groups
}

// Commonest returns the most of some threads that do the same thing at the same place.
func Commonest(stacks []*callstack.Stack, threads []int) []int {
	return gather(threads, func(i int) (doing, bool) {
		d, _ := doingOf(stacks[i])
		return d, true
	})[0]
}

func indexesOf(stacks []*callstack.Stack) []int {
	all := make([]int, len(stacks))
	for i := range all {
		all[i] = i
	}
	return all
}

// gather groups the threads that have a key by it, the largest group first.
func gather[K comparable](threads []int, keyOf func(int) (K, bool)) (groups [][]int) {
	places := map[K]int{}
	for _, thread := range threads {
		key, has := keyOf(thread)
		if !has {
			continue
		}
		if _, seen := places[key]; !seen {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], thread)
	}
	slices.SortStableFunc(groups, func(a, b []int) int { return cmp.Compare(len(b), len(a)) })
	return groups
}
