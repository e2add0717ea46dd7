package core

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/loaded"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

const (
	maxLinkedModules = 1 << 14
	// maxLinkerSize bounds how far past the dynamic linker's base its data is looked for.
	maxLinkerSize = 4 << 20
)

// linkedModules lists the program and what the dynamic linker loaded, for a core that has no list of files.
// Assemblies are not among them.
func linkedModules(d *dump, arch backtrace.Arch, auxv loaded.AuxVector) []*backtrace.Module {
	page := auxv[loaded.AtPageSize]
	if page < elffile.SmallestPage || page&(page-1) != 0 {
		page = elffile.SmallestPage
	}
	var modules []*backtrace.Module
	seen := map[backtrace.Address]bool{0: true, auxv[loaded.AtVDSO]: true}
	add := func(path string, base backtrace.Address) {
		if path != "" && !seen[base] {
			seen[base] = true
			modules = append(modules, moduleAt(d, path, base, page))
		}
	}
	add(cmp.Or(loaded.Path(d, auxv[loaded.AtExecFn]), "[program]"), auxv[loaded.AtProgramHeaders]&^(page-1))

	count := 0
	for _, link := range firstLinks(d, arch, auxv[loaded.AtLinkerBase]) {
		for previous := backtrace.Address(0); link != 0 && count < maxLinkedModules; count++ {
			// A link_map starts with its bias, name, dynamic section, successor and predecessor.
			entry, whole := readWords(cursor.At(memory.ReaderAt(d, link), 0), arch)
			if !whole || entry[4] != previous {
				break
			}
			add(loaded.Path(d, entry[1]), entry[0])
			previous, link = link, entry[3]
		}
	}
	slices.SortFunc(modules, func(a, b *backtrace.Module) int { return cmp.Compare(a.Base, b.Base) })
	return modules
}

func moduleAt(d *dump, path string, base, page backtrace.Address) *backtrace.Module {
	m := loaded.ModuleAt(d, path, base, page)
	if i, found := d.find(base); found && len(m.Mappings) == 0 {
		// qemu-user leaves out executable segments that start with an ELF header. That is the code, at least.
		m.Mappings = []backtrace.Mapping{{Range: backtrace.Range{Start: base, End: d.loads[i].End}}}
	}
	return m
}

// firstLinks finds the head of the list in each of the linker's r_debugs: dlmopen adds one for each namespace. The
// usual way there is through the program's headers, which the core may lack, so they are recognised by their contents
// instead: a version, the list, a function in the linker, a state, and the linker's base.
func firstLinks(d *dump, arch backtrace.Arch, linker backtrace.Address) (links []backtrace.Address) {
	if linker == 0 {
		return nil
	}
	word := int64(arch.WordSize())
	within := backtrace.Range{Start: linker, End: linker + maxLinkerSize}
	for i, _ := d.find(linker); i < len(d.loads) && d.loads[i].Start < within.End; i++ {
		s := d.loads[i]
		if s.flags&elf.PF_W == 0 {
			continue
		}
		c := cursor.At(memory.ReaderAt(d, s.Start), 0)
		for at := int64(0); at < min(s.fileSize, maxLinkerSize) && within.Contains(s.Start.Add(at)); at += word {
			c.MoveTo(at)
			if version := c.U32(); version != 1 && version != 2 {
				continue
			}
			debug, whole := readWords(cursor.At(memory.ReaderAt(d, s.Start), at), arch)
			if whole && debug[1] != 0 && within.Contains(debug[2]) && debug[4] == linker {
				links = append(links, debug[1])
			}
		}
	}
	return links
}

// readWords reads an r_debug, or the public part of a link_map: both are five words.
func readWords(c *cursor.Cursor, arch backtrace.Arch) (words [5]backtrace.Address, whole bool) {
	for i := range words {
		words[i] = backtrace.Address(c.Word(arch.WordSize()))
	}
	return words, c.Err() == nil
}
