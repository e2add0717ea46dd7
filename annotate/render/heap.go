package render

import (
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/bytesize"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// mostTypes is how many of the heap's types are shown without --verbose.
const mostTypes = 8

// heap writes the largest types and the path to the first, after an empty line.
func (p *page) heap() {
	h := p.Heap
	if h == nil {
		return
	}
	p.line()
	p.line(p.paint(bold, heapHeading(h)))
	types := h.Types[:min(len(h.Types), p.unlessVerbose(mostTypes))]
	var sizeWidth, countWidth int
	for _, t := range types {
		sizeWidth, countWidth = max(sizeWidth, len(bytesize.Words(t.Bytes))), max(countWidth, len(english.Number(t.Count)))
	}
	for _, t := range types {
		lead := fmt.Sprintf("%s%*s%s%*s ×%s", gutter, sizeWidth, bytesize.Words(t.Bytes), gutter, countWidth, english.Number(t.Count), gutter)
		p.hang(lead, widthOf(lead), phrase{plain, p.name(t.Display)})
	}
	if rest := len(h.Types) - len(types) + h.OtherTypes; rest > 0 {
		p.line(gutter, p.paint(faint, "… and "+english.Count(rest, "smaller type")))
	}
	for i, line := range p.rootPath() {
		indent := len(gutter) * min(i+1, 2)
		p.hang(spaces(indent), indent, line)
	}
}

func heapHeading(h *report.Heap) string {
	heading := "Heap: " + bytesize.Words(h.Bytes) + " in " + english.Number(h.Objects) + " objects"
	if h.Free > h.Bytes/10 {
		heading += ", and " + bytesize.Words(h.Free) + " free between them"
	}
	if h.Limit > 0 {
		heading += dot + "limit " + bytesize.Words(h.Limit)
	}
	if h.ServerHeaps > 0 {
		heading += dot + "Server GC, " + english.Count(h.ServerHeaps, "heap")
	}
	return heading
}

// rootPath returns a line for the root of the largest type, and one for each object from there.
func (p *page) rootPath() []phrase {
	if len(p.Heap.Types) == 0 || p.Heap.Types[0].Path == nil {
		return nil
	}
	path := p.Heap.Types[0].Path
	root := map[backtrace.RootKind]string{backtrace.StaticRoot: "a static field", backtrace.LocalRoot: "a thread's local variable"}[path.Root]
	switch {
	case root == "":
		root = "a GC handle"
	case path.Name != "" && path.Root == backtrace.StaticRoot:
		root = "the static field " + p.name(path.Name)
	case path.Name != "":
		root = "a local variable of " + p.name(path.Name)
	}
	return append([]phrase{{plain, "The first is kept alive from " + root + ":"}}, each(p, path.Steps, "object", p.pathStep)...)
}

func (p *page) pathStep(step backtrace.PathStep) phrase {
	words := "› " + p.name(step.Display)
	if step.Field != "" {
		words += ", by its field " + p.name(step.Field)
	}
	if step.Skipped > 0 {
		words += ", then " + english.Count(step.Skipped, "more object")
	}
	return phrase{plain, words}
}

type htmlHeap struct {
	Heading string
	// Largest are the types that text shows too.
	Largest, Others []htmlHeapType
	Path            []phrase
}

type htmlHeapType struct {
	Size, Count, Name string
	Bytes, Total      int64
}

func (p *page) htmlHeap() *htmlHeap {
	if p.Heap == nil {
		return nil
	}
	var types []htmlHeapType
	for _, t := range p.Heap.Types[:min(len(p.Heap.Types), p.limits.items)] {
		types = append(types, htmlHeapType{bytesize.Words(t.Bytes), english.Number(t.Count), p.name(t.Display), t.Bytes, p.Heap.Bytes})
	}
	shown := min(len(types), mostTypes)
	return &htmlHeap{heapHeading(p.Heap), types[:shown], types[shown:], p.rootPath()}
}
