package clr

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
)

// The words of GcDacVars, which only grows at its end. After the first three, each is the address of a variable.
const (
	gcGenerationSize   = 1
	gcGenerationCount  = 2
	gcGenerationTable  = 6
	gcEphemeralSegment = 10
	gcAllocated        = 15
	gcLastFailure      = 17
	gcHeapCount        = 22
	gcHeaps            = 23
	gcCollecting       = 24
	gcHandleTables     = 29
	gcHeapFields       = 30
)

const (
	maxHeaps   = 1024
	maxRegions = 1 << 20
	// dacTableReach is how many of g_dacTable's slots are searched for the collector's.
	dacTableReach = 100
	// firstLargeGeneration and those after it hold the large and the pinned objects.
	firstLargeGeneration = 3
)

var errNoCollector = errors.New("the collector's records are not in the dump, or are of an unknown layout")

// gcHeap is the collector's memory.
type gcHeap struct {
	*Runtime
	variables backtrace.Address
	// regions ascend, and do not overlap.
	regions []heapRegion
	// server is the number of heaps of the Server GC, or 0.
	server int
	// failed is set when a heap has recorded an allocation that it could not make. refused is its size, or 0.
	failed  bool
	refused int64
	// broken is why some regions are not listed.
	broken error
}

// heapRegion is the used part of a region or a segment.
type heapRegion struct {
	backtrace.Range
	// young is set where threads allocate, and large where objects are aligned to 8 bytes on any processor.
	young, large bool
}

// subheap has the addresses of the variables of one of the collector's heaps.
type subheap struct{ generations, ephemeral, allocated, lastFailure backtrace.Address }

// over returns the runtime as it is seen in other memory. What it reads is not recorded for a pack, if m is the
// memory that memory.Answer gives.
func (r *Runtime) over(m backtrace.Memory) *Runtime { return Attach(r.arch, m, r.host) }

func (r *Runtime) openHeap() (*gcHeap, error) {
	if r.unusable != nil {
		return nil, r.unusable
	}
	h := &gcHeap{Runtime: r, variables: r.findCollector()}
	if h.variables == 0 {
		return nil, errNoCollector
	}
	listed := map[backtrace.Address]bool{}
	for _, sub := range h.subheaps() {
		h.broken = cmp.Or(h.broken, h.addRegions(sub, listed))
		// With this reason, the record has a budget in place of the size.
		const overBudget = 1
		reason := r.reader().u32(sub.lastFailure, 0)
		if h.failed = h.failed || reason != 0; reason > overBudget {
			h.refused = max(h.refused, int64(r.peek(sub.lastFailure, r.word)))
		}
	}
	if len(h.regions) == 0 {
		return nil, cmp.Or(h.broken, errNoCollector)
	}
	slices.SortStableFunc(h.regions, func(a, b heapRegion) int { return cmp.Compare(a.Start, b.Start) })
	var end backtrace.Address
	h.regions = slices.DeleteFunc(h.regions, func(region heapRegion) bool {
		if region.Start < end {
			h.broken = DamageError{"heap region", region.Start}
			return true
		}
		end = region.End
		return false
	})
	return h, nil
}

// findCollector returns the address of GcDacVars, which begins with its version and the size and number of generations.
func (r *Runtime) findCollector() backtrace.Address {
	const newestMajor, leastSize, mostSize = 2, 64, 1024
	for index := int64(0); index < dacTableReach && r.table.address != 0; index++ {
		a := r.peek(r.slot(r.table.address, index), 0)
		if !r.image.isVariable(a) {
			continue
		}
		major, size, count := r.reader().u8(a, 0), r.peek(a, gcGenerationSize*r.word), r.peek(a, gcGenerationCount*r.word)
		if major >= 1 && major <= newestMajor && size >= leastSize && size <= mostSize && (count == 4 || count == 5) {
			return a
		}
	}
	return 0
}

func (h *gcHeap) variable(index int64) backtrace.Address { return h.peek(h.variables, index*h.word) }

func (h *gcHeap) subheaps() []subheap {
	if h.variable(gcHeaps) == 0 {
		return []subheap{{h.variable(gcGenerationTable), h.variable(gcEphemeralSegment), h.variable(gcAllocated), h.variable(gcLastFailure)}}
	}
	// The Server GC has these as fields, whose offsets it lists. Those of the generations come last in the list,
	// which grew in .NET 8.
	const allocated, ephemeral, lastFailure = 0, 1, 3
	var all []subheap
	h.server = int(min(h.reader().u32(h.variable(gcHeapCount), 0), maxHeaps))
	for i := range int64(h.server) {
		record := h.peek(h.peek(h.variable(gcHeaps), 0), i*h.word)
		field := func(index int64) backtrace.Address {
			return record.Add(int64(h.reader().u32(h.variable(gcHeapFields), 4*index)))
		}
		sub := subheap{ephemeral: field(ephemeral), allocated: field(allocated), lastFailure: field(lastFailure)}
		for _, index := range []int64{21, 18} {
			if _, _, err := h.segment(h.firstSegment(field(index), 0)); err == nil {
				sub.generations = field(index)
			}
		}
		all = append(all, sub)
	}
	return all
}

