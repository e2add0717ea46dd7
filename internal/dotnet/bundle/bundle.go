// Package bundle reads the files that a single-file program carries after its host.
package bundle

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/deflated"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
)

// ErrNotBundle is the failure to open a program that carries no files.
var ErrNotBundle = errors.New("not a single-file bundle")

// marker lies in the host's data, after the offset of the manifest.
const marker = "\x8b\x12\x02\xb9\x6a\x61\x20\x38\x72\x7b\x93\x02\x14\xd7\xa0\x32" +
	"\x13\xf5\xb9\xe6\xef\xae\x33\x18\xee\x3b\x2d\xce\x24\xb3\x6a\xae"

const (
	searchStep = 4 << 10

	firstWithLocations   = 2
	firstWithCompression = 6
	newestVersion        = 6

	maxSearch       = 64 << 20
	maxEntries      = 1 << 16
	maxPath         = 16 << 10
	maxDecompressed = 512 << 20
)

// Span is a run of bytes in the program's file.
type Span struct{ Offset, Size int64 }

// Entry is a file in a bundle.
type Entry struct {
	Path       string // relative to the program's folder, with forward slashes
	Stored     Span
	Size       int64 // after decompression
	Compressed bool
}

// Bundle is an open bundle. It is safe for concurrent use.
type Bundle struct {
	// ID is a hash of the files.
	ID string
	// Manifest is the offset of the manifest in the program's file. PointerAt is the variable that holds it.
	Manifest  int64
	PointerAt backtrace.Offset
	Entries   []Entry
	source    io.ReaderAt
}

// OpenProgram reads the manifest of an ELF program.
func OpenProgram(file backtrace.File, image *elffile.File) (*Bundle, error) {
	if image.SectionHeadersEnd() == file.Size() { // nothing follows the host
		return nil, ErrNotBundle
	}
	return open(file, slices.DeleteFunc(slices.Clone(image.Loads), func(s elffile.Segment) bool { return s.Flags&elf.PF_W == 0 }))
}

// open reads the manifest of a program, given its writable segments in their order. The marker
// is near the start of the last one, so that is searched first.
func open(r io.ReaderAt, writable []elffile.Segment) (*Bundle, error) {
	budget := int64(maxSearch)
	for _, segment := range slices.Backward(writable) {
		span := Span{segment.FileOffset, max(min(segment.FileSize, budget), 0)}
		budget -= span.Size
		at, found := findMarker(r, span)
		if !found {
			continue
		}
		c := cursor.At(r, at-8)
		manifest := int64(c.U64())
		if manifest == 0 && c.Err() == nil { // an ordinary host
			break
		}
		c.MoveTo(manifest)
		id, entries := readManifest(c)
		if err := c.Err(); err != nil {
			return nil, fmt.Errorf("bundle manifest: %w", err)
		}
		return &Bundle{id, manifest, segment.Start + backtrace.Offset(at-8-span.Offset), entries, r}, nil
	}
	if budget == 0 {
		return nil, fmt.Errorf("%w, as far as the limit of %d bytes to search", ErrNotBundle, maxSearch)
	}
	return nil, ErrNotBundle
}

func findMarker(r io.ReaderAt, span Span) (int64, bool) {
	for at := range cursor.Search(r, span.Offset, span.Offset+span.Size, searchStep, marker) {
		return at, true
	}
	return 0, false
}

func readManifest(c *cursor.Cursor) (id string, entries []Entry) {
	version, _, count := c.U32(), c.U32(), c.U32()
	if version == 0 || version > newestVersion {
		c.Fail(formats.Unknown("single-file bundle", version))
	}
	count = cursor.AtMost(c, count, maxEntries, "the number of files")
	id = readString(c)
	if version >= firstWithLocations {
		c.Skip(5 * 8)
	}
	for ; count > 0 && c.Err() == nil; count-- {
		offset, size := int64(c.U64()), int64(c.U64())
		e := Entry{Stored: Span{offset, size}, Size: size}
		if version >= firstWithCompression {
			if stored := int64(c.U64()); stored != 0 {
				e.Stored.Size, e.Compressed = stored, true
			}
		}
		c.Skip(1) // the kind of file
		e.Path = readString(c)
		if offset < 0 || size < 0 || e.Stored.Size < 0 || offset+e.Stored.Size < 0 {
			c.Fail(fmt.Errorf("%q lies outside any file", e.Path))
		}
		entries = append(entries, e)
	}
	return id, entries
}

func readString(c *cursor.Cursor) string {
	return string(c.Bytes(int(cursor.AtMost(c, c.ULEB(), maxPath, "the number of bytes of a name"))))
}

// At returns the entry that is stored at an offset of the program's file.
func (b *Bundle) At(offset int64) (Entry, bool) {
	for _, e := range b.Entries {
		if offset >= e.Stored.Offset && offset-e.Stored.Offset < e.Stored.Size {
			return e, true
		}
	}
	return Entry{}, false
}

// Named returns the entry with a path, such as "System.Linq.dll".
func (b *Bundle) Named(path string) (Entry, bool) {
	for _, e := range b.Entries {
		if e.Path == path {
			return e, true
		}
	}
	return Entry{}, false
}

// Reader returns the contents of an entry. A compressed one is decompressed into memory, at each call.
func (b *Bundle) Reader(e Entry) (*io.SectionReader, error) {
	stored := io.NewSectionReader(b.source, e.Stored.Offset, e.Stored.Size)
	if !e.Compressed {
		return stored, nil
	}
	if e.Size > maxDecompressed {
		return nil, fmt.Errorf("%q in the bundle: %d bytes are over the limit of %d", e.Path, e.Size, maxDecompressed)
	}
	contents, err := deflated.Open(stored, e.Size)
	if err != nil {
		return nil, fmt.Errorf("%q in the bundle cannot be decompressed: %w", e.Path, err)
	}
	return io.NewSectionReader(contents, 0, e.Size), nil
}
