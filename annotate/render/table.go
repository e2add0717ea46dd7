package render

import (
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

const (
	gutter      = "  "
	blameMarker = "→ "
	// whereWidth is the room kept for a source line or a module: "System.Private.CoreLib.dll" fits.
	whereWidth = 26
	// maxNameWidth keeps a name near its source line on a wide terminal.
	maxNameWidth = 90
)

// row is the cells of a span.
type row struct {
	span
	kind, name, parameters, where string
}

// columns are the widths of a table's cells.
type columns struct{ number, kind, name, where int }

// nameAt is the column in which names start.
func (c columns) nameAt() int { return len(gutter) + c.number + len(gutter) + c.kind + len(gutter) }

// table writes a thread's frames.
func (p *page) table(thread int) {
	t := &p.Threads[thread]
	var rows []row
	for _, s := range p.spans(thread) {
		r := row{span: s}
		if f := &t.Frames[s.start]; s.fold == unfolded {
			r.kind, r.where = p.name(kindOf(f)), p.where(f)
			r.name, r.parameters = p.title(f)
		}
		rows = append(rows, r)
	}
	c := p.measure(rows)
	for _, r := range rows {
		if r.fold == unfolded {
			p.frameRow(thread, r, c)
			continue
		}
		s, number := faint, strconv.Itoa(r.start)
		if r.fold == recursion {
			s = caution
		}
		lead := p.paint(faint, spaces(len(gutter)+c.number-len(number))+number) + spaces(2*len(gutter)+c.kind)
		p.hang(lead, c.nameAt(), phrase{s, p.summary(t, r.span)})
	}
}

// measure fits the columns to the rows, leaving out the parameters of names that would not fit.
func (p *page) measure(rows []row) columns {
	var c columns
	for _, r := range rows {
		c.number, c.kind = max(c.number, widthOf(blameMarker)+len(strconv.Itoa(r.start))), max(c.kind, widthOf(r.kind))
		if width := widthOf(r.where); width <= whereWidth {
			c.where = max(c.where, width)
		}
	}
	room := min(p.width-c.nameAt()-len(gutter)-c.where, maxNameWidth)
	for i := range rows {
		r := &rows[i]
		if widthOf(r.name+r.parameters) > room && len(r.parameters) > len("(…)") {
			r.parameters = "(…)"
		}
		r.name += r.parameters
		if width := widthOf(r.name); width <= room {
			c.name = max(c.name, width)
		}
	}
	return c
}

func (p *page) frameRow(thread int, r row, c columns) {
	frames, at := p.Threads[thread].Frames, report.Place{Thread: thread, Frame: r.start}
	f := &frames[r.start]
	p.rules(c, p.before(frames, r.start))

	number, numberStyle, nameStyle, kindStyle := strconv.Itoa(r.start), faint, plain, faint
	if p.isBlamed(at) {
		number, numberStyle, nameStyle = blameMarker+number, alarm, alarm
	}
	if f.Kind == backtrace.Managed {
		kindStyle = green
	} else if f.Kind != backtrace.Native {
		kindStyle = caution
	}
	line := gutter + spaces(c.number-widthOf(number)) + p.paint(numberStyle, number) + gutter +
		p.paint(kindStyle, r.kind) + spaces(c.kind-widthOf(r.kind)) + gutter + p.paint(nameStyle, r.name)

	whereAt := c.nameAt() + c.name + len(gutter)
	remarks := p.remarks(f, at)
	// A name too long for its column has the line to itself, and the other cells keep their places below it.
	if widthOf(r.name) > c.name && (r.where != "" || len(remarks) > 0) {
		p.line(line)
		line = spaces(whereAt)
	} else {
		line += spaces(c.name-widthOf(r.name)) + gutter
	}
	line += r.where + spaces(c.where-widthOf(r.where))
	if len(remarks) > 0 {
		painted, width := p.join(remarks)
		if whereAt+max(c.where, widthOf(r.where))+len(gutter)+width <= p.width {
			line += gutter + painted
		} else {
			if strings.TrimSpace(line) != "" {
				p.line(line)
			}
			line = spaces(c.nameAt()+len(gutter)) + painted
		}
	}
	p.line(line)

	for _, detail := range p.details(f, at) {
		p.hang(spaces(c.nameAt()+len(gutter)), c.nameAt()+len(gutter), detail)
	}
	p.rules(c, p.after(at))
}

func (p *page) join(remarks []phrase) (painted string, width int) {
	const separator = "; "
	parts := make([]string, len(remarks))
	for i, remark := range remarks {
		parts[i], width = p.paint(remark.Style, remark.Text), width+widthOf(remark.Text)
	}
	return strings.Join(parts, separator), width + len(separator)*(len(parts)-1)
}

func (p *page) rules(c columns, rules []phrase) {
	indent := len(gutter) + c.number + len(gutter)
	for _, rule := range rules {
		if rule.Text != "" {
			p.hang(spaces(indent), indent, phrase{rule.Style, "── " + rule.Text + " ──"})
		}
	}
}

// hang writes words after lead, which is indent cells wide, and indents further what does not fit on the line.
func (p *page) hang(lead string, indent int, words phrase) {
	for _, line := range wrap(words.Text, p.width-indent-len(gutter)) {
		p.line(lead, p.paint(words.Style, line))
		lead = spaces(indent) + gutter
	}
}
