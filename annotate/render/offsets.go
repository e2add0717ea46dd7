package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// offsets lists, for each module of a thread that has nameless frames, its identity and the number and offset
// of its frames, folded or not, but for the start-up. With that, whoever has the symbols can name them: backtrace/paste reads it back.
func (p *page) offsets(thread int) {
	frames := p.Threads[thread].Frames
	var modules []string
	entries := map[string][]string{}
	listed, omitted, anyNameless := 0, 0, false
	// The first turn of a cycle stands for the rest.
	cycles := p.cyclesOf(thread)
	for i := 0; i < len(frames); i++ {
		if len(cycles) > 0 && i == cycles[0].start {
			i, cycles = cycles[0].end-1, cycles[1:]
			continue
		}
		f := &frames[i]
		if f.Module == "" || f.ModuleOffset == nil && f.Token == 0 || f.Inlined || f.Role == report.StartUp && !p.verbose || f.Kind == backtrace.Managed && f.Function != "" {
			continue
		}
		anyNameless = anyNameless || f.Function == "" && f.Kind != backtrace.Trampoline
		isNew := entries[f.Module] == nil
		if listed == p.limits.offsets || isNew && len(modules) == p.limits.modules {
			omitted++
			continue
		}
		if listed++; isNew {
			modules = append(modules, f.Module)
		}
		entry := strconv.Itoa(i) + placeInModule(f)
		// Names such as abort tell how the process ended, to a reader who lacks this machine's C library.
		if i < p.blamedIn(thread) && isCName(f.Function) {
			entry += "/" + f.Function
		}
		entries[f.Module] = append(entries[f.Module], entry)
	}
	if !anyNameless {
		return
	}
	p.line()
	p.line(p.paint(faint, "Frame offsets, for stackstitch to name these frames later from this report and symbols:"))
	identities := identitiesOf(p.Modules)
	for _, module := range modules {
		// The name, the identity and an entry stay on one line, however narrow the terminal.
		lead := p.name(module) + " [" + p.name(cmp.Or(identities[module], "no id")) + "] "
		line, used := gutter+lead+entries[module][0], len(gutter)+widthOf(lead)+len(entries[module][0])
		for _, entry := range entries[module][1:] {
			if used += 1 + len(entry); used > p.width {
				p.line(p.paint(faint, line))
				line, used = gutter+" ", 2*len(gutter)+len(entry)
			}
			line += " " + entry
		}
		p.line(p.paint(faint, line))
	}
	if omitted > 0 {
		p.shortened = true
		p.line(gutter, p.paint(faint, "… and "+english.Count(omitted, "more frame")))
	}
}

// placeInModule is a frame's offset, after a sign that tells a return address from the other kinds.
// JIT-compiled code lies in no file, so its method's token stands in.
func placeInModule(f *report.Frame) string {
	switch {
	case f.ModuleOffset == nil:
		return fmt.Sprintf(":0x%08x", uint32(f.Token))
	case f.Kind == backtrace.Trampoline:
		return "^" + f.ModuleOffset.String()
	case f.Interrupted:
		return "!" + f.ModuleOffset.String()
	}
	return "=" + f.ModuleOffset.String()
}

func isCName(name string) bool {
	const longest = 32
	return name != "" && len(name) <= longest && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}

func (p *page) cyclesOf(thread int) []span {
	cycles, known := p.cycles[thread]
	if t := &p.Threads[thread]; !known && !isShownWhole(t) {
		cycles = findCycles(t.Frames, p.pinned(thread), p.blamedIn(thread))
		p.cycles[thread] = cycles
	}
	return cycles
}

// identitiesOf maps file names to identities. A name that two different files share has none, since a frame
// does not say which it means.
func identitiesOf(modules []report.Module) map[string]string {
	identities := map[string]string{}
	for _, module := range modules {
		if known, seen := identities[module.Name]; !seen {
			identities[module.Name] = module.ID
		} else if known != module.ID {
			identities[module.Name] = ""
		}
	}
	return identities
}
