package clr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

const (
	// maxRanges bounds the list of code ranges, which has an entry for each code heap and R2R image.
	maxRanges = 1 << 16
	// maxFragments bounds the ranges that share one leaf of the tree.
	maxFragments = 256
)

// section is a RangeSection: a code heap, a ReadyToRun image, or a range of precode.
type section struct {
	backtrace.Range
	heap, module backtrace.Address
}

// sectionAt returns the section that holds a, or the zero one.
func (r *Runtime) sectionAt(a backtrace.Address) (section, error) {
	if r.table.codeRoot == 0 {
		return section{}, errNoRoots
	}
	if r.major >= firstRangeMap {
		return r.searchRangeMap(a)
	}
	list, err := r.rangeList()
	if s, found := backtrace.Find(list, a); found {
		return s, nil
	}
	return section{}, err
}

func (r *Runtime) readSection(address backtrace.Address) (section, error) {
	const codeHeap, other = 2, 4 // the other kind is an image in the list, and stubs in the tree
	in := r.reader()
	s := section{Range: backtrace.Range{Start: in.word(address, 0), End: in.word(address, r.word)}}
	flags := in.u32(address, r.layout["RangeSection.Flags"])
	stubs := r.major >= firstRangeMap && flags&other != 0
	switch {
	case flags&codeHeap != 0:
		s.heap = in.word(address, r.layout["RangeSection.HeapList"])
	case !stubs:
		s.module = in.word(address, r.layout["RangeSection.R2RModule"])
	}
	if in.err != nil {
		return section{}, in.err
	}
	const maxFlags = 0xff
	if s.Start < lowestPointer || s.Start >= s.End || flags > maxFlags || !stubs && !r.isPointer(s.heap|s.module) {
		return section{}, DamageError{"RangeSection", address}
	}
	return s, nil
}

// readRangeList returns the sections of .NET 7 and before, ascending: on failure, those before the break.
func (r *Runtime) readRangeList() (list []section, err error) {
	defer func() { slices.Reverse(list) }()
	in := r.reader()
	for node := in.word(r.table.codeRoot, 0); node != 0; node = in.word(node, 3*r.word) {
		s, err := r.readSection(node)
		switch {
		case err != nil:
			return list, err
		case len(list) > 0 && s.End > list[len(list)-1].Start: // the list descends, so this ends a circle too
			return list, DamageError{"RangeSection", node}
		case len(list) == maxRanges:
			return list, fmt.Errorf("more than %d code ranges", maxRanges)
		}
		list = append(list, s)
	}
	if in.err == nil && len(list) == 0 {
		return nil, errors.New("the runtime's list of code ranges is empty")
	}
	return list, in.err
}

func (r *Runtime) searchRangeMap(a backtrace.Address) (section, error) {
	const collectible = 1 // a tag on any pointer of the tree
	machine, in := machines[r.arch], r.reader()
	if a>>machine.mapTopBit > 1 {
		return section{}, nil
	}
	node := r.table.codeRoot
	for level := 1; level <= machine.mapLevels && node != 0; level++ {
		index := a >> (machine.mapTopBit + 1 - 8*level) & 0xff
		node = in.word(node, int64(index)*r.word) &^ collectible
	}
	for n := 0; node != 0; n++ {
		if n == maxFragments {
			return section{}, fmt.Errorf("more than %d code ranges near %v", maxFragments, a)
		}
		if in.word(node, r.word) <= a && a < in.word(node, 2*r.word) {
			address := in.word(node, 3*r.word)
			if in.err != nil {
				break
			}
			s, err := r.readSection(address)
			if err == nil && !s.Contains(a) {
				return section{}, DamageError{"RangeSection", address}
			}
			return s, err
		}
		node = in.word(node, 0) &^ collectible
	}
	return section{}, in.err
}

// maxMethodSize bounds the search back from an address for the start of its method.
const maxMethodSize = 16 << 20

// blockStart returns the last start of a method or a block of stubs at or before a in a code heap, or 0.
// Each nibble of the heap's map stands for 32 bytes, and gives the place of a start in them.
func (r *Runtime) blockStart(heap, a backtrace.Address) (backtrace.Address, error) {
	const (
		bucket, alignment = 32, 4
		perWord           = 8
		firstOffsetTag    = 9
	)
	in := r.reader()
	base, nibbles := in.word(heap, r.layout["CodeHeapListNode.MapBase"]), in.word(heap, r.layout["CodeHeapListNode.HeaderMap"])
	if in.err != nil || a < base {
		return 0, in.err
	}
	offset := a - base
	for index := int64(offset / (bucket * perWord)); index >= 0; index-- {
		covered := backtrace.Address(index) * bucket * perWord
		if offset-covered > maxMethodSize {
			return 0, fmt.Errorf("no method starts in the %d bytes before %v", maxMethodSize, a)
		}
		n, err := memory.Uint(r.memory, nibbles.Add(4*index), 4)
		if err != nil {
			return 0, err
		}
		word := backtrace.Address(n)
		if tag := word & 15; r.major >= firstNibbleOffsets && tag >= firstOffsetTag {
			return base + word - tag + (tag-firstOffsetTag)*alignment, nil
		}
		for i := backtrace.Address(perWord); word != 0; i, word = i-1, word>>4 {
			if start := covered + (i-1)*bucket + (word&15-1)*alignment; word&15 != 0 && start <= offset {
				return base + start, nil
			}
		}
		if r.major >= firstNibbleOffsets && offset-covered >= bucket*perWord {
			break // a method that covered all of this word would have left its offset here
		}
	}
	return 0, nil
}
