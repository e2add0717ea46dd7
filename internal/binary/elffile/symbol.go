package elffile

import (
	"debug/elf"
	"encoding/binary"
	"io"
	"iter"
	"math"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	symbolsPerRead   = 1024
	nameBytesPerRead = 64 << 10
	// maxNamePlaces bounds how many names may end in the one that is looked for.
	maxNamePlaces = 1 << 20
)

// SymbolTable is .symtab or .dynsym, left where it lies in the file.
type SymbolTable struct {
	file           *File
	entries, names *io.SectionReader
}

// Symbol is an entry of a symbol table. The table knows its name.
type Symbol struct {
	// Start has no Thumb bit.
	Start   backtrace.Offset
	Size    uint64
	nameAt  uint32
	Section elf.SectionIndex
	info    uint8
	// Thumb is set for an ARM32 function in Thumb mode.
	Thumb bool
}

// Type tells functions from variables and labels.
func (s Symbol) Type() elf.SymType { return elf.ST_TYPE(s.info) }

// Binding tells global symbols from weak and local ones.
func (s Symbol) Binding() elf.SymBind { return elf.ST_BIND(s.info) }

// IsFunction reports whether the symbol is a function, or the resolver of an indirect one.
func (s Symbol) IsFunction() bool { return s.Type() == elf.STT_FUNC || s.Type() == elf.STT_GNU_IFUNC }

// placed reports whether the symbol's value is an address in the image.
func (s Symbol) placed() bool {
	return s.Section != elf.SHN_UNDEF && (s.Section < elf.SHN_LORESERVE || s.Section == elf.SHN_XINDEX) &&
		s.Type() != elf.STT_TLS && s.Type() != elf.STT_SECTION
}

// Symtab returns the full symbol table, or nil if the file is stripped.
func (f *File) Symtab() *SymbolTable { return f.symbolSection(elf.SHT_SYMTAB) }

// Dynsym returns the table of imports and exports, or nil. It needs no section headers.
func (f *File) Dynsym() *SymbolTable {
	if table := f.symbolSection(elf.SHT_DYNSYM); table != nil {
		return table
	}
	if d := f.dynamic(); d != nil {
		return d.table(d.symbolCount())
	}
	return nil
}

func (f *File) symbolSection(kind elf.SectionType) *SymbolTable {
	sections, _ := f.sections()
	for _, s := range sections {
		if s.Type != kind || int64(s.link) >= int64(len(sections)) {
			continue
		}
		entries, err := s.Open()
		names, namesErr := sections[s.link].Open()
		if err == nil && namesErr == nil {
			return &SymbolTable{f, entries, names}
		}
	}
	return nil
}

func (f *File) symbolSize() int64 { return int64(2*f.WordSize + 8) }

// All yields the symbols that have a place in the image, as far as the table can be read.
func (t *SymbolTable) All() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		size := int(t.file.symbolSize())
		buffer := make([]byte, min(int64(size*symbolsPerRead), t.entries.Size()))
		for at := int64(0); at < t.entries.Size(); at += int64(len(buffer)) {
			n, _ := t.entries.ReadAt(buffer, at)
			for rest := buffer[:n]; len(rest) >= size; rest = rest[size:] {
				if s := t.decode(rest); s.placed() && !yield(s) {
					return
				}
			}
			if n < len(buffer) {
				return
			}
		}
	}
}

// Len returns the number of entries that the table claims.
func (t *SymbolTable) Len() int64 { return t.entries.Size() / t.file.symbolSize() }

// at returns the symbol with an index, placed or not.
func (t *SymbolTable) at(index uint32) (Symbol, bool) {
	entry := make([]byte, t.file.symbolSize())
	if n, _ := t.entries.ReadAt(entry, int64(index)*int64(len(entry))); n < len(entry) {
		return Symbol{}, false
	}
	return t.decode(entry), true
}

func (t *SymbolTable) decode(entry []byte) Symbol {
	le := binary.LittleEndian
	s := Symbol{nameAt: le.Uint32(entry)}
	if t.file.WordSize == 8 {
		s.info, s.Section = entry[4], elf.SectionIndex(le.Uint16(entry[6:]))
		s.Start, s.Size = t.file.OffsetOf(le.Uint64(entry[8:])), le.Uint64(entry[16:])
		return s
	}
	s.Start, s.Size = t.file.OffsetOf(uint64(le.Uint32(entry[4:]))), uint64(le.Uint32(entry[8:]))
	s.info, s.Section = entry[12], elf.SectionIndex(le.Uint16(entry[14:]))
	if s.Start&1 != 0 && s.IsFunction() && t.file.Arch == backtrace.ARM {
		s.Start, s.Thumb = s.Start-1, true
	}
	return s
}

// Name returns the name of a symbol of this table, or "" if it cannot be read.
func (t *SymbolTable) Name(s Symbol) string {
	return cursor.At(t.names, int64(s.nameAt)).CString(maxNameLength)
}

// Named returns the placed symbols that have a name. It searches the names as text, which is far cheaper than
// asking for each symbol's.
func (t *SymbolTable) Named(name string) []Symbol {
	if name == "" {
		return nil
	}
	places := map[int64]bool{}
	for at := range cursor.Search(t.names, 0, min(t.names.Size(), math.MaxUint32), nameBytesPerRead, name+"\x00") {
		if len(places) == maxNamePlaces {
			break
		}
		places[at] = true
	}
	if len(places) == 0 {
		return nil
	}
	var found []Symbol
	for s := range t.All() {
		if places[int64(s.nameAt)] {
			found = append(found, s)
		}
	}
	return found
}
