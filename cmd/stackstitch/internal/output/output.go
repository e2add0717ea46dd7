// Package output writes the result of a command in the format that was asked for.
package output

import (
	"cmp"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/internal/text/escape"
)

// Write writes a result as JSON, or as the text that is made of it. Markdown is that text in a code block.
func Write[R any](w io.Writer, format render.Format, result *R, text func(*R) string) error {
	var err error
	switch cmp.Or(format, render.Text) {
	case render.Text:
		_, err = io.WriteString(w, text(result))
	case render.Markdown:
		_, err = io.WriteString(w, escape.Fenced(text(result)))
	case render.JSON:
		var encoded []byte
		if encoded, err = escape.JSON(result, "  "); err == nil {
			_, err = w.Write(encoded)
		}
	default:
		err = fmt.Errorf("unknown format %q: use text, markdown or json", format)
	}
	return err
}
