package nativeaot

import (
	"debug/elf"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	// maxVersionSearch bounds each stretch of constants that is searched for the runtime's version.
	maxVersionSearch = 1 << 20
	maxVersionLength = 64
)

// Version returns the runtime's version: "8.0.31", or only "8" if the image does not give the rest.
func (i *Image) Version() string { return i.version() }

// findVersion looks for the string among the native runtime's constants, which the linker puts just after
// the compiler's tables or before them.
func (i *Image) findVersion() string {
	major := strconv.Itoa(i.Major())
	segment, ok := i.file.SegmentAt(i.sections[metadataSection].Start)
	if !ok || segment.Flags&elf.PF_W != 0 {
		return major
	}
	start, end := segment.Start, segment.Start+backtrace.Offset(segment.FileSize)
	first, last := end, start
	for _, section := range i.sections {
		if start <= section.Start && section.End <= end {
			first, last = min(first, section.Start), max(last, section.End)
		}
	}
	for _, stretch := range [][2]backtrace.Offset{{last, end}, {start, first}} {
		from := int64(stretch[0])
		for at := range cursor.Search(i.bytes, from, min(int64(stretch[1]), from+maxVersionSearch), searchStep, "\x00"+major+".0.") {
			version := cursor.At(i.bytes, at+1).CString(maxVersionLength)
			patch, _, _ := strings.Cut(strings.TrimPrefix(version, major+".0."), "-")
			if _, err := strconv.ParseUint(patch, 10, 8); err == nil {
				return version
			}
		}
	}
	return major
}
