// Package dwarfinfo finds the function, inlined calls, source line and variables of an address in DWARF 2 to 5.
// It decodes one compilation unit at a time and in place, where debug/dwarf needs whole sections in memory and
// may panic on damage. What is damaged is left out of the answer.
package dwarfinfo

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/memo"
)

const (
	maxUnits = 1 << 20
	// maxWork bounds one pass over the data, in attributes read. Entries can share long lists, so the size of the
	// file does not.
	maxWork = 1 << 27
	// keptCost is the work that counts for a record that is kept in memory.
	keptCost = 16
)

// Info is the DWARF of one file. It is safe for concurrent use.
type Info struct {
	isCompressed bool
	// isSplit is set for a .dwo file, and for one unit's share of a .dwp file.
	isSplit bool
	// file gives the addresses their meaning.
	file *elffile.File
	// A section that the file lacks is empty.
	info, abbrev, aranges, line, str, lineStr, strOffsets, addr, ranges, rnglists, loc, loclists *io.SectionReader

	units      memo.Results[int64, *unit]
	unitStarts func() []int64
	// listed are the ranges of units in .debug_aranges; unlisted those of the units that it leaves out.
	listed, unlisted func() []span

	companion  Companions
	supplement func() *Info
	packages   packages
}

// Companions returns a file that holds more of an image's DWARF, or nil.
type Companions func(backtrace.Companion) *elffile.File

// Location is what the debug information says of an address. Any part may be absent.
type Location struct {
	// Inlined are the inlined calls, innermost first.
	Inlined []Frame
	// Function is the one that was called, and the Range is its piece of code that holds the address.
	Function Frame
	elffile.Range
}

// Frame is a function and a line in it.
type Frame struct {
	// Name has the namespaces and classes around the function.
	Name, LinkageName string
	File              string
	Line              int
}

// span is a range of code, and the position in .debug_info of the unit or function that it belongs to.
type span struct {
	elffile.Range
	owner int64
}

func contains(r elffile.Range, at backtrace.Offset) bool { return r.Start <= at && at < r.End }

// budget is the work that a pass may still do.
type budget int64

func newBudget() *budget { return new(budget(maxWork)) }

var errTooMuchWork = fmt.Errorf("the debug information takes more than the limit of %d steps to read", maxWork)

// spend fails the cursor once the budget is used up, and reports whether reading may go on.
func (b *budget) spend(c *cursor.Cursor, work int) bool {
	if *b -= budget(work); *b < 0 {
		c.Fail(errTooMuchWork)
	}
	return c.Err() == nil
}

// Open returns the DWARF of a file, or nil if file is nil or has none.
func Open(file *elffile.File, companion Companions) *Info {
	if file == nil || file.Section(".debug_info") == nil {
		return nil
	}
	d := newInfo(file, companion)
	d.isCompressed = file.Section(".debug_info").Size != d.info.Size()
	return d
}

// noCompanions is for a file that is itself a companion, and may lead to no other.
func noCompanions(backtrace.Companion) *elffile.File { return nil }

// contentsOf returns nothing to read for a section that is nil or cannot be opened.
func contentsOf(section *elffile.Section) *io.SectionReader {
	if section != nil {
		if data, err := section.Open(); err == nil {
			return data
		}
	}
	return io.NewSectionReader(strings.NewReader(""), 0, 0)
}

func newInfo(file *elffile.File, companion Companions) *Info {
	open := func(name string) *io.SectionReader { return contentsOf(file.Section(".debug_" + name)) }
	d := &Info{
		file: file, companion: companion, info: open("info"), abbrev: open("abbrev"), aranges: open("aranges"), line: open("line"),
		str: open("str"), lineStr: open("line_str"), strOffsets: open("str_offsets"), addr: open("addr"),
		ranges: open("ranges"), rnglists: open("rnglists"), loc: open("loc"), loclists: open("loclists"),
	}
	d.supplement = sync.OnceValue(d.openSupplement)
	d.unitStarts = sync.OnceValue(func() []int64 { return slices.Collect(d.eachUnitStart) })
	d.listed = sync.OnceValue(d.readAranges)
	d.unlisted = sync.OnceValue(d.readUnlisted)
	return d
}

// At describes the code at an offset.
func (d *Info) At(offset backtrace.Offset) Location {
	if u := d.unitOf(offset); u != nil {
		return u.locate(offset)
	}
	return Location{}
}

