// Package metadata reads ECMA-335 metadata in place: the tables and heaps of an assembly or a Portable PDB,
// and the names of the types and methods that they define.
package metadata

import (
	"errors"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
	"github.com/stackstitch/stackstitch/internal/memo"
)

// ErrNotMetadata is the failure to open what does not begin as metadata does.
var ErrNotMetadata = errors.New("no metadata signature")

const (
	magic = 0x424a5342 // "BSJB"

	maxStreams    = 32
	maxStreamName = 32
	maxString     = 16 << 10
)

// stream is a run of bytes, counted from the metadata's root.
type stream struct{ offset, size int64 }

// Assembly is open metadata. It is safe for concurrent use.
type Assembly struct {
	source                     io.ReaderAt
	versionAt                  int64
	fileOffset                 int64 // of the root
	strings, blobs, guids, pdb stream
	tables                     [tableCount]layout
	sorted                     uint64 // a bit for each table

	types     memo.Results[Token, names.Type]
	methods   memo.Results[Token, names.Method]
	typeIndex typeIndex
}

// Open reads the headers of metadata whose root is at offset 0 of r, as in a Portable PDB.
func Open(r io.ReaderAt) (*Assembly, error) {
	c := cursor.At(r, 0)
	if c.U32() != magic && c.Err() == nil {
		return nil, ErrNotMetadata
	}
	a := &Assembly{source: r}
	tables, wide := a.readStreams(c)
	a.readLayouts(c, tables, wide)
	return cursor.Result(c, "metadata headers", a)
}

// FromPE opens the metadata of an assembly.
func FromPE(f *pefile.File) (*Assembly, error) {
	cli, err := f.CLI()
	if err != nil {
		return nil, err
	}
	a, err := Open(f.Reader(cli.Metadata))
	if err != nil {
		return nil, err
	}
	a.fileOffset, _ = f.OffsetOf(cli.Metadata.RVA)
	return a, nil
}

// readStreams returns the table stream, and whether all its indexes take four bytes.
func (a *Assembly) readStreams(c *cursor.Cursor) (tables stream, wide bool) {
	// The versions have cursors of their own, since a pack of release 0.1.0 may lack them.
	if major := cursor.At(a.source, c.Offset()).U16(); major > 1 {
		c.Fail(formats.Unknown("metadata", major))
	}
	c.Skip(8)
	a.versionAt = c.Offset() + 4
	c.Skip(int64(c.U32()) + 2) // the version string and flags
	for range cursor.AtMost(c, c.U16(), maxStreams, "the number of streams") {
		s := stream{int64(c.U32()), int64(c.U32())}
		switch c.CString(maxStreamName) {
		case "#~", "#-":
			tables = s
		case "#Strings":
			a.strings = s
		case "#Blob":
			a.blobs = s
		case "#GUID":
			a.guids = s
		case "#Pdb":
			a.pdb = s
		case "#JTD":
			wide = true
		}
		c.Align(4)
	}
	if tables.size == 0 {
		c.Fail(errors.New("no table stream"))
	}
	return tables, wide
}

// MVID returns the identity of the module's build, and its offset in the file.
func (a *Assembly) MVID() (mvid pefile.GUID, offset int64, err error) {
	r := a.reader()
	mvid = r.guid(r.row(Module.Token(1))[moduleMVID])
	return mvid, a.fileOffset + r.Offset() - int64(len(mvid)), r.failure("MVID")
}

// Name returns the assembly's simple name, and the offset in the file of that string.
func (a *Assembly) Name() (name string, offset int64, err error) {
	r := a.reader()
	index := r.row(assemblyDef.Token(1))[assemblyName]
	return r.string(index), a.fileOffset + a.strings.offset + int64(index), r.failure("assembly name")
}

// Reference returns the simple name of the assembly in a row of the AssemblyRef table.
func (a *Assembly) Reference(row uint32) (string, error) {
	r := a.reader()
	return r.string(r.row(AssemblyRef.Token(row))[assemblyRefName]), r.failure("assembly reference")
}

// Version returns the string in the root: the runtime that an assembly was built for, or a PDB's format.
func (a *Assembly) Version() (string, error) {
	const maxVersion = 256
	r := a.reader()
	r.MoveTo(a.versionAt)
	return r.CString(maxVersion), r.failure("version")
}

// PDBID returns the identity of a Portable PDB. It fails for other metadata.
func (a *Assembly) PDBID() (id pefile.GUID, err error) {
	r := a.reader()
	r.enter(a.pdb, 0, "PDB")
	copy(id[:], r.Bytes(len(id)))
	return id, r.failure("PDB id")
}

// Blob returns an entry of the blob heap. The caller must not change it.
func (a *Assembly) Blob(index uint32) ([]byte, error) {
	r := a.reader()
	return r.blob(index), r.failure("blob")
}

// reader serves one query. Like its cursor, it yields zeros after its first failure.
type reader struct {
	*cursor.Cursor
	*Assembly
}

func (a *Assembly) reader() reader { return reader{cursor.At(a.source, 0), a} }

func (r reader) failure(what string) error {
	if err := r.Err(); err != nil {
		return fmt.Errorf("metadata: %s: %w", what, err)
	}
	return nil
}

func (r reader) enter(s stream, offset int64, name string) {
	if offset < 0 || offset >= s.size {
		r.Fail(fmt.Errorf("offset %#x is outside the %s stream", offset, name))
	}
	r.MoveTo(s.offset + offset)
}

func (r reader) string(index uint32) string {
	if index == 0 {
		return ""
	}
	r.enter(r.strings, int64(index), "string")
	return r.CString(maxString)
}

func (r reader) blob(index uint32) []byte {
	if index == 0 {
		return nil
	}
	r.enter(r.blobs, int64(index), "blob")
	size := Uint(r.Cursor)
	if r.Offset()+int64(size) > r.blobs.offset+r.blobs.size {
		r.Fail(fmt.Errorf("a blob of %d bytes overruns its stream", size))
	}
	return r.Bytes(int(size))
}

// guid reads an entry of the GUID heap, which counts from 1.
func (r reader) guid(index uint32) (guid pefile.GUID) {
	r.enter(r.guids, (int64(index)-1)*int64(len(guid)), "GUID")
	copy(guid[:], r.Bytes(len(guid)))
	return guid
}

// Uint reads a compressed unsigned number.
func Uint(c *cursor.Cursor) uint32 {
	first := uint32(c.U8())
	switch {
	case first < 0x80:
		return first
	case first < 0xc0:
		return first&0x3f<<8 | uint32(c.U8())
	case first < 0xe0:
		return first&0x1f<<24 | uint32(c.U8())<<16 | uint32(c.U8())<<8 | uint32(c.U8())
	}
	c.Fail(fmt.Errorf("%#x begins no compressed number", first))
	return 0
}

// Int reads a compressed signed number, whose sign is its lowest bit.
func Int(c *cursor.Cursor) int32 {
	start := c.Offset()
	value := int32(Uint(c))
	if value&1 == 0 {
		return value >> 1
	}
	switch c.Offset() - start {
	case 1:
		return value>>1 - 1<<6
	case 2:
		return value>>1 - 1<<13
	}
	return value>>1 - 1<<28
}
