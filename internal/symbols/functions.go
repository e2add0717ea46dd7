package symbols

import (
	"cmp"
	"debug/elf"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/cxxname"
	"github.com/stackstitch/stackstitch/internal/machine/elffile"
)

const (
	maxSymbols = 1 << 22
	// maxAliases bounds the names that are read for one address. Identical-code folding makes thousands.
	maxAliases = 1 << 12
)

// functions holds the code symbols of a module. A report asks about few addresses, so they are not sorted.
type functions struct {
	symbols []tableSymbol
	code    []elffile.Range
	// complete is set when local functions have symbols too, so that no function hides between two symbols.
	complete bool
}

type tableSymbol struct {
	elffile.Symbol
	table *elffile.SymbolTable
}

func (s tableSymbol) end() backtrace.Offset { return s.Start + backtrace.Offset(s.Size) }

func loadFunctions(symtabFile, image *elffile.File) *functions {
	f := new(functions)
	if symtabFile != nil {
		f.code = symtabFile.Code()
		f.add(symtabFile.Symtab())
	}
	// MiniDebugInfo leaves out what is exported.
	if image != nil && image != symtabFile {
		f.add(image.Dynsym())
	}
	return f
}

func (f *functions) add(table *elffile.SymbolTable) {
	if table == nil {
		return
	}
	const worthReserving = 1 << 16 // a damaged table may claim any length
	f.symbols = slices.Grow(f.symbols, int(min(table.Len(), worthReserving)))
	for s := range table.All() {
		if len(f.symbols) == maxSymbols {
			f.complete = false
			return
		}
		// Assembly may give a function a size and no type. Labels and mapping symbols have neither.
		if s.IsFunction() || s.Type() == elf.STT_NOTYPE && s.Size > 0 && f.sectionOf(s.Start).End != 0 {
			f.symbols = append(f.symbols, tableSymbol{s, table})
			f.complete = f.complete || s.Binding() == elf.STB_LOCAL
		}
	}
}

func (f *functions) sectionOf(offset backtrace.Offset) elffile.Range {
	for _, section := range f.code {
		if section.Start <= offset && offset < section.End {
			return section
		}
	}
	return elffile.Range{}
}

// at returns the function that covers an offset. Where the linker folded several C++ functions into one,
// described is the one whose lines the debug information gives.
func (f *functions) at(offset backtrace.Offset, described string) (elffile.Function, bool) {
	// gap is the stretch around the offset in which no symbol starts or ends.
	gap := f.sectionOf(offset)
	var covering *tableSymbol
	for i := range f.symbols {
		switch s := &f.symbols[i]; {
		case s.Start > offset:
			gap.End = min(gap.End, s.Start)
		case s.end() <= offset:
			gap.Start = max(gap.Start, s.Start, s.end())
		case covering == nil || s.Start > covering.Start || s.Start == covering.Start && s.Size < covering.Size:
			covering = s
		}
	}

	var size uint64
	bounds := gap // which a symbol without a size may fill
	if covering != nil {
		size, bounds = covering.Size, elffile.Range{Start: covering.Start, End: covering.end()}
	} else if !f.complete || gap.End == 0 {
		return elffile.Function{}, false
	}
	var aliases []alias
	for _, s := range f.symbols {
		if s.Start != bounds.Start || s.Size != size || len(aliases) == maxAliases {
			continue
		}
		if name := s.table.Name(s.Symbol); name == described && isMangled(name) {
			return elffile.Function{Name: name, Range: bounds}, true
		} else if name != "" {
			aliases = append(aliases, alias{name, s.Binding()})
		}
	}
	if aliases == nil {
		return elffile.Function{}, false
	}
	return elffile.Function{Name: slices.MinFunc(aliases, compareAliases).name, Range: bounds}, true
}

// demangledAs finds the one C++ function that has a qualified name. An overloaded name is not found.
func (f *functions) demangledAs(qualified string) place {
	unqualified, _, _ := strings.Cut(qualified[strings.LastIndex(qualified, "::")+2:], "<")
	var found place
	for _, s := range f.symbols {
		name := s.table.Name(s.Symbol)
		if !isMangled(name) || !strings.Contains(name, unqualified) {
			continue
		}
		if function, _ := cxxname.Demangle(name); function == qualified {
			if found.known && found.offset != s.Start {
				return place{}
			}
			found = place{s.Start, true}
		}
	}
	return found
}

type alias struct {
	name    string
	binding elf.SymBind
}

// compareAliases puts first the name that a programmer would have called.
func compareAliases(a, b alias) int {
	return cmp.Or(slices.Compare(a.demerits(), b.demerits()), cmp.Compare(a.name, b.name))
}

func (a alias) demerits() []int {
	count := func(fault bool) int {
		if fault {
			return 1
		}
		return 0
	}
	name, version, versioned := strings.Cut(a.name, "@")
	return []int{
		count(a.binding == elf.STB_LOCAL),
		count(versioned && !strings.HasPrefix(version, "@")), // kept only for old programs
		len(name) - len(strings.TrimLeft(name, "_")),
		count(a.binding == elf.STB_WEAK),
		len(name),
	}
}
