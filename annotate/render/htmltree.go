package render

import (
	"slices"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// htmlBox is a run of calls under a heading. Stack is the id of the stack to which the heading leads, or "".
type htmlBox struct {
	Heading, Stack string
	Failed         bool
	Calls          []phrase
}

// htmlBranch is the calls that some threads share, and the ways in which they go on.
type htmlBranch struct {
	Box      htmlBox
	Branches []htmlBranch
}

// strand is a group of threads, with the calls that are still to be drawn, outermost first.
type strand struct {
	group alike
	calls []*report.Frame
}

// parallelStacks merges the threads of a process into a tree, from their outermost frames.
func (p *page) parallelStacks(groups []alike) []htmlBranch {
	var strands []strand
	for _, group := range groups {
		if t := &p.Threads[group[0]]; t.ID != 0 && t.Aside == "" && len(t.Frames) > 0 {
			strands = append(strands, strand{group, p.callsOf(group[0])})
		}
	}
	if len(strands) < 2 {
		return nil
	}
	return p.branches(strands)
}

// callsOf leaves out the repeats of a recursion. Of a thread that has managed frames it leaves out the native ones
// that started it, which would part threads that do the same work.
func (p *page) callsOf(thread int) (calls []*report.Frame) {
	frames := p.Threads[thread].Frames
	for _, s := range slices.Backward(p.spans(thread)) {
		for i := s.end - 1; i >= s.start && s.fold != recursion && s.fold != tooMany; i-- {
			if frames[i].Role != report.StartUp {
				calls = append(calls, &frames[i])
			}
		}
	}
	return calls
}

func (p *page) branches(strands []strand) (branches []htmlBranch) {
	var ways [][]strand
	byCall := map[site]int{}
	for _, s := range strands {
		if len(s.calls) == 0 {
			ways = append(ways, []strand{s})
		} else if way, known := byCall[siteOf(s.calls[0])]; known {
			ways[way] = append(ways[way], s)
		} else {
			byCall[siteOf(s.calls[0])], ways = len(ways), append(ways, []strand{s})
		}
	}
	for _, way := range ways {
		branches = append(branches, p.branch(way))
	}
	return branches
}

// branch draws strands that start alike.
func (p *page) branch(way []strand) htmlBranch {
	lead, shared, threads := way[0], 0, 0
	for shared < len(lead.calls) && !slices.ContainsFunc(way, func(s strand) bool {
		return shared >= len(s.calls) || siteOf(s.calls[shared]) != siteOf(lead.calls[shared])
	}) {
		shared++
	}
	branch := htmlBranch{Box: htmlBox{Calls: p.calls(lead.calls[:shared])}}
	for i, s := range way {
		threads, way[i].calls = threads+len(s.group), s.calls[shared:]
	}
	if branch.Box.Heading = english.Count(threads, "thread"); threads == 1 {
		branch.Box.Heading = p.heading(lead.group[0])
	}
	if len(way) == 1 {
		branch.Box.Stack, branch.Box.Failed = stackID(lead.group[0]), p.isBlamedThread(lead.group[0])
	} else {
		branch.Branches = p.branches(way)
	}
	return branch
}

// calls names the application's frames and the last one, and counts the runs between them.
func (p *page) calls(frames []*report.Frame) (calls []phrase) {
	var run []report.Frame
	add := func(f *report.Frame, s style) {
		name, _ := p.title(f)
		if f.Line > 0 {
			name += dot + p.where(f)
		}
		calls = append(calls, phrase{s, name})
	}
	lastNamed := len(frames) - 1
	for lastNamed >= 0 && (nameOf(frames[lastNamed]) == "" || frames[lastNamed].Owner == report.System) {
		lastNamed--
	}
	flush := func() {
		if len(run) == 1 {
			add(&run[0], faint)
		} else if len(run) > 1 {
			calls = append(calls, phrase{faint, "… " + english.Count(len(run), "frame") + p.modulesOf(run)})
		}
		run = nil
	}
	for i, f := range frames {
		switch {
		case isApplications(*f):
			flush()
			add(f, bold)
		case i == lastNamed:
			flush()
			add(f, plain)
		default:
			run = append(run, *f)
		}
	}
	flush()
	return calls
}
