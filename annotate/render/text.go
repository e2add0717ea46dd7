package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

const dot = " · "

func text(r *report.Report, options Options) string {
	p := newPage(r, generous, options.Verbose)
	p.colour, p.width = options.Colour, max(cmp.Or(options.Width, defaultWidth), minWidth)
	verdict := []string{p.verdict()} // one line, for whoever reads only the first
	if options.Width > 0 {
		verdict = wrap(verdict[0], p.width)
	}
	for _, line := range verdict {
		p.line(p.paint(bold, line))
	}
	p.line(p.environment())
	if process := p.process(); process != "" {
		p.line(p.paint(faint, process))
	}

	groups, leading := p.stacks()
	if options.AllThreads || options.Verbose && len(groups) <= mostStacks {
		leading = len(groups)
	}
	for _, group := range groups[:leading] {
		p.line()
		p.stack(group)
	}
	if hidden := groups[leading:]; len(hidden) > 0 {
		p.line()
		p.line(p.paint(faint, "Not shown: "+p.otherThreads(hidden)+". Add --all-threads, or --thread ID for one."))
	}
	p.asyncStacks(options.AllThreads)
	p.heap()

	findings, rest := first(p, p.findings, p.limits.findings, "finding")
	for i := range findings {
		p.line()
		p.finding(i)
	}
	if rest != "" {
		p.line(rest)
	}
	// Offsets are for a reader elsewhere, unless they are all that there is to say of the blamed frame.
	if len(groups) > 0 && (options.Width == 0 || p.verbose || p.blamesNameless()) {
		p.offsets(groups[0][0])
	}
	p.line()
	p.line(p.paint(faint, p.maker()))
	return p.take()
}

func (p *page) verdict() string {
	if p.Verdict == "" && p.Signal != nil {
		return p.name(p.Signal.Name)
	}
	return p.sentence(cmp.Or(p.Verdict, "The input does not show a cause"))
}

// environment is the line by which backtrace/paste knows that one of our reports has begun.
func (p *page) environment() string {
	var parts []string
	if p.Runtime != nil {
		name := map[string]string{"coreclr": ".NET", "nativeaot": "NativeAOT", "mono": "Mono"}[p.Runtime.Name]
		parts = append(parts, strings.TrimSpace(cmp.Or(name, p.Runtime.Name)+" "+p.Runtime.Version))
	}
	if p.Arch != "" {
		parts = append(parts, string(p.Arch))
	}
	var sources []string
	for _, source := range p.Sources {
		if isProcess(source) {
			sources = append(sources, string(source))
		} else {
			sources = append(sources, string(source)+" text")
		}
	}
	parts = append(parts, cmp.Or(english.List(sources), "text"))
	if p.Signal != nil && p.Signal.Address != nil {
		parts = append(parts, p.Signal.Name+" at "+p.Signal.Address.String())
	} else if p.Signal != nil {
		parts = append(parts, p.Signal.Name)
	}
	noun := "stack"
	if slices.ContainsFunc(p.Sources, isProcess) {
		noun = "thread"
	}
	parts = append(parts, english.Count(len(p.Threads)+p.OmittedThreads, noun))
	if p.Signature != "" {
		parts = append(parts, "signature "+p.Signature)
	}
	for i, part := range parts {
		parts[i] = p.name(part)
	}
	return strings.Join(parts, dot)
}

// isProcess tells the sources that show a whole process from those of pasted text.
func isProcess(source backtrace.Source) bool {
	return !source.Capabilities().Text
}

func (p *page) process() string {
	switch command := strings.TrimSpace(p.Command); {
	case command == "":
		return ""
	case p.PID == 0:
		return "Command: " + p.name(command)
	default:
		return fmt.Sprintf("Command: %s (process %d)", p.name(command), p.PID)
	}
}

// maker is the line by which backtrace/paste knows that the report has ended.
func (p *page) maker() string {
	line := "Made by " + p.name(p.Tool)
	if p.Runtime != nil && p.Runtime.Commit != "" {
		line += dot + "runtime commit " + p.name(p.Runtime.Commit)
	}
	return line
}

func (p *page) blamesNameless() bool {
	if p.Blame == nil || p.Blame.Thread >= len(p.Threads) {
		return false
	}
	frames := p.Threads[p.Blame.Thread].Frames[p.blamedIn(p.Blame.Thread):]
	return len(frames) > 0 && frames[0].Function == ""
}

func (p *page) otherThreads(groups []alike) string {
	noun := "other thread"
	if slices.ContainsFunc(groups, func(g alike) bool { return p.Threads[g[0]].ID == 0 }) {
		noun = "other stack"
	}
	words := english.Count(threadsIn(groups), noun)
	if len(groups) < threadsIn(groups) {
		words += ", with " + english.Count(len(groups), "distinct stack")
	}
	return words
}

// circumstances is what follows a finding's code: its certainty and its place.
func (p *page) circumstances(f *report.Finding) string {
	words := p.name(string(f.Certainty))
	var place []string
	if f.Thread != nil && len(p.Threads) > 1 {
		place = append(place, p.label(*f.Thread))
	}
	if f.Frame != nil {
		place = append(place, "frame "+strconv.Itoa(*f.Frame))
	}
	if len(place) > 0 {
		words += dot + strings.Join(place, ", ")
	}
	return words
}

func (p *page) finding(i int) {
	const indent = "    "
	f := &p.findings[i]
	s := bold
	if f.Code.IsCause() {
		s = alarm
	}
	p.line(p.paint(s, fmt.Sprintf("[%d] %s", i+1, p.name(string(f.Code)))), dot, p.circumstances(f))
	p.paragraph(indent, plain, p.sentence(f.Message))
	if f.Next != "" {
		p.paragraph(indent, plain, "Next: "+p.sentence(f.Next))
	}
	for _, command := range p.commands(f) {
		p.line(indent, indent, p.paint(command.Style, command.Text))
	}
}

func (p *page) commands(f *report.Finding) []phrase {
	return each(p, f.Commands, "command", func(command string) phrase { return phrase{accent, p.sentence(command)} })
}

// script returns a finding's commands as one block.
func (p *page) script(f *report.Finding) string {
	var lines []string
	for _, command := range p.commands(f) {
		lines = append(lines, command.Text)
	}
	return strings.Join(lines, "\n")
}
