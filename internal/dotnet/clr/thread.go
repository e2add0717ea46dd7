package clr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
)

// Thread is the runtime's record of a thread.
type Thread struct {
	// Stack is the thread's own stack.
	Stack backtrace.Range
	// Frames is the chain of explicit Frames, innermost first. Broken says why it stops before its end.
	Frames []Frame
	Broken error
	// Hijack is set while the runtime has replaced one of the thread's return addresses, to stop it for a collection.
	Hijack *Hijack
	// Exception is the object that is in flight, or was thrown last, or 0. It is for Runtime.Exception.
	Exception backtrace.Address

	link backtrace.Address
}

// Hijack is a return address that the runtime has replaced.
type Hijack struct{ Slot, Original backtrace.Address }

const (
	// maxThreads bounds the ThreadStore's list.
	maxThreads = 1 << 17
	// sampleThreads is how many threads an offset is tested on.
	sampleThreads = 8
	// threadReach is how many words from its expected place a field of a Thread or the ThreadStore is looked for.
	threadReach = 24
)

// threadList is the ThreadStore's list, and the offsets that its entries confirmed. A thread is known by the
// address of its link.
type threadList struct {
	links []backtrace.Address
	byID  map[int]backtrace.Address
	// broken is why the list stops early.
	broken error

	head, frame int64
	// shift is how far from its expected place the id was found, and so the fields near it are.
	shift               int64
	idFound, frameFound bool
}

func (r *Runtime) stackOf(link backtrace.Address) backtrace.Range {
	return backtrace.Range{Start: r.peek(link, r.layout["Thread.CachedStackLimit"]), End: r.peek(link, r.layout["Thread.CachedStackBase"])}
}

// nextLink reads a pointer of the list of threads, and returns the link of the thread that it leads to, or 0.
func nextLink(in *reader, a backtrace.Address, linkOffset int64) backtrace.Address {
	if next := in.word(a, 0); next != 0 {
		return next.Add(linkOffset)
	}
	return 0
}

// findThreadHead looks for a list in the ThreadStore: a link that leads to a stack, and that the next word points at.
// Its pointers fall linkOffset short of the links.
func (r *Runtime) findThreadHead(linkOffset int64) (store backtrace.Address, head int64, found bool) {
	const field = "ThreadStore.FirstThreadLink"
	holdsList := func(variable backtrace.Address) bool {
		if store = r.peek(variable, 0); !r.isPointer(store) {
			return false
		}
		head, found = r.nearest(r.layout[field], r.reachOf(field, threadReach), func(offset int64) bool {
			if offset < 0 || !r.isExact(field) && r.peek(store, offset+r.word) != store.Add(offset) {
				return false
			}
			link := store.Add(offset)
			for range sampleThreads { // a thread that has not started, or has ended, has no stack
				link = nextLink(r.reader(), link, linkOffset)
				if stack := r.stackOf(link); r.isPointer(stack.Start) && stack.Start < stack.End && stack.End%elffile.SmallestPage == 0 {
					return true
				}
			}
			return false
		})
		return found
	}
	const slotReach = 4
	if !holdsList(r.table.threadStore) && r.table.address != 0 {
		r.nearest(r.layout["DacTable.ThreadStore"]*r.word, slotReach, func(offset int64) bool {
			return holdsList(r.slot(r.table.address, offset/r.word))
		})
	}
	return store, head, found
}

func (r *Runtime) readThreads() (*threadList, error) {
	if err := r.refused[threads]; err != nil {
		return nil, err
	}
	// The list came to point at the Threads themselves in .NET 11, and no contract's version tells when.
	linkOffset := r.linkOffset
	store, head, found := r.findThreadHead(linkOffset)
	if !found && linkOffset != 0 {
		linkOffset = 0
		store, head, found = r.findThreadHead(linkOffset)
	}
	if !found {
		return nil, errors.New("the runtime's list of threads is not in the dump or is damaged")
	}
	list, in := &threadList{head: head, byID: map[int]backtrace.Address{}}, r.reader()
	seen := map[backtrace.Address]bool{}
	for link := nextLink(in, store.Add(head), linkOffset); link != 0; link = nextLink(in, link, linkOffset) {
		if seen[link] || !r.isPointer(link) {
			in.err = DamageError{"Thread", link}
			break
		}
		if len(seen) == maxThreads {
			in.err = fmt.Errorf("the runtime has more than %d threads", maxThreads)
			break
		}
		seen[link] = true
		list.links = append(list.links, link)
	}
	list.broken = in.err
	sample := list.links[:min(len(list.links), sampleThreads)]
	list.frame, list.frameFound = r.nearest(r.layout["Thread.Frame"], r.reachOf("Thread.Frame", threadReach), func(offset int64) bool { return r.holdsFrames(sample, offset) })
	id, found := r.nearest(r.layout["Thread.OSId"], r.reachOf("Thread.OSId", threadReach), func(offset int64) bool { return r.holdsIDs(sample, offset) })
	if found {
		list.idFound, list.shift = true, id-r.layout["Thread.OSId"]
		for _, link := range list.links {
			// A thread that has ended may keep its id, which a later one can have too.
			list.byID[int(r.reader().u32(link, id))] = link
		}
	}
	return list, nil
}

