package audit

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/stackstitch/stackstitch/internal/text/english"
	"github.com/stackstitch/stackstitch/internal/text/escape"
)

// maxRows is how many ranges of uncovered code the text lists.
const maxRows = 40

var reasons = []struct {
	reason
	words string
}{
	{noRule, "the table's rule is not a register plus a number, or says that there is no caller"},
	{startsInside, "the code starts inside a frame that other code made"},
	{varies, "the depth is computed at run time, or differs from path to path"},
	{cannotFollow, "the code cannot be followed as far as a call"},
}

// page is text whose every line is escaped.
type page struct{ strings.Builder }

func (p *page) line(format string, values ...any) {
	p.WriteString(strings.TrimRight(escape.Line(fmt.Sprintf(format, values...)), " ") + "\n")
}

func (p *page) heading(format string, values ...any) {
	p.WriteByte('\n')
	p.line(format, values...)
}

func text(r *result) string {
	p := new(page)
	switch {
	case len(r.Mismatches) > 0:
		p.line("%s: the unwind tables disagree with the code in %s", r.File, english.Count(len(r.Mismatches), "function"))
	case r.CallsCompared == 0:
		p.line("%s: nothing could be compared, as no call has a usable unwind entry", r.File)
	default:
		p.line("%s: the unwind tables agree with the code at every call compared", r.File)
	}
	p.line("%s · %s · %s with an entry · %s compared", map[string]string{"elf": "ELF", "ready-to-run": "ReadyToRun"}[r.Kind],
		r.Arch, english.Count(r.Functions, "function"), english.Count(r.CallsCompared, "call"))
	p.line("agree: %d · disagree: %d · make no call: %d · could not be judged: %d", r.Agree, len(r.Mismatches), r.WithoutCalls, len(r.Unjudged))
	p.mismatches(r.Mismatches)
	p.unjudged(r.Unjudged)
	p.uncovered(r.Uncovered)
	if r.Unreadable > 0 {
		p.heading("Entries that could not be read: %d", r.Unreadable)
		for _, problem := range r.Problems {
			p.line("  %s", problem)
		}
	}
	return p.String()
}

func (p *page) mismatches(mismatches []mismatch) {
	if len(mismatches) == 0 {
		return
	}
	p.heading("Mismatches: at these calls, debuggers and C++ exceptions unwind to the wrong place")
	for _, m := range mismatches {
		call := m.Calls[0]
		p.line("  %s  %s", m.Start, cmp.Or(m.Function, "(no symbol)"))
		verdict := "misses " + english.Count(call.Code-call.Table, "byte")
		if call.Table > call.Code {
			verdict = "counts " + english.Count(call.Table-call.Code, "byte") + " too many"
		}
		others := ""
		if len(m.Calls) > 1 {
			others = ", and at " + english.Count(len(m.Calls)-1, "more call")
		}
		p.line("    at %s (%s)%s", call.At, call.Instruction, others)
		p.line("    the table %s: it puts the caller's SP at %s%+d, and the code at %[2]s%+[4]d", verdict, call.Register, call.Table, call.Code)
	}
}

func (p *page) unjudged(functions []unjudged) {
	if len(functions) == 0 {
		return
	}
	p.heading("Could not be judged")
	counts := map[reason]int{}
	for _, f := range functions {
		counts[f.Reason]++
	}
	for _, row := range reasons {
		if counts[row.reason] > 0 {
			p.line("  %5d  %s", counts[row.reason], row.words)
		}
	}
}

func (p *page) uncovered(ranges []uncovered) {
	if len(ranges) == 0 {
		return
	}
	var total int64
	for _, u := range ranges {
		total += int64(u.End - u.Start)
	}
	p.heading("Code with no unwind entry: %s in %s", english.Count(total, "byte"), english.Count(len(ranges), "range"))
	shown := ranges[:min(len(ranges), maxRows)]
	width := len(shown[len(shown)-1].Start.String())
	for _, u := range shown {
		what := u.Function
		if what == "" && u.Section != "" {
			what = "in " + u.Section
		}
		if u.CantUnwind {
			what += " (CANTUNWIND)"
		}
		p.line("  %*s  %7d bytes  %s", width, u.Start, int64(u.End-u.Start), what)
	}
	if len(ranges) > maxRows {
		p.line("  … and %d more, which --format json lists", len(ranges)-maxRows)
	}
}
