package unwind

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
)

// placeModules works out, from their images, where the modules of a paste lie.
func placeModules(process *backtrace.Process, sources callstack.Sources) {
	if process.Capabilities().WholeProcess {
		return
	}
	for i, module := range process.Modules {
		isVague := func(mapping backtrace.Mapping) bool { return mapping.FileOffset < 0 }
		if module.Base != 0 && len(module.Mappings) > 0 && !slices.ContainsFunc(module.Mappings, isVague) {
			continue
		}
		image := sources.Images.Image(module)
		if image.File == nil {
			continue
		}
		madeUp := callstack.MadeUpBase(i)
		if file, err := elffile.Open(image.File); err == nil {
			placeELF(process, module, file, sources.Symbols, madeUp)
		} else if identity, err := describe.Identify(image.File); err == nil {
			placeAssembly(process.Arch, module, identity, madeUp)
		}
	}
}

func placeELF(process *backtrace.Process, module *backtrace.Module, file *elffile.File, symbols backtrace.Symbols, madeUp backtrace.Address) {
	if process.Arch == "" {
		process.Arch = file.Arch
	}
	if module.Base == 0 {
		module.Base = baseFromMappings(module, file)
	}
	if module.Base == 0 {
		module.Base = baseFromRows(process, module, symbols)
	}
	if module.Base == 0 {
		if len(module.Mappings) > 0 {
			return // the file does not fit them
		}
		module.Base = madeUp
	}
	module.Mappings = nil
	for _, segment := range file.Loads {
		addMapping(module, backtrace.Address(segment.Start), segment.FileSize, segment.FileOffset)
	}
}

func placeAssembly(arch backtrace.Arch, module *backtrace.Module, identity describe.Identity, madeUp backtrace.Address) {
	if module.Base == 0 {
		// The kernel names the executable mapping, which is the one section with code.
		for _, mapping := range module.Mappings {
			for _, s := range identity.Sections {
				module.Base = cmp.Or(module.Base, baseByPages(pageSizes(arch), mapping, backtrace.Address(s.RVA), int64(s.VirtualSize)))
			}
		}
	}
	if module.Base == 0 {
		if len(module.Mappings) > 0 {
			return
		}
		module.Base = madeUp
	}
	module.Mappings = nil
	for _, section := range identity.Sections {
		addMapping(module, backtrace.Address(section.RVA), int64(section.FileSize), section.Offset)
	}
}

func addMapping(module *backtrace.Module, offset backtrace.Address, size, fileOffset int64) {
	start := module.Base + offset
	module.Mappings = append(module.Mappings, backtrace.Mapping{Range: backtrace.Range{Start: start, End: start.Add(size)}, FileOffset: fileOffset})
}

// baseByPages returns the base at which a mapping is just the pages of size bytes at offset. It returns 0 if no size
// of page makes it so, or if two do and disagree.
func baseByPages(pages []backtrace.Address, mapping backtrace.Mapping, offset backtrace.Address, size int64) (base backtrace.Address) {
	for _, page := range pages {
		first, end := offset&^(page-1), (offset.Add(size)+page-1)&^(page-1)
		if mapping.Start%page != 0 || mapping.End-mapping.Start != end-first {
			continue
		}
		if base != 0 && base != mapping.Start-first {
			return 0
		}
		base = mapping.Start - first
	}
	return base
}

// baseFromMappings understands a fixed address, the range of .text that gdb lists, and the kernel's executable mapping.
func baseFromMappings(module *backtrace.Module, file *elffile.File) backtrace.Address {
	if file.Type == elf.ET_EXEC {
		return file.LinkBase
	}
	for _, mapping := range module.Mappings {
		if text := file.Section(".text"); text != nil && int64(mapping.End-mapping.Start) == text.Size {
			return mapping.Start - backtrace.Address(text.Start)
		}
		if base := baseFromSegments(mapping, file.Arch, file.Loads); base != 0 {
			return base
		}
	}
	return 0
}

func baseFromSegments(mapping backtrace.Mapping, arch backtrace.Arch, loads []elffile.Segment) (base backtrace.Address) {
	for _, s := range loads {
		if s.Flags&elf.PF_X != 0 {
			// A file cannot be loaded with larger pages than it was linked for.
			pages := slices.DeleteFunc(pageSizes(arch), func(page backtrace.Address) bool { return int64(page) > max(s.Align, elffile.SmallestPage) })
			base = cmp.Or(base, baseByPages(pages, mapping, backtrace.Address(s.Start), s.FileSize))
		}
	}
	return base
}

// baseFromRows returns the one page-aligned base that puts every row with an address and a name in its function.
func baseFromRows(process *backtrace.Process, module *backtrace.Module, symbols backtrace.Symbols) backtrace.Address {
	lowest, highest := backtrace.Address(0), ^backtrace.Address(0)
	for _, thread := range process.Threads {
		if thread.Pasted == nil {
			continue
		}
		for i := range thread.Pasted.Frames {
			row := &thread.Pasted.Frames[i]
			if row.PC == nil || row.Function == "" || row.Inlined || !namesModule(row, module) {
				continue
			}
			start, found := symbols.Named(module, row.Function)
			holders := symbols.At(module, start)
			if !found || len(holders) == 0 {
				continue
			}
			pc := process.Arch.ReturnPC(*row.PC).Address()
			first, last := start, max(start, holders[len(holders)-1].End)
			if row.FunctionOffset != nil {
				first, last = start+*row.FunctionOffset-1, start+*row.FunctionOffset
			}
			lowest, highest = max(lowest, pc-backtrace.Address(last)), min(highest, pc-backtrace.Address(first))
		}
	}
	if base := highest &^ (elffile.SmallestPage - 1); base >= lowest && base-elffile.SmallestPage < lowest {
		return base
	}
	return 0
}

func namesModule(row *backtrace.Frame, module *backtrace.Module) bool {
	return row.Module != "" && (row.Module == module.Path || row.Module == module.Name())
}
