package elffile

import (
	"debug/elf"
	"io"
	"math"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	maxDynamicEntries = 4096
	maxHashChain      = 4096
	maxHashBuckets    = 1 << 22
)

// dynamic is what the dynamic segment says of the exports. An absent table is at 0.
type dynamic struct {
	file                          *File
	symbols, names, hash, gnuHash int64
	namesSize, soname             int64
}

func (f *File) dynamicEntries() map[elf.DynTag]uint64 {
	segment, _ := f.Segment(elf.PT_DYNAMIC) // without one there is nothing to read
	values := map[elf.DynTag]uint64{}
	c := cursor.At(f.contents(segment), 0)
	for range maxDynamicEntries {
		tag, value := elf.DynTag(c.Word(f.WordSize)), c.Word(f.WordSize)
		if tag == elf.DT_NULL || c.Err() != nil {
			break
		}
		values[tag] = value
	}
	return values
}

func (f *File) readDynamic() *dynamic {
	values := f.dynamicEntries()
	for _, base := range f.possibleBases(values) {
		place := func(tag elf.DynTag) int64 {
			if values[tag] == 0 {
				return 0
			}
			return capped(values[tag] - base)
		}
		d := &dynamic{
			file: f, symbols: place(elf.DT_SYMTAB), names: place(elf.DT_STRTAB),
			hash: place(elf.DT_HASH), gnuHash: place(elf.DT_GNU_HASH),
			namesSize: capped(values[elf.DT_STRSZ]), soname: capped(values[elf.DT_SONAME]),
		}
		if d.symbols != 0 && d.names != 0 && d.plausible() {
			return d
		}
	}
	return nil
}

// possibleBases returns the addresses that the dynamic entries may count from. glibc's loader adds the load
// address to them in place, and a reader of the dump's pages is not told it. It is a whole number of pages,
// and linkers put the first table within a page of a segment's start.
func (f *File) possibleBases(values map[elf.DynTag]uint64) []uint64 {
	first := uint64(math.MaxUint64)
	for _, tag := range []elf.DynTag{elf.DT_SYMTAB, elf.DT_STRTAB, elf.DT_HASH, elf.DT_GNU_HASH} {
		if values[tag] != 0 {
			first = min(first, values[tag])
		}
	}
	bases := []uint64{uint64(f.LinkBase)}
	for _, s := range f.Loads {
		bases = append(bases, (first-uint64(s.Start))&^(SmallestPage-1))
	}
	return bases
}

// plausible checks that the symbols start with the null symbol, and the names with an empty and a real one.
func (d *dynamic) plausible() bool {
	c := cursor.At(d.file.Loaded(), d.symbols)
	null := !slices.ContainsFunc(c.Bytes(int(d.file.symbolSize())), func(b byte) bool { return b != 0 })
	c.MoveTo(d.names)
	return null && c.U8() == 0 && c.U8() != 0
}

func (d *dynamic) table(count int64) *SymbolTable {
	image := d.file.Loaded()
	return &SymbolTable{
		file:    d.file,
		entries: io.NewSectionReader(image, d.symbols, count*d.file.symbolSize()),
		names:   io.NewSectionReader(image, d.names, d.namesSize),
	}
}

// SONAME returns the name that a library gives itself, or "".
func (f *File) SONAME() string {
	d := f.dynamic()
	if d == nil || d.soname == 0 {
		return ""
	}
	return cursor.At(f.Loaded(), d.names+d.soname).CString(maxNameLength)
}

// Export returns where an exported function or variable starts, without a Thumb bit. It reads a few records
// of the dynamic segment's hash table, and needs no section headers.
func (f *File) Export(name string) (backtrace.Offset, bool) {
	d := f.dynamic()
	if d == nil {
		return 0, false
	}
	table := d.table(math.MaxUint32)
	for _, index := range d.candidates(name) {
		if s, ok := table.at(index); ok && s.placed() && table.Name(s) == name {
			return s.Start, true
		}
	}
	return 0, false
}
