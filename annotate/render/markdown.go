package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
	"github.com/stackstitch/stackstitch/internal/text/escape"
)

// MaxMarkdown is the longest comment that GitHub takes. It counts characters, so as many bytes always fit.
const MaxMarkdown = 65_536

// RedactionNotice ends Markdown that was redacted for posting.
const RedactionNotice = "Credentials, host names, addresses, home directories, command lines and string arguments are redacted. " +
	"The rest of each message is kept: read it before you post this."

// markdownWidth is about what a code block on GitHub shows without scrolling.
const markdownWidth = 110

// tightening has the limits to try in turn. No report can outgrow MaxMarkdown under the last.
var tightening = []limits{
	{rows: 300, items: 50, findings: 50, modules: 200, offsets: 2500, name: 500, sentence: 4000},
	{rows: 100, items: 10, findings: 20, modules: 60, offsets: 2000, name: 250, sentence: 1500},
	{rows: 40, items: 4, findings: 10, modules: 30, offsets: 1000, name: 160, sentence: 600},
	{rows: 8, items: 1, findings: 3, modules: 10, offsets: 200, name: 80, sentence: 240},
}

func markdown(r *report.Report, options Options) string {
	// reserve is for the notice of what was left out, and the wrapping of the other threads.
	const reserve = 1000
	var p *page
	var groups []alike
	var head, tail string
	for attempt, bounds := range tightening {
		p = newPage(r, bounds, options.Verbose)
		p.width, p.redacted = markdownWidth, !options.NoRedact
		all, open := p.stacks()
		if open > mostStacks || attempt > 0 {
			open = min(open, 1)
		}
		groups = all[open:]
		if head, tail = p.markdownHead(all[:open]), p.markdownTail(all); len(head)+len(tail)+reserve <= MaxMarkdown {
			break
		}
	}

	var others strings.Builder
	shown := 0
	for ; shown < len(groups); shown++ {
		p.stack(groups[shown])
		block := escape.Fenced(p.take())
		if len(head)+others.Len()+len(block)+len(tail)+reserve > MaxMarkdown {
			break
		}
		others.WriteString(block)
	}
	p.out.WriteString(head)
	if shown > 0 {
		p.collapsed(p.otherThreads(groups[:shown]), others.String())
	}
	if shown < len(groups) || p.shortened {
		p.line("To fit in a comment, this report ", omissions(groups[shown:], p.shortened), ". `--format json` has everything.\n")
	}
	return p.take() + tail
}

func omissions(groups []alike, shortened bool) string {
	var what []string
	if len(groups) > 0 {
		what = append(what, "leaves out "+english.Count(threadsIn(groups), "thread"))
	}
	if shortened {
		what = append(what, "shortens long stacks, lists or texts where it shows …")
	}
	return english.List(what)
}

// markdownHead is all that a reader sees without a click.
func (p *page) markdownHead(open []alike) string {
	var stacks []string
	for _, group := range open {
		p.stack(group)
		stacks = append(stacks, p.take())
	}
	p.asyncStacks(false)
	if p.heap(); p.out.Len() > 0 {
		stacks = append(stacks, strings.TrimPrefix(p.take(), "\n"))
	}
	p.line("### ", prose(p.verdict()), "\n")
	p.line("**Environment:** ", prose(p.environment()), "\n")
	if process := p.process(); process != "" {
		p.line(prose(process), "\n")
	}
	if len(stacks) > 0 {
		p.line(escape.Fenced(strings.Join(stacks, "\n")))
		p.sourceLinks(open)
	}
	findings, rest := first(p, p.findings, p.limits.findings, "finding")
	for i := range findings {
		f := &findings[i]
		p.line(fmt.Sprintf(`**\[%d\]** `, i+1), escape.Code(p.name(string(f.Code))),
			" (", prose(p.circumstances(f)), "): ", prose(p.sentence(f.Message)), "\n")
		if f.Next != "" {
			p.line("**Next:** ", prose(p.sentence(f.Next)), "\n")
		}
		if len(f.Commands) > 0 {
			p.line(escape.Fenced(p.script(f)))
		}
	}
	if rest != "" {
		p.line(rest, "\n")
	}
	return p.take()
}

// markdownTail is the modules, the offsets of the first stack and the small print.
func (p *page) markdownTail(groups []alike) string {
	p.modules()
	modules := p.take()
	if len(groups) > 0 {
		p.offsets(groups[0][0])
	}
	if offsets := p.take(); offsets != "" {
		p.collapsed("Modules and frame offsets", escape.Fenced(modules+offsets))
	} else if modules != "" {
		p.collapsed("Modules", escape.Fenced(modules))
	}
	if p.redacted {
		p.line(RedactionNotice, "\n")
	}
	if p.Values {
		p.line("The contents of variables are shown, because of `--values`. Read them before you post this.\n")
	}
	p.line(prose(p.maker()))
	return p.take()
}

// collapsed writes Markdown that a click reveals. The summary is HTML, so it must hold nothing of an input.
func (p *page) collapsed(summary, body string) {
	p.line("<details>\n<summary>", summary, "</summary>\n\n", body, "\n</details>\n")
}

func (p *page) modules() {
	const longestID, longestStatus = 40, len("unverified")
	modules, rest := first(p, p.Modules, p.limits.modules, "module")
	for _, module := range modules {
		id, status := p.name(cmp.Or(module.ID, "no id")), p.name(string(module.Image))
		p.line(id, spaces(longestID-widthOf(id)), gutter, status, spaces(longestStatus-widthOf(status)), gutter,
			p.name(cmp.Or(module.Path, module.Name)))
	}
	if rest != "" {
		p.line(rest)
	}
}
