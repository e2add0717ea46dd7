package images

import (
	"errors"
	"io"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

var errNotInDump = errors.New("the image is missing, and the dump lacks this part of it")

// parts shows what a dump holds of a file.
type parts struct {
	memory backtrace.Memory
	// mappings has the writable ones last, since the process may have changed those.
	mappings []backtrace.Mapping
	size     int64
}

// partsInDump returns nil if the dump has no byte of m's file.
func (t target) partsInDump(m *backtrace.Module) backtrace.File {
	p := &parts{memory: t.memory}
	loaded := t.loadedELF(m)
	var changeable []backtrace.Mapping
	for _, mapping := range m.Mappings {
		p.size = max(p.size, mapping.FileOffset+sizeOf(mapping))
		if !t.holdsPartOf(mapping) {
			continue
		}
		if _, writable := t.access(mapping.Range); writable {
			changeable = append(changeable, withoutBSS(mapping, m.Base, loaded))
		} else {
			p.mappings = append(p.mappings, mapping)
		}
	}
	if p.mappings = append(p.mappings, changeable...); len(p.mappings) == 0 {
		return nil
	}
	return p
}

// loadedELF returns m's ELF headers as the dump has them, or nil.
func (t target) loadedELF(m *backtrace.Module) *elffile.File {
	if m.Base == 0 {
		return nil
	}
	loaded, err := elffile.OpenLoaded(memory.ReaderAt(t.memory, m.Base))
	if err != nil {
		return nil
	}
	return loaded
}

func (t target) holdsPartOf(mapping backtrace.Mapping) bool {
	holds := func(a backtrace.Address) bool { return t.memory.Read(a, make([]byte, 1)) == 1 }
	return holds(mapping.Start) || slices.ContainsFunc(t.regionsIn(mapping.Range), func(r backtrace.Region) bool {
		return holds(max(r.Start, mapping.Start))
	})
}

// withoutBSS cuts off the end of a last page, which holds variables where the file has its unloaded sections.
func withoutBSS(mapping backtrace.Mapping, base backtrace.Address, loaded *elffile.File) backtrace.Mapping {
	if loaded == nil {
		return mapping
	}
	for _, s := range loaded.Loads {
		end := base.Add(int64(s.Start) + s.FileSize)
		if s.MemorySize > s.FileSize && mapping.Contains(end) {
			mapping.End = end
		}
	}
	return mapping
}

func (p *parts) Size() int64 { return p.size }

func (p *parts) ReadAt(data []byte, offset int64) (int, error) {
	done := 0
	for done < len(data) {
		at := offset + int64(done)
		if at >= p.size {
			return done, io.EOF
		}
		n := p.readSome(data[done:], at)
		if n == 0 {
			return done, errNotInDump
		}
		done += n
	}
	return done, nil
}

func (p *parts) readSome(data []byte, offset int64) int {
	for _, mapping := range p.mappings {
		if at := offset - mapping.FileOffset; at >= 0 && at < sizeOf(mapping) {
			if n := p.memory.Read(mapping.Start.Add(at), data[:min(int64(len(data)), sizeOf(mapping)-at)]); n > 0 {
				return n
			}
		}
	}
	return 0
}
