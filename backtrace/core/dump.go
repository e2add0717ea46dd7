package core

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"
	"sort"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// dump is the memory in a core.
type dump struct {
	file backtrace.File
	// loads ascend and do not overlap. Their fileSize counts only bytes that the file has.
	loads []segment
	// blank finds the mappings in which a page of zeros is not to be believed. gcore leaves zeros where it failed to
	// read, as past the end of a file. Calling a blank page of a read-only file absent loses nothing: the image has it.
	blank memory.Modules
}

// newDump reuses the slice of segments.
func newDump(file backtrace.File, segments []segment) *dump {
	segments = slices.DeleteFunc(segments, func(s segment) bool { return s.kind != elf.PT_LOAD || s.End <= s.Start })
	slices.SortStableFunc(segments, func(a, b segment) int { return cmp.Compare(a.Start, b.Start) })
	loads := segments[:0]
	for _, s := range segments {
		s.fileSize = max(0, min(s.fileSize, int64(s.End-s.Start), file.Size()-s.offset))
		if n := len(loads); n > 0 && loads[n-1].End > s.Start {
			// On ARM32 createdump writes a stack whole, and some of its pages again. No bytes may be lost to that.
			previous := &loads[n-1]
			previous.End = max(previous.Start.Add(previous.fileSize), s.Start)
			if s.End <= previous.End {
				continue
			}
			repeated := int64(previous.End - s.Start)
			s.Start, s.offset, s.fileSize = previous.End, s.offset+repeated, max(0, s.fileSize-repeated)
		}
		loads = append(loads, s)
	}
	return &dump{file: file, loads: slices.DeleteFunc(loads, func(s segment) bool { return s.End == s.Start })}
}

// find returns the index of the segment that holds a.
func (d *dump) find(a backtrace.Address) (int, bool) {
	i := sort.Search(len(d.loads), func(i int) bool { return d.loads[i].End > a })
	return i, i < len(d.loads) && d.loads[i].Start <= a
}

// Read implements backtrace.Memory.
func (d *dump) Read(a backtrace.Address, p []byte) int { return memory.Gather(a, p, d.readSome) }

func (d *dump) readSome(a backtrace.Address, p []byte) int {
	i, found := d.find(a)
	if !found {
		return 0
	}
	s := &d.loads[i]
	at := int64(a - s.Start)
	size := min(int64(len(p)), s.fileSize-at)
	if size <= 0 {
		return 0
	}
	if s.flags&elf.PF_W == 0 && d.blank.At(a) != nil {
		if size = min(size, elffile.SmallestPage-at%elffile.SmallestPage); d.isBlank(s.offset + at - at%elffile.SmallestPage) {
			return 0
		}
	}
	n, _ := d.file.ReadAt(p[:size], s.offset+at) // what cannot be read is absent
	return n
}

func (d *dump) isBlank(offset int64) bool {
	// Few pages need more than their first bytes looked at.
	c := cursor.At(d.file, offset)
	for _, size := range []int{64, elffile.SmallestPage - 64} {
		if data := c.Bytes(size); bytes.Count(data, []byte{0}) < size {
			return false
		}
	}
	return true
}

func (d *dump) regions() []backtrace.Region {
	regions := make([]backtrace.Region, len(d.loads))
	for i, s := range d.loads {
		regions[i] = backtrace.Region{
			Range: s.Range, Read: s.flags&elf.PF_R != 0, Write: s.flags&elf.PF_W != 0, Execute: s.flags&elf.PF_X != 0,
		}
	}
	return regions
}
