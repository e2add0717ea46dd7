package symbols

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	"io"
	"strings"
	"sync"

	"github.com/ulikunitz/xz"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/dwarfinfo"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/memo"
)

const maxMiniDebugInfoSize = 128 << 20

// module holds the files of one module, each opened on first use. Any of them may be nil.
type module struct {
	image     *elffile.File
	debugFile func() *elffile.File
	// symtabFile is the file that has the full symbol table.
	symtabFile func() *elffile.File
	debugInfo  func() *dwarfinfo.Info
	functions  func() *functions

	symbols memo.Map[backtrace.Offset, []backtrace.Symbol]
	places  memo.Map[string, place]
}

type place struct {
	offset backtrace.Offset
	known  bool
}

func openModule(images backtrace.Images, of *backtrace.Module) *module {
	m := &module{image: openELF(images.Image(of).File)}
	m.debugFile = sync.OnceValue(func() *elffile.File {
		want := backtrace.Companion{Kind: backtrace.DebugFile, ID: of.ID}
		if m.image != nil {
			want = m.image.DebugFile()
			want.ID = cmp.Or(of.ID, want.ID)
		}
		if want.ID == "" && want.Name == "" {
			return nil
		}
		return openELF(images.Companion(of, want))
	})
	m.symtabFile = sync.OnceValue(func() *elffile.File {
		// An image that keeps a symbol table and no DWARF may have lost its local symbols too.
		if hasSymtab(m.image) && m.image.Section(".debug_info") != nil {
			return m.image
		}
		for _, file := range []*elffile.File{m.debugFile(), m.image} {
			if hasSymtab(file) {
				return file
			}
		}
		if mini := openMiniDebugInfo(m.image); hasSymtab(mini) {
			return mini
		}
		return nil
	})
	m.debugInfo = sync.OnceValue(func() *dwarfinfo.Info {
		companion := func(want backtrace.Companion) *elffile.File { return openELF(images.Companion(of, want)) }
		if info := dwarfinfo.Open(m.image, companion); info != nil {
			return info
		}
		return dwarfinfo.Open(m.debugFile(), companion)
	})
	m.functions = sync.OnceValue(func() *functions { return loadFunctions(m.symtabFile(), m.image, maxSymbols) })
	return m
}

func hasSymtab(file *elffile.File) bool { return file != nil && file.Symtab() != nil }

func openELF(r io.ReaderAt) *elffile.File {
	if r == nil {
		return nil
	}
	file, _ := elffile.Open(r) // a file that is not ELF has no names to give
	return file
}

// openMiniDebugInfo unpacks .gnu_debugdata: an ELF file with the function symbols that .dynsym lacks.
func openMiniDebugInfo(image *elffile.File) *elffile.File {
	if image == nil || image.Section(".gnu_debugdata") == nil {
		return nil
	}
	packed := image.Contents(".gnu_debugdata")
	stream, err := xz.NewReader(bufio.NewReader(io.NewSectionReader(packed, 0, packed.Size())))
	if err != nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(stream, maxMiniDebugInfoSize))
	if err != nil {
		return nil
	}
	return openELF(bytes.NewReader(data))
}

func (m *module) named(name string) place {
	if m.image != nil {
		if offset, ok := m.image.Export(name); ok {
			return place{offset, true}
		}
	}
	if strings.Contains(name, "::") {
		return m.functions().demangledAs(name)
	}
	file := m.symtabFile()
	if file == nil {
		return place{}
	}
	var found place
	ambiguous := false
	for _, symbol := range file.Symtab().Named(name) {
		if symbol.Binding() != elf.STB_LOCAL {
			return place{symbol.Start, true}
		}
		ambiguous = ambiguous || found.known && found.offset != symbol.Start
		found = place{symbol.Start, true}
	}
	if ambiguous {
		return place{}
	}
	return found
}
