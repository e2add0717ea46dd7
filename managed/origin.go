package managed

import (
	"cmp"
	"io"
	"path"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/deps"
)

// Provenance is what an assembly's own file says of who made it. Whatever is unknown is zero.
type Provenance struct {
	// HasPDB is set when the PDB of this very build was found.
	HasPDB  bool
	Company string
}

func (a *assembly) readProvenance() Provenance {
	tables, err := a.metadata()
	if err != nil {
		return Provenance{}
	}
	return Provenance{HasPDB: a.pdb() != nil, Company: tables.Label("AssemblyCompanyAttribute")}
}

// EntryAssembly returns the file name of the assembly whose Main the host ran, or "".
func (r *Runtime) EntryAssembly() string {
	if entry := r.entry(); entry != nil {
		return entry.name
	}
	return ""
}

func (r *Runtime) entry() *assembly {
	if r.core == nil || r.core.EntryModule() == nil {
		return nil
	}
	return r.locate(r.core.EntryModule())
}

// LibraryKind says where one of a program's files came from, as deps.json spells it.
type LibraryKind string

// The kinds of library.
const (
	Project     LibraryKind = "project"
	Package     LibraryKind = "package"
	RuntimePack LibraryKind = "runtimepack"
	// DirectReference is an assembly that a project refers to by its path.
	DirectReference LibraryKind = "reference"
)

// LibraryOf looks up the file name of an assembly or a native library in the program's deps.json. That lists no
// file of a shared framework, for which the kind is "".
func (r *Runtime) LibraryOf(file string) LibraryKind { return LibraryKind(r.libraries()[file]) }

func (r *Runtime) readLibraries() map[string]string {
	entry := r.entry()
	if entry == nil {
		return nil
	}
	name := strings.TrimSuffix(entry.name, path.Ext(entry.name)) + ".deps.json"
	var file backtrace.File
	if stored, bundled := r.inBundle(name); !bundled {
		file = r.images.Companion(cmp.Or(entry.module, r.host), backtrace.Companion{Kind: backtrace.Dependencies, Name: name})
	} else if contents, err := r.bundle().Reader(stored); err == nil {
		file = contents
	}
	if file == nil {
		return nil
	}
	libraries, _ := deps.Read(io.NewSectionReader(file, 0, file.Size())) // it is only a hint
	return libraries
}
