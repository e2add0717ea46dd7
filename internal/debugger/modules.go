package debugger

import (
	"cmp"
	"debug/elf"
	"math"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/elffile"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
	"github.com/stackstitch/stackstitch/managed"
)

const (
	// maxBases bounds how many mappings of a file's first page are looked into.
	maxBases = 16
	// maxOffset keeps the sums of offsets and sizes from overflowing.
	maxOffset = math.MaxInt64 / 8

	vdsoPath = "[vdso]"
)

// mapping is a row of /proc/PID/maps.
type mapping struct {
	Start  backtrace.Address `json:"start"`
	End    backtrace.Address `json:"end"`
	Offset backtrace.Offset  `json:"offset"`
	Path   string            `json:"path"`
}

// library has either its base or the range of its .text section.
type library struct {
	Path      string            `json:"path"`
	Base      backtrace.Address `json:"base"`
	TextStart backtrace.Address `json:"text_start"`
	TextEnd   backtrace.Address `json:"text_end"`
}

// modules are grouped and identified as a core's are.
func (h *header) modules(m backtrace.Memory, regions []backtrace.Region) []*backtrace.Module {
	modules := group(h.Mappings)
	for _, module := range modules {
		identify(m, module)
	}
	vdso := h.Auxv["AT_SYSINFO_EHDR"]
	for _, l := range h.Libraries {
		switch {
		case l.Path == vdsoPath:
			vdso = cmp.Or(vdso, l.Base)
		case strings.HasPrefix(l.Path, "/"):
			modules = append(modules, l.module(m))
		}
	}
	if i := slices.IndexFunc(regions, func(r backtrace.Region) bool { return r.Contains(vdso) }); vdso != 0 && i >= 0 {
		module := &backtrace.Module{Path: vdsoPath, Mappings: []backtrace.Mapping{{Range: backtrace.Range{Start: vdso, End: regions[i].End}}}}
		identify(m, module)
		modules = append(modules, module)
	}
	return modules
}

// group makes a module of each file, in order of their lowest addresses.
func group(rows []mapping) []*backtrace.Module {
	slices.SortStableFunc(rows, func(a, b mapping) int { return cmp.Compare(a.Start, b.Start) })
	var modules []*backtrace.Module
	byPath := map[string]*backtrace.Module{}
	for _, row := range rows {
		path, deleted := strings.CutSuffix(row.Path, " (deleted)")
		if !isFile(path, deleted) || row.End <= row.Start || row.End-row.Start > maxOffset || row.Offset > maxOffset {
			continue
		}
		if byPath[row.Path] == nil {
			byPath[row.Path] = &backtrace.Module{Path: path, Deleted: deleted}
			modules = append(modules, byPath[row.Path])
		}
		m := byPath[row.Path]
		m.Mappings = append(m.Mappings, backtrace.Mapping{Range: backtrace.Range{Start: row.Start, End: row.End}, FileOffset: int64(row.Offset)})
	}
	return modules
}

// isFile turns down the names that the kernel gives to devices and to memory without a file.
func isFile(path string, deleted bool) bool {
	if strings.HasPrefix(path, "/dev/shm/") {
		return !deleted
	}
	prefixes := []string{"/memfd:", "/dev/", "/SYSV", "/anon_hugepage", "/dmabuf:", "/["}
	return strings.HasPrefix(path, "/") && !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

// identify sets a module's Base and ID. A file may be mapped flat as well as loaded, and Base is the start of the
// loaded one, whose first mapping shows less of the file.
func identify(m backtrace.Memory, module *backtrace.Module) {
	starts := slices.DeleteFunc(slices.Clone(module.Mappings), func(mapping backtrace.Mapping) bool { return mapping.FileOffset != 0 })
	slices.SortStableFunc(starts, func(a, b backtrace.Mapping) int { return cmp.Compare(a.End-a.Start, b.End-b.Start) })
	for _, start := range starts[:min(len(starts), maxBases)] {
		module.Base = cmp.Or(module.Base, start.Start)
		view := memory.ReaderAt(m, start.Start)
		image, err := elffile.OpenLoaded(view)
		if err != nil {
			if identity, err := managed.Identify(view); err == nil && len(identity.Sections) > 0 {
				module.ID = cmp.Or(module.ID, identity.ID)
			}
			continue
		}
		module.ID = cmp.Or(module.ID, image.BuildID())
		if !slices.ContainsFunc(loaded(image, start.Start), func(segment backtrace.Mapping) bool {
			offset, mapped := module.FileOffset(segment.Start)
			return !mapped || offset != segment.FileOffset
		}) {
			module.Base = start.Start
			return
		}
	}
}

// loaded returns where the loader puts an image's segments.
func loaded(image *elffile.File, base backtrace.Address) []backtrace.Mapping {
	var mappings []backtrace.Mapping
	last := base
	for _, s := range image.Segments {
		start := base + backtrace.Address(s.Start)
		if end := start.Add(s.FileSize); s.Type == elf.PT_LOAD && last <= start && start < end {
			last, mappings = end, append(mappings, backtrace.Mapping{Range: backtrace.Range{Start: start, End: end}, FileOffset: s.FileOffset})
		}
	}
	return mappings
}

// module leaves what memory does not tell to the walker, which places a module by its image.
func (l library) module(m backtrace.Memory) *backtrace.Module {
	module := &backtrace.Module{Path: l.Path, Base: l.Base}
	if l.Base == 0 && l.TextStart < l.TextEnd {
		module.Mappings = []backtrace.Mapping{{Range: backtrace.Range{Start: l.TextStart, End: l.TextEnd}, FileOffset: -1}}
	} else if image, err := elffile.OpenLoaded(memory.ReaderAt(m, l.Base)); err == nil {
		module.ID, module.Mappings = image.BuildID(), loaded(image, l.Base)
	}
	return module
}
