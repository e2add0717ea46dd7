package elffile

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
)

// Function is a function symbol.
type Function struct {
	// Name is as in the table, so mangled.
	Name string
	// End equals Start where the symbol has no size.
	Range
	Thumb bool
}

// Functions returns all the function symbols of .symtab, or else of .dynsym, ascending. Aliases are all there.
func (f *File) Functions() []Function {
	table := f.Symtab()
	if table == nil {
		table = f.Dynsym()
	}
	if table == nil {
		return nil
	}
	var functions []Function
	for s := range table.All() {
		if s.IsFunction() {
			functions = append(functions, Function{table.Name(s), Range{s.Start, s.Start + backtrace.Offset(s.Size)}, s.Thumb})
		}
	}
	slices.SortStableFunc(functions, func(a, b Function) int { return cmp.Compare(a.Start, b.Start) })
	return functions
}

// Content is what an ARM mapping symbol says of the bytes from there on.
type Content byte

// The contents, by the letter after the dollar sign.
const (
	ARMCode   Content = 'a'
	ThumbCode Content = 't'
	ARM64Code Content = 'x'
	Data      Content = 'd'
)

// MappingSymbol marks where the content of a section changes.
type MappingSymbol struct {
	Start   backtrace.Offset
	Content Content
}

// MappingSymbols returns the mapping symbols of loaded sections, ascending. A stripped file has none.
func (f *File) MappingSymbols() []MappingSymbol {
	table := f.Symtab()
	if table == nil || f.Arch != backtrace.ARM && f.Arch != backtrace.ARM64 {
		return nil
	}
	sections, _ := f.sections()
	var marks []MappingSymbol
	for s := range table.All() {
		if s.Type() != elf.STT_NOTYPE || int(s.Section) >= len(sections) || sections[s.Section].Flags&elf.SHF_ALLOC == 0 {
			continue
		}
		name := table.Name(s)
		if len(name) < 2 || name[0] != '$' || len(name) > 2 && name[2] != '.' {
			continue
		}
		if content := Content(name[1]); slices.Contains([]Content{ARMCode, ThumbCode, ARM64Code, Data}, content) {
			marks = append(marks, MappingSymbol{s.Start, content})
		}
	}
	slices.SortStableFunc(marks, func(a, b MappingSymbol) int { return cmp.Compare(a.Start, b.Start) })
	return marks
}
