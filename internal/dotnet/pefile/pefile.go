// Package pefile reads the PE container of a .NET assembly, from a file or from a process's memory.
// Only the headers are read at first, so an image of which parts are missing is still of use.
package pefile

import (
	"errors"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

// ErrNotPE is the failure to open what does not begin as a PE file does.
var ErrNotPE = errors.New("not a PE file")

const (
	dosMagic      = 0x5a4d
	peMagic       = 0x4550
	pe32Magic     = 0x10b
	pe32PlusMagic = 0x20b

	sectionWritable = 0x80000000

	// maxSections is the limit of the Windows loader.
	maxSections = 96
)

// Indexes of the data directories.
const (
	exportDirectory = 0
	debugDirectory  = 6
	cliDirectory    = 14
	directoryCount  = 16
)

// RVA is an address relative to the base of an image laid out in memory.
type RVA uint32

// Range is a run of bytes in an image. A zero Size means that the thing is absent.
type Range struct {
	RVA  RVA
	Size uint32
}

// ReadRange reads an RVA followed by a size.
func ReadRange(c *cursor.Cursor) Range { return Range{RVA(c.U32()), c.U32()} }

// Contains reports whether rva lies in the range.
func (r Range) Contains(rva RVA) bool { return rva >= r.RVA && uint32(rva-r.RVA) < r.Size }

// Section is an entry of the section table.
type Section struct {
	RVA         RVA
	VirtualSize uint32
	Offset      int64 // in the file
	FileSize    uint32
	Writable    bool
}

// File is an open image. It is safe for concurrent use, and is an io.ReaderAt whose offsets are RVAs.
type File struct {
	// Arch and OS are what the machine field says; both are empty if it is unknown. An assembly of IL alone
	// claims x86 and Windows wherever it runs.
	Arch        backtrace.Arch
	OS          OS
	Timestamp   uint32
	ImageSize   uint32
	Sections    []Section
	Directories [directoryCount]Range

	source     io.ReaderAt
	mapped     bool
	headerSize uint32
}

// Open reads the headers of an image laid out as a file.
func Open(r io.ReaderAt) (*File, error) { return open(r, false) }

// OpenMapped reads the headers of an image laid out by RVA. Offset 0 of r is the image's base.
func OpenMapped(r io.ReaderAt) (*File, error) { return open(r, true) }

// atHeader returns a cursor after the PE signature. A file that ends before it may be one that is cut short.
func atHeader(r io.ReaderAt) (c *cursor.Cursor, mayBePE bool) {
	if c = cursor.At(r, 0); c.U16() != dosMagic {
		return c, false
	}
	c.MoveTo(0x3c)
	c.MoveTo(int64(c.U32()))
	return c, c.U32() == peMagic || c.Err() != nil
}

// Is reports whether r has both signatures of a PE file.
func Is(r io.ReaderAt) bool {
	c, mayBePE := atHeader(r)
	return mayBePE && c.Err() == nil
}

// ReadID returns an image's ID, or "". It reads no other field, so it serves where the headers are damaged.
func ReadID(r io.ReaderAt) string {
	c, mayBePE := atHeader(r)
	var f File
	c.Skip(4)
	f.Timestamp = c.U32()
	c.Skip(68)
	if f.ImageSize = c.U32(); !mayBePE || c.Err() != nil {
		return ""
	}
	return f.ID()
}

func open(r io.ReaderAt, mapped bool) (*File, error) {
	c, mayBePE := atHeader(r)
	if !mayBePE {
		return nil, ErrNotPE
	}
	f := &File{source: r, mapped: mapped}
	f.Arch, f.OS = target(c.U16())
	sections := int(c.U16())
	f.Timestamp = c.U32()
	c.Skip(8)
	optionalSize := int64(c.U16())
	c.Skip(2)
	sectionTable := c.Offset() + optionalSize
	f.readOptionalHeader(c)
	c.MoveTo(sectionTable)
	f.readSections(c, sections)
	return cursor.Result(c, "PE headers", f)
}

func (f *File) readOptionalHeader(c *cursor.Cursor) {
	start := c.Offset()
	var countAt int64
	switch magic := c.U16(); magic {
	case pe32Magic:
		countAt = 92
	case pe32PlusMagic:
		countAt = 108
	default:
		c.Fail(fmt.Errorf("unknown kind of optional header %#x", magic))
	}
	c.MoveTo(start + 56)
	f.ImageSize, f.headerSize = c.U32(), c.U32()
	c.MoveTo(start + countAt)
	for i := range min(c.U32(), directoryCount) {
		f.Directories[i] = ReadRange(c)
	}
}

func (f *File) readSections(c *cursor.Cursor, count int) {
	for range cursor.AtMost(c, count, maxSections, "the number of sections") {
		var s Section
		c.Skip(8) // name
		s.VirtualSize, s.RVA, s.FileSize, s.Offset = c.U32(), RVA(c.U32()), c.U32(), int64(c.U32())
		c.Skip(12)
		s.Writable = c.U32()&sectionWritable != 0
		f.Sections = append(f.Sections, s)
	}
}

// ID returns the key under which symbol servers keep the file.
func (f *File) ID() string { return fmt.Sprintf("%08X%x", f.Timestamp, f.ImageSize) }

// ReadAt reads the bytes at an RVA. In a file, a read ends with its section.
func (f *File) ReadAt(p []byte, rva int64) (int, error) {
	if f.mapped {
		return io.NewSectionReader(f.source, 0, int64(f.ImageSize)).ReadAt(p, rva)
	}
	offset, left := f.locate(rva)
	if left == 0 {
		return 0, fmt.Errorf("RVA %#x is in no section of the file", rva)
	}
	return io.NewSectionReader(f.source, offset, left).ReadAt(p, 0)
}

// locate returns the file offset of an RVA and how many bytes of its section follow there.
func (f *File) locate(rva int64) (offset, left int64) {
	for i := range f.Sections {
		s := &f.Sections[i]
		if into := rva - int64(s.RVA); into >= 0 && into < int64(s.FileSize) {
			return s.Offset + into, int64(s.FileSize) - into
		}
	}
	if rva >= 0 && rva < int64(f.headerSize) {
		return rva, int64(f.headerSize) - rva
	}
	return 0, 0
}

// At returns a cursor at rva. Its offsets are RVAs.
func (f *File) At(rva RVA) *cursor.Cursor { return cursor.At(f, int64(rva)) }

// Reader returns a reader of one range. Its offsets count from the start of the range.
func (f *File) Reader(r Range) *io.SectionReader {
	return io.NewSectionReader(f, int64(r.RVA), int64(r.Size))
}

// OffsetOf returns where the file keeps the byte at rva.
func (f *File) OffsetOf(rva RVA) (int64, bool) {
	offset, left := f.locate(int64(rva))
	return offset, left > 0
}

// RVAOf returns where the byte at a file offset is laid out.
func (f *File) RVAOf(offset int64) (RVA, bool) {
	for _, s := range f.Sections {
		if into := offset - s.Offset; into >= 0 && into < int64(s.FileSize) {
			return s.RVA + RVA(into), true
		}
	}
	if offset >= 0 && offset < int64(f.headerSize) {
		return RVA(offset), true
	}
	return 0, false
}
