package pack

import (
	"cmp"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/source/symbols"
)

// Supplemented returns the recorded sources, with what they lack taken from files that the reader of the pack has.
// find makes a finder for a process. It is given a copy, whose modules have the identities of the recorded images.
func (r *Replay) Supplemented(find func(*backtrace.Process) backtrace.Images) callstack.Sources {
	local := localImages{recorded: r.modules, copies: map[*backtrace.Module]*backtrace.Module{}}
	process := *r.process
	process.Modules = each(r.process.Modules, func(m *backtrace.Module) *backtrace.Module {
		copied := *m
		copied.Mappings = slices.Clone(m.Mappings)
		if image := r.modules.Image(m); image.IsWhole() {
			copied.ID = cmp.Or(m.ID, image.ID)
		}
		local.copies[m] = &copied
		return &copied
	})
	local.finder = find(&process)

	both := supplemented{recorded: r.modules, images: local, symbols: symbols.New(local)}
	sources := r.Sources()
	sources.Images, sources.Symbols = both, both
	return sources
}

// localImages are the reader's files that may stand in for, or beside, the recorded ones.
type localImages struct {
	recorded answers
	copies   map[*backtrace.Module]*backtrace.Module
	finder   backtrace.Images
}

func (l localImages) Image(m *backtrace.Module) backtrace.Image {
	image := l.finder.Image(l.copies[m])
	if image.Status == backtrace.Verified || image.Status == backtrace.Unverified && !l.recorded.Image(m).IsWhole() {
		return image
	}
	return backtrace.Image{Status: backtrace.Missing}
}

func (l localImages) Companion(m *backtrace.Module, want backtrace.Companion) backtrace.File {
	if want.Kind == backtrace.DebugFile {
		want.ID = cmp.Or(want.ID, l.copies[m].ID)
	}
	return l.finder.Companion(l.copies[m], want)
}

type supplemented struct {
	recorded answers
	images   localImages
	symbols  backtrace.Symbols
}

func (s supplemented) Image(m *backtrace.Module) backtrace.Image {
	recorded, local := s.recorded.Image(m), s.images.Image(m)
	switch {
	case !local.IsWhole():
	case !recorded.IsWhole():
		return local
	case local.File.Size() == recorded.File.Size(): // a stripped copy has the same identity, and another layout
		recorded.File = backedFile{recorded.File, local.File}
	}
	return recorded
}

func (s supplemented) Companion(m *backtrace.Module, want backtrace.Companion) backtrace.File {
	if file := s.recorded.Companion(m, want); file != nil {
		return file
	}
	return s.images.Companion(m, want)
}

// At prefers the recorded answer, unless the reader's symbols add a name or a line.
func (s supplemented) At(m *backtrace.Module, at offset) []backtrace.Symbol {
	hasLine := func(symbol backtrace.Symbol) bool { return symbol.Line != 0 }
	recorded := s.recorded.At(m, at)
	if slices.ContainsFunc(recorded, hasLine) {
		return recorded
	}
	if local := s.symbols.At(m, at); len(recorded) == 0 || slices.ContainsFunc(local, hasLine) {
		return local
	}
	return recorded
}

// Named keeps to a failure in an image that was there: a new answer would lead to memory that the pack lacks.
func (s supplemented) Named(m *backtrace.Module, name string) (offset, bool) {
	if at, asked := s.recorded[m].names[name]; at != nil || asked && s.recorded.Image(m).IsWhole() {
		return s.recorded.Named(m, name)
	}
	return s.symbols.Named(m, name)
}

// backedFile is the recorded parts of a file, with a copy of the whole behind them.
type backedFile struct {
	backtrace.File
	whole backtrace.File
}

func (f backedFile) ReadAt(p []byte, at int64) (int, error) {
	n, err := f.File.ReadAt(p, at)
	if err != nil {
		return f.whole.ReadAt(p, at)
	}
	return n, err
}
