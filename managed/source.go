package managed

import (
	"cmp"
	"io"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/pdb"
)

// openPDB returns an assembly's Portable PDB: the embedded one, one in the same bundle, or a file. It may be nil.
func (r *Runtime) openPDB(a *assembly) *pdb.File {
	if a.file == nil {
		return nil
	}
	want, err := a.file.CodeView()
	if r.noteFormat(a.name, err); err != nil {
		return nil
	}
	name := backtrace.FileName(want.Path)
	matching := func(contents io.ReaderAt) *pdb.File {
		file, err := pdb.Open(contents)
		if r.noteFormat(name, err); err != nil || file.ID != want.ID {
			return nil
		}
		return file
	}
	embedded, err := a.file.EmbeddedPDB()
	if r.noteFormat(a.name, err); err == nil {
		return matching(embedded)
	}
	if entry, found := r.inBundle(name); found {
		if contents, err := r.bundle().Reader(entry); err == nil {
			if file := matching(contents); file != nil {
				return file
			}
		}
	}
	beside := cmp.Or(a.module, r.host)
	if a.module == nil && r.bundle() != nil {
		beside = r.program()
	}
	if beside != nil {
		if file := r.images.Companion(beside, backtrace.Companion{Kind: backtrace.PDB, Name: name, ID: want.ID}); file != nil {
			return matching(file)
		}
	}
	return nil
}
