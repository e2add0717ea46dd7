package pack

import (
	"errors"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/source/perfmap"
)

var errNotInPack = errors.New("the pack lacks this part of the file")

// Replay repeats the answers that were recorded for one process.
type Replay struct {
	process *backtrace.Process
	modules answers
	perfMap replayedPerfMap // nil if there was none
}

// answers implements backtrace.Images and backtrace.Symbols.
type answers map[*backtrace.Module]moduleAnswers

type moduleAnswers struct {
	image      backtrace.Image
	companions map[backtrace.Companion]backtrace.File
	code       map[offset][]backtrace.Symbol
	names      map[string]*offset
}

// Sources returns the process's sources as they were recorded.
func (r *Replay) Sources() callstack.Sources {
	sources := callstack.Sources{Images: r.modules, Symbols: r.modules}
	if r.perfMap != nil {
		sources.PerfMap = r.perfMap
	}
	return sources
}

func (r entryReader) replay(stored storedProcess) (*Replay, error) {
	process, err := stored.load()
	if err != nil {
		return nil, err
	}
	if stored.Memory != "" {
		if process.Memory, err = r.memory(stored.Memory, stored.Answers); err != nil {
			return nil, err
		}
	}
	replay := &Replay{process: process, modules: answers{}}
	for i, m := range process.Modules {
		if replay.modules[m], err = r.answers(stored.Modules[i]); err != nil {
			return nil, err
		}
	}
	if stored.PerfMap != nil {
		replay.perfMap = replayedPerfMap{}
		for _, e := range stored.PerfMap.Found {
			replay.perfMap[e.At] = perfmap.Entry{Start: e.Start, End: e.End, Assembly: e.Assembly, Function: e.Function, Parameters: e.Parameters, Stub: e.Stub}
		}
	}
	return replay, nil
}

func (r entryReader) answers(stored storedModule) (a moduleAnswers, err error) {
	a = moduleAnswers{
		image:      backtrace.Image{Status: backtrace.Missing, Reason: "the pack holds no part of it"},
		companions: map[backtrace.Companion]backtrace.File{}, code: map[offset][]backtrace.Symbol{}, names: map[string]*offset{},
	}
	if s := stored.Image; s != nil {
		a.image = backtrace.Image{Status: backtrace.ImageStatus(s.Status), Path: s.Path, ID: s.ID, Reason: s.Reason, Consistent: s.Consistent}
		if a.image.File, err = r.file(s.File); err != nil {
			return a, err
		}
		if isRefused := a.image.Status == backtrace.Missing || a.image.Status == backtrace.Mismatch; !isRefused && (!a.image.IsWhole() || s.File == nil) {
			return a, fmt.Errorf("the image of %q cannot be %q", stored.Path, s.Status)
		}
	}
	for _, s := range stored.Companions {
		want := backtrace.Companion{Kind: backtrace.CompanionKind(s.Kind), Name: s.Name, ID: s.ID, CRC: s.CRC}
		if a.companions[want], err = r.file(s.File); err != nil {
			return a, err
		}
	}
	for _, s := range stored.Code {
		a.code[s.Offset] = each(s.Functions, func(f storedFunction) backtrace.Symbol { return backtrace.Symbol(f) })
	}
	for _, s := range stored.Names {
		a.names[s.Name] = s.Offset
	}
	return a, nil
}

func (all answers) Image(m *backtrace.Module) backtrace.Image { return all[m].image }

func (all answers) Companion(m *backtrace.Module, want backtrace.Companion) backtrace.File {
	return all[m].companions[want]
}

func (all answers) At(m *backtrace.Module, at offset) []backtrace.Symbol { return all[m].code[at] }

func (all answers) Named(m *backtrace.Module, name string) (offset, bool) {
	if at := all[m].names[name]; at != nil {
		return *at, true
	}
	return 0, false
}

type replayedPerfMap map[address]perfmap.Entry

func (m replayedPerfMap) At(a address) (perfmap.Entry, bool) {
	entry, found := m[a]
	return entry, found
}

// replayedFile is a file of which only some parts can be read.
type replayedFile struct {
	replayedMemory
	size    int64
	failure error
}

func (r entryReader) file(stored *storedFile) (backtrace.File, error) {
	if stored == nil {
		return nil, nil
	}
	known, err := r.memory(stored.Entry, stored.Answers)
	if err != nil {
		return nil, err
	}
	if parts := known.runs; stored.Size < 0 || len(parts) > 0 && parts[len(parts)-1].end() > address(stored.Size) {
		return nil, fmt.Errorf("%q has bytes past the end of its file", stored.Entry)
	}
	file := &replayedFile{known, stored.Size, errNotInPack}
	if stored.Failure != "" {
		file.failure = errors.New(stored.Failure)
	}
	return file, nil
}

func (f *replayedFile) Size() int64 { return f.size }

func (f *replayedFile) ReadAt(p []byte, at int64) (int, error) {
	switch n := f.Read(address(at), p); {
	case n == len(p):
		return n, nil
	case at+int64(n) >= f.size:
		return n, io.EOF
	default:
		return n, f.failure
	}
}
