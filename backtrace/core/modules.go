package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/cursor"
)

// maxBases bounds how many mappings of a file's first page are looked into.
const maxBases = 16

// mappedFile is an entry of NT_FILE.
type mappedFile struct {
	backtrace.Mapping
	path string
}

// readMappedFiles returns the entries that are whole, even if the note is not.
func readMappedFiles(c *cursor.Cursor, wordSize int) []mappedFile {
	count, unit := c.Word(wordSize), c.Word(wordSize)
	if count > maxSegments {
		c.Fail(fmt.Errorf("it has more than the limit of %d entries", maxSegments))
	}
	var files []mappedFile
	for ; count > 0 && c.Err() == nil; count-- {
		var f mappedFile
		f.Start, f.End = backtrace.Address(c.Word(wordSize)), backtrace.Address(c.Word(wordSize))
		f.FileOffset = int64(min(c.Word(wordSize)*unit, maxOffset))
		files = append(files, f)
	}
	for i := range files {
		if files[i].path = c.CString(2 * maxPath); c.Err() != nil {
			return files[:i]
		}
	}
	return files
}

func findModules(d *dump, arch backtrace.Arch, n *notes) []*backtrace.Module {
	modules := groupMappings(n.files)
	for _, m := range modules {
		identify(d, m)
	}
	if len(modules) == 0 {
		modules = linkedModules(d, arch, n.auxv)
	}
	if base := n.auxv[atVDSO]; base != 0 {
		if vdso := vdsoAt(d, base); vdso != nil {
			modules = append(modules, vdso)
		}
	}
	return modules
}

// groupMappings makes a module of each file, in order of their lowest addresses.
func groupMappings(files []mappedFile) []*backtrace.Module {
	slices.SortStableFunc(files, func(a, b mappedFile) int { return cmp.Compare(a.Start, b.Start) })
	var modules []*backtrace.Module
	byPath := map[string]*backtrace.Module{}
	for _, f := range files {
		path, deleted := strings.CutSuffix(f.path, " (deleted)")
		if f.End <= f.Start || f.End-f.Start > maxOffset || isAnonymous(path, deleted) {
			continue
		}
		m := byPath[f.path]
		if m == nil {
			m = &backtrace.Module{Path: path, Deleted: deleted}
			byPath[f.path], modules = m, append(modules, m)
		}
		m.Mappings = append(m.Mappings, f.Mapping)
	}
	return modules
}

// isAnonymous recognises the names that the kernel gives to devices and to memory without a file.
func isAnonymous(path string, deleted bool) bool {
	if strings.HasPrefix(path, "/dev/shm/") {
		return deleted // otherwise an ordinary file, in a folder that programs do run from
	}
	prefixes := []string{"/memfd:", "/dev/", "/SYSV", "/anon_hugepage", "/dmabuf:", "/[", "[", "anon_inode:", "socket:"}
	return path == "" || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

// identify sets the module's Base and ID. A file may be mapped flat as well as loaded, and Base is the
// start of the loaded one.
func identify(d *dump, m *backtrace.Module) {
	var extent int64
	for _, mapping := range m.Mappings {
		extent = max(extent, mapping.FileOffset+int64(mapping.End-mapping.Start))
	}
	var partial, flat []backtrace.Address
	for _, mapping := range m.Mappings {
		switch {
		case mapping.FileOffset != 0 || len(partial)+len(flat) == maxBases:
		case int64(mapping.End-mapping.Start) < extent:
			partial = append(partial, mapping.Start)
		default:
			flat = append(flat, mapping.Start)
		}
	}
	for _, base := range slices.Concat(partial, flat) {
		m.Base = cmp.Or(m.Base, base)
		image := loadedAt(d, base)
		if image == nil {
			m.ID = cmp.Or(m.ID, assemblyID(d, base))
			continue
		}
		m.ID = cmp.Or(m.ID, image.buildID(d))
		if image.isLaidOutIn(m) {
			m.Base = base
			return
		}
	}
}

// vdsoAt makes a module of the library that the kernel maps, flat, into every process.
func vdsoAt(d *dump, base backtrace.Address) *backtrace.Module {
	i, found := d.find(base)
	if !found {
		return nil
	}
	end := d.loads[i].End
	m := &backtrace.Module{Path: "[vdso]", Base: base}
	if image := loadedAt(d, base); image != nil {
		m.ID = image.buildID(d)
		// createdump joins neighbours that have the same permissions. The section headers come last.
		const sectionHeaderSize = 64
		if image.sectionsAt != 0 {
			end = min(end, pageEnd(base.Add(image.sectionsAt+sectionHeaderSize*int64(image.sectionCount)), smallestPage))
		}
	}
	m.Mappings = []backtrace.Mapping{{Range: backtrace.Range{Start: base, End: max(end, base)}}}
	return m
}
