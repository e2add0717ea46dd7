package pack

import (
	"sync"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/source/perfmap"
)

// Recorder notes what a report asks about a crash. The zero value is ready for use.
type Recorder struct {
	processes []*recording
}

// recording is one process. It implements backtrace.Images and backtrace.Symbols.
type recording struct {
	process *backtrace.Process
	before  storedProcess
	sources callstack.Sources
	memory  *recordedMemory // nil if the process has none

	mutex   sync.Mutex
	lookups map[*backtrace.Module]*lookups
	perfMap map[address]perfmap.Entry
}

// lookups are the answers about one module.
type lookups struct {
	image      *backtrace.Image
	file       *recordedFile
	companions map[backtrace.Companion]*recordedFile
	code       map[offset][]backtrace.Symbol
	names      map[string]*offset
}

// Record stores a process as it is now, so call it before anything is walked. It replaces the process's memory with one
// that lacks the arguments and the environment, and returns the sources to use in place of those given.
func (r *Recorder) Record(process *backtrace.Process, sources callstack.Sources) callstack.Sources {
	p := &recording{
		process: process, before: storeProcess(process), sources: sources,
		lookups: map[*backtrace.Module]*lookups{}, perfMap: map[address]perfmap.Entry{},
	}
	r.processes = append(r.processes, p)
	if process.Memory != nil {
		p.memory = &recordedMemory{source: withheld{process.Memory, process.Arguments}}
		process.Memory = p.memory
	}
	recorded := callstack.Sources{Images: p, Symbols: p, Debug: sources.Debug}
	if sources.PerfMap != nil {
		recorded.PerfMap = recordedPerfMap{p}
	}
	return recorded
}

// of needs the mutex.
func (p *recording) of(m *backtrace.Module) *lookups {
	if p.lookups[m] == nil {
		p.lookups[m] = &lookups{
			companions: map[backtrace.Companion]*recordedFile{}, code: map[offset][]backtrace.Symbol{}, names: map[string]*offset{},
		}
	}
	return p.lookups[m]
}

func (p *recording) Image(m *backtrace.Module) backtrace.Image {
	image := p.sources.Images.Image(m)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	l := p.of(m)
	if l.image == nil {
		l.image, l.file = new(image), recordFile(image.File)
	}
	image.File = l.file.asFile()
	return image
}

func (p *recording) Companion(m *backtrace.Module, want backtrace.Companion) backtrace.File {
	file := p.sources.Images.Companion(m, want)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	l := p.of(m)
	if l.companions[want] == nil {
		l.companions[want] = recordFile(file)
	}
	return l.companions[want].asFile()
}

func (p *recording) At(m *backtrace.Module, at offset) []backtrace.Symbol {
	symbols := p.sources.Symbols.At(m, at)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.of(m).code[at] = symbols
	return symbols
}

func (p *recording) Named(m *backtrace.Module, name string) (offset, bool) {
	at, found := p.sources.Symbols.Named(m, name)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.of(m).names[name] = nil; found {
		p.of(m).names[name] = &at
	}
	return at, found
}

type recordedPerfMap struct{ of *recording }

func (r recordedPerfMap) At(a address) (perfmap.Entry, bool) {
	entry, found := r.of.sources.PerfMap.At(a)
	if found {
		r.of.mutex.Lock()
		defer r.of.mutex.Unlock()
		r.of.perfMap[a] = entry
	}
	return entry, found
}
