package images

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/bundle"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// maxVariables bounds the search of a host's variables, which take about 200 KB.
const maxVariables = 8 << 20

// checkBundle identifies a single-file program. Its build ID is that of the SDK's host, and the same in every
// program, but the host keeps the id of the bundle, which is a hash of its files.
func (f *Finder) checkBundle(m *backtrace.Module, file backtrace.File, host verdict) verdict {
	image, err := elffile.Open(file)
	if err != nil || f.pasted || host.status == backtrace.Missing {
		return host
	}
	files, err := bundle.OpenProgram(file, image)
	if err != nil {
		return host
	}
	if manifest, err := memory.Uint(f.memory, m.Base+backtrace.Address(files.PointerAt), 8); err == nil && int64(manifest) != files.Manifest {
		return otherBundle
	}
	// A program that needs an installed runtime leaves the work to a library.
	if i := slices.IndexFunc(f.modules, func(m *backtrace.Module) bool { return m.Name() == "libhostpolicy.so" }); i >= 0 {
		if m, image = f.modules[i], f.loadedELF(f.modules[i]); image == nil {
			return unknownBundle
		}
	}
	switch id := f.bundleID(m.Base, image, files); id {
	case "":
		return unknownBundle
	case files.ID:
		return verified
	default:
		return otherBundle
	}
}

var (
	otherBundle   = mismatch("it holds other assemblies than the program that ran")
	unknownBundle = verdict{status: backtrace.Unverified, reason: "its build ID is that of every single-file program, and the dump lacks the id of its assemblies"}
)

// bundleID finds the host's copy of the manifest's header: its offset in 64 bits, the offset of the program in
// 64 more, the count of files and the version, and a std::string. It returns "" if the dump has none.
func (t target) bundleID(base backtrace.Address, host *elffile.File, files *bundle.Bundle) string {
	const firstPlace, lastPlace = 24, 40
	opening, word := binary.LittleEndian.AppendUint64(nil, uint64(files.Manifest)), int64(host.WordSize)
	for _, s := range host.Loads {
		if s.Flags&elf.PF_W == 0 {
			continue
		}
		start := base.Add(int64(s.Start) + s.FileSize)
		for _, region := range t.regionsIn(backtrace.Range{Start: start, End: start.Add(min(s.MemorySize-s.FileSize, maxVariables))}) {
			from := max(start, region.Start)
			data := make([]byte, min(region.End-from, maxVariables))
			at := bytes.Index(data[:t.memory.Read(from, data)], opening)
			for place := int64(firstPlace); at >= 0 && place <= lastPlace; place += word {
				c := cursor.At(memory.ReaderAt(t.memory, from.Add(int64(at))), place)
				if text, length := c.Word(int(word)), c.Word(int(word)); length == uint64(len(files.ID)) {
					if id := cursor.At(memory.ReaderAt(t.memory, backtrace.Address(text)), 0).Bytes(len(files.ID)); len(id) > 0 {
						return string(id)
					}
				}
			}
		}
	}
	return ""
}
