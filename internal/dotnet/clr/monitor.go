package clr

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// The versions between which locks are as this package reads them.
const (
	firstHolderOSID      = 8  // a monitor has its holder's id from the kernel too
	firstLockType        = 9  // System.Threading.Lock exists
	lastCriticalSection  = 9  // after it, the runtime's own locks are plain pthread mutexes
	firstHolderManagedID = 10 // a monitor has its holder's managed id in place of its Thread
	lastNativeMonitor    = 10
)

// Identity has the ways in which a lock may refer to a thread. A field that is unknown or unused is 0.
type Identity struct {
	// Record is the address of the runtime's Thread.
	Record backtrace.Address
	// OSID is the id that the kernel has for the thread inside its container.
	ManagedID, OSID int
}

// Is reports whether a lock that refers to a holder in this way means the thread. The runtime uses records and
// managed ids again, so the kernel's id decides where the lock has it.
func (holder Identity) Is(thread Identity) bool {
	switch {
	case holder.OSID != 0 && holder.OSID != thread.OSID:
		return false
	case holder.Record != 0:
		return holder.Record == thread.Record
	case holder.ManagedID != 0:
		return holder.ManagedID == thread.ManagedID
	default:
		return holder.OSID != 0
	}
}

// IdentityOf returns all that identifies a thread, or the zero value.
func (r *Runtime) IdentityOf(t *Thread) Identity {
	list, err := r.threads()
	if err != nil || !list.frameFound {
		return Identity{}
	}
	// A Thread begins with two 32-bit words, its Frames and its managed id. Up to .NET 8 it also has a vtable before
	// them, and its domain before the id.
	const firstMeasuredID, firstWithoutVtable = 5, 9
	frames := t.link.Add(list.frame)
	record, managedID := frames.Add(-8), frames.Add(r.word)
	if r.major < firstWithoutVtable {
		record, managedID = record.Add(-r.word), managedID.Add(r.word)
	}
	osID := r.layout["Thread.OSId"] + list.shift
	identity := Identity{Record: record, OSID: int(r.reader().u32(t.link, osID))}
	// The handle of its System.Threading.Thread follows. Not every thread has one.
	if id, known := r.as(r.peek(r.peek(t.link, osID+r.word), 0), ThreadClass).intField("_managedThreadId"); known {
		identity.ManagedID = id
	} else if r.major >= firstMeasuredID {
		identity.ManagedID = int(r.reader().u32(managedID, 0))
	}
	return identity
}

// IsRunning reports whether the runtime lists a thread that a lock refers to as one that has not ended, or may do.
func (r *Runtime) IsRunning(holder Identity) bool {
	const reportedDead, dead, detached = 0x10000, 0x800, 0x80000000
	list, err := r.threads()
	if err != nil || list.broken != nil || !list.frameFound {
		return true
	}
	for _, link := range list.links {
		in := r.reader()
		if state := in.u32(link, list.frame-8); in.err != nil || state&(reportedDead|dead|detached) == 0 && holder.Is(r.IdentityOf(&Thread{link: link})) {
			return true
		}
	}
	return false
}

// IsBlocked reports whether the thread is in a wait that Thread.Interrupt would end: a lock, Join, Sleep or a handle.
func (r *Runtime) IsBlocked(t *Thread) bool {
	const interruptible = 0x2000000
	list, err := r.threads()
	return err == nil && list.frameFound && r.reader().u32(t.link, list.frame-8)&interruptible != 0
}

// MonitorWait is the runtime's record that a thread is blocked on an object's monitor.
type MonitorWait struct {
	// Lock is the runtime's part of the monitor, and Object is 0 if the dump lacks the way to it.
	Lock, Object backtrace.Address
	// ForPulse is set in Monitor.Wait, which has released the lock. Otherwise the thread wants the lock.
	ForPulse bool
	// Forever is set when the wait has no timeout.
	Forever bool
	// Holder is the zero value when the lock is free.
	Holder Identity
}

// blockingItem is what a pack keeps of the search for a DebugBlockingItem. Numbers need no masking.
type blockingItem struct {
	Address uint64 `json:"address,omitempty"`
	Object  uint64 `json:"object,omitempty"`
}

