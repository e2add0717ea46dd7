package pdb

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLineLength is in characters. A longer line is left out, since cutting it could cut a secret from what marks it.
const maxLineLength = 240

// lineOf returns a line of a source file, or "". Lines end as they do for the C# compiler.
func lineOf(contents []byte, line int) string {
	const breaks = "\n\r\u0085\u2028\u2029"
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), contents) // a decoder replaces what it cannot read
	text := strings.ReplaceAll(string(decoded), "\r\n", "\n")
	for ; line > 1; line-- {
		end := strings.IndexAny(text, breaks)
		if end < 0 {
			return ""
		}
		_, size := utf8.DecodeRuneInString(text[end:])
		text = text[end+size:]
	}
	if end := strings.IndexAny(text, breaks); end >= 0 {
		text = text[:end]
	}
	if text = strings.TrimSpace(text); utf8.RuneCountInString(text) > maxLineLength {
		return ""
	}
	return strings.ToValidUTF8(text, "\ufffd")
}
