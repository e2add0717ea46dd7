package render

import (
	"cmp"
	_ "embed"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
	"github.com/stackstitch/stackstitch/internal/text/htmlpage"
)

// This file arranges a report for report.html, which alone writes markup.

//go:embed report.html
var htmlTemplates string

type htmlReport struct {
	// Leading are the stacks that text shows too.
	Leading, Others []htmlStack
	OthersHeading   string
	// Findings are those that sit at no frame.
	Findings []htmlFinding
	Async    []htmlStack
	Heap     *htmlHeap
	Cycles   [][]htmlLink
	Tree     []htmlBranch
	Modules  []report.Module
}

type htmlStack struct {
	ID, Heading, Note string
	Open              bool
	Before, After     []phrase
	Rows              []htmlRow
	Exceptions        []htmlException
}

type htmlException struct {
	Heading, Message string
	Trace            *htmlStack
}

type htmlFinding struct {
	Code, Circumstances, Message, Next, Commands string
	IsCause                                      bool
}

func writeHTML(w io.Writer, r *report.Report, options Options) error {
	p := newPage(r, generous, options.Verbose)
	groups, leading := p.stacks()
	body := htmlReport{Cycles: p.deadlocks(), Async: p.htmlAsyncStacks(), Heap: p.htmlHeap(), Tree: p.parallelStacks(groups)}
	for i, group := range groups {
		stack := p.htmlStack(group)
		if stack.Open = stack.Open || i < min(leading, mostStacks) || options.AllThreads; i < leading {
			body.Leading = append(body.Leading, stack)
		} else {
			body.Others = append(body.Others, stack)
		}
	}
	body.OthersHeading = p.otherThreads(groups[leading:])
	findings, _ := first(p, p.findings, p.limits.findings, "finding")
	for i, f := range findings {
		if !p.sitsAtFrame(&f) {
			body.Findings = append(body.Findings, p.htmlFinding(i))
		}
	}
	modules, _ := first(p, p.Modules, p.limits.modules, "module")
	for _, m := range modules {
		body.Modules = append(body.Modules, report.Module{Path: p.name(cmp.Or(m.Path, m.Name)), ID: p.name(m.ID), Image: m.Image})
	}
	page := htmlpage.Page[htmlReport]{
		Title: p.verdict(), Lines: []string{p.environment()}, Markdown: markdown(r, options), Body: htmlTemplates, Data: body, Footer: []string{p.maker()},
	}
	if process := p.process(); process != "" {
		page.Lines = append(page.Lines, process)
	}
	if !options.NoRedact {
		page.Footer = append(page.Footer, RedactionNotice)
	}
	return page.Write(w)
}

func (p *page) sitsAtFrame(f *report.Finding) bool {
	return f.Thread != nil && f.Frame != nil && *f.Thread >= 0 && *f.Thread < len(p.Threads) && *f.Frame >= 0 && *f.Frame < len(p.Threads[*f.Thread].Frames)
}

func stackID(thread int) string { return "stack-" + strconv.Itoa(thread) }

func (p *page) htmlStack(group alike) htmlStack {
	thread := group[0]
	t := &p.Threads[thread]
	stack := htmlStack{ID: stackID(thread), Heading: p.heading(thread), After: []phrase{p.ending(t)}}
	if len(group) > 1 {
		stack.Note = "and " + english.Count(len(group)-1, "more thread") + " "
		stack.Before = []phrase{{faint, p.twins(group[1:], p.limits.items)}}
	}
	if words := p.wait(t); words != "" {
		stack.Before = append(stack.Before, phrase{caution, words})
	}
	if own := slices.IndexFunc(t.Frames, isApplications); own >= 0 {
		name, _ := p.title(&t.Frames[own])
		stack.Note += "in " + name
	}
	if registers := p.registers(t); registers != "" && len(t.Frames) <= 1 {
		stack.After = append(stack.After, phrase{faint, "Registers: " + registers})
	}
	for _, s := range p.spans(thread) {
		row := p.htmlSpan(thread, s)
		stack.Rows, stack.Open = append(stack.Rows, row), stack.Open || len(row.Findings) > 0
	}
	exceptions, _ := first(p, flatten(t.Exception, "Exception "), p.limits.items, "exception")
	for i, e := range exceptions {
		var lines []string
		for line := range strings.Lines(e.Message) {
			lines = append(lines, p.sentence(strings.TrimRight(line, "\r\n")))
		}
		lines, rest := first(p, lines, p.limits.items, "line")
		shown := htmlException{Heading: e.heading + p.name(e.Type), Message: strings.TrimSpace(strings.Join(append(lines, rest), "\n"))}
		if len(e.Frames) > 0 {
			shown.Trace = &htmlStack{Open: i < mostExceptions && (i > 0 || !p.tableShows(thread, e.Frames)), Rows: p.htmlTrace(e.Frames)}
		}
		stack.Exceptions = append(stack.Exceptions, shown)
	}
	return stack
}

func (p *page) htmlFinding(i int) htmlFinding {
	f := &p.findings[i]
	return htmlFinding{
		Code: p.name(string(f.Code)), Circumstances: p.circumstances(f), IsCause: f.Code.IsCause(),
		Message: p.sentence(f.Message), Next: p.sentence(f.Next), Commands: p.script(f),
	}
}
