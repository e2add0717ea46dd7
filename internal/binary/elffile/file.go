// Package elffile reads little-endian ELF programs and libraries, a record at a time. Unlike debug/elf it
// needs only the parts that it is asked about, so it also reads an image of which a dump holds a few pages.
//
// A backtrace.Offset is a link-time address minus File.LinkBase. A File is safe for concurrent use.
package elffile

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	maxSegments   = 1024
	maxNameLength = 64 << 10
)

// SmallestPage is the least that any of the processors maps.
const SmallestPage = 4096

// ErrNotELF is the failure to open something that does not start as an ELF file does.
var ErrNotELF = errors.New("not an ELF file")

// File is an ELF image.
type File struct {
	// Arch is empty for a machine that backtrace does not know.
	Arch backtrace.Arch
	Type elf.Type
	// WordSize is 4 or 8.
	WordSize int
	// Entry is the entry point, with its Thumb bit, or 0.
	Entry backtrace.Offset
	// LinkBase is the link-time address of the file's first byte.
	LinkBase backtrace.Address
	Segments []Segment
	// Loads are those of the Segments that a loader maps.
	Loads []Segment

	source       io.ReaderAt
	loaded       bool // source is laid out by Offset
	sectionTable sectionTable
	sections     func() ([]*Section, error)
	dynamic      func() *dynamic
}

// Segment is a program header.
type Segment struct {
	Type  elf.ProgType
	Flags elf.ProgFlag
	// Start is where the segment is loaded.
	Start                       backtrace.Offset
	FileOffset                  int64
	FileSize, MemorySize, Align int64
}

// Open reads the header and the program headers of the file that r shows.
func Open(r io.ReaderAt) (*File, error) {
	f := &File{source: r}
	f.sections = sync.OnceValues(f.readSections)
	f.dynamic = sync.OnceValue(f.readDynamic)

	c := cursor.At(r, 0)
	ident := c.Bytes(elf.EI_NIDENT)
	if ident == nil || string(ident[:len(elf.ELFMAG)]) != elf.ELFMAG {
		return nil, ErrNotELF
	}
	switch class := elf.Class(ident[elf.EI_CLASS]); {
	case elf.Data(ident[elf.EI_DATA]) != elf.ELFDATA2LSB:
		return nil, errors.New("the ELF file is not little-endian")
	case class == elf.ELFCLASS32:
		f.WordSize = 4
	case class == elf.ELFCLASS64:
		f.WordSize = 8
	default:
		return nil, fmt.Errorf("unknown ELF class %d", class)
	}
	f.Type = elf.Type(c.U16())
	if arch := arches[elf.Machine(c.U16())]; arch.WordSize() == f.WordSize {
		f.Arch = arch
	}
	c.Skip(4) // version
	entry := c.Word(f.WordSize)
	segmentsAt := f.size(c)
	f.sectionTable.offset = f.size(c)
	c.Skip(6) // flags, header size
	segmentSize, segmentCount := int64(c.U16()), int64(c.U16())
	f.sectionTable.entrySize, f.sectionTable.count, f.sectionTable.names = int64(c.U16()), int64(c.U16()), uint32(c.U16())
	if c.Err() != nil {
		return nil, fmt.Errorf("ELF header: %w", c.Err())
	}
	if err := f.readSegments(c, segmentsAt, segmentSize, segmentCount); err != nil {
		return nil, fmt.Errorf("ELF program headers: %w", err)
	}
	if entry != 0 {
		f.Entry = f.OffsetOf(entry)
	}
	return f, nil
}

// OpenLoaded is Open for an image as it lies in memory, where r starts at the module's base. It has no sections.
func OpenLoaded(r io.ReaderAt) (*File, error) {
	f, err := Open(r)
	if err == nil {
		f.loaded, f.sectionTable = true, sectionTable{}
	}
	return f, err
}

