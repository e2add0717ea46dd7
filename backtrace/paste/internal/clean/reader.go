// Package clean undoes what happens to text on its way from a terminal to a bug report: log prefixes,
// Markdown, escapes, rewritten numbers and wrapped lines. It reads a stream, in bounded memory.
package clean

import (
	"cmp"
	"io"
	"strings"
)

// Line is a line as the tool that crashed or debugged printed it.
type Line struct {
	// Text keeps its indentation. A code fence is an empty line. Text is a slice of a large buffer, so
	// whoever keeps it should clone it.
	Text string
	// Number is the line of the input on which Text starts, counting from 1.
	Number int
	// Notable is set when the line starts like a row of a tool's output, or holds one of the marks.
	Notable bool
	// Renumbered is set when an issue transfer rewrote a #number in the line, which may have changed it.
	Renumbered bool
}

// piece is a line that may yet prove to be part of a wrapped one.
type piece struct {
	prefix, text string
	number       int
	// widths are the columns that the piece filled if it was wrapped last of all, before the issue
	// transfer and the escaping, or before the prefixes as well.
	widths                  [3]int
	classes                 class
	row, marked, renumbered bool
}

// manyRows in one line are no accident of a terminal's padding.
const manyRows = 3

// reach is how many lines on each side are evidence of the width at which a line was wrapped.
const reach = 16

// Reader yields cleaned lines.
type Reader struct {
	source source
	marks  *Marks
	// window[next] is the first piece that was not yet returned.
	window []piece
	next   int
	// learned is an unfamiliar log prefix that stood before a frame.
	learned string
	// ready[taken:] are finished lines.
	ready []Line
	taken int
	// runTogether is the first line of input that was parted into many rows.
	runTogether int
	// lines counts the finished pieces that are not blank. overlong is the last one that no terminal could show.
	lines, overlong int
}

// NewReader returns a reader of the text in r, which marks the lines that hold one of marks.
func NewReader(r io.Reader, marks *Marks) *Reader {
	return &Reader{source: newSource(r), marks: marks}
}

// Next returns the next line, or false at the end of the text and after an error.
func (r *Reader) Next() (Line, bool) {
	if r.taken == len(r.ready) {
		r.ready, r.taken = r.ready[:0], 0
		if r.fill(); r.next == len(r.window) {
			return Line{}, false
		}
		r.finish(r.unwrap())
	}
	r.taken++
	return r.ready[r.taken-1], true
}

// Err returns what ended the text early, if anything did.
func (r *Reader) Err() error { return r.source.err }

// RunTogether returns a line of the input that seems to be several whose breaks were lost, or 0. It is for the end of
// the text, since the sign may be that there is one line only, and that wider than any terminal.
func (r *Reader) RunTogether() int {
	if r.runTogether == 0 && r.lines == 1 {
		return r.overlong
	}
	return r.runTogether
}

// fill reads ahead. It stops at a line too long to have been wrapped, so that few of those are held at once.
func (r *Reader) fill() {
	if r.next >= 4*reach && r.next >= len(r.window)/2 || r.next > 0 && len(r.window[r.next-1].text) > chunkSize {
		kept := r.window[max(0, r.next-reach):]
		if len(r.window[r.next-1].text) > chunkSize {
			kept = r.window[r.next:]
		}
		r.next -= len(r.window) - len(kept)
		n := copy(r.window, kept)
		clear(r.window[n:])
		r.window = r.window[:n]
	}
	for ahead := len(r.window) - r.next; ahead < reach; ahead = len(r.window) - r.next {
		if ahead > 0 && len(r.window[len(r.window)-1].text) > chunkSize {
			return
		}
		text, ok := r.source.next()
		if !ok {
			return
		}
		r.decode(text, 0)
	}
}

// finish makes lines of a whole piece.
func (r *Reader) finish(p *piece) {
	text := strings.TrimRight(p.text, " \t")
	if text != "" {
		r.lines++
	}
	if len(text) > widest && text[0] != '{' { // JSON needs no line breaks
		r.overlong = p.number
	}
	if !p.row && !p.marked {
		r.ready = append(r.ready, Line{Text: text, Number: p.number})
		return
	}
	for {
		end := len(text)
		if at := embeddedRow(text, true); p.row && at > 0 {
			end = at
		}
		row := trimMarkup(text[:end], p)
		r.ready = append(r.ready, Line{Text: row, Number: p.number, Notable: true, Renumbered: p.renumbered})
		if len(r.ready) == manyRows {
			r.runTogether = cmp.Or(r.runTogether, p.number)
		}
		if text = text[end:]; text == "" {
			return
		}
	}
}
