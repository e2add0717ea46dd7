package nativeaot

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
)

// ErrNotNativeAOT is the failure to open an image that holds no NativeAOT code.
var ErrNotNativeAOT = errors.New("not a NativeAOT image")

const (
	// maxHeaderSearch bounds the data that is searched for the module header.
	maxHeaderSearch = 64 << 20
	// maxSections bounds the sections of a module header, of which there are about 40.
	maxSections = 256
	// maxSectionSize bounds a table that must be read whole.
	maxSectionSize = 64 << 20

	debugHeaderExport = "DotNetRuntimeDebugHeader"
	searchStep        = 4 << 10
)

// sectionID names a section of the module header.
type sectionID uint32

const (
	typeManagerSection sectionID = 204
	typeMapSection     sectionID = 301
	invokeMapSection   sectionID = 306
	referencesSection  sectionID = 308
	metadataSection    sectionID = 313
	stackTraceSection  sectionID = 327
)

// release is what differs between versions of the runtime.
type release struct {
	major       int
	headerMajor uint16 // the first version of the module header that it writes
	kindBits    uint   // how many bits of a metadata handle hold its kind
	// pairedStackTrace says that the stack-trace map is an array of addresses and handles, and not a stream.
	pairedStackTrace bool
	// namedInvokeFlags are set in those entries of the invoke map that have both code and a metadata handle.
	namedInvokeFlags uint32
	// describesTypes says that arrays and generic types are laid out as methodtable.go expects.
	describesTypes bool
}

var releases = []release{
	{major: 7, headerMajor: 0, kindBits: 8, pairedStackTrace: true, namedInvokeFlags: 0x24},
	{major: 8, headerMajor: 9, kindBits: 8, namedInvokeFlags: 0x24, describesTypes: true},
	{major: 9, headerMajor: 10, kindBits: 8, namedInvokeFlags: 0x24, describesTypes: true},
	{major: 10, headerMajor: 11, kindBits: 7, namedInvokeFlags: 0x20, describesTypes: true},
}

// newestHeader is the version of the module header in .NET 10.
const newestHeader = 16

// Image is a NativeAOT program or library. It is safe for concurrent use.
type Image struct {
	file        *elffile.File
	bytes       io.ReaderAt // by backtrace.Offset
	base        backtrace.Address
	headerMajor uint16
	release     release
	sections    map[sectionID]elffile.Range
	code        *elffile.Range // nil without a section table

	version    func() string
	stackTrace func() (map[backtrace.Offset]tracedMethod, error)
	invokeMap  func() (map[backtrace.Offset]invokedMethod, error)
	typeMap    func() (map[backtrace.Offset]handle, error)
}

// Open finds the module header of an image. base is where the image was loaded, or 0; it matters when the
// file's data was taken from a dump, and so has been relocated.
func Open(file *elffile.File, base backtrace.Address) (*Image, error) {
	image := &Image{file: file, bytes: file.Loaded(), base: base}
	if section := file.Section("__managedcode"); section != nil {
		image.code = &elffile.Range{Start: section.Start, End: section.Start + backtrace.Offset(section.Size)}
	} else if _, exported := file.Export(debugHeaderExport); !exported {
		return nil, ErrNotNativeAOT
	}
	if !image.findHeader() {
		return nil, errors.New("the NativeAOT module header is not in the image's data")
	}
	if image.headerMajor > newestHeader {
		return nil, formats.Unknown("NativeAOT", image.headerMajor)
	}
	image.version = sync.OnceValue(image.findVersion)
	image.stackTrace = sync.OnceValues(image.readStackTraceMap)
	image.invokeMap = sync.OnceValues(image.readInvokeMap)
	image.typeMap = sync.OnceValues(image.readTypeMap)
	return image, nil
}

// Major returns the runtime's major version, which also decides the version of the GC info.
func (i *Image) Major() int { return i.release.major }

// Bytes shows the image by backtrace.Offset, for reading GC info.
func (i *Image) Bytes() io.ReaderAt { return i.bytes }

func (i *Image) at(offset backtrace.Offset) *cursor.Cursor { return cursor.At(i.bytes, int64(offset)) }

