package audit

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/dwarfcfi"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/cpu/disasm"
)

// uncovered returns the code that none of the entries, which ascend, covers. It is cut at each function symbol.
func (e *elfImage) uncovered(entries, refused []*dwarfcfi.Entry) []uncovered {
	var found []uncovered
	note := func(start, end backtrace.Offset) {
		for start < end {
			cut := end
			if next, _ := slices.BinarySearch(e.starts, start+1); next < len(e.starts) {
				cut = min(end, e.starts[next])
			}
			if first := e.pastFiller(start, cut); first < cut {
				found = append(found, uncovered{span{first, cut, e.name(first)}, e.sectionAt(first), entryAt(refused, first) != nil})
			}
			start = cut
		}
	}
	code := slices.Clone(e.Code())
	slices.SortFunc(code, func(a, b elffile.Range) int { return cmp.Compare(a.Start, b.Start) })
	var done backtrace.Offset
	for _, part := range code {
		done = max(done, part.Start)
		for ; len(entries) > 0 && entries[0].Start < part.End; entries = entries[1:] {
			note(done, entries[0].Start)
			done = max(done, entries[0].End)
		}
		note(done, part.End)
		done = max(done, part.End)
	}
	return found
}

// pastFiller returns where the first thing from start on lies that is not put there for alignment.
func (e *elfImage) pastFiller(start, end backtrace.Offset) backtrace.Offset {
	const lldARMFiller = 0xd4
	var first [1]byte
	for start < end && e.Read(backtrace.Address(start), first[:]) > 0 {
		in, err := disasm.At(e.Arch, e, e.Arch.EntryPC(backtrace.Address(start), e.Arch == backtrace.ARM))
		x86 := e.Arch.LR() == backtrace.NoRegister
		switch {
		case x86 && first[0] == 0, e.Arch == backtrace.ARM && end-start < 4 && (first[0] == 0 || first[0] == lldARMFiller):
			start++
		case err != nil:
			return start
		case in.Padding || in.Flow == disasm.Traps:
			start = backtrace.Offset(in.End())
		case x86 && in.Flow == disasm.Jumps && in.Target == backtrace.Address(end):
			return end // The assembler jumps over long padding.
		default:
			return start
		}
	}
	return end
}

func (e *elfImage) sectionAt(at backtrace.Offset) string {
	sections, _ := e.Sections()
	for _, s := range sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 && at >= s.Start && at-s.Start < backtrace.Offset(s.Size) {
			return s.Name
		}
	}
	return ""
}