// unitOf returns the unit that has the entries for the code at an offset, or nil.
func (d *Info) unitOf(offset backtrace.Offset) *unit {
	for _, spans := range []func() []span{d.listed, d.unlisted} {
		for _, s := range spans() {
			if !contains(s.Range, offset) {
				continue
			}
			if u, err := d.unitAt(s.owner); err == nil {
				return cmp.Or(u.split(), u)
			}
		}
	}
	return nil
}

func (d *Info) unitAt(start int64) (*unit, error) {
	return d.units.Get(start, func() (*unit, error) {
		if d.isCompressed {
			var ahead sync.WaitGroup
			ahead.Go(func() { d.unpackAlongside(start) })
			defer ahead.Wait()
		}
		return d.readUnit(start, newBudget())
	})
}

// unpackAlongside unpacks the other sections while .debug_info is being unpacked up to a unit. They are in the
// order of the units, so the unit's part of each is about as far in.
func (d *Info) unpackAlongside(start int64) {
	share := float64(start) / float64(max(d.info.Size(), 1))
	for _, section := range []*io.SectionReader{d.abbrev, d.line, d.str, d.rnglists} {
		_, _ = section.ReadAt(make([]byte, 1), int64(share*float64(section.Size()))) // a failure shows when it is read
	}
}

// unitHolding returns the unit of the entry at a position of .debug_info.
func (d *Info) unitHolding(position int64) (*unit, error) {
	starts := d.unitStarts()
	i, _ := slices.BinarySearch(starts, position)
	if i == 0 {
		return nil, errors.New("a reference leads outside every unit")
	}
	return d.unitAt(starts[i-1])
}

func (d *Info) eachUnitStart(yield func(int64) bool) {
	c := cursor.At(d.info, 0)
	for range maxUnits {
		start := c.Offset()
		end, _ := readLength(c)
		if c.Err() != nil || !yield(start) {
			return
		}
		c.MoveTo(end)
	}
}

// readLength reads the length that starts a unit of any section, which also tells the size of its offsets.
func readLength(c *cursor.Cursor) (end int64, offsetSize int) {
	const wide, maxLength = 0xffffffff, 1 << 48
	length, offsetSize := uint64(c.U32()), 4
	if length == wide {
		length, offsetSize = c.U64(), 8
	}
	if length == 0 || length > maxLength {
		c.Fail(fmt.Errorf("a unit claims %d bytes", length))
	}
	return c.Offset() + int64(length), offsetSize
}

func (d *Info) readAranges() []span {
	const usualSetSize, worthReserving = 48, 1 << 16 // most units are one range
	spans := make([]span, 0, min(d.aranges.Size()/usualSetSize, worthReserving))
	c, work, wordSize := cursor.At(d.aranges, 0), newBudget(), d.file.WordSize
	for work.spend(c, keptCost) {
		start := c.Offset()
		end, offsetSize := readLength(c)
		c.Skip(2) // version
		owner := int64(c.Word(offsetSize))
		if addressSize, segmentSize := c.U8(), c.U8(); int(addressSize) != wordSize || segmentSize != 0 {
			break
		}
		c.Skip((start - c.Offset()) & int64(2*wordSize-1))
		for c.Offset() < end && work.spend(c, keptCost) {
			low, length := c.Word(wordSize), c.Word(wordSize)
			if r, ok := d.codeRange(low, low+length); ok && c.Err() == nil {
				spans = append(spans, span{r, owner})
			}
		}
		c.MoveTo(end)
	}
	return spans
}

// readUnlisted asks each unit for its own ranges. Clang writes no .debug_aranges unless told to.
func (d *Info) readUnlisted() []span {
	listed := map[int64]bool{}
	for _, s := range d.listed() {
		listed[s.owner] = true
	}
	var spans []span
	work := newBudget()
	for _, start := range d.unitStarts() {
		if listed[start] || *work < 0 {
			continue
		}
		if u, err := d.readUnit(start, work); err == nil {
			ranges, _ := u.rangesOf(&u.root, work)
			for _, r := range ranges {
				spans = append(spans, span{r, start})
			}
		}
	}
	return spans
}

// codeRange converts link-time addresses. Linkers point what they have discarded at 0, or at the last addresses.
func (d *Info) codeRange(low, high uint64) (elffile.Range, bool) {
	if d.file.Arch == backtrace.ARM {
		low, high = low&^1, high&^1 // assemblers leave the Thumb bit in
	}
	return elffile.Range{Start: d.file.OffsetOf(low), End: d.file.OffsetOf(high)}, low != 0 && low < high
}
