package elffile

import (
	"debug/elf"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	maxSections          = 1 << 17
	maxSectionNameLength = 1 << 10
)

// sectionTable is what the file's header says of the section headers.
type sectionTable struct {
	offset, entrySize, count int64
	names                    uint32
}

// Section is a section header.
type Section struct {
	// Name is spelled .debug_info for a .zdebug_info too.
	Name  string
	Type  elf.SectionType
	Flags elf.SectionFlag
	// Start is where the section is loaded, if it has SHF_ALLOC.
	Start backtrace.Offset
	// Size is as stored, so compressed for a compressed section.
	Size int64

	file          *File
	fileOffset    int64
	nameAt, link  uint32
	gnuCompressed bool

	once     sync.Once
	contents *io.SectionReader
	err      error
}

// Sections returns all the section headers. An image without a section table has none, and no error.
func (f *File) Sections() ([]*Section, error) { return f.sections() }

// Section returns the first section of this name that has contents, or nil.
func (f *File) Section(name string) *Section {
	sections, _ := f.sections()
	for _, s := range sections {
		if s.Name == name && s.Type != elf.SHT_NOBITS {
			return s
		}
	}
	return nil
}

// Contents opens a section by its name. One that is absent, or cannot be opened, is empty.
func (f *File) Contents(name string) *io.SectionReader {
	if s := f.Section(name); s != nil {
		if contents, err := s.Open(); err == nil {
			return contents
		}
	}
	return io.NewSectionReader(f.source, 0, 0)
}

// Open returns the section's contents, to be read with ReadAt. Nothing is read ahead of need: a compressed
// section is unpacked as far as the furthest read, and that much is kept.
func (s *Section) Open() (*io.SectionReader, error) {
	s.once.Do(func() {
		s.contents = io.NewSectionReader(s.file.source, s.fileOffset, s.Size)
		switch {
		case s.Type == elf.SHT_NOBITS:
			s.contents, s.err = nil, fmt.Errorf("section %s has no contents in this file", s.Name)
		case s.gnuCompressed || s.Flags&elf.SHF_COMPRESSED != 0:
			s.contents, s.err = s.inflated(s.contents)
		}
	})
	return s.contents, s.err
}

func (f *File) readSections() ([]*Section, error) {
	table := f.sectionTable
	if table.offset == 0 {
		return nil, nil
	}
	if table.entrySize < int64(6*f.WordSize+16) {
		return nil, fmt.Errorf("ELF section headers: an entry of %d bytes is too small", table.entrySize)
	}
	c := cursor.At(f.source, table.offset)
	// Numbers that do not fit the file's header are in the first section's.
	sections := []*Section{f.readSection(c)}
	if table.count == 0 {
		table.count = sections[0].Size
	}
	if table.names == uint32(elf.SHN_XINDEX) {
		table.names = sections[0].link
	}
	if table.count > maxSections {
		return nil, fmt.Errorf("%d ELF sections are more than the limit of %d", table.count, maxSections)
	}
	for i := int64(1); i < table.count && c.Err() == nil; i++ {
		c.MoveTo(table.offset + i*table.entrySize)
		sections = append(sections, f.readSection(c))
	}
	if c.Err() != nil {
		return nil, fmt.Errorf("ELF section headers: %w", c.Err())
	}
	if int64(table.names) >= int64(len(sections)) {
		return nil, fmt.Errorf("ELF section names are in section %d, which does not exist", table.names)
	}
	stored := sections[table.names]
	names := cursor.At(io.NewSectionReader(f.source, stored.fileOffset, stored.Size), 0)
	names.Bytes(int(min(stored.Size, maxSectionNameLength))) // one read for all the names of most files
	for _, s := range sections {
		names.MoveTo(int64(s.nameAt))
		s.Name = names.CString(maxSectionNameLength)
		if rest, ok := strings.CutPrefix(s.Name, ".zdebug_"); ok {
			s.Name, s.gnuCompressed = ".debug_"+rest, true
		}
	}
	return sections, nil
}

func (f *File) readSection(c *cursor.Cursor) *Section {
	s := &Section{file: f}
	s.nameAt, s.Type = c.U32(), elf.SectionType(c.U32())
	s.Flags = elf.SectionFlag(c.Word(f.WordSize))
	s.Start = f.OffsetOf(c.Word(f.WordSize))
	s.fileOffset, s.Size, s.link = f.size(c), f.size(c), c.U32()
	return s
}

// Range is the offsets from Start up to, and without, End.
type Range struct{ Start, End backtrace.Offset }

// Code returns the executable sections, or the executable segments of an image that has no section table.
func (f *File) Code() []Range {
	var code []Range
	sections, _ := f.sections()
	for _, s := range sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Size > 0 {
			code = append(code, Range{s.Start, s.Start + backtrace.Offset(s.Size)})
		}
	}
	if code != nil {
		return code
	}
	for _, s := range f.Loads {
		if s.Flags&elf.PF_X != 0 {
			code = append(code, Range{s.Start, s.Start + backtrace.Offset(s.FileSize)})
		}
	}
	return code
}
