// Package loaded works out what the kernel and the dynamic linker put into a process, from its list of mappings
// and the headers in its memory. Cores and debuggers both give those.
package loaded

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
)

const (
	// maxBases bounds how many mappings of a file's first page are looked into.
	maxBases = 16
	// maxLoads bounds the same over all files, in the search for those that were loaded more than once.
	maxLoads = 1 << 14
	// memfdPrefix starts the path of a file that exists only in memory. Such files need not have different names.
	memfdPrefix = "/memfd:"
	// maxOffset keeps the sum of an offset and a size from overflowing.
	maxOffset = 1 << 61
)

// Mapping is a row of /proc/PID/maps, or an entry of a core's NT_FILE note.
type Mapping struct {
	backtrace.Mapping
	Path string
}

// Modules makes a module of each mapped file, or of each time that it was loaded, in order of their lowest addresses. It reorders rows.
func Modules(m backtrace.Memory, rows []Mapping) []*backtrace.Module {
	slices.SortStableFunc(rows, func(a, b Mapping) int { return cmp.Compare(a.Start, b.Start) })
	var files, modules []*backtrace.Module
	byPath := map[string]*backtrace.Module{}
	for _, row := range rows {
		path, deleted := strings.CutSuffix(row.Path, " (deleted)")
		if row.End <= row.Start || row.End-row.Start > maxOffset || uint64(row.FileOffset) > maxOffset || isAnonymous(path, deleted) {
			continue
		}
		module := byPath[row.Path]
		if module == nil {
			module = &backtrace.Module{Path: path, Deleted: deleted}
			byPath[row.Path], files = module, append(files, module)
		}
		module.Mappings = append(module.Mappings, row.Mapping)
	}
	probes := maxLoads
	for _, file := range files {
		modules = append(modules, separate(m, file, &probes)...)
	}
	for _, module := range modules {
		identify(m, module)
	}
	slices.SortStableFunc(modules, func(a, b *backtrace.Module) int { return cmp.Compare(a.Mappings[0].Start, b.Mappings[0].Start) })
	return modules
}

// separate returns a module for each time that a file was loaded, as dlmopen can do more than once. A memfd that was
// not loaded is only memory, such as that of the runtime's JIT.
func separate(m backtrace.Memory, file *backtrace.Module, probes *int) []*backtrace.Module {
	isMemfd := strings.HasPrefix(file.Path, memfdPrefix)
	startsFile := func(mapping backtrace.Mapping) bool { return mapping.FileOffset == 0 }
	if !isMemfd && !slices.ContainsFunc(file.Mappings[1:], startsFile) {
		return []*backtrace.Module{file}
	}
	var loads []*backtrace.Module
	var others []backtrace.Mapping
	for rest := file.Mappings; len(rest) > 0; {
		count := 0
		if startsFile(rest[0]) && *probes > 0 {
			*probes--
			count = countLoaded(m, rest)
		}
		if count == 0 {
			others, rest = append(others, rest[0]), rest[1:]
			continue
		}
		loads = append(loads, &backtrace.Module{Path: file.Path, Deleted: file.Deleted, Mappings: rest[:count:count]})
		rest = rest[count:]
	}
	switch {
	case isMemfd:
		return loads
	case len(loads) < 2:
		return []*backtrace.Module{file}
	}
	loads[0].Mappings = append(loads[0].Mappings, others...)
	slices.SortStableFunc(loads[0].Mappings, func(a, b backtrace.Mapping) int { return cmp.Compare(a.Start, b.Start) })
	return loads
}

// isAnonymous recognises the names that the kernel gives to devices and to memory without a file.
func isAnonymous(path string, deleted bool) bool {
	if strings.HasPrefix(path, "/dev/shm/") {
		return deleted // otherwise an ordinary file, in a folder that programs do run from
	}
	prefixes := []string{"/dev/", "/SYSV", "/anon_hugepage", "/dmabuf:", "/[", "[", "anon_inode:", "socket:"}
	return path == "" || anyof.HasPrefix(path, prefixes...)
}

// identify sets the module's Base and ID. A file may be mapped flat as well as loaded, and Base is the
// start of the loaded one.
func identify(m backtrace.Memory, module *backtrace.Module) {
	var extent int64
	for _, mapping := range module.Mappings {
		extent = max(extent, mapping.FileOffset+int64(mapping.End-mapping.Start))
	}
	var partial, flat []backtrace.Address
	for _, mapping := range module.Mappings {
		switch {
		case mapping.FileOffset != 0 || len(partial)+len(flat) == maxBases:
		case int64(mapping.End-mapping.Start) < extent:
			partial = append(partial, mapping.Start)
		default:
			flat = append(flat, mapping.Start)
		}
	}
	for _, base := range slices.Concat(partial, flat) {
		module.Base = cmp.Or(module.Base, base)
		image := imageAt(m, base)
		if image == nil {
			module.ID = cmp.Or(module.ID, pefile.ReadID(memory.ReaderAt(m, base)))
			continue
		}
		module.ID = cmp.Or(module.ID, image.BuildID())
		if isLoadedAt(image, base, module) {
			module.Base = base
			return
		}
	}
}
