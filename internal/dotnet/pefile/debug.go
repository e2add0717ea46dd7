package pefile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/deflated"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
)

// ErrNoPDB is the failure to find the wanted entry in the debug directory.
var ErrNoPDB = errors.New("the debug directory has no such Portable PDB entry")

const (
	debugEntrySize   = 28
	debugCodeView    = 2
	debugEmbeddedPDB = 17
	portableVersion  = 0x504d     // the minor version of a CodeView entry that names a Portable PDB
	knownVersion     = 0x0100     // of the PDB's format, and of the way in which it is embedded
	codeViewMagic    = 0x53445352 // "RSDS"
	embeddedMagic    = 0x4244504d // "MPDB"

	maxDebugEntries = 256
	maxEmbeddedPDB  = 256 << 20
)

// GUID is a GUID as it is stored, with its first three fields little-endian.
type GUID [16]byte

// String spells the GUID as symbol servers do: 32 lower-case hex digits, in the order of its usual form.
func (g GUID) String() string {
	le := binary.LittleEndian
	return fmt.Sprintf("%08x%04x%04x%x", le.Uint32(g[:]), le.Uint16(g[4:]), le.Uint16(g[6:]), g[8:])
}

// CodeView names the Portable PDB of an assembly.
type CodeView struct {
	Path string // as the compiler wrote it, with either kind of slash
	ID   string // see GUID.String
}

type debugEntry struct {
	minor uint16
	kind  uint32
	data  Range
}

func (f *File) findDebugEntry(wanted func(debugEntry) bool) (Range, error) {
	directory := f.Directories[debugDirectory]
	count := directory.Size / debugEntrySize
	if count > maxDebugEntries {
		return Range{}, fmt.Errorf("%d debug directory entries are over the limit of %d", count, maxDebugEntries)
	}
	c := f.At(directory.RVA)
	for range count {
		c.Skip(10)
		major := cursor.At(f, c.Offset()-2).U16() // a pack of release 0.1.0 may lack it
		entry := debugEntry{minor: c.U16(), kind: c.U32()}
		entry.data.Size, entry.data.RVA = c.U32(), RVA(c.U32())
		c.Skip(4)
		if err := c.Err(); err != nil {
			return Range{}, fmt.Errorf("debug directory: %w", err)
		}
		if !wanted(entry) {
			continue
		}
		if major > knownVersion {
			return Range{}, formats.Unknown("Portable PDB", fmt.Sprintf("%d.%d", major>>8, major&0xff))
		}
		if entry.kind == debugEmbeddedPDB && entry.minor != knownVersion {
			return Range{}, formats.Unknown("embedded PDB", fmt.Sprintf("%d.%d", entry.minor>>8, entry.minor&0xff))
		}
		return entry.data, nil
	}
	return Range{}, ErrNoPDB
}

// CodeView returns the name and identity of the Portable PDB. It passes over the entry for native symbols
// that a ReadyToRun image also has.
func (f *File) CodeView() (CodeView, error) {
	data, err := f.findDebugEntry(func(e debugEntry) bool { return e.kind == debugCodeView && e.minor == portableVersion })
	if err != nil {
		return CodeView{}, err
	}
	c := f.At(data.RVA)
	if c.U32() != codeViewMagic {
		c.Fail(errors.New("wrong signature"))
	}
	var guid GUID
	copy(guid[:], c.Bytes(len(guid)))
	c.Skip(4)
	path := c.CString(maxNameLength)
	return cursor.Result(c, "CodeView record", CodeView{Path: path, ID: guid.String()})
}

// EmbeddedPDB decompresses the Portable PDB that the assembly carries.
func (f *File) EmbeddedPDB() (*io.SectionReader, error) {
	data, err := f.findDebugEntry(func(e debugEntry) bool { return e.kind == debugEmbeddedPDB })
	if err != nil {
		return nil, err
	}
	c := f.At(data.RVA)
	magic, size := c.U32(), int64(c.U32())
	switch {
	case magic != embeddedMagic || data.Size < 8:
		c.Fail(errors.New("wrong signature"))
	case size > maxEmbeddedPDB:
		c.Fail(fmt.Errorf("%d bytes are over the limit of %d", size, maxEmbeddedPDB))
	}
	var pdb backtrace.File
	if err = c.Err(); err == nil {
		pdb, err = deflated.Open(f.stored(Range{data.RVA + 8, data.Size - 8}), size)
	}
	if err != nil {
		return nil, fmt.Errorf("embedded PDB: %w", err)
	}
	return io.NewSectionReader(pdb, 0, size), nil
}

// stored is like Reader, but straight from the source.
func (f *File) stored(r Range) *io.SectionReader {
	offset, left := int64(r.RVA), max(int64(f.ImageSize)-int64(r.RVA), 0)
	if !f.mapped {
		offset, left = f.locate(offset)
	}
	return io.NewSectionReader(f.source, offset, min(left, int64(r.Size)))
}
