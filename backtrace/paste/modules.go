package paste

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads lists of modules and mappings, and makes one Module of all that is said of each file.

func init() { register(dialect{rank: distinct, start: stateless(readModule)}) }

// unknownOffset is the FileOffset of a mapping when the text gives only its addresses.
const unknownOffset = -1

var (
	procMaps      = lazyregexp.New(`^([0-9a-f]{8,16})-([0-9a-f]{8,16}) ([r-][w-][x-])[ps] ([0-9a-f]+) [0-9a-f]+:[0-9a-f]+ \d+\s*(.*)$`)
	gdbMappings   = lazyregexp.New(`^(0x[0-9a-f]+)\s+(0x[0-9a-f]+)\s+0x[0-9a-f]+\s+(0x[0-9a-f]+|0)(?:\s+([r-][w-][x-])[ps])?(?:\s+([/\[].*))?$`)
	sharedLibrary = lazyregexp.New(`^(0x[0-9a-f]+)\s+(0x[0-9a-f]+)\s+(?:Yes|No)(?: \(\*\))?\s+(\S.*)$`)
	lldbImage     = lazyregexp.New(`^\[ *\d+\] ([0-9A-F]{8}[0-9A-F-]*)?\s+(0x[0-9a-f]+ )?\s*(\S.*?)(?: ?\(0x[0-9a-f]+\))?$`)
)

func readModule(p *parser, l line) bool {
	switch word, _ := cutWord(l.body); {
	case word[0] == '[':
		return readImage(p, l)
	case strings.HasPrefix(word, "0x") && !strings.HasSuffix(word, ":"):
		if m := gdbMappings(l.body); m != nil {
			return p.addMapping(p.session(backtrace.GDBText), m[1], m[2], m[4], m[3], m[5])
		}
		if m := sharedLibrary(l.body); m != nil {
			return p.addMapping(p.session(backtrace.GDBText), m[1], m[2], "", "", m[3])
		}
	case len(word) > 16 && strings.Contains(word, "-"):
		if m := procMaps(l.body); m != nil {
			return p.addMapping(p.latest(), m[1], m[2], m[3], m[4], m[5])
		}
	}
	return false
}

// readImage reads a row of lldb's "image list".
func readImage(p *parser, l line) bool {
	m := lldbImage(l.body)
	if m == nil || m[1] == "" && m[2] == "" {
		return false
	}
	module := &backtrace.Module{Path: m[3]}
	module.Base, _ = hexValue(strings.TrimSpace(m[2]))
	// For a file without a build ID, lldb shows a checksum.
	if id := strings.ToLower(strings.ReplaceAll(m[1], "-", "")); len(id) > len("01234567") {
		module.ID = id
	}
	if module.Path != "linux-vdso.so.1" { // listed as [vdso] too
		p.addModule(p.session(backtrace.LLDBText), module)
	}
	p.open = nil
	return true
}

func (p *parser) addModule(owner *process, module *backtrace.Module) {
	p.spendOn(owner, mappings, 1)
	p.spendOn(owner, keptText, len(module.Path))
	module.Path, module.Deleted = strings.CutSuffix(strings.TrimPrefix(module.Path, "target:"), " (deleted)")
	if module.Path != "" && !isAnonymous(module.Path) {
		owner.modules = append(owner.modules, module)
	}
}

// addMapping records a row of a list of mappings, whose permissions, file offset and path may be empty.
func (p *parser) addMapping(owner *process, start, end, permissions, fileOffset, path string) bool {
	from, to := address(start), address(end)
	if from == nil || to == nil || *from >= *to {
		return false
	}
	mapping := backtrace.Mapping{Range: backtrace.Range{Start: *from, End: *to}, FileOffset: unknownOffset}
	if at, ok := hexValue(fileOffset); ok && at < 1<<62 {
		mapping.FileOffset = int64(at)
	}
	if permissions != "" {
		owner.Regions = append(owner.Regions, memory.Region(mapping.Start, mapping.End, permissions))
	}
	if strings.HasPrefix(path, "/memfd:") && !strings.Contains(permissions, "x") {
		path = "" // shared memory
	}
	p.addModule(owner, &backtrace.Module{Path: path, Mappings: []backtrace.Mapping{mapping}})
	p.open = nil
	return true
}