// holdsIDs reports whether threads have different ids of the process's threads at an offset.
func (r *Runtime) holdsIDs(sample []backtrace.Address, offset int64) bool {
	var ids []int
	for _, link := range sample {
		if id := int(r.reader().u32(link, offset)); id != 0 && slices.Contains(r.host.Threads, id) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	// In a container ids are small, and one counter can pass for one. The next two words are handles.
	return len(ids) >= min(2, len(sample)) && len(ids) > 0 &&
		(r.isExact("Thread.OSId") || slices.ContainsFunc(sample, func(link backtrace.Address) bool {
			return r.isPointer(r.peek(link, offset+r.word)) && r.isPointer(r.peek(link, offset+2*r.word))
		}))
}

// holdsFrames reports whether threads have the head of their Frame chain at an offset. A Thread begins with its
// state, a flag for cooperative mode, and that head.
func (r *Runtime) holdsFrames(sample []backtrace.Address, offset int64) bool {
	inStack, empty := 0, 0
	for _, link := range sample {
		in := r.reader()
		state, cooperative, frame := in.u32(link, offset-8), in.u32(link, offset-4), in.word(link, offset)
		switch {
		case offset >= 0 && !r.isExact("Thread.Frame") || state == 0 || cooperative > 1:
		case frame == r.allOnes():
			empty++
		case r.stackOf(link).Contains(frame):
			inStack++
		}
	}
	return 2*(inStack+empty) > len(sample) && (inStack > 0 || offset == r.layout["Thread.Frame"])
}

// Thread returns the record of the thread that has an id. Where ids do not help, as when a debugger outside a
// container wrote the core, it is the one whose stack holds sp. A thread unknown to the runtime gives nil, nil.
func (r *Runtime) Thread(id int, sp backtrace.Address) (*Thread, error) {
	if r.unusable != nil {
		return nil, r.unusable
	}
	list, err := r.threads()
	if err != nil {
		return nil, err
	}
	link := list.byID[id]
	if !list.idFound || id == 0 {
		link = 0
		for _, candidate := range list.links {
			if r.stackOf(candidate).Contains(sp) {
				link = candidate
			}
		}
	}
	if link == 0 {
		return nil, list.broken
	}
	t := &Thread{link: link, Stack: r.stackOf(link), Exception: r.lastThrown(link, list)}
	if !list.frameFound {
		t.Broken = errors.New("the runtime's threads do not have their Frames where any known layout has them")
		return t, nil
	}
	in := r.reader()
	state, first := in.u32(link, list.frame-8), in.word(link, list.frame)
	if t.Broken = in.err; in.err == nil {
		t.Frames, t.Broken = r.readChain(first)
	}
	const hijacked = 0x80
	if state&hijacked != 0 {
		// The two fields follow the stack's bounds and its two warning limits.
		h := Hijack{Original: in.word(link, r.layout["Thread.CachedStackBase"]+4*r.word), Slot: in.word(link, r.layout["Thread.CachedStackBase"]+5*r.word)}
		if t.Stack.Contains(h.Slot) {
			t.Hijack = &h
		}
	}
	return t, nil
}

// lastThrown follows the handle of a thread's last thrown object. From .NET 11 that is set only after the dispatch,
// during which the tracker has the object.
func (r *Runtime) lastThrown(link backtrace.Address, list *threadList) (object backtrace.Address) {
	if r.isExact("Thread.ExceptionTracker") {
		if object = r.peek(r.peek(link, r.layout["Thread.ExceptionTracker"]), r.layout["ExceptionInfo.ThrownObject"]); r.IsException(object) {
			return object
		}
	}
	expected := r.layout["Thread.LastThrownObject"] + list.shift
	if _, found := r.nearest(expected, r.reachOf("Thread.LastThrownObject", 1), func(offset int64) bool {
		handle := r.peek(link, offset)
		if !r.isPointer(handle) {
			return false
		}
		object = r.peek(handle, 0)
		return r.IsException(object)
	}); !found {
		return 0
	}
	return object
}
