package loaded

import (
	"slices"
	"sort"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// maxMappingsOfLoad is many times what a loader and mprotect make of one library.
const maxMappingsOfLoad = 256

// ModuleAt makes a module of a library that is known only by its base, with mappings of whole pages. It has
// neither an ID nor mappings if its headers are not in m.
func ModuleAt(m backtrace.Memory, path string, base, page backtrace.Address) *backtrace.Module {
	module := &backtrace.Module{Path: path, Base: base}
	image := imageAt(m, base)
	if image == nil {
		return module
	}
	module.ID = image.BuildID()
	var last backtrace.Address
	for _, s := range image.Loads {
		first := base + backtrace.Address(s.Start)
		start, end := max(first&^(page-1), last), pageEnd(first.Add(s.FileSize), page)
		offset := s.FileOffset + int64(start-first)
		if s.FileSize > 0 && start < end && offset >= 0 {
			module.Mappings = append(module.Mappings, backtrace.Mapping{Range: backtrace.Range{Start: start, End: end}, FileOffset: offset})
			last = end
		}
	}
	return module
}

// VDSO makes a module of the kernel's library, which is mapped flat at the start of a range.
func VDSO(m backtrace.Memory, within backtrace.Range) *backtrace.Module {
	module := &backtrace.Module{Path: backtrace.VDSOPath, Base: within.Start}
	if image, err := elffile.Open(memory.ReaderAt(m, within.Start)); err == nil {
		module.ID = image.BuildID()
		// createdump joins neighbours that have the same permissions. The section headers come last.
		if size := image.SectionHeadersEnd(); size != 0 {
			within.End = max(within.Start, min(within.End, pageEnd(within.Start.Add(size), elffile.SmallestPage)))
		}
	}
	module.Mappings = []backtrace.Mapping{{Range: within}}
	return module
}

func pageEnd(a, page backtrace.Address) backtrace.Address { return (a + page - 1) &^ (page - 1) }

// imageAt returns the ELF image whose first byte is at base, or nil.
func imageAt(m backtrace.Memory, base backtrace.Address) *elffile.File {
	image, err := elffile.OpenLoaded(memory.ReaderAt(m, base))
	if err != nil || len(image.Loads) == 0 {
		return nil
	}
	return image
}

// isLoadedAt reports whether the module has each segment mapped where a loader that starts at base would put it.
func isLoadedAt(image *elffile.File, base backtrace.Address, module *backtrace.Module) bool {
	return !slices.ContainsFunc(image.Loads, func(s elffile.Segment) bool {
		offset, mapped := module.FileOffset(base + backtrace.Address(s.Start))
		return s.FileSize != 0 && (!mapped || offset != s.FileOffset)
	})
}

// countLoaded returns how many of a file's mappings, from the first on, a loader made of it, or 0.
func countLoaded(m backtrace.Memory, mappings []backtrace.Mapping) int {
	base := mappings[0].Start
	image := imageAt(m, base)
	if image == nil {
		return 0
	}
	end := base
	for _, s := range image.Loads {
		end = max(end, base.Add(int64(s.Start)+s.MemorySize))
	}
	count := sort.Search(min(len(mappings), maxMappingsOfLoad), func(i int) bool { return mappings[i].Start >= end })
	// One mapping is the whole file, flat, even if its segments happen to fit that.
	if count < 2 || !isLoadedAt(image, base, &backtrace.Module{Mappings: mappings[:count]}) {
		return 0
	}
	return count
}
