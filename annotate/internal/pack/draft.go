package pack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/source/fetch"
	"github.com/stackstitch/stackstitch/internal/version"
)

// draft is a pack that is not yet written, and from which things can still be left out.
type draft struct {
	index    storedPack
	contents []content
}

func entryName(i int) string { return fmt.Sprintf("bytes/%d", i) }

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func (r *Recorder) draft(result Result) *draft {
	d := &draft{index: storedPack{
		Format: format, Tool: version.Tool, Redacted: result.Redacted, Events: each(result.Crash.Events, storeEvent),
		RunTogether: result.Crash.RunTogether, OmittedCrashes: result.Crash.OmittedCrashes, OmittedExceptions: result.Crash.OmittedExceptions,
		CutShort: slices.Clone(result.CutShort), Fetched: result.Fetched,
		FetchFailures: each(result.FetchFailures, func(f fetch.Failure) storedFailure {
			return storedFailure{Kind: string(f.Kind), Name: f.Name, ID: f.ID, Checksum: f.Checksum, Reason: f.Reason}
		}),
	}}
	for _, p := range r.processes {
		d.index.Processes = append(d.index.Processes, d.process(p, result.Report))
	}
	return d
}

// open is Read for a draft. The pack lacks some ranges of memory.
func (d *draft) open(without []backtrace.Range) (*Pack, error) {
	entries := map[string]runs{}
	for i, c := range d.contents {
		entries[entryName(i)] = c.runs
	}
	pack, err := entryReader(func(name string) (runs, error) { return entries[name], nil }).load(&d.index)
	if err != nil {
		return nil, err
	}
	for _, process := range pack.Crash.Processes {
		for _, hidden := range without {
			if process.Memory != nil {
				process.Memory = withheld{process.Memory, hidden}
			}
		}
	}
	return pack, nil
}

func (d *draft) add(t *recordedMemory, zoneAt func(address) zone, space addressSpace) string {
	d.contents = append(d.contents, content{t.runs(), t.source, zoneAt, space})
	return entryName(len(d.contents) - 1)
}

func (d *draft) process(p *recording, made *report.Report) storedProcess {
	stored, space := p.before, addressSpace{p.process, memory.IndexModules(p.process.Modules)}
	if d.index.Redacted {
		stored.Command = ""
	}
	if p.memory != nil {
		zoneAt := zonesOf(space, made)
		p.memory.widen(zoneAt, space, framesOf(made, maxFrameSize))
		stored.Memory, stored.Answers = d.add(p.memory, zoneAt, space), d.answers(p.memory, space)
	}
	for i, m := range p.process.Modules {
		if l := p.lookups[m]; l != nil {
			d.lookups(&stored.Modules[i], l, m, space)
		}
	}
	if p.sources.PerfMap != nil {
		stored.PerfMap = &storedPerfMap{Found: each(sortedKeys(p.perfMap), func(at address) storedPerfEntry {
			e := p.perfMap[at]
			return storedPerfEntry{At: at, Start: e.Start, End: e.End, Assembly: e.Assembly, Function: e.Function, Parameters: e.Parameters, Stub: e.Stub}
		})}
	}
	return stored
}

func (d *draft) lookups(stored *storedModule, l *lookups, m *backtrace.Module, space addressSpace) {
	if image := l.image; image != nil {
		zoneAt := allConstants
		if !image.IsWhole() { // it was pieced together from the dump
			zoneAt = func(at address) zone { return zoneInFile(space, m, int64(at)) }
		}
		stored.Image = &storedImage{
			Status: string(image.Status), Path: image.Path, ID: image.ID, Reason: image.Reason, Consistent: image.Consistent,
			File: d.file(l.file, zoneAt, space),
		}
	}
	wanted := slices.SortedFunc(maps.Keys(l.companions), func(a, b backtrace.Companion) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID), cmp.Compare(a.CRC, b.CRC))
	})
	stored.Companions = each(wanted, func(want backtrace.Companion) storedCompanion {
		return storedCompanion{Kind: string(want.Kind), Name: want.Name, ID: want.ID, CRC: want.CRC, File: d.file(l.companions[want], allConstants, space)}
	})
	stored.Code = each(sortedKeys(l.code), func(at offset) storedCode {
		return storedCode{Offset: at, Functions: each(l.code[at], func(s backtrace.Symbol) storedFunction { return storedFunction(s) })}
	})
	stored.Names = each(sortedKeys(l.names), func(name string) storedName { return storedName{Name: name, Offset: l.names[name]} })
}

func (d *draft) file(f *recordedFile, zoneAt func(address) zone, space addressSpace) *storedFile {
	if f == nil {
		return nil
	}
	f.widen(zoneAt, space, nil)
	return &storedFile{Entry: d.add(&f.recordedMemory, zoneAt, space), Size: f.Size(), Failure: f.failure, Answers: d.answers(&f.recordedMemory, space)}
}
