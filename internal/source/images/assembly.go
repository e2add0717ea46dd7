package images

import (
	"bytes"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

const (
	mvidSize = 16
	// sampleSize is how many bytes are compared at each place.
	sampleSize = 512
	// tableStep is how much of a table is compared at once.
	tableStep = 32 << 10
	// maxRelocatedPages covers an image of 256 MiB.
	maxRelocatedPages = 1 << 16

	// Entries of a PE file's data directory.
	functionTable, relocationTable = 3, 5
)

// checkAssembly goes by identity where the dump has it. A kernel core has no header, and of most assemblies
// only the writable section, or nothing.
func (t target) checkAssembly(m *backtrace.Module, file backtrace.File, identity describe.Identity) verdict {
	if t.arch != "" && identity.Arch != "" && identity.Arch != t.arch {
		return mismatch("it is compiled for %s, not %s", identity.Arch, t.arch)
	}
	if m.ID != "" && !strings.EqualFold(m.ID, identity.ID) {
		return mismatch("its timestamp and size are %s, and the process had %s", identity.ID, m.ID)
	}
	c := comparison{file: file, dump: t.partsInDump(m)}
	if identity.MVID != "" && c.differs(identity.MVIDOffset, mvidSize) {
		return mismatch("its MVID is not the one in the dump")
	}
	// The table of functions is never written to, though it may lie in the writable section. It changes with the
	// size or order of any method, but not with their lines. One assembly that is precompiled in two ways keeps its identity.
	identified := m.ID != "" || c.agreed > 0
	offset, size := directory(identity, functionTable)
	for at := int64(0); at < size; at += tableStep {
		if c.differs(offset+at, min(size-at, tableStep)) {
			return mismatch("its table of compiled methods is not the one in the dump")
		}
	}
	sameFunctions := size > 0 && int64(c.agreed)*tableStep >= size
	if identified {
		return verified
	}
	if m.Base == 0 || len(m.Mappings) == 0 || t.pasted {
		return noEvidence
	}
	if !t.fitsMappings(m, file.Size(), identity.Sections) {
		return badLayout
	}

	if c.readOnlyPagesDiffer(identity) {
		return mismatch("its contents differ from the pages of it in the dump")
	}
	if sameFunctions {
		return consistent
	}
	return verdict{status: backtrace.Unverified, reason: "the dump has neither its header nor its MVID, so only its size was checked"}
}

// fitsMappings reports whether the runtime would have mapped a file so: flat, section by section, or both.
func (t target) fitsMappings(m *backtrace.Module, size int64, sections []pefile.Section) bool {
	if isLoadedAt(m, m.Base, 0, sections) {
		return true
	}
	return !slices.ContainsFunc(m.Mappings, func(mapping backtrace.Mapping) bool {
		start := mapping.Start.Add(-mapping.FileOffset)
		return !shows(m, start, size, 0) || mapping.FileOffset+sizeOf(mapping) > t.pageEnd(size)
	})
}

// isLoadedAt reports whether the assembly that starts at an offset of m's file has its sections mapped from base on.
func isLoadedAt(m *backtrace.Module, base backtrace.Address, start int64, sections []pefile.Section) bool {
	return !slices.ContainsFunc(sections, func(s pefile.Section) bool {
		return !shows(m, base.Add(int64(s.RVA)), loadedSize(s), start+s.Offset)
	})
}

func loadedSize(s pefile.Section) int64 { return int64(min(s.FileSize, s.VirtualSize)) }

// comparison holds a file against the parts of it in a dump, which may be nil.
type comparison struct {
	file, dump backtrace.File
	// agreed counts the places that both had, and where they were equal.
	agreed int
	buffer []byte
}

func (c *comparison) differs(offset, size int64) bool {
	if c.dump == nil || size <= 0 {
		return false
	}
	c.buffer = slices.Grow(c.buffer[:0], int(2*size))
	ours, theirs := c.buffer[:size], c.buffer[size:2*size]
	isThere := func(file backtrace.File, p []byte) bool {
		n, _ := file.ReadAt(p, offset)
		return n == len(p)
	}
	if offset < 0 || !isThere(c.dump, theirs) || !isThere(c.file, ours) {
		return false
	}
	if !bytes.Equal(ours, theirs) {
		return true
	}
	c.agreed++
	return false
}

// readOnlyPagesDiffer samples the start, middle and end of each read-only section, but for relocated pages.
func (c *comparison) readOnlyPagesDiffer(identity describe.Identity) bool {
	for _, s := range identity.Sections {
		size := min(loadedSize(s), sampleSize)
		for _, at := range []int64{0, (loadedSize(s) - size) / 2, loadedSize(s) - size} {
			if !s.Writable && c.differs(s.Offset+at, size) && !isRelocated(c.file, identity, int64(s.RVA)+at, size) {
				return true
			}
		}
	}
	return false
}

// isRelocated reports whether the loader may have patched any of size bytes at rva.
func isRelocated(file backtrace.File, identity describe.Identity, rva, size int64) bool {
	const blockHeaderSize, reach = 8, elffile.SmallestPage + 8 // a block patches a page, and its last word may stick out
	offset, length := directory(identity, relocationTable)
	c := cursor.At(file, offset)
	for range maxRelocatedPages {
		if c.Offset() >= offset+length {
			return false
		}
		page, blockSize := int64(c.U32()), int64(c.U32())
		if blockSize < blockHeaderSize || rva < page+reach && page < rva+size {
			break
		}
		c.Skip(blockSize - blockHeaderSize)
	}
	return true
}

// directory returns where in a PE file one of its tables lies. The size is 0 if there is none.
func directory(identity describe.Identity, entry int) (offset, size int64) {
	table := identity.Directories[entry]
	for _, s := range identity.Sections {
		if at := int64(table.RVA) - int64(s.RVA); at >= 0 && at+int64(table.Size) <= int64(s.FileSize) {
			return s.Offset + at, int64(table.Size)
		}
	}
	return 0, 0
}
