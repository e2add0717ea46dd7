package render

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
	"github.com/stackstitch/stackstitch/internal/text/escape"
)

const (
	// defaultWidth is that of the table where there is no terminal to measure.
	defaultWidth = 120
	minWidth     = 60
)

// limits bound what text and Markdown show. JSON has everything.
type limits struct {
	// rows are those of one table, without the frames that are blamed or that a finding concerns.
	rows int
	// items bound the short lists: a frame's notes and references, a finding's commands, inner exceptions.
	items    int
	findings int
	modules  int
	// offsets are the frames listed for a maintainer to name.
	offsets int
	// name and sentence are lengths in bytes.
	name, sentence int
}

var generous = limits{rows: 400, items: 200, findings: 200, modules: 1000, offsets: 100_000, name: 1000, sentence: 8000}

// page is a report while it is being laid out.
type page struct {
	*report.Report
	limits limits
	width  int
	colour bool
	// redacted is set if the report was redacted for posting, which it then says.
	redacted bool
	verbose  bool
	// findings are those to show, and concerns has their indexes at each frame.
	findings []report.Finding
	concerns map[report.Place][]int
	// breaks has what to draw below a frame, for findings that are shown or not.
	breaks map[report.Place][]string
	// cycles remembers those of each thread.
	cycles map[int][]span
	// shortened is set once a limit has left something out.
	shortened bool
	out       strings.Builder
}

func newPage(r *report.Report, bounds limits, verbose bool) *page {
	p := &page{Report: r, limits: bounds, width: defaultWidth, verbose: verbose, concerns: map[report.Place][]int{}, breaks: map[report.Place][]string{}, cycles: map[int][]span{}}
	for _, finding := range r.Findings {
		isShown := verbose || !finding.Minor
		if finding.Thread != nil && finding.Frame != nil {
			at := report.Place{Thread: *finding.Thread, Frame: *finding.Frame}
			if isShown && len(p.findings) < bounds.findings {
				p.concerns[at] = append(p.concerns[at], len(p.findings))
			}
			if words := breaks[finding.Code]; words != "" && len(p.breaks) < bounds.findings {
				p.breaks[at] = append(p.breaks[at], words)
			}
		}
		if isShown {
			p.findings = append(p.findings, finding)
		}
	}
	return p
}

// finds reports whether a finding that is shown has one of the codes.
func (p *page) finds(codes ...report.Code) bool {
	return slices.ContainsFunc(p.findings, func(f report.Finding) bool { return slices.Contains(codes, f.Code) })
}

// take returns what has been written since it was last called.
func (p *page) take() string {
	defer p.out.Reset()
	return p.out.String()
}

func (p *page) line(parts ...string) {
	p.out.WriteString(strings.TrimRight(strings.Join(parts, ""), " "))
	p.out.WriteByte('\n')
}

// name and sentence make text from an input fit to print. All such text goes through one of them.
func (p *page) name(text string) string     { return p.clean(text, p.limits.name) }
func (p *page) sentence(text string) string { return p.clean(text, p.limits.sentence) }

func (p *page) clean(text string, limit int) string {
	if text = escape.Line(text); len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	p.shortened = true
	return text[:limit] + "…"
}

// first returns as many items as the limit allows, and words for the rest, if there are any.
func first[T any](p *page, items []T, limit int, noun string) (shown []T, rest string) {
	if len(items) <= limit {
		return items, ""
	}
	p.shortened = true
	return items[:limit], "… and " + english.Count(len(items)-limit, "more "+noun)
}

// style is how words are stressed. Its value is their class in HTML.
type style string

const (
	plain   style = ""
	bold    style = "bold"
	faint   style = "faint"
	alarm   style = "alarm"
	green   style = "green"
	caution style = "caution"
	accent  style = "accent"
)

var ansiCodes = map[style]string{bold: "1", faint: "2", alarm: "1;31", green: "32", caution: "33", accent: "36"}

func (p *page) paint(s style, text string) string {
	if !p.colour || s == plain || text == "" {
		return text
	}
	return "\x1b[" + ansiCodes[s] + "m" + text + "\x1b[0m"
}

// widthOf counts a terminal's cells, alike in every locale. Nearly all text is ASCII, which needs no tables.
func widthOf(text string) int {
	if utf8.RuneCountInString(text) == len(text) {
		return len(text)
	}
	return uniseg.StringWidth(text)
}

func spaces(n int) string { return strings.Repeat(" ", max(n, 0)) }

// paragraph writes text in lines that fit. The first starts with lead, and the others with as many spaces.
func (p *page) paragraph(lead string, s style, text string) {
	indent := widthOf(lead)
	for _, line := range wrap(text, min(p.width, defaultWidth)-indent) {
		p.line(lead, p.paint(s, line))
		lead = spaces(indent)
	}
}

// wrap breaks text at spaces. A word that is too long stays whole, so that it can be copied.
func wrap(text string, width int) []string {
	var lines []string
	start, used := 0, 0
	at := 0
	for word := range strings.SplitSeq(text, " ") {
		size := widthOf(word)
		if used > 0 && size > 0 && used+size > width {
			lines = append(lines, strings.TrimRight(text[start:at], " "))
			start, used = at, 0
		}
		at, used = at+len(word)+1, used+size+1
	}
	return append(lines, text[start:])
}
