package elffile

import (
	"debug/elf"
	"io"
	"sort"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	relocationSize = 24
	// maxRelocations bounds a table, of which a search reads only a few entries.
	maxRelocations = 1 << 30
)

// RelativeRelocations returns that part of the table with addends, as the dynamic segment places it.
func (f *File) RelativeRelocations() *io.SectionReader {
	values := f.dynamicEntries()
	return io.NewSectionReader(f.Loaded(), capped(uint64(f.OffsetOf(values[elf.DT_RELA]))), int64(min(values[elf.DT_RELACOUNT], maxRelocations))*relocationSize)
}

// Addend returns the link-time address that a table of relocations has the loader store at an offset, or 0.
// Linkers put the relative ones first, and in order. A table without addends leaves the address in its place.
func (f *File) Addend(table *io.SectionReader, offset backtrace.Offset) uint64 {
	wanted := uint64(f.LinkBase) + uint64(offset)
	entry := func(i int) (place uint64, isRelative bool, addend uint64) {
		c := cursor.At(table, int64(i)*relocationSize)
		place, info := c.U64(), c.U64()
		return place, info == relativeKinds[f.Arch] && info != 0, c.U64()
	}
	place, isRelative, addend := entry(sort.Search(int(min(table.Size()/relocationSize, maxRelocations)), func(i int) bool {
		place, isRelative, _ := entry(i)
		return !isRelative || place >= wanted
	}))
	if !isRelative || place != wanted {
		return 0
	}
	return addend
}

var relativeKinds = map[backtrace.Arch]uint64{
	backtrace.X64: uint64(elf.R_X86_64_RELATIVE), backtrace.ARM64: uint64(elf.R_AARCH64_RELATIVE),
	backtrace.RISCV64: uint64(elf.R_RISCV_RELATIVE), backtrace.LoongArch64: uint64(elf.R_LARCH_RELATIVE),
}
