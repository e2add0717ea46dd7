package debugger

import (
	"cmp"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/loaded"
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

func (h *header) modules(m backtrace.Memory, regions []backtrace.Region) []*backtrace.Module {
	rows := make([]loaded.Mapping, len(h.Mappings))
	for i, row := range h.Mappings {
		rows[i].Start, rows[i].End, rows[i].FileOffset, rows[i].Path = row.Start, row.End, int64(row.Offset), row.Path
	}
	modules := loaded.Modules(m, rows)
	vdso := h.Auxv["AT_SYSINFO_EHDR"]
	for _, l := range h.Libraries {
		switch {
		case l.Path == backtrace.VDSOPath:
			vdso = cmp.Or(vdso, l.Base)
		case strings.HasPrefix(l.Path, "/"):
			modules = append(modules, l.module(m))
		}
	}
	if region, isMapped := backtrace.Find(regions, vdso); vdso != 0 && isMapped {
		modules = append(modules, loaded.VDSO(m, backtrace.Range{Start: vdso, End: region.End}))
	}
	return modules
}

// module leaves what memory does not tell to the walker, which places a module by its image.
func (l library) module(m backtrace.Memory) *backtrace.Module {
	if l.Base == 0 && l.TextStart < l.TextEnd {
		text := backtrace.Mapping{Range: backtrace.Range{Start: l.TextStart, End: l.TextEnd}, FileOffset: -1}
		return &backtrace.Module{Path: l.Path, Mappings: []backtrace.Mapping{text}}
	}
	const unrounded = 1 // the size of the target's pages is not known
	return loaded.ModuleAt(m, l.Path, l.Base, unrounded)
}
