package paste

import (
	"cmp"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
)

// assemble joins up what the dialects found, once the whole text is known.
func (p *parser) assemble(arch backtrace.Arch) []*backtrace.Process {
	p.keepLoneHeading()
	p.thin(true)
	p.mergeSessions()
	p.dropEchoes()
	all := p.allStacks()
	for _, info := range p.infos {
		info.attach(nearest(all, info.line))
	}
	for _, dump := range p.dumps {
		if s := dump.attach(p, nearest(all, dump.line)); s != nil {
			s.addRegisters(dump.values)
		}
	}
	p.dropStackless()
	if len(p.processes) == 0 && p.loadedArch.only(0) != "" {
		p.newProcess("")
	}
	p.inferArches(arch)

	var processes []*backtrace.Process
	for _, pr := range p.processes {
		pr.buildModules()
		pr.buildMemory()
		for _, s := range pr.stacks {
			abi.SetNamed(&s.Registers, pr.Arch, s.registers)
			s.Pasted.Notes = s.notes
			s.setGarbageAside()
			pr.Threads = append(pr.Threads, &s.Thread)
		}
		processes = append(processes, &pr.Process)
	}
	return processes
}

func (s *stack) addRegisters(values namedValues) {
	if s.registers == nil {
		s.registers = namedValues{}
	}
	for name, value := range values {
		if _, known := s.registers[name]; !known {
			s.registers[name] = value
		}
	}
}

// allStacks returns the stacks in the order of the text.
func (p *parser) allStacks() []*stack {
	var all []*stack
	for _, pr := range p.processes {
		all = append(all, pr.stacks...)
	}
	slices.SortStableFunc(all, func(a, b *stack) int { return cmp.Compare(a.Pasted.Line, b.Pasted.Line) })
	return all
}

// maxCandidates is how many stacks on each side of a register dump or an "info frame" are searched for its own.
const maxCandidates = 1024

// nearest returns the stacks before l, the last one first, and then those after it.
func nearest(all []*stack, l line) []*stack {
	at, _ := slices.BinarySearchFunc(all, l.Number+1, func(s *stack, number int) int { return cmp.Compare(s.Pasted.Line, number) })
	near := slices.Clone(all[max(0, at-maxCandidates):at])
	slices.Reverse(near)
	return append(near, all[at:min(len(all), at+maxCandidates)]...)
}

// mergeSessions joins the parts of a debugger's session that prose divides, where they have an address in common.
func (p *parser) mergeSessions() {
	var previous *process
	var seen map[backtrace.Address]bool
	for _, pr := range p.processes {
		if !pr.debugged {
			continue
		}
		var pcs []backtrace.Address
		for _, s := range pr.stacks {
			for i := range s.Pasted.Frames {
				if pc := s.Pasted.Frames[i].PC; pc != nil && *pc >= lowestCode {
					pcs = append(pcs, *pc)
				}
			}
		}
		if pr.mayContinue && slices.ContainsFunc(pcs, func(pc backtrace.Address) bool { return seen[pc] }) {
			previous.absorb(pr)
		} else {
			previous, seen = pr, map[backtrace.Address]bool{}
		}
		for _, pc := range pcs {
			seen[pc] = true
		}
	}
	for _, dump := range p.dumps {
		dump.process = cmp.Or(dump.process.absorbedBy, dump.process)
	}
}

// absorb moves all that other holds into the process.
func (pr *process) absorb(other *process) {
	for _, s := range other.stacks {
		s.process = pr
	}
	pr.stacks = append(pr.stacks, other.stacks...)
	pr.modules = append(pr.modules, other.modules...)
	pr.memory = append(pr.memory, other.memory...)
	pr.Regions = append(pr.Regions, other.Regions...)
	pr.Listings = append(pr.Listings, other.Listings...)
	pr.Entry, pr.PointerAuthMask = cmp.Or(pr.Entry, other.Entry), cmp.Or(pr.PointerAuthMask, other.PointerAuthMask)
	for arch, votes := range other.arch {
		pr.arch[arch] += votes
	}
	*other = process{absorbedBy: pr, arch: archVotes{}}
}

// dropEchoes removes the single frames that a debugger printed in passing, when there is a backtrace to go by.
func (p *parser) dropEchoes() {
	hasBacktrace := map[backtrace.Source]bool{}
	for _, pr := range p.processes {
		for _, s := range pr.stacks {
			s.echo = s.echo && len(s.Pasted.Frames) <= 1
			if !s.echo && len(s.Pasted.Frames) > 0 {
				hasBacktrace[s.Pasted.Dialect] = true
			}
		}
	}
	for _, pr := range p.processes {
		all := slices.Clone(pr.stacks)
		pr.stacks = pr.stacks[:0]
		for i, s := range all {
			switch rows := len(s.Pasted.Frames); {
			case s.lone:
				pr.stacks = append(pr.stacks, s)
			case rows == 0 && s.echo && len(hasBacktrace) > 0, rows == 0 && !s.echo && len(s.registers) == 0 && (s.Pasted.Exception == nil || !s.Crashed):
			case rows == 1 && s.echo && hasBacktrace[s.Pasted.Dialect]:
			case rows == 1 && pr.debugged && slices.ContainsFunc(all[i+1:min(len(all), i+maxCandidates)], s.isRepeatedBy):
			case i > 0 && s.isReprintOf(all[i-1]):
			default:
				pr.stacks = append(pr.stacks, s)
			}
		}
	}
}

// isRepeatedBy reports whether a later stack starts with the only frame of s, as after gdb has loaded a core.
func (s *stack) isRepeatedBy(later *stack) bool {
	if len(later.Pasted.Frames) == 0 || later.Pasted.Dialect != s.Pasted.Dialect || s.titled && s.number != later.number {
		return false
	}
	a, b := &s.Pasted.Frames[0], &later.Pasted.Frames[0]
	return a.Function == b.Function && (a.PC == nil && b.PC == nil || equal(a.PC, b.PC))
}

// isReprintOf reports whether s is an earlier stack again, straight under it. lldb's "session save" records the
// output of "bt" twice: for the alias, and for the command that it stands for.
func (s *stack) isReprintOf(earlier *stack) bool {
	const headingAndRow = 2
	last := earlier.lastFrame()
	return s.Pasted.Dialect == backtrace.LLDBText && earlier.prompted && s.titled && s.number == earlier.number && last != nil &&
		s.Pasted.Line == last.InputLine+headingAndRow &&
		slices.EqualFunc(s.Pasted.Frames, earlier.Pasted.Frames, func(a, b backtrace.Frame) bool { return equal(a.PC, b.PC) })
}

// dropStackless removes the processes without a thread. Their modules and memory go to the nearest that has one,
// since such lists are mostly posted apart from the stack. If none has, one process keeps them.
func (p *parser) dropStackless() {
	var kept, orphans []*process
	for _, pr := range p.processes {
		switch {
		case len(pr.stacks) > 0:
			kept = append(kept, pr)
			for _, orphan := range orphans {
				pr.absorb(orphan)
			}
			orphans = nil
		case pr.Signal != nil || pr.absorbedBy != nil: // another stop, with other memory
		case len(kept) > 0:
			kept[len(kept)-1].absorb(pr)
		default:
			orphans = append(orphans, pr)
		}
	}
	for _, orphan := range orphans {
		if len(kept) > 0 {
			kept[0].absorb(orphan)
		} else if len(orphan.modules) > 0 || len(orphan.Listings) > 0 || len(orphan.arch) > 0 {
			kept = append(kept, orphan)
		}
	}
	p.processes = kept
}
