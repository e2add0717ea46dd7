package clr

import (
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
)

// The classes of System.Threading that this package reads.
const (
	LockClass        = "System.Threading.Lock"
	ReaderWriterLock = "System.Threading.ReaderWriterLockSlim"
	ThreadClass      = "System.Threading.Thread"
	TaskClass        = "System.Threading.Tasks.Task"
	WorkerLocals     = "System.Threading.ThreadPoolWorkQueueThreadLocals"
)

// IsInstance reports whether an object is of a class, or of one derived from it.
func (r *Runtime) IsInstance(object backtrace.Address, class string) bool {
	return r.unusable == nil && r.as(object, class).class != nil
}

// intField returns a 32-bit field, and whether it could be read.
func (o instance) intField(name string) (int, bool) {
	in := o.reader()
	value := int32(in.u32(o.field(name), 0))
	return int(value), in.err == nil
}

// LockHolder returns the thread that holds a System.Threading.Lock, or the zero value.
func (r *Runtime) LockHolder(lock backtrace.Address) Identity {
	if r.major < firstLockType || r.refused[syncBlocks] != nil {
		return Identity{}
	}
	id, _ := r.as(lock, LockClass).intField("_owningThreadId")
	if r.major > lastNativeMonitor { // monitors are then made of Locks, and the id is the one that an object's header has
		return Identity{ManagedID: id}
	}
	return Identity{OSID: id}
}

// WriterAndUpgrader returns the threads that hold a ReaderWriterLockSlim for writing and for upgradeable reading.
// The lock does not record its other readers.
func (r *Runtime) WriterAndUpgrader(lock backtrace.Address) (writer, upgrader Identity) {
	o := r.as(lock, ReaderWriterLock)
	writes, _ := o.intField("_writeLockOwnerId")
	upgrades, _ := o.intField("_upgradeLockOwnerId")
	return Identity{ManagedID: max(writes, 0)}, Identity{ManagedID: max(upgrades, 0)}
}

// ThreadOf returns the thread that a System.Threading.Thread stands for, or the zero value.
func (r *Runtime) ThreadOf(thread backtrace.Address) Identity {
	return Identity{Record: r.as(thread, ThreadClass).reference("_DONT_USE_InternalThread")}
}

// taskEnded has the bits of a task that faulted, was cancelled or ran to its end.
const taskEnded = 0x200000 | 0x400000 | 0x1000000

// maxDependents bounds a chain of tasks that await each other.
const maxDependents = 256

// Dependents returns a task that is not complete, and after it those that cannot complete before it does: the async
// method that awaits it, that method's awaiter, and so on. The chain ends at a task with several continuations.
func (r *Runtime) Dependents(task backtrace.Address) (chain []backtrace.Address) {
	for len(chain) < maxDependents {
		o := r.as(task, TaskClass)
		if state, known := o.intField("m_stateFlags"); !known || state&taskEnded != 0 {
			break
		}
		chain = append(chain, task)
		if task = o.reference("m_continuationObject"); !r.needsAntecedent(task) {
			break
		}
	}
	return chain
}

// needsAntecedent is false for a continuation such as WhenAny's, which something else may complete.
func (r *Runtime) needsAntecedent(continuation backtrace.Address) bool {
	for name := range r.classesOf(continuation) {
		if strings.HasSuffix(name, "+AsyncStateMachineBox`1") || strings.HasPrefix(name, TaskClass+"+WhenAllPromise") || name == "System.Threading.Tasks.UnwrapPromise`1" {
			return true
		}
	}
	return false
}

// maxQueueParts bounds the queues of a thread pool, and the segments of each.
const maxQueueParts = 1 << 12

// QueuedWork counts the work that no thread of the pool has taken, given each worker's ThreadPoolWorkQueueThreadLocals.
// It returns false unless all of it could be read.
func (r *Runtime) QueuedWork(workers []backtrace.Address) (total int, known bool) {
	if len(workers) == 0 {
		return 0, false
	}
	for _, worker := range workers {
		own := r.as(r.as(worker, WorkerLocals).reference("workStealingQueue"), "System.Threading.ThreadPoolWorkQueue+WorkStealingQueue")
		head, hasHead := own.intField("m_headIndex")
		tail, hasTail := own.intField("m_tailIndex")
		if !hasHead || !hasTail {
			return 0, false
		}
		total += max(tail-head, 0)
	}
	pool := r.as(r.as(workers[0], WorkerLocals).reference("workQueue"), "System.Threading.ThreadPoolWorkQueue")
	if pool.reference("_nextWorkItemToProcess") != 0 { // .NET 9 takes one out ahead of time
		total++
	}
	queues := append(r.elements(pool.reference("_assignableWorkItemQueues"), maxQueueParts), pool.reference("workItems"))
	for _, name := range []string{"highPriorityWorkItems", "timeSensitiveWorkQueue"} {
		if queue := pool.reference(name); queue != 0 {
			queues = append(queues, queue)
		}
	}
	for _, queue := range queues {
		n, known := r.queueLength(queue)
		if !known {
			return 0, false
		}
		total += n
	}
	return total, true
}

// queueLength counts the items of a ConcurrentQueue.
func (r *Runtime) queueLength(queue backtrace.Address) (length int, known bool) {
	const class, maxSlots = "System.Collections.Concurrent.ConcurrentQueue", 1 << 20
	// The two positions each have a cache line, after one of padding.
	cacheLine := int64(64)
	if r.arch == backtrace.ARM64 {
		cacheLine = 128
	}
	address := r.as(queue, class+"`1").reference("_head")
	for range maxQueueParts {
		segment, in := r.as(address, class+"Segment`1"), r.reader()
		positions := segment.field("_headAndTail")
		slots := in.u32(segment.field("_slotsMask"), 0) + 1
		items := in.u32(positions, 2*cacheLine) - in.u32(positions, cacheLine)
		if in.u8(segment.field("_frozenForEnqueues"), 0) != 0 {
			items -= 2 * slots // which is how a full segment turns new items away
		}
		if address = in.word(segment.field("_nextSegment"), 0); in.err != nil || items > slots || slots > maxSlots {
			break
		}
		if length += int(items); address == 0 {
			return length, true
		}
	}
	return 0, false
}

// The classes of ASP.NET Core that know which action a request is running.
const (
	ActionInvoker  = "Microsoft.AspNetCore.Mvc.Infrastructure.ControllerActionInvoker"
	ActionExecutor = "Microsoft.Extensions.Internal.ObjectMethodExecutor"
)

// ActionOf returns the MethodDesc of the action that an ActionInvoker or an ActionExecutor calls, or 0.
func (r *Runtime) ActionOf(object backtrace.Address) backtrace.Address {
	if entry := r.as(object, ActionInvoker).reference("_cacheEntry"); entry != 0 {
		object = r.as(entry, ActionInvoker+"CacheEntry").reference("<ObjectMethodExecutor>k__BackingField")
	}
	return r.as(r.as(object, ActionExecutor).reference("<MethodInfo>k__BackingField"), "System.Reflection.RuntimeMethodInfo").reference("m_handle")
}
