// Package mask replaces the private parts of a text with placeholders, and keeps the rest readable.
// docs/privacy.md lists what it finds.
package mask

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// Level says how much to mask. Each level includes those before it.
type Level int

// The levels.
const (
	Nothing Level = iota
	// Credentials belong in no output.
	Credentials
	// Posting also masks what identifies a person or a machine.
	Posting
)

// Placeholder stands for a secret.
const Placeholder = "<redacted>"

const (
	someHost  = "<host>"
	someUser  = "<user>"
	someEmail = "<email>"
	someHome  = "~"
)

// Text returns text without what the level masks. Masking the result again changes nothing.
func (l Level) Text(text string) string {
	if isNumber(text) { // as most values are
		return text
	}
	if l >= Credentials {
		text = applyAll(credentialRules, text)
		text = maskSettings(text, maskSecret)
	}
	if l >= Posting {
		text = applyAll(personalRules, text)
		text = maskSettings(text, maskIdentity)
		text = applyAll(hostRules, text)
	}
	return text
}

// HidesVariable reports whether the level masks all that a variable or a field holds, because of its name.
func (l Level) HidesVariable(name string) bool { return l >= Credentials && namesSecret(name) }

// quotes are those that a debugger prints, and those that a word processor makes of them.
const quotes = `"“”„«»`

// Strings removes the quoted strings from what a debugger printed: a row, or the value of the variable of this name.
// It does so for posting, and for a credential. The debugger may have split one into several quoted parts, or
// the row may have been cut inside one, so all goes from the first quote to the last, or to the end.
func (l Level) Strings(name, text string) string {
	start := strings.IndexAny(text, quotes)
	if start < 0 || l == Nothing || l == Credentials && !namesSecret(name) {
		return text
	}
	count, end := 0, 0
	for i, r := range text {
		if strings.ContainsRune(quotes, r) {
			count, end = count+1, i+len(string(r))
		}
	}
	if count%2 != 0 || strings.Contains(text, `\"`) {
		end = len(text)
	}
	return text[:start] + `"` + Placeholder + `"` + text[end:]
}

// span is a text in three parts, around something that may be masked.
type span struct{ before, found, after string }

// rule masks what the last group of a pattern matches.
type rule struct {
	// marks spare most texts the pattern: every match has one of them, in lower case.
	marks   []string
	pattern func() *regexp.Regexp
	// replace returns what takes the place of the span's middle.
	replace func(span) string
}

func newRule(marks, pattern string, replace func(span) string) rule {
	return rule{strings.Split(marks, "|"), lazyregexp.Compile(pattern), replace}
}

func always(placeholder string) func(span) string { return func(span) string { return placeholder } }

func when(applies func(span) bool, placeholder string) func(span) string {
	return func(s span) string {
		if applies(s) {
			return placeholder
		}
		return s.found
	}
}

func applyAll(rules []rule, text string) string {
	lower := strings.ToLower(text)
	for _, r := range rules {
		if anyof.Contains(lower, r.marks...) {
			text = r.apply(text)
		}
	}
	return text
}

func (r rule) apply(text string) string {
	e := editor{text: text}
	for _, match := range r.pattern().FindAllStringSubmatchIndex(text, -1) {
		start, end := match[len(match)-2], match[len(match)-1]
		e.replace(start, end, r.replace(span{text[:start], text[start:end], text[end:]}))
	}
	return e.result()
}

// editor replaces parts of a text, from left to right.
type editor struct {
	text string
	out  strings.Builder
	done int
}

func (e *editor) replace(start, end int, with string) {
	if start < end && e.text[start:end] != with {
		e.out.WriteString(e.text[e.done:start])
		e.out.WriteString(with)
		e.done = end
	}
}

func (e *editor) result() string {
	if e.done == 0 {
		return e.text
	}
	return e.out.String() + e.text[e.done:]
}

// words is a list of words in lower case.
type words []string

func list(all string) words { return strings.Fields(all) }

func (w words) has(word string) bool {
	return slices.ContainsFunc(w, func(listed string) bool { return len(listed) == len(word) && strings.EqualFold(listed, word) })
}

func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isUpper(c byte) bool    { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool   { return isUpper(c &^ 0x20) }
func isWordByte(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' }

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

// first and last return 0 for an empty text.
func first(text string) byte {
	if text == "" {
		return 0
	}
	return text[0]
}

func last(text string) byte { return first(text[max(len(text)-1, 0):]) }

// prefixOf returns as much of the start of text as is made of bytes that belong.
func prefixOf(text string, belongs func(byte) bool) string {
	n := 0
	for n < len(text) && belongs(text[n]) {
		n++
	}
	return text[:n]
}

// lastWord returns the letters that end text, but for a little punctuation after them.
func lastWord(text string) string {
	const reach = 40
	text = strings.TrimRight(text[max(len(text)-reach, 0):], ` :='"(`)
	start := len(text)
	for start > 0 && isLetter(text[start-1]) {
		start--
	}
	return text[start:]
}

// isNumber accepts decimal and hex digits as a debugger or the runtime prints them.
func isNumber(text string) bool {
	const tokenDigits = 8
	if digits, isHex := strings.CutPrefix(text, "0x"); isHex || len(text) == tokenDigits && text[0] == '0' {
		return strings.Trim(digits, "0123456789abcdefABCDEF") == ""
	}
	return strings.Trim(text, "-0123456789") == ""
}
