package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/escape"
)

// htmlRow is a frame, or a fold with the Rows that it hides.
type htmlRow struct {
	Number string

	Fold *phrase
	Rows []htmlRow
	Rest string

	Class, Kind, Name, Parameters, Where string
	Open                                 bool
	Above, Remarks, Details, Below       []phrase
	Facts                                []htmlFact
	Findings                             []htmlFinding
}

type htmlFact struct{ Name, Value, Link string }

// nowhere is the place of a frame that is on no thread's stack.
var nowhere = report.Place{Thread: -1}

func (p *page) htmlSpan(thread int, s span) htmlRow {
	t := &p.Threads[thread]
	if s.fold == unfolded {
		return p.htmlFrame(t.Frames, s.start, report.Place{Thread: thread, Frame: s.start})
	}
	row := htmlRow{Number: strconv.Itoa(s.start), Fold: &phrase{faint, p.summary(t, s)}}
	if s.fold == recursion {
		row.Fold.Style = caution
	}
	frames, rest := first(p, t.Frames[s.start:s.end], p.limits.items, "frame")
	for i := range frames {
		row.Rows = append(row.Rows, p.htmlFrame(t.Frames, s.start+i, report.Place{Thread: thread, Frame: s.start + i}))
	}
	row.Rest = rest
	return row
}

// htmlTrace returns the rows of frames that are not a thread's.
func (p *page) htmlTrace(frames []report.Frame) (rows []htmlRow) {
	shown, rest := first(p, frames, p.limits.items, "frame")
	for i := range shown {
		if frames[i].Role != report.Hidden || p.verbose {
			rows = append(rows, p.htmlFrame(frames, i, nowhere))
		}
	}
	if rest != "" {
		rows = append(rows, htmlRow{Fold: &phrase{faint, rest}, Rest: "--format json has them."})
	}
	return rows
}

func (p *page) htmlFrame(frames []report.Frame, i int, at report.Place) htmlRow {
	f := &frames[i]
	row := htmlRow{
		Number: strconv.Itoa(i), Kind: p.name(kindOf(f)), Where: p.where(f), Facts: p.facts(f),
		Above: p.before(frames, i), Remarks: p.marks(f, at), Details: p.details(f, at), Below: p.after(at),
	}
	row.Name, row.Parameters = p.title(f)
	if isApplications(*f) {
		row.Class = "application"
	}
	if f.NoCFI {
		row.Class += " no-cfi"
	}
	if p.isBlamed(at) {
		row.Number, row.Class, row.Open = blameMarker+row.Number, row.Class+" blamed", len(row.Details) > 0
	}
	for _, finding := range p.concerns[at] {
		row.Findings = append(row.Findings, p.htmlFinding(finding))
	}
	return row
}

// facts returns what a frame shows once it is unfolded.
func (p *page) facts(f *report.Frame) []htmlFact {
	source := f.File
	if f.Line > 0 {
		source += ":" + strconv.Itoa(f.Line)
	}
	facts := []htmlFact{{Name: "Source", Value: source}, {Name: "Module", Value: f.Module}, {Name: "Owner", Value: string(f.Owner)}}
	if escape.IsLink(f.SourceURL) {
		facts[0].Link = f.SourceURL
	}
	if f.Module != "" && f.ModuleOffset != nil {
		facts[1].Value += "+" + f.ModuleOffset.String()
	}
	var method, registers, arguments []string
	if f.Token != 0 {
		method = append(method, fmt.Sprintf("token 0x%08x", uint32(f.Token)))
	}
	if f.ILOffset != nil {
		method = append(method, fmt.Sprintf("IL_%04x", *f.ILOffset))
	}
	if f.PC != nil {
		registers = append(registers, "pc "+f.PC.String())
	}
	if f.SP != nil {
		registers = append(registers, "sp "+f.SP.String())
	}
	for _, argument := range f.Arguments {
		arguments = append(arguments, p.argument(argument))
	}
	facts = append(facts, htmlFact{Name: "Method", Value: strings.Join(method, ", ")}, htmlFact{Name: "Arguments", Value: strings.Join(arguments, ", ")},
		htmlFact{Name: "Registers", Value: strings.Join(registers, ", ")}, htmlFact{Name: "Found by", Value: string(f.FoundBy)})
	for i := range facts {
		facts[i].Value = p.name(facts[i].Value)
	}
	return slices.DeleteFunc(facts, func(fact htmlFact) bool { return fact.Value == "" })
}