// moduleSet merges what is said of each file. One tool gives a path where another gives a name or a link to it.
type moduleSet struct {
	all    []*backtrace.Module
	byName map[string][]*backtrace.Module
}

// maxNamesakes is how many files of one name are told apart. Any more count as the last.
const maxNamesakes = 16

func (set *moduleSet) add(said *backtrace.Module) {
	name := said.Name()
	namesakes := set.byName[name]
	i := slices.IndexFunc(namesakes, func(known *backtrace.Module) bool {
		// /lib is a link to /usr/lib.
		return strings.HasSuffix(known.Path, said.Path) || strings.HasSuffix(said.Path, known.Path)
	})
	if i < 0 && len(namesakes) < maxNamesakes {
		set.all, set.byName[name] = append(set.all, said), append(namesakes, said)
		return
	}
	known := namesakes[len(namesakes)-1]
	if i >= 0 {
		known = namesakes[i]
	}
	if known.Path == name {
		known.Path = said.Path
	}
	known.Base, known.ID, known.Deleted = cmp.Or(known.Base, said.Base), cmp.Or(known.ID, said.ID), known.Deleted || said.Deleted
	known.Mappings = append(known.Mappings, said.Mappings...)
}

func (pr *process) buildModules() {
	set := moduleSet{byName: map[string][]*backtrace.Module{}}
	for _, module := range pr.modules {
		set.add(module)
	}
	hasOffsets := func(m backtrace.Mapping) bool { return m.FileOffset != unknownOffset }
	var precise []*backtrace.Module
	for _, module := range set.all {
		if slices.ContainsFunc(module.Mappings, hasOffsets) {
			module.Mappings = slices.DeleteFunc(module.Mappings, func(m backtrace.Mapping) bool { return !hasOffsets(m) })
			precise = append(precise, module)
		}
		slices.SortStableFunc(module.Mappings, func(a, b backtrace.Mapping) int { return cmp.Compare(a.Start, b.Start) })
		module.Mappings = slices.Compact(module.Mappings)
		if i := slices.IndexFunc(module.Mappings, func(m backtrace.Mapping) bool { return m.FileOffset == 0 }); i >= 0 && module.Base == 0 {
			module.Base = module.Mappings[i].Start
		}
	}
	// "info sharedlibrary" names the link through which a mapped file was loaded.
	files := memory.IndexModules(precise)
	set.all = slices.DeleteFunc(set.all, func(module *backtrace.Module) bool {
		return len(module.Mappings) > 0 && !hasOffsets(module.Mappings[0]) && files.At(module.Mappings[0].Start) != nil
	})
	mapped := memory.IndexModules(set.all)
	for _, s := range pr.stacks {
		for i := range s.Pasted.Frames {
			set.addFrame(&s.Pasted.Frames[i], mapped)
		}
	}
	pr.Modules = set.all
	slices.SortStableFunc(pr.Regions, func(a, b backtrace.Region) int { return cmp.Compare(a.Start, b.Start) })
	pr.Regions = slices.Compact(pr.Regions)
}

// addFrame learns of a module from a frame, or of the frame's module from the mappings.
func (set *moduleSet) addFrame(frame *backtrace.Frame, mapped memory.Modules) {
	if frame.PC != nil {
		if module := mapped.At(*frame.PC); module != nil {
			module.ID = cmp.Or(module.ID, frame.ModuleID)
			if frame.Module == "" && !backtrace.IsAssembly(module.Path) && frame.Kind != backtrace.Managed {
				if frame.Module = module.Path; frame.Kind == backtrace.Unknown && frame.Unreadable == "" {
					frame.Kind = backtrace.Native
				}
			}
			if frame.ModuleOffset == nil || module.Base != 0 {
				return
			}
		}
	}
	if frame.Module == "" {
		return
	}
	module := &backtrace.Module{Path: frame.Module, ID: frame.ModuleID}
	if frame.PC != nil && frame.ModuleOffset != nil && backtrace.Address(*frame.ModuleOffset) <= *frame.PC {
		module.Base = *frame.PC - backtrace.Address(*frame.ModuleOffset)
	}
	set.add(module)
}
