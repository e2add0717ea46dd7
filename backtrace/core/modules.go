package core

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/process/loaded"
)

// readMappedFiles returns the entries that are whole, even if the note is not.
func readMappedFiles(c *cursor.Cursor, wordSize int) []loaded.Mapping {
	count, unit := c.Word(wordSize), c.Word(wordSize)
	var files []loaded.Mapping
	for count = cursor.AtMost(c, count, maxSegments, "the number of entries"); count > 0 && c.Err() == nil; count-- {
		var f loaded.Mapping
		f.Start, f.End = backtrace.Address(c.Word(wordSize)), backtrace.Address(c.Word(wordSize))
		f.FileOffset = int64(min(c.Word(wordSize)*unit, maxOffset))
		files = append(files, f)
	}
	for i := range files {
		if files[i].Path = c.CString(2 * loaded.MaxPath); c.Err() != nil {
			return files[:i]
		}
	}
	return files
}

func findModules(d *dump, arch backtrace.Arch, n *notes) []*backtrace.Module {
	modules := loaded.Modules(d, n.files)
	if len(modules) == 0 {
		modules = linkedModules(d, arch, n.auxv)
	}
	base := n.auxv[loaded.AtVDSO]
	if i, found := d.find(base); base != 0 && found {
		modules = append(modules, loaded.VDSO(d, backtrace.Range{Start: base, End: d.loads[i].End}))
	}
	return modules
}