// findHeader searches backwards, because the compiler puts the header at the end of its data.
func (i *Image) findHeader() bool {
	for _, segment := range slices.Backward(i.file.Loads) {
		if segment.Flags&elf.PF_W == 0 {
			continue
		}
		end := int64(segment.Start) + segment.FileSize
		if searchBackwards(i.bytes, max(int64(segment.Start), end-maxHeaderSearch), end, "RTR\x00", i.readHeader) {
			return true
		}
	}
	return false
}

// searchBackwards offers accept each aligned place where a four-byte signature stands, until it takes one.
func searchBackwards(r io.ReaderAt, start, end int64, signature string, accept func(offset int64) bool) bool {
	buffer := make([]byte, searchStep)
	for end > start && start >= 0 {
		from := max(start, (end-1)&^(searchStep-1))
		n, _ := r.ReadAt(buffer[:end-from], from)
		for rest := buffer[:n]; ; {
			at := bytes.LastIndex(rest, []byte(signature))
			if at < 0 {
				break
			}
			if offset := from + int64(at); offset%4 == 0 && accept(offset) {
				return true
			}
			rest = rest[:at]
		}
		end = from
	}
	return false
}

func (i *Image) readHeader(offset int64) bool {
	const pointerEntries = 1
	c := cursor.At(i.bytes, offset+4)
	major := c.U16()
	c.Skip(6) // the minor version and flags
	count, entrySize, entryType := int(c.U16()), int(c.U8()), c.U8()
	// An entry has its section's start and end; after .NET 10, its length and start.
	hasEnd := entrySize == 8+2*i.file.WordSize
	if count == 0 || count > maxSections || entryType != pointerEntries || !hasEnd && entrySize != 8+i.file.WordSize {
		return false
	}
	relocations := sync.OnceValue(i.file.RelativeRelocations)
	sections := map[sectionID]elffile.Range{}
	for range count {
		id, length := sectionID(c.U32()), backtrace.Offset(c.U32())
		section := elffile.Range{Start: i.readPointer(c, relocations)}
		if section.End = section.Start + length; hasEnd {
			section.End = i.readPointer(c, relocations)
		}
		if section.Start != 0 {
			sections[id] = elffile.Range{Start: section.Start, End: max(section.Start, section.End)}
		}
	}
	if c.Err() != nil {
		return false
	}
	i.headerMajor, i.sections = major, sections
	for _, r := range releases {
		if major >= r.headerMajor {
			i.release = r
		}
	}
	return true
}

// readPointer reads a pointer into the image, or returns 0. Some linkers leave its value to the relocation alone.
func (i *Image) readPointer(c *cursor.Cursor, relocations func() *io.SectionReader) backtrace.Offset {
	place := backtrace.Offset(c.Offset())
	value := c.Word(i.file.WordSize)
	if value == 0 {
		value = i.file.Addend(relocations(), place)
	}
	switch {
	case value == 0:
		return 0
	case i.base != 0 && value >= uint64(i.base):
		return backtrace.Offset(value - uint64(i.base))
	default:
		return i.file.OffsetOf(value)
	}
}

// section returns the contents of a section of the module header. A missing one is empty.
func (i *Image) section(id sectionID) ([]byte, error) {
	section, present := i.sections[id]
	if !present {
		return nil, nil
	}
	c := i.at(section.Start)
	size := cursor.AtMost(c, uint64(section.End-section.Start), maxSectionSize, "the number of bytes")
	return cursor.Result(c, fmt.Sprintf("NativeAOT section %d", id), c.Bytes(int(size)))
}

// readRelative reads a distance from its own place, and returns where that leads.
func readRelative(c *cursor.Cursor) backtrace.Offset {
	place := c.Offset()
	return backtrace.Offset(place + int64(int32(c.U32())))
}

// withoutThumbBit returns the offset of the instruction that a code pointer names.
func (i *Image) withoutThumbBit(offset backtrace.Offset) backtrace.Offset {
	return backtrace.Offset(i.file.Arch.ReturnPC(backtrace.Address(offset)).Address())
}
