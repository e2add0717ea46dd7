package clr

import (
	"debug/elf"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// maxDataScan bounds each search of the runtime's writable data, which is about 600 KB.
const maxDataScan = 8 << 20

// runtimeImage is the runtime's module: from the dump where that has the bytes, and otherwise from the file.
type runtimeImage struct {
	memory backtrace.Memory
	base   backtrace.Address
	file   *elffile.File // nil without the file
	// headers is the file, or else its headers as the dump holds them, or nil.
	headers *elffile.File
	extent  backtrace.Range
	// data is the writable segments, with their zero-filled parts, less what is read-only after relocation.
	data []dataSegment
}

type dataSegment struct {
	backtrace.Range
	// initialised is where the part that comes from the file ends.
	initialised backtrace.Address
}

func openRuntimeImage(m backtrace.Memory, host Host) runtimeImage {
	img := runtimeImage{memory: m, base: host.Module.Base, file: host.Image, headers: host.Image}
	if img.headers == nil {
		img.headers, _ = elffile.OpenLoaded(memory.ReaderAt(m, img.base))
	}
	if img.headers == nil {
		img.guessSegments(host.Module.Mappings)
		return img
	}
	img.extent = backtrace.Range{Start: img.base, End: img.base}
	relro, _ := img.headers.Segment(elf.PT_GNU_RELRO)
	relroEnd := img.address(relro.Start).Add(relro.MemorySize)
	budget := int64(maxDataScan)
	for _, s := range img.headers.Loads {
		start := img.address(s.Start)
		end, initialised := start.Add(s.MemorySize), start.Add(s.FileSize)
		img.extent.End = max(img.extent.End, end)
		if s.Start == relro.Start {
			start = relroEnd
		}
		if s.Flags&elf.PF_W != 0 && start < end && budget > 0 {
			end = start + min(end-start, backtrace.Address(budget))
			budget -= int64(end - start)
			img.data = append(img.data, dataSegment{backtrace.Range{Start: start, End: end}, min(max(initialised, start), end)})
		}
	}
	return img
}

// guessSegments stands in for lost program headers: the variables are around the end of the last mapping.
func (img *runtimeImage) guessSegments(mappings []backtrace.Mapping) {
	const reach = 1 << 20
	end := img.base
	for _, m := range mappings {
		if m.Start >= img.base && m.Start <= end+reach {
			end = max(end, m.End)
		}
	}
	img.extent = backtrace.Range{Start: img.base, End: end + reach}
	img.data = []dataSegment{{backtrace.Range{Start: end - min(reach, end-img.base), End: end + reach}, end}}
}

func (img *runtimeImage) address(offset backtrace.Offset) backtrace.Address {
	return img.base + backtrace.Address(offset)
}

func (img *runtimeImage) export(name string) (backtrace.Address, bool) {
	if img.headers == nil {
		return 0, false
	}
	offset, ok := img.headers.Export(name)
	return img.address(offset), ok
}

// isVariable reports whether a lies in the runtime's writable data.
func (img *runtimeImage) isVariable(a backtrace.Address) bool {
	return slices.ContainsFunc(img.data, func(s dataSegment) bool { return s.Contains(a) })
}

// Read implements backtrace.Memory, for data that does not change after loading.
func (img *runtimeImage) Read(a backtrace.Address, p []byte) int {
	n := img.memory.Read(a, p)
	if n < len(p) && img.file != nil && img.extent.Contains(a) {
		more, _ := img.file.Loaded().ReadAt(p[n:], int64(a-img.base)+int64(n))
		n += more
	}
	return n
}

// constantPointer reads a pointer that the loader relocated and that nothing changes. It returns 0 on failure.
func (img *runtimeImage) constantPointer(arch backtrace.Arch, a backtrace.Address) backtrace.Address {
	// An unrelocated value is one that came from the file, by whatever route.
	if word, err := memory.Word(img.memory, arch, a); err == nil && img.extent.Contains(word) {
		return word
	}
	if img.file == nil {
		return 0
	}
	offset := backtrace.Offset(a - img.base)
	target := img.file.Addend(img.file.Contents(".rela.dyn"), offset)
	if target == 0 { // REL and RELR keep the addend in place
		target = cursor.At(img.file.Loaded(), int64(offset)).Word(arch.WordSize())
	}
	if target == 0 {
		return 0
	}
	return img.address(img.file.OffsetOf(target))
}
