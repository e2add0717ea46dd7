package elffile

import (
	"debug/elf"
	"encoding/hex"
	"io"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	maxNotes       = 1024
	maxBuildIDSize = 256
	noteBuildID    = 3 // NT_GNU_BUILD_ID
)

// BuildID returns the build ID in lower-case hex, or "" if there is none or it cannot be read.
func (f *File) BuildID() string {
	for _, s := range f.Segments {
		if s.Type == elf.PT_NOTE {
			if id := buildIDIn(f.contents(s), s.Align); id != "" {
				return id
			}
		}
	}
	// A separate debug file keeps the program headers of its image, and they may no longer fit it.
	return buildIDIn(f.Contents(".note.gnu.build-id"), 4)
}

func buildIDIn(notes io.ReaderAt, align int64) string {
	const owner = "GNU\x00"
	if align != 8 {
		align = 4
	}
	c := cursor.At(notes, 0)
	for n := 0; n < maxNotes && c.Err() == nil; n++ {
		nameSize, size, kind := int64(c.U32()), int64(c.U32()), c.U32()
		afterName := c.Offset() + nameSize
		if kind == noteBuildID && nameSize == int64(len(owner)) && size <= maxBuildIDSize && string(c.Bytes(len(owner))) == owner {
			return hex.EncodeToString(c.Bytes(int(size)))
		}
		c.MoveTo(afterName)
		c.Align(align)
		c.Skip(size)
		c.Align(align)
	}
	return ""
}

// DebugFile returns what to ask Images for, to get the image's separate debug file. Its name and checksum are
// those in .gnu_debuglink.
func (f *File) DebugFile() backtrace.Companion {
	want := backtrace.Companion{Kind: backtrace.DebugFile, ID: f.BuildID()}
	c := cursor.At(f.Contents(".gnu_debuglink"), 0)
	name := c.CString(maxNameLength)
	c.Align(4)
	if crc := c.U32(); c.Err() == nil && name != "" {
		want.Name, want.CRC = name, crc
	}
	return want
}
