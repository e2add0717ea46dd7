// Package escape keeps text from an input from acting on a terminal or in Markdown.
package escape

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns text with whatever could move the cursor, end the line or reorder it written as an escape.
func Line(text string) string {
	if strings.IndexFunc(text, isActive) < 0 {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\t':
			out.WriteByte(' ')
		case isActive(r) && r != utf8.RuneError:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// JSON encodes a value and a line's end. The characters that JSON lets through, and that act on a terminal, are escaped too.
func JSON(value any, indent string) (out []byte, err error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err = encoder.Encode(value)
	for rest := buffer.Bytes(); ; {
		at := bytes.IndexFunc(rest, func(r rune) bool { return r > '~' && isActive(r) })
		if at < 0 {
			if out == nil {
				return rest, err
			}
			return append(out, rest...), err
		}
		r, size := utf8.DecodeRune(rest[at:])
		out, rest = fmt.Appendf(append(out, rest[:at]...), `\u%04x`, r), rest[at+size:]
	}
}

func isActive(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Fenced returns lines as a Markdown code block that none of them can close.
func Fenced(lines string) string {
	fence := strings.Repeat("`", max(3, longestBackticks(lines)+1))
	return fence + "text\n" + strings.TrimSuffix(lines, "\n") + "\n" + fence + "\n"
}

// Code returns text as a Markdown code span, in which GitHub makes no links, mentions or HTML.
func Code(text string) string {
	text = Line(text)
	ticks := strings.Repeat("`", longestBackticks(text)+1)
	if len(ticks) > 1 || text == "" {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func longestBackticks(text string) int {
	longest, run := 0, 0
	for i := range len(text) {
		if text[i] != '`' {
			run = 0
			continue
		}
		run++
		longest = max(longest, run)
	}
	return longest
}