// MonitorWait returns the monitor on which a thread is blocked, or nil. The runtime notes it for debuggers in a
// DebugBlockingItem on the thread's stack, which has the lock, the domain, the kind of wait and its timeout.
func (r *Runtime) MonitorWait(t *Thread) *MonitorWait {
	const infinite, held = 1<<32 - 1, 1
	if r.major > lastNativeMonitor || !r.IsBlocked(t) {
		return nil
	}
	found := memory.Answer(r.memory, memory.Question{Kind: "blocking item", At: t.link}, func(m backtrace.Memory) blockingItem {
		return r.findBlockingItem(m, t)
	})
	if found.Address == 0 {
		return nil
	}
	in, item := r.reader(), backtrace.Address(found.Address)
	w := &MonitorWait{
		Lock: in.word(item, 0), Object: backtrace.Address(found.Object),
		ForPulse: in.u32(item, 2*r.word) == 1, Forever: in.u32(item, 2*r.word+4) == infinite,
	}
	// An AwareLock has its state, a count of entries, and then its holder.
	if in.u32(w.Lock, 0)&held != 0 {
		if r.major >= firstHolderManagedID {
			w.Holder.ManagedID = int(in.u32(w.Lock, 8))
		} else {
			w.Holder.Record = in.word(w.Lock, 8)
		}
		if r.major >= firstHolderOSID {
			w.Holder.OSID = int(in.u32(w.Lock, 8+r.word))
		}
	}
	if in.err != nil {
		return nil
	}
	return w
}

// findBlockingItem searches a Thread for its pointer to the item, which has moved in every version. It takes only one
// that leads into the thread's stack, to the process's domain and a lock that the sync table lists, or that is marked as contended.
func (r *Runtime) findBlockingItem(m backtrace.Memory, t *Thread) blockingItem {
	const first, last, precious = 256, 1536, 1 << 31
	indexField := 8 + r.word + 4
	if r.major >= firstHolderOSID {
		indexField += r.word
	}
	for offset := int64(first); offset <= last; offset += r.word {
		in := reader{memory: m, size: int(r.word)}
		item := in.word(t.link, offset)
		if !r.isPointer(item) || !t.Stack.Contains(item) {
			continue
		}
		lock, domain, kind := in.word(item, 0), in.word(item, r.word), in.u32(item, 2*r.word)
		if !r.isPointer(lock) || t.Stack.Contains(lock) || domain != r.domain().address || kind > 1 {
			continue
		}
		index := in.u32(lock, indexField)
		if object := r.objectOfLock(m, lock, index&^precious); object != 0 || index&precious != 0 {
			return blockingItem{uint64(item), uint64(object)}
		}
	}
	return blockingItem{}
}

// objectOfLock looks among the runtime's variables for the sync table: the one whose entry at the lock's index is the
// lock and an object, whose header has that index.
func (r *Runtime) objectOfLock(m backtrace.Memory, lock backtrace.Address, index uint32) (object backtrace.Address) {
	const expectedSlot, slotReach = 80, 40
	const hasSyncBlock, isHash, indexMask = 0x08000000, 0x04000000, 1<<26 - 1
	if r.table.address == 0 {
		return 0
	}
	if _, found := r.nearest(expectedSlot*r.word, slotReach, func(offset int64) bool {
		in := reader{memory: m, size: int(r.word)}
		variable := r.slotAddress(in.uint(r.table.address.Add(offset/r.word*r.slotSize()), int(r.slotSize())))
		entry := in.word(variable, 0).Add(int64(index) * 2 * r.word)
		if in.word(entry, 0) != lock {
			return false
		}
		object = in.word(entry, r.word)
		header := in.u32(object, -4)
		return r.isPointer(object) && (in.err != nil || header&(hasSyncBlock|isHash|indexMask) == hasSyncBlock|index)
	}); !found {
		return 0
	}
	return object
}

// CriticalSection returns the CRITICAL_SECTION whose condition variable has a futex word, and the id of its holder,
// or zeros. It is a pointer, two counts, the holder, a spin count and a state, and then a mutex and that variable,
// whose sizes depend on the C library.
func (r *Runtime) CriticalSection(futex backtrace.Address) (section backtrace.Address, holder uint64) {
	const nearest, furthest = 56, 104
	const contended, held, oneWaiter, mostEntries = 3, 1, 4, 1 << 10
	if r.unusable != nil || r.major > lastCriticalSection {
		return 0, 0
	}
	for distance := int64(nearest); distance <= furthest; distance += r.word {
		state, in := (futex &^ backtrace.Address(r.word-1)).Add(-distance), r.reader()
		section = state.Add(-3*r.word - 8)
		count, entries, id := in.u32(section, r.word), in.u32(section, r.word+4), in.word(section, r.word+8)
		if in.u32(state, 0) == contended && count&held != 0 && count >= oneWaiter && entries > 0 && entries < mostEntries {
			return section, uint64(id)
		}
	}
	return 0, 0
}
