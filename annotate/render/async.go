package render

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/waiting"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

const (
	// mostAsyncStacks and asyncRows are what is shown without being asked.
	mostAsyncStacks = 3
	asyncRows       = 4
)

// asyncStacks writes each after an empty line. Unless all are asked for, it keeps to those with the application's code.
func (p *page) asyncStacks(all bool) {
	shown, hidden, calls := 0, 0, 0
	for i := range p.AsyncStacks {
		stack := &p.AsyncStacks[i]
		matters := shown < mostAsyncStacks && concernsApplication(stack)
		if !matters && !all && !p.verbose || shown >= p.limits.items {
			hidden, calls = hidden+1, calls+stack.Count
			continue
		}
		p.line()
		p.asyncStack(stack)
		shown++
	}
	if hidden > 0 {
		p.line()
		p.line(p.paint(faint, "Not shown: "+english.Count(calls, "suspended async call")+", with "+english.Count(hidden, "distinct stack")+". Add --all-threads."))
	}
}

func asyncHeading(stack *report.AsyncStack) string {
	if stack.Thread != 0 {
		return "Async callers of thread " + strconv.Itoa(stack.Thread)
	}
	heading := "Async stack of " + english.Count(stack.Count, "suspended call")
	if words := waiting.Awaited(stack.Awaits); words != "" {
		heading += ", waiting for " + words
	}
	return heading
}

func asyncNotes(stack *report.AsyncStack) (notes []phrase) {
	if stack.Cut {
		notes = append(notes, phrase{caution, "The chain goes on: it is very long, or a circle."})
	}
	if stack.Blocks {
		notes = append(notes, phrase{faint, "A thread is blocked until it ends."})
	}
	return notes
}

func concernsApplication(stack *report.AsyncStack) bool {
	return stack.Thread != 0 || slices.ContainsFunc(stack.Frames, isApplications)
}

func (p *page) htmlAsyncStacks() (stacks []htmlStack) {
	open := 0
	for i := range p.AsyncStacks[:min(len(p.AsyncStacks), p.limits.items)] {
		stack := &p.AsyncStacks[i]
		shown := htmlStack{ID: "async-" + strconv.Itoa(i), Heading: asyncHeading(stack), Rows: p.htmlTrace(stack.Frames), After: asyncNotes(stack)}
		if shown.Open = open < mostAsyncStacks && concernsApplication(stack); shown.Open {
			open++
		}
		stacks = append(stacks, shown)
	}
	return stacks
}

func (p *page) asyncStack(stack *report.AsyncStack) {
	p.line(p.paint(bold, asyncHeading(stack)))
	rows, width := p.asyncRows(stack.Frames), 0
	for _, r := range rows {
		if r.fold == unfolded && widthOf(r.name) <= p.width-2*whereWidth {
			width = max(width, widthOf(r.name))
		}
	}
	lead := "awaits in  "
	if stack.Thread != 0 {
		lead = "awaited by "
	}
	for _, r := range rows {
		if r.fold == unfolded {
			p.line(gutter, p.paint(faint, lead), r.name, spaces(width-widthOf(r.name)), gutter, r.where)
		} else {
			p.hang(gutter+p.paint(faint, lead), len(gutter)+len(lead), phrase{faint, r.name})
		}
		lead = "awaited by "
	}
	for _, note := range asyncNotes(stack) {
		p.line(gutter, p.paint(note.Style, note.Text))
	}
}

// asyncRows keeps the first frame and the application's first few, and folds the runs between them.
func (p *page) asyncRows(frames []report.Frame) (rows []row) {
	room := asyncRows
	if p.verbose {
		room = p.limits.rows
	}
	isKept := func(i int) bool { return room > 0 && (i == 0 || p.verbose || isApplications(frames[i])) }
	for start := 0; start < len(frames); {
		end := start + 1
		for !isKept(start) && end < len(frames) && !isKept(end) {
			end++
		}
		r := row{span: span{start: start, end: end}}
		if end-start > 1 {
			r.fold, r.name = plumbing, "… "+english.Count(end-start, "async method")+p.modulesOf(frames[start:end])
		} else {
			if isKept(start) {
				room--
			}
			name, _ := p.title(&frames[start])
			r.name, r.where = strings.TrimSuffix(name, ", async body"), p.where(&frames[start])
		}
		rows, start = append(rows, r), end
	}
	return rows
}
