package images

import (
	"bytes"
	"cmp"
	"debug/elf"
	"io"
	"slices"
	"sort"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
	"github.com/stackstitch/stackstitch/internal/memo"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

const (
	// maxSectionMappings is how many mappings before an assembly's section its header is looked for.
	maxSectionMappings = 16
	// maxUnmappedSize is how far a module of which only the base is known may reach.
	maxUnmappedSize = 1 << 30
)

// Overlay returns the process's memory, with the bytes that it lacks taken from the images, but only from
// parts of them that cannot have changed while it ran.
func Overlay(process *backtrace.Process, images backtrace.Images) backtrace.Memory {
	o := &overlay{target: targetOf(process), images: images}
	for _, m := range process.Modules {
		for i, mapping := range m.Mappings {
			o.areas = append(o.areas, area{mapping.Range, m, i})
		}
		if len(m.Mappings) == 0 && m.Base != 0 {
			o.areas = append(o.areas, area{mappingOf(m.Base, maxUnmappedSize, 0).Range, m, noMapping})
		}
	}
	slices.SortStableFunc(o.areas, func(a, b area) int { return cmp.Compare(a.Start, b.Start) })
	return o
}

type overlay struct {
	target
	images    backtrace.Images
	areas     []area
	constants memo.Map[int, constants] // by index in areas
}

// area is one mapping of a module, or all that may follow the base of a module that has none.
type area struct {
	backtrace.Range
	module  *backtrace.Module
	mapping int
}

const noMapping = -1

// constants are the addresses in and around an area that still show the file's bytes.
type constants struct {
	file  backtrace.File
	spans []backtrace.Mapping
}

func (o *overlay) Read(a backtrace.Address, p []byte) int { return o.readOver(o.memory, a, p) }

func (o *overlay) readOver(dumped backtrace.Memory, a backtrace.Address, p []byte) int {
	done := dumped.Read(a, p)
	for done < len(p) {
		// The dump has the last word, so it is asked again at each page.
		at := a.Add(int64(done))
		n := o.readImage(at, p[done:][:min(len(p)-done, int(elffile.SmallestPage-at%elffile.SmallestPage))])
		if n == 0 {
			break
		}
		if done += n; done < len(p) {
			done += dumped.Read(a.Add(int64(done)), p[done:])
		}
	}
	return done
}

// Answer implements memory.Answerer.
func (o *overlay) Answer(q memory.Question, answer any, find func(backtrace.Memory)) {
	memory.Ask(o.memory, q, answer, func(dumped backtrace.Memory) { find(overlaid{o, dumped}) })
}

// overlaid is an overlay on other memory.
type overlaid struct {
	*overlay
	dumped backtrace.Memory
}

func (o overlaid) Read(a backtrace.Address, p []byte) int { return o.readOver(o.dumped, a, p) }

func (o *overlay) readImage(a backtrace.Address, p []byte) int {
	i := sort.Search(len(o.areas), func(i int) bool { return o.areas[i].Start > a }) - 1
	if i < 0 || !o.areas[i].Contains(a) {
		return 0
	}
	c := o.constants.Get(i, func() constants {
		file := o.images.Image(o.areas[i].module).File
		if file == nil {
			return constants{}
		}
		return constants{file, o.constantSpans(o.areas[i], file)}
	})
	for _, span := range c.spans {
		if span.Contains(a) {
			n, _ := c.file.ReadAt(p[:min(backtrace.Address(len(p)), span.End-a)], span.FileOffset+int64(a-span.Start))
			return n
		}
	}
	return 0
}

func (o *overlay) constantSpans(a area, file backtrace.File) []backtrace.Mapping {
	m := a.module
	image, err := elffile.Open(file)
	isELF := err == nil
	if isELF {
		// Being read-only proves nothing here: relocated data is made so after it is written.
		if spans, covers := elfConstants(image, m.Base, a.Range); m.Base == 0 || covers {
			return slices.DeleteFunc(spans, func(span backtrace.Mapping) bool {
				// A page or two cut out of a segment were once made writable, as the runtime's g_dacTable is.
				return span.Start < a.Start && a.End < span.End && int64(a.End-a.Start) <= 2*o.pageSize
			})
		}
	}
	if a.mapping == noMapping {
		return nil
	}
	mapping := m.Mappings[a.mapping]
	readOnly, writable := o.access(a.Range)
	if readOnly && (isELF || isPE(file)) {
		return []backtrace.Mapping{mapping}
	}
	// A minidump does not give the permissions of what it leaves out, but the assembly's header does.
	for _, header := range slices.Backward(m.Mappings[max(0, a.mapping-maxSectionMappings) : a.mapping+1]) {
		start, sections := assemblyIn(file, header, isELF)
		base := header.Start.Add(start - header.FileOffset)
		if len(sections) > 0 && isLoadedAt(m, base, start, sections) {
			if spans, covers := assemblyConstants(base, start, sections, mapping.Range); covers {
				return spans
			}
		}
	}
	if start, sections := assemblyIn(file, mapping, isELF); len(sections) > 0 && !writable {
		if last := sections[len(sections)-1]; start+last.Offset+loadedSize(last) <= mapping.FileOffset+sizeOf(mapping) {
			return []backtrace.Mapping{mapping} // the whole assembly, flat
		}
	}
	return nil
}

// elfConstants returns the read-only segments, and whether r lies among the segments at all.
func elfConstants(image *elffile.File, base backtrace.Address, r backtrace.Range) (spans []backtrace.Mapping, covers bool) {
	if base == 0 {
		return nil, false
	}
	for _, s := range image.Loads {
		start := base.Add(int64(s.Start))
		covers = covers || base <= r.Start && r.Start < start.Add(s.MemorySize)
		if s.Flags&elf.PF_W == 0 {
			spans = append(spans, mappingOf(start, s.FileSize, s.FileOffset))
		}
	}
	return spans, covers
}

// assemblyConstants is like elfConstants, for an assembly at an offset of its file.
func assemblyConstants(base backtrace.Address, start int64, sections []pefile.Section, r backtrace.Range) (spans []backtrace.Mapping, covers bool) {
	spans = append(spans, mappingOf(base, min(sections[0].Offset, int64(sections[0].RVA)), start))
	for _, s := range sections {
		span := mappingOf(base.Add(int64(s.RVA)), loadedSize(s), start+s.Offset)
		covers = covers || r.Start < span.End
		if !s.Writable {
			spans = append(spans, span)
		}
	}
	return spans, covers
}

const peMagic = "MZ"

func isPE(file backtrace.File) bool { return string(cursor.At(file, 0).Bytes(len(peMagic))) == peMagic }

// assemblyIn returns the file offset and sections of an assembly that starts in a mapping's first page. In a
// single-file program it may start anywhere in that page.
func assemblyIn(file backtrace.File, mapping backtrace.Mapping, bundle bool) (int64, []pefile.Section) {
	page := []byte(peMagic)
	if bundle {
		page = cursor.At(file, mapping.FileOffset).Bytes(int(min(elffile.SmallestPage, file.Size()-mapping.FileOffset)))
	} else if mapping.FileOffset != 0 {
		return 0, nil
	}
	for at := range page {
		if !bytes.HasPrefix(page[at:], []byte(peMagic)) {
			continue
		}
		start := mapping.FileOffset + int64(at)
		if identity, err := describe.Identify(io.NewSectionReader(file, start, file.Size()-start)); err == nil {
			return start, identity.Sections
		}
	}
	return 0, nil
}
