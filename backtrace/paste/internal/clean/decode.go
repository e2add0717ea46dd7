package clean

import (
	"html"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stackstitch/stackstitch/backtrace/paste/internal/record"
)

// maxNesting is how many times a text may have been packed into a line of another. Deeper ones stay packed.
const maxNesting = 4

var (
	entity = pattern(`&(?:[a-zA-Z]{2,8}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});`)
	// Copying from a browser or a word processor brings other spaces, quotes and dashes, and invisible characters.
	oddCharacters = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2002", " ", "\u2003", " ", "\u200b", "", "\ufeff", "", "\u2028", "\n",
		"“", `"`, "”", `"`, "„", `"`, "–", "-", "‘", "'", "’", "'")
	rsyslogEscapes = strings.NewReplacer("#015#012", "\n", "#012", "\n", "#011", "\t", "#015", "", "#033", "\x1b")
)

// decode holds the pieces of one line, which lies in records that have the label outer.
func (r *Reader) decode(text string, outer label, depth int) {
	classes := classesOf(text)
	if classes&control != 0 {
		text = stripControls(text)
	}
	if classes&parenthesis != 0 {
		if linkless := undoLinks(text); linkless != text {
			text, classes = linkless, classesOf(linkless)
		}
	}
	// Quoting that was done last is undone first, so that each line inside it is judged by itself.
	if classes&backslash != 0 && depth < maxNesting {
		if strings.Contains(text, "&quot;") || strings.Contains(text, "&#34;") {
			r.decodeLines(unescapeMarkup(text, classes&^numberSign), outer, depth)
			return
		}
		if _, packed, own := r.cutPrefixes(text); r.unpack(packed, classes, own.within(&outer), depth) {
			return
		}
	}
	shown := width(text, classes)
	if restored := unescapeMarkup(text, classes); restored != text {
		if strings.Contains(restored, "\n") && depth < maxNesting {
			// A quote mark before the packed line is no part of the first line in it.
			if _, second, _ := strings.Cut(restored, "\n"); quoteDepth(restored) > quoteDepth(second) {
				restored = restored[withSpace(restored, 1):]
			}
			r.decodeLines(restored, outer, depth)
			return
		}
		text, classes = restored, classesOf(restored)
	}
	prefix, body, own := r.cutPrefixes(text)
	p, own := piece{prefix: prefix, text: body, classes: classes}, own.within(&outer)
	if depth < maxNesting && r.unpack(p.text, classes, own, depth) {
		return
	}
	if classes&numberSign != 0 {
		if text, p.renumbered = undoTransfer(text); p.renumbered {
			p.prefix, p.text, _ = r.cutPrefixes(text)
		}
	}
	if rest, paused := cutPager(p.text, classes); paused {
		if len(rest) > 1 && depth < maxNesting {
			r.decode(rest, own, depth+1)
		}
		return
	}
	if p.row = StartsRow(trimClosers(p.text)); !p.row && classes&(numberSign|parenthesis) != 0 && !isLocal(p.text) {
		r.cutUnfamiliarPrefix(&p, &own)
	}
	p.marked = !p.row && r.marks.In(p.text)
	p.widths = [...]int{shown, width(text, classes), width(p.text, classes)}
	r.hold(&p, &own)
}

func (r *Reader) decodeLines(text string, outer label, depth int) {
	for line := range strings.Lines(text) {
		r.decode(strings.TrimRight(line, "\r\n"), outer, depth+1)
	}
}

func quoteDepth(text string) int {
	if byteAt(text, 0) != '>' {
		return 0
	}
	return strings.Count(text[:span(text, func(b byte) bool { return b == '>' || b == ' ' })], ">")
}

func width(text string, classes class) int {
	if classes&nonASCII == 0 {
		return len(text)
	}
	return utf8.RuneCountInString(text)
}

// stripControls removes ANSI sequences and other control characters.
func stripControls(text string) string {
	kept := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == escape && byteAt(text, i+1) == '[':
			i += 2 + span(text[i+2:], func(b byte) bool { return ' ' <= b && b < '@' })
		case b == escape && byteAt(text, i+1) == ']': // a title or a link, which ends in BEL or ESC \
			if i += 1 + span(text[i+1:], func(b byte) bool { return b >= ' ' }); byteAt(text, i) == escape {
				i++
			}
		case b == escape && byteAt(text, i+1) == '(':
			i += 2
		case b == '\b':
			_, size := utf8.DecodeLastRune(kept)
			kept = kept[:len(kept)-size]
		case b >= ' ' || b == '\t':
			kept = append(kept, b)
		}
	}
	return string(kept)
}

// unescapeMarkup undoes HTML and rsyslog's escapes. The result may have several lines.
func unescapeMarkup(text string, classes class) string {
	if classes&numberSign != 0 && (strings.Contains(text, "#01") || strings.Contains(text, "#033[")) {
		if text = rsyslogEscapes.Replace(text); !strings.Contains(text, "\n") {
			text = stripControls(text)
		}
	}
	if classes&angle != 0 {
		text = stripTags(text)
	}
	if classes&ampersand != 0 && strings.IndexByte(text, ';') > 0 {
		// Text that passed through two web pages was escaped twice.
		text = entity().ReplaceAllStringFunc(strings.ReplaceAll(text, "&amp;", "&"), html.UnescapeString)
		text = strings.TrimSuffix(text, "\r")
		classes |= nonASCII
	}
	if classes&nonASCII != 0 && (strings.Contains(text, "\u00a0") || strings.Contains(text, "\xe2\x80") || strings.Contains(text, "\ufeff")) {
		text = oddCharacters.Replace(text)
	}
	return text
}

