package group

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/output"
	"github.com/stackstitch/stackstitch/internal/text/english"
	"github.com/stackstitch/stackstitch/internal/text/escape"
	"github.com/stackstitch/stackstitch/internal/text/mask"
)

func write(w io.Writer, r *result, request Request) error {
	switch request.Format {
	case render.Markdown:
		_, err := io.WriteString(w, r.markdown(!request.Options.NoRedact))
		return err
	case render.HTML:
		return r.writeHTML(w, !request.Options.NoRedact)
	default:
		return output.Write(w, request.Format, r, (*result).text)
	}
}

// cleaner returns what makes an input's text fit to post.
func cleaner(redact bool) func(string) string {
	if redact {
		return func(text string) string { return escape.Line(mask.Posting.Text(text)) }
	}
	return escape.Line
}

func (r *result) text() string {
	out := r.summary() + "\n\n" + strings.Join(r.bucketRows(escape.Line), "")
	if len(r.Skipped) > 0 {
		out += "\nSkipped:\n" + strings.Join(r.skippedRows(escape.Line), "")
	}
	return out
}

func (r *result) summary() string {
	summary := english.Count(r.Crashes, "crash") + " in " + english.Count(len(r.Buckets), "bucket")
	if len(r.Skipped) > 0 {
		summary += "; " + english.Count(len(r.Skipped), "file") + " skipped"
	}
	return summary
}

// bucketRows returns a heading, and two lines for each bucket.
func (r *result) bucketRows(clean func(string) string) []string {
	countWidth, signatureWidth := max(len("Count"), len(strconv.Itoa(r.Crashes))), len("Signature")
	for _, b := range r.Buckets {
		signatureWidth = max(signatureWidth, len(clean(b.Signature)))
	}
	line := func(count, signature, text string) string {
		return fmt.Sprintf("%*s  %-*s  %s\n", countWidth, count, signatureWidth, signature, text)
	}
	rows := []string{line("Count", "Signature", "Verdict and example")}
	for _, b := range r.Buckets {
		rows = append(rows, line(strconv.Itoa(b.Count), clean(cmp.Or(b.Signature, "none")), clean(cmp.Or(b.Verdict, "No verdict")))+
			line("", "", "  "+clean(b.Example)+b.seen()))
	}
	return rows
}

func (r *result) skippedRows(clean func(string) string) []string {
	var rows []string
	for _, s := range r.Skipped {
		rows = append(rows, "  "+clean(s.File)+": "+clean(s.Reason)+"\n")
	}
	return rows
}

func (r *result) markdown(redact bool) string {
	// reserve is for the words around the two blocks.
	const reserve = 1000
	clean := cleaner(redact)
	out := "### " + r.summary() + "\n\n" + fenced(r.bucketRows(clean), render.MaxMarkdown*3/4)
	if len(r.Skipped) > 0 {
		out += "\n<details>\n<summary>Skipped files</summary>\n\n" +
			fenced(r.skippedRows(clean), render.MaxMarkdown-len(out)-reserve) + "\n</details>\n"
	}
	if redact {
		out += "\n" + render.RedactionNotice + "\n"
	}
	return out
}

// fenced returns a code block of as many rows as fit in room, halving their number until they do.
func fenced(rows []string, room int) string {
	block := escape.Fenced(strings.Join(rows, ""))
	for n := len(rows); len(block) > room && n > 0; {
		n /= 2
		block = escape.Fenced(strings.Join(rows[:n], "") + fmt.Sprintf("… and %d more, which --format json has", len(rows)-n))
	}
	return block
}

func (b bucket) seen() string {
	const layout = "2006-01-02 15:04"
	switch first, last := b.First.Format(layout), b.Last.Format(layout); {
	case b.Last.IsZero():
		return ""
	case first == last:
		return " · seen " + last + " UTC"
	default:
		return " · first seen " + first + ", last " + last + " UTC"
	}
}
