package core

import (
	"debug/elf"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/cursor"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
)

const (
	maxModuleSegments = 128
	// maxModuleNotes bounds the bytes of a module's note segment that are searched for its build ID.
	maxModuleNotes = 4096
	maxBuildID     = 64
)

// loaded is an ELF module whose headers are in the dump. Its segments have their addresses in the process.
type loaded struct {
	header
	segments []segment
}

// loadedAt returns the ELF module whose first byte is at base, or nil.
func loadedAt(d *dump, base backtrace.Address) *loaded {
	view := memory.ReaderAt(d, base)
	h, err := readHeader(view)
	if err != nil {
		return nil
	}
	segments, err := h.readSegments(view, maxModuleSegments)
	first := slices.IndexFunc(segments, func(s segment) bool { return s.kind == elf.PT_LOAD })
	if err != nil || first < 0 {
		return nil
	}
	bias := base - segments[first].Start.Add(-segments[first].offset)
	for i := range segments {
		segments[i].Start += bias
		segments[i].End += bias
	}
	return &loaded{h, segments}
}

func (l *loaded) buildID(d *dump) string {
	for _, s := range l.segments {
		if s.kind != elf.PT_NOTE {
			continue
		}
		view := memory.ReaderAt(d, s.Start)
		for c := cursor.At(view, 0); c.Offset() < min(s.fileSize, maxModuleNotes); {
			kind, contents, err := nextNote(view, c, s.fileSize)
			if err != nil {
				break
			}
			if kind == buildIDNote && contents.Size() <= maxBuildID {
				return hex.EncodeToString(cursor.At(contents, 0).Bytes(int(contents.Size())))
			}
		}
	}
	return ""
}

// isLaidOutIn reports whether m has each segment mapped where the loader would put it.
func (l *loaded) isLaidOutIn(m *backtrace.Module) bool {
	return !slices.ContainsFunc(l.segments, func(s segment) bool {
		if s.kind != elf.PT_LOAD || s.fileSize == 0 {
			return false
		}
		offset, mapped := m.FileOffset(s.Start)
		return !mapped || offset != s.offset
	})
}

// mappings works out what the loader mapped.
func (l *loaded) mappings(page backtrace.Address) []backtrace.Mapping {
	var mappings []backtrace.Mapping
	var last backtrace.Address
	for _, s := range l.segments {
		start, end := max(s.Start&^(page-1), last), pageEnd(s.Start.Add(s.fileSize), page)
		offset := s.offset + int64(start-s.Start)
		if s.kind == elf.PT_LOAD && s.fileSize > 0 && start < end && offset >= 0 {
			mappings = append(mappings, backtrace.Mapping{Range: backtrace.Range{Start: start, End: end}, FileOffset: offset})
			last = end
		}
	}
	return mappings
}

func pageEnd(a, page backtrace.Address) backtrace.Address { return (a + page - 1) &^ (page - 1) }

// assemblyID returns the timestamp and size in the PE header at base, or "".
func assemblyID(d *dump, base backtrace.Address) string {
	const headerPointerAt, timestampAt, imageSizeAt = 0x3c, 8, 80
	c := cursor.At(memory.ReaderAt(d, base), 0)
	if string(c.Bytes(2)) != "MZ" {
		return ""
	}
	c.MoveTo(headerPointerAt)
	start := int64(c.U32())
	c.MoveTo(start)
	signature := string(c.Bytes(4))
	c.MoveTo(start + timestampAt)
	timestamp := c.U32()
	c.MoveTo(start + imageSizeAt)
	size := c.U32()
	if c.Err() != nil || signature != "PE\x00\x00" {
		return ""
	}
	return fmt.Sprintf("%08X%x", timestamp, size)
}
