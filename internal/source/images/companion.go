package images

import (
	"errors"
	"hash/crc32"
	"io"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/dwarfinfo"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
	"github.com/stackstitch/stackstitch/internal/source/fetch"
)

const debugFolder = "/usr/lib/debug"

var errOtherIdentity = errors.New("it has another identity")

type companionKey struct {
	module *backtrace.Module
	want   backtrace.Companion
}

// Companion implements backtrace.Images.
func (f *Finder) Companion(m *backtrace.Module, want backtrace.Companion) backtrace.File {
	return f.companions.Get(companionKey{m, want}, func() backtrace.File {
		// The name was read from an image. Only the DWARF kinds, which always have an identity, may lead to another folder.
		recorded := want.Name
		want.Name = backtrace.FileName(recorded)
		switch want.Kind {
		case backtrace.SplitDWARF:
			return f.splitDWARF(m, want, recorded)
		case backtrace.SupplementaryDWARF:
			return f.supplementaryDWARF(m, want, recorded)
		case backtrace.DebugFile:
			return f.debugFile(m, want)
		case backtrace.PDB:
			accept := func(opened *file) error { return checkPDB(opened, want.ID) }
			return f.first(f.near(m, want.ID, want.Name), accept, f.pdbRequest(m, want))
		case backtrace.Assembly:
			return f.assembly(m, want)
		case backtrace.Dependencies:
			return f.dependencies(m, want.Name)
		default:
			return nil
		}
	})
}

// first returns the first file that is accepted, or else the servers' if the request has an ID, or nil.
func (f *Finder) first(locations iter.Seq[location], accept func(*file) error, request fetch.Request) backtrace.File {
	for at := range locations {
		if opened, err := f.openIf(at, accept); err == nil {
			return f.cache.keep(opened)
		}
	}
	if f.options.Fetch != nil && request.ID != "" {
		if fetched, err := f.fetch(request, accept); err == nil {
			return f.cache.keep(fetched)
		}
	}
	return nil
}

// near yields the places of companions. A name is tried beside the module, beside its image and among the
// images given; an absolute path as it stands, and by its last element among the images given.
func (f *Finder) near(m *backtrace.Module, id string, names ...string) iter.Seq[location] {
	ways := []func(name string) []location{
		func(name string) []location {
			if path.IsAbs(name) {
				return f.resolve(name, id)
			}
			return f.resolve(m.Path[:len(m.Path)-len(m.Name())]+name, id)
		},
		func(name string) []location {
			// Folders are searched anyway, and a link in the sysroot must not be followed out of it.
			if image := f.Image(m); !path.IsAbs(name) && slices.Contains(f.options.Paths, image.Path) {
				return []location{{machine, filepath.Join(filepath.Dir(image.Path), name)}}
			}
			return nil
		},
	}
	for _, listed := range f.indexesFor(m) {
		ways = append(ways, func(name string) []location { return listed().like(path.Base(name)) })
	}
	return func(yield func(location) bool) {
		for _, way := range ways {
			for _, name := range names {
				for _, at := range way(name) {
					if !yield(at) {
						return
					}
				}
			}
		}
	}
}

func (f *Finder) debugFile(m *backtrace.Module, want backtrace.Companion) backtrace.File {
	names := byBuildID(want.ID)
	if want.Name != "" {
		names = append(names, want.Name, ".debug/"+want.Name, path.Join(debugFolder, path.Dir(m.Path), want.Name))
	}
	names = append(names, m.Name()+".dbg", m.Name()+".debug")
	request := fetch.Request{Kind: fetch.DebugFile, Name: m.Name(), ID: want.ID}
	if m.Path == backtrace.VDSOPath {
		request.ID = "" // it has its symbols in it
	}
	return f.first(f.near(m, want.ID, names...), func(opened *file) error { return checkDebugFile(opened, want) }, request)
}

func byBuildID(id string) []string {
	if len(id) <= 2 {
		return nil
	}
	return []string{path.Join(debugFolder, ".build-id", id[:2], id[2:]+".debug")}
}

// splitDWARF prefers a package, which is named after the module, to the file that the compiler wrote.
func (f *Finder) splitDWARF(m *backtrace.Module, want backtrace.Companion, recorded string) backtrace.File {
	names := []string{m.Name() + ".dwp", path.Join(debugFolder, m.Path+".dwp"), filepath.Base(f.Image(m).Path) + ".dwp", recorded, want.Name}
	holdsUnit := func(file *elffile.File) bool { return dwarfinfo.HasSplitUnit(file, want.ID) }
	return f.first(f.near(m, want.ID, names...), acceptELF(holdsUnit), fetch.Request{})
}

// supplementaryDWARF takes a relative path from each place where the debug file that records it may lie.
func (f *Finder) supplementaryDWARF(m *backtrace.Module, want backtrace.Companion, recorded string) backtrace.File {
	names := append(byBuildID(want.ID), recorded, want.Name)
	if !path.IsAbs(recorded) {
		names = append(names, ".debug/"+recorded, path.Join(debugFolder, path.Dir(m.Path), recorded), path.Join(debugFolder, ".build-id/00", recorded))
	}
	isWanted := func(file *elffile.File) bool { return dwarfinfo.SupplementID(file) == want.ID }
	return f.first(f.near(m, want.ID, names...), acceptELF(isWanted), fetch.Request{Kind: fetch.DebugFile, Name: m.Name(), ID: want.ID})
}

func acceptELF(isWanted func(*elffile.File) bool) func(*file) error {
	return func(opened *file) error {
		parsed, err := elffile.Open(opened)
		if err == nil && !isWanted(parsed) {
			return errOtherIdentity
		}
		return err
	}
}

func checkDebugFile(file backtrace.File, want backtrace.Companion) error {
	debug, err := elffile.Open(file)
	if err != nil {
		return err
	}
	id := debug.BuildID()
	switch {
	case id != "" && want.ID != "" && !strings.EqualFold(id, want.ID):
		return errOtherIdentity
	case debug.Section(".symtab") == nil && debug.Section(".debug_info") == nil && debug.Section(".debug_str") == nil:
		return errors.New("it has no debug information") // such as the stripped image itself
	case id != "" && want.ID != "":
		return nil
	case want.CRC == 0:
		return errOtherIdentity
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, file.Size())); err != nil {
		return err
	}
	if sum.Sum32() != want.CRC {
		return errOtherIdentity
	}
	return nil
}

func checkPDB(file backtrace.File, id string) error {
	identity, err := describe.Identify(file)
	if err == nil && (len(identity.Sections) > 0 || !strings.EqualFold(identity.ID, id)) {
		return errOtherIdentity
	}
	return err
}

func (f *Finder) assembly(m *backtrace.Module, want backtrace.Companion) backtrace.File {
	fits := func(file backtrace.File) bool {
		identity, err := describe.Identify(file)
		return err == nil && len(identity.Sections) > 0 && (want.ID == "" || strings.EqualFold(identity.MVID, want.ID))
	}
	loaded := false
	for _, module := range f.modules {
		if strings.EqualFold(module.Name(), want.Name) {
			loaded = true
			if file := f.Image(module).File; file != nil && fits(file) {
				return file
			}
		}
	}
	if loaded && want.ID == "" {
		return nil // a file that was refused as a module is no better as a companion
	}
	return f.first(f.near(m, want.ID, want.Name), func(opened *file) error {
		if want.ID == "" && !strings.EqualFold(opened.base(), want.Name) || !fits(opened) {
			return errOtherIdentity
		}
		return nil
	}, fetch.Request{})
}
