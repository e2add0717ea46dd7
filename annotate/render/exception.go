package render

import (
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

const (
	// mostExceptions, messageLines and ownRows are what is shown of each without being asked.
	mostExceptions = 4
	messageLines   = 6
	ownRows        = 2
)

// headed is an exception with what to call it.
type headed struct {
	*report.Exception
	heading string
}

func flatten(e *report.Exception, heading string) []headed {
	if e == nil {
		return nil
	}
	all := append([]headed{{e, heading}}, flatten(e.Inner, "Inner exception ")...)
	for _, other := range e.Others {
		all = append(all, flatten(other, "Another inner exception ")...)
	}
	return all
}

func (p *page) unlessVerbose(limit int) int {
	if p.verbose {
		return p.limits.items
	}
	return min(limit, p.limits.items)
}

func (p *page) exceptions(thread int) {
	all := flatten(p.Threads[thread].Exception, "Exception ")
	// The root cause is shown, however deep it lies.
	root := 0
	for root+1 < len(all) && all[root].Inner != nil {
		root++
	}
	omitted := 0
	for i, e := range all {
		if i >= p.unlessVerbose(mostExceptions) && i != root {
			omitted++
			continue
		}
		p.line()
		p.line(p.paint(bold, e.heading+p.name(e.Type)))
		p.message(e.Message)
		if i > 0 || p.verbose || !p.tableShows(thread, e.Frames) {
			p.trace(e.Frames)
		}
	}
	if omitted > 0 {
		way := "--verbose"
		if len(all) > p.limits.items {
			way = "--format json"
		}
		p.line(gutter, p.paint(faint, "… and "+english.Count(omitted, "more inner exception")+", which "+way+" shows"))
	}
}

func (p *page) message(message string) {
	var lines []string
	for line := range strings.Lines(message) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, wrap(p.sentence(line), min(p.width, defaultWidth)-len(gutter))...)
		}
	}
	shown := min(len(lines), p.unlessVerbose(messageLines))
	for _, line := range lines[:shown] {
		p.line(gutter, line)
	}
	if shown < len(lines) {
		p.line(gutter, p.paint(faint, "… and "+english.Count(len(lines)-shown, "more line")))
	}
}

// tableShows reports whether a trace starts where the thread's blamed frame stands, and so adds nothing.
func (p *page) tableShows(thread int, trace []report.Frame) bool {
	frames := p.Threads[thread].Frames
	own := slices.IndexFunc(trace, isApplications)
	isSame := func(f report.Frame) bool {
		return f.Function == trace[max(own, 0)].Function && f.Line == trace[max(own, 0)].Line
	}
	return len(trace) == 0 || slices.ContainsFunc(frames[:min(len(frames), p.blamedIn(thread)+1)], isSame)
}

func isApplications(f report.Frame) bool { return f.Owner == report.Application }

// trace shows where an exception was thrown, and the application's first frames however far out they are. Like
// .NET, it leaves out the methods that only pass an exception on.
func (p *page) trace(frames []report.Frame) {
	lead, skipped, shown := "thrown in  ", 0, 0
	for i := range frames {
		switch f := &frames[i]; {
		case f.Role == report.Hidden && !p.verbose:
		case shown >= p.unlessVerbose(ownRows) || lead != "thrown in  " && !isApplications(*f) && !p.verbose:
			skipped++
		default:
			if skipped > 0 {
				lead = "through    "
			}
			name, parameters := p.title(f)
			p.line(gutter, p.paint(faint, lead), name, parameters, gutter, p.where(f))
			for _, text := range p.sourceText(f) {
				p.hang(spaces(2*len(gutter)+len(lead)), 2*len(gutter)+len(lead), text)
			}
			if lead, skipped = "called by  ", 0; isApplications(*f) || p.verbose {
				shown++
			}
		}
	}
}
