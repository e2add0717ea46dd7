package backtrace

import (
	"path"
	"strings"
)

// VDSOPath stands for the path of the library that the kernel maps into every process.
const VDSOPath = "[vdso]"

// Module is a file that a process has mapped: a program, a library or an assembly.
type Module struct {
	// Path is as the crashed process knew it, or only a name.
	Path string
	// Base is the address of the file's first byte, or 0 when unknown. Offsets in an ELF module count from
	// here. An assembly may be mapped twice, so its addresses are best resolved through Mappings.
	Base Address
	// ID is an ELF build ID in lower-case hex, or an assembly's timestamp and size as symbol servers spell
	// them. It is empty when the input does not hold it.
	ID string
	// Deleted is set when the file was removed or replaced while it was mapped.
	Deleted bool
	// Mappings ascend. They are empty when the input gives none.
	Mappings []Mapping
}

// Mapping is a range of addresses that shows a file from FileOffset on.
type Mapping struct {
	Range
	// FileOffset is -1 where the input gives the range alone.
	FileOffset int64
}

// Name returns the last element of the module's path.
func (m *Module) Name() string { return FileName(m.Path) }

// FileName returns the last element of a path, which may be one of Windows.
func FileName(path string) string { return path[strings.LastIndexAny(path, `/\`)+1:] }

// IsAssembly reports whether a file's name is that of an assembly, rather than of a native module.
func IsAssembly(name string) bool {
	extension := path.Ext(name)
	return strings.EqualFold(extension, ".dll") || strings.EqualFold(extension, ".exe")
}

// FileOffset returns the position in the module's file that is mapped at a.
func (m *Module) FileOffset(a Address) (int64, bool) {
	for _, mapping := range m.Mappings {
		if mapping.Contains(a) && mapping.FileOffset >= 0 {
			return mapping.FileOffset + int64(a-mapping.Start), true
		}
	}
	return 0, false
}