var arches = map[elf.Machine]backtrace.Arch{
	elf.EM_X86_64: backtrace.X64, elf.EM_386: backtrace.X86, elf.EM_ARM: backtrace.ARM, elf.EM_AARCH64: backtrace.ARM64,
	elf.EM_RISCV: backtrace.RISCV64, elf.EM_LOONGARCH: backtrace.LoongArch64,
}

// size reads a size or a file offset. It is capped beyond any real file, so that sums cannot overflow.
func (f *File) size(c *cursor.Cursor) int64 { return capped(c.Word(f.WordSize)) }

func capped(size uint64) int64 { return int64(min(size, math.MaxInt64/8)) }

func (f *File) readSegments(c *cursor.Cursor, at, entrySize, count int64) error {
	if count > maxSegments {
		return fmt.Errorf("%d segments are more than the limit of %d", count, maxSegments)
	}
	if count > 0 && entrySize < int64(6*f.WordSize+8) {
		return fmt.Errorf("an entry of %d bytes is too small", entrySize)
	}
	for i := range count {
		c.MoveTo(at + i*entrySize)
		s := Segment{Type: elf.ProgType(c.U32())}
		if f.WordSize == 8 {
			s.Flags = elf.ProgFlag(c.U32())
		}
		s.FileOffset = f.size(c)
		s.Start = backtrace.Offset(c.Word(f.WordSize))
		c.Skip(int64(f.WordSize)) // physical address
		s.FileSize, s.MemorySize = f.size(c), f.size(c)
		if f.WordSize == 4 {
			s.Flags = elf.ProgFlag(c.U32())
		}
		s.Align = f.size(c)
		if c.Err() != nil {
			return c.Err()
		}
		f.Segments = append(f.Segments, s)
	}
	if first, ok := f.Segment(elf.PT_LOAD); ok {
		f.LinkBase = backtrace.Address(first.Start).Add(-first.FileOffset)
	}
	for i := range f.Segments {
		f.Segments[i].Start -= backtrace.Offset(f.LinkBase)
	}
	f.Loads = slices.DeleteFunc(slices.Clone(f.Segments), func(s Segment) bool { return s.Type != elf.PT_LOAD })
	return nil
}

// SectionHeadersEnd returns the position in the file after the section headers, or 0 if it has none.
func (f *File) SectionHeadersEnd() int64 {
	if f.sectionTable.offset == 0 {
		return 0
	}
	return f.sectionTable.offset + f.sectionTable.count*f.sectionTable.entrySize
}

// OffsetOf converts a link-time address.
func (f *File) OffsetOf(address uint64) backtrace.Offset {
	return backtrace.Offset(address - uint64(f.LinkBase))
}

// Segment returns the first segment of a type.
func (f *File) Segment(kind elf.ProgType) (Segment, bool) {
	for _, s := range f.Segments {
		if s.Type == kind {
			return s, true
		}
	}
	return Segment{}, false
}

// SegmentAt returns the PT_LOAD segment that holds an offset.
func (f *File) SegmentAt(offset backtrace.Offset) (Segment, bool) {
	for _, s := range f.Loads {
		if offset >= s.Start && uint64(offset-s.Start) < uint64(s.MemorySize) {
			return s, true
		}
	}
	return Segment{}, false
}

// Loaded shows the image as the loader lays it out: positions are values of backtrace.Offset. A read stops
// where the file's part of a segment ends.
func (f *File) Loaded() io.ReaderAt { return loadedView{f} }

type loadedView struct{ file *File }

func (v loadedView) ReadAt(p []byte, offset int64) (int, error) {
	s, ok := v.file.SegmentAt(backtrace.Offset(offset))
	if !ok {
		return 0, io.EOF
	}
	return v.file.contents(s).ReadAt(p, offset-int64(s.Start))
}

func (f *File) contents(s Segment) *io.SectionReader {
	if f.loaded {
		return io.NewSectionReader(f.source, capped(uint64(s.Start)), s.FileSize)
	}
	return io.NewSectionReader(f.source, s.FileOffset, s.FileSize)
}
