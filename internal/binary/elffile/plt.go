package elffile

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const maxPLTEntries = 1 << 18

// pltFormat is how linkers lay out an architecture's procedure linkage table.
type pltFormat struct {
	relocations         string
	words               int64 // in a relocation
	jumpSlot, irelative uint32
	layouts             []pltLayout
}

type pltLayout struct {
	section       string
	header, entry int64
}

func pltFormatOf(arch backtrace.Arch) pltFormat {
	intel := []pltLayout{{".plt", 16, 16}, {".plt.sec", 0, 16}}
	switch arch {
	case backtrace.X64:
		return pltFormat{".rela.plt", 3, uint32(elf.R_X86_64_JMP_SLOT), uint32(elf.R_X86_64_IRELATIVE), intel}
	case backtrace.X86:
		return pltFormat{".rel.plt", 2, uint32(elf.R_386_JMP_SLOT), uint32(elf.R_386_IRELATIVE), intel}
	case backtrace.ARM:
		return pltFormat{".rel.plt", 2, uint32(elf.R_ARM_JUMP_SLOT), uint32(elf.R_ARM_IRELATIVE), []pltLayout{{".plt", 20, 12}, {".plt", 32, 16}}}
	case backtrace.ARM64:
		return pltFormat{".rela.plt", 3, uint32(elf.R_AARCH64_JUMP_SLOT), uint32(elf.R_AARCH64_IRELATIVE), []pltLayout{{".plt", 32, 16}, {".plt", 32, 24}}}
	default:
		return pltFormat{}
	}
}

// PLTEntry returns the entry of the procedure linkage table that holds an offset, named for the function that
// it jumps to. It finds none unless the table has exactly the size of a known layout.
func (f *File) PLTEntry(offset backtrace.Offset) (Function, bool) {
	format := pltFormatOf(f.Arch)
	for _, layout := range format.layouts {
		plt := f.Section(layout.section)
		if plt == nil || offset < plt.Start+backtrace.Offset(layout.header) || uint64(offset-plt.Start) >= uint64(plt.Size) {
			continue
		}
		slots, table := f.pltSlots(format), f.Dynsym()
		index := (int64(offset-plt.Start) - layout.header) / layout.entry
		if table == nil || index < 0 || plt.Size != layout.header+int64(len(slots))*layout.entry {
			continue
		}
		if symbol, ok := table.at(slots[index].symbol); ok && symbol.nameAt != 0 {
			start := plt.Start + backtrace.Offset(layout.header+index*layout.entry)
			return Function{Name: table.Name(symbol), Range: Range{start, start + backtrace.Offset(layout.entry)}}, true
		}
	}
	return Function{}, false
}

type pltSlot struct {
	address uint64
	symbol  uint32
}

// pltSlots returns the pointers that the entries jump through. Their order is the entries', which the order of
// their relocations is not.
func (f *File) pltSlots(format pltFormat) []pltSlot {
	table := f.Contents(format.relocations)
	size := format.words * int64(f.WordSize)
	if table.Size()/size > maxPLTEntries {
		return nil
	}
	var slots []pltSlot
	c := cursor.At(table, 0)
	for i := range table.Size() / size {
		c.MoveTo(i * size)
		address, info := c.Word(f.WordSize), c.Word(f.WordSize)
		symbol, kind := elf.R_SYM64(info), elf.R_TYPE64(info)
		if f.WordSize == 4 {
			symbol, kind = elf.R_SYM32(uint32(info)), elf.R_TYPE32(uint32(info))
		}
		if kind != format.jumpSlot && kind != format.irelative {
			return nil
		}
		slots = append(slots, pltSlot{address, symbol})
	}
	slices.SortFunc(slots, func(a, b pltSlot) int { return cmp.Compare(a.address, b.address) })
	return slots
}