// firstSegment reads the field that follows a generation's allocation context.
func (h *gcHeap) firstSegment(table backtrace.Address, generation int64) backtrace.Address {
	context := (4*h.word + 2*8 + 4 + 7) &^ 7
	return h.peek(table, generation*int64(h.variable(gcGenerationSize))+context)
}

// segment reads a heap_segment. A frozen one, which is not the collector's own, has an empty range.
func (h *gcHeap) segment(a backtrace.Address) (used backtrace.Range, next backtrace.Address, err error) {
	const frozen = 1
	in := h.reader()
	used = backtrace.Range{Start: in.word(a, 4*h.word), End: in.word(a, 0)}
	reserved, flags, next := in.word(a, 2*h.word), in.word(a, 5*h.word), in.word(a, 6*h.word)
	switch {
	case in.err != nil:
		return used, 0, in.err
	case !h.isPointer(used.Start) || !h.isPointer(reserved) || used.End < used.Start || reserved < used.End:
		return used, 0, DamageError{"heap region", a}
	case flags&frozen != 0:
		return backtrace.Range{}, next, nil
	}
	return used, next, nil
}

// addRegions follows the list of each generation. With segments, those of the small generations share their end.
func (h *gcHeap) addRegions(sub subheap, listed map[backtrace.Address]bool) (broken error) {
	for generation := range int64(h.variable(gcGenerationCount)) {
		first := h.firstSegment(sub.generations, generation)
		if first == 0 {
			return errNoCollector
		}
		for a := first; a != 0 && !listed[a]; {
			if listed[a] = true; len(listed) > maxRegions {
				return fmt.Errorf("the heap has more than %d regions", maxRegions)
			}
			used, next, err := h.segment(a)
			if err != nil {
				broken = cmp.Or(broken, err)
				break
			}
			// The region that is being filled has its end elsewhere.
			if end := h.peek(sub.allocated, 0); a == h.peek(sub.ephemeral, 0) && end >= used.Start && end <= h.peek(a, 2*h.word) {
				used.End = end
			}
			if used.Start < used.End {
				h.regions = append(h.regions, heapRegion{used, generation == 0, generation >= firstLargeGeneration})
			}
			a = next
		}
	}
	return broken
}

func (h *gcHeap) contains(a backtrace.Address) bool {
	_, found := backtrace.Find(h.regions, a)
	return found
}

// collecting reports whether a collection has left objects half moved.
func (h *gcHeap) collecting() bool { return h.reader().u32(h.variable(gcCollecting), 0) != 0 }

// hardLimit returns the most that the collector may commit, or 0. No record names that variable. But with regions the
// collector reserves five times as much, so it is the one value among the runtime's variables that fits the reservation.
func (h *gcHeap) hardLimit() (limit int64) {
	const factor, alignmentLoss = 5, 8 << 20
	reserved := h.reservation()
	if reserved == 0 || h.word != 8 {
		return 0
	}
	values := map[int64]bool{}
	page := make([]byte, elffile.SmallestPage)
	for _, data := range h.image.data {
		for a := data.Start &^ (elffile.SmallestPage - 1); a < min(data.End, data.Start+maxDataScan); a += elffile.SmallestPage {
			for word := range slices.Chunk(page[:h.memory.Read(a, page)&^7], 8) {
				if n := int64(binary.LittleEndian.Uint64(word)); n >= reserved/factor && n <= reserved+alignmentLoss {
					values[n] = true
				}
			}
		}
	}
	for n := range values {
		// The size that was asked for is in a variable too.
		if asked := (factor*n + elffile.SmallestPage - 1) &^ (elffile.SmallestPage - 1); asked >= reserved && values[asked] {
			if limit != 0 {
				return 0
			}
			limit = n
		}
	}
	return limit
}

// reservation returns the distance between g_lowest_address and g_highest_address, which are neighbours in g_dacTable.
func (h *gcHeap) reservation() int64 {
	const mostReserved = 1 << 48
	for index := range int64(dacTableReach) {
		low, high := h.peek(h.slot(h.table.address, index), 0), h.peek(h.slot(h.table.address, index+1), 0)
		if low != 0 && (low|high)%elffile.SmallestPage == 0 && low <= h.regions[0].Start && high >= h.regions[len(h.regions)-1].End && high < mostReserved {
			return int64(high - low)
		}
	}
	return 0
}