// unpack reads the lines that text holds as quoted strings or behind \n, and reports whether it has any.
func (r *Reader) unpack(text string, classes class, outer label, depth int) bool {
	body := strings.TrimRight(unindent(text), " \t")
	if record.MayBeJSON(body) && (r.decodeJSON(body, outer, depth) || r.unpackRecord(body, outer, depth)) {
		return true
	}
	if inner, ok := quotedRow(body); ok {
		// Quotes that were merely typed around a row escape nothing inside it.
		if !strings.Contains(inner, `:\`) || strings.Contains(inner, `:\\`) {
			inner = unescape(inner)
		}
		r.decodeLines(inner+"\n", outer, depth)
		return true
	}
	if classes&backslash == 0 || isLocal(text) {
		return false
	}
	at := r.encodedRow(body)
	if at < 0 {
		return false
	}
	for start, end := nextString(body, 0); start >= 0 && start <= at; start, end = nextString(body, end+1) {
		if at < end {
			if StartsRow(body) && body[0] != '"' {
				return false // a frame's argument
			}
			body = body[start:end]
			break
		}
	}
	r.decodeLines(unescape(body), outer, depth)
	return true
}

// unpackRecord reads the messages, and the values of several lines, in JSON that was cut short or is no log record.
func (r *Reader) unpackRecord(text string, outer label, depth int) (found bool) {
	key := ""
	for start, end := nextString(text, 0); start >= 0; start, end = nextString(text, end+1) {
		value := text[start:end]
		if end < len(text) && byteAt(unindent(text[end+1:]), 0) == ':' {
			key = value
			continue
		}
		if slices.Contains(messageKeys, key) || strings.Contains(value, `\n`) {
			found = true
			if r.decodeLines(unescape(value), outer, depth); value == "" {
				r.decode("", outer, depth+1)
			}
		}
	}
	return found
}

var messageKeys = []string{
	"log", "msg", "message", "@message", "Message", "MESSAGE", "@m", "@x", "text", "textPayload", "line", "exception", "Exception",
	"error", "stack", "stacktrace", "stackTrace", "StackTrace", "stack_trace", "backtrace",
}

// nextString returns the bounds of the contents of the first quoted string at or after from, or -1.
func nextString(text string, from int) (start, end int) {
	if from >= len(text) {
		return -1, -1
	}
	quote := strings.IndexByte(text[from:], '"')
	if quote < 0 {
		return -1, -1
	}
	start = from + quote + 1
	for end = start; end < len(text) && text[end] != '"'; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	return start, min(end, len(text))
}

// quotedRow returns what is inside the quotes of a line that is one element of a list of strings.
func quotedRow(body string) (string, bool) {
	if byteAt(body, 0) != '"' {
		return "", false
	}
	inner, closed := strings.CutSuffix(strings.TrimSuffix(body[1:], ","), `"`)
	_, end := nextString(body, 0)
	return inner, closed && (end == len(inner)+1 || StartsRow(inner))
}

// encodedRow returns where text has \n before something that starts like a row, or -1.
func (r *Reader) encodedRow(text string) int {
	const longestStart = 256
	for at := 0; ; at += 2 {
		n := strings.Index(text[at:], `\n`)
		if n < 0 {
			return -1
		}
		at += n
		line, _, _ := strings.Cut(text[at+2:min(len(text), at+longestStart)], `\n`)
		line = stripControls(unescape(line))
		line, _ = undoTransfer(unescapeMarkup(line, classesOf(line)))
		if _, line, _ = r.cutPrefixes(line); StartsRow(line) {
			return at
		}
	}
}

// unescape undoes JSON's escapes, and leaves alone any other backslash, such as one in a Windows path.
func unescape(text string) string {
	if strings.IndexByte(text, '\\') < 0 {
		return text
	}
	const escaped, meant = `nrt"\/`, "\n\r\t\"\\/"
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			plain.WriteByte(text[i])
		} else if k := strings.IndexByte(escaped, byteAt(text, i+1)); k >= 0 {
			plain.WriteByte(meant[k])
			i++
		} else if unit, ok := codeUnit(text[i:]); ok {
			i += len(`u0000`)
			if low, ok := codeUnit(text[i+1:]); ok && utf16.IsSurrogate(unit) {
				unit = utf16.DecodeRune(unit, low)
				i += len(`\u0000`)
			}
			plain.WriteRune(unit)
		} else {
			plain.WriteByte('\\')
		}
	}
	return plain.String()
}

func codeUnit(text string) (rune, bool) {
	if len(text) < len(`\u0000`) || !strings.HasPrefix(text, `\u`) {
		return 0, false
	}
	unit, err := strconv.ParseUint(text[2:6], 16, 16)
	return rune(unit), err == nil
}

var pager = pattern(`^\s*-{2,3}Type (?:<\w+> )?(?:to continue|for more),.*?(?:to quit|without paging)-{2,3}`)

// cutPager returns what follows gdb's pager prompt: the key that was pressed, or the next row.
func cutPager(text string, classes class) (string, bool) {
	if classes&angle == 0 || !strings.Contains(text, "--Type ") {
		return "", false
	}
	prompt := pager().FindString(text)
	return strings.TrimRight(text[len(prompt):], " "), prompt != ""
}
