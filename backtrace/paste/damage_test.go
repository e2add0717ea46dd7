package paste_test

import (
	"encoding/json"
	"flag"
	"html"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/stackstitch/stackstitch/backtrace"
)

func eachLine(text string, change func(string) string) string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = change(line)
	}
	return strings.Join(lines, "\n") + "\n"
}

func wrap(text string, columns int) string {
	return eachLine(text, func(line string) string {
		var rows []string
		for row := range slices.Chunk([]rune(line), columns) {
			rows = append(rows, string(row))
		}
		return strings.Join(rows, "\n")
	})
}

var (
	issueNumber = regexp.MustCompile(`#([1-9]\d{0,3})\b`)
	hexNumber   = regexp.MustCompile(`0x[0-9a-f]+`)
	logPrefixes = []string{
		"mär 02 09:15:01 box kiln[931]: ", "2031-03-02T09:15:01.1234567Z ", "kiln-1  | ", "[  812.004113] ", "4.218 ", "#8 14.62 ",
		"/src/Kiln.targets(9,5): error : ", "03-02 09:15:01.100  4100  4100 F DEBUG   : ", "F/DEBUG   (  410): ", "[Mon Mar  2 09:15:01 2031] ", "> ",
	}
)

// damage passes text through some of the hands that it meets between a terminal and an issue, in their order.
func damage(t *rapid.T, text string, wraps bool) string {
	maybe := func(name string) bool { return rapid.Bool().Draw(t, name) }
	if wraps && maybe("wrap") {
		text = wrap(text, rapid.SampledFrom([]int{80, 100, 120, 132}).Draw(t, "columns"))
	}
	if maybe("colour") {
		text = hexNumber.ReplaceAllString(text, "\x1b[34m$0\x1b[m")
	}
	for _, prefix := range rapid.SliceOfN(rapid.SampledFrom(logPrefixes), 0, 3).Draw(t, "prefixes") {
		text = eachLine(text, func(line string) string { return prefix + line })
	}
	transfers := true
	switch rapid.SampledFrom([]string{"none", "none", "json", "rsyslog"}).Draw(t, "newlines") {
	case "json":
		record, err := json.Marshal(map[string]string{"level": "error", "trace": text})
		require.NoError(t, err)
		text, transfers = string(record)+"\n", false
	case "rsyslog":
		text = strings.ReplaceAll(text, "\n", "#012") + "\n"
	}
	if transfers && maybe("transfer") {
		// A reference starts a word.
		text = regexp.MustCompile(`(^|\s|#012|\))`+issueNumber.String()).ReplaceAllString(text, "${1}acme/kiln#$2")
	}
	switch rapid.SampledFrom([]string{"none", "fence", "details", "quote", "entities"}).Draw(t, "markup") {
	case "fence":
		text = "It fails like this:\n\n```text\n" + text + "```\n"
	case "details":
		text = "<details><summary>Trace</summary>\n\n<pre>" + html.EscapeString(text) + "</pre>\n</details>\n"
	case "quote":
		text = eachLine("~~~\n"+text+"~~~\n", func(line string) string { return "> " + line })
	case "entities":
		text = strings.ReplaceAll(html.EscapeString(text), "  ", "&nbsp;&nbsp;")
	}
	text = strings.ReplaceAll(text, "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "line end"))
	if maybe("UTF-16") {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	return text
}

// withoutPlaces forgets where in the input, and when, things stood, which is all that damage may change.
func withoutPlaces(crash *backtrace.Crash) *backtrace.Crash {
	for i := range crash.Events {
		crash.Events[i].Origin, crash.Events[i].Followed = backtrace.Origin{}, false
	}
	for _, process := range crash.Processes {
		for _, listing := range process.Listings {
			for i := range listing {
				listing[i].InputLine = 0
			}
		}
		for _, thread := range process.Threads {
			thread.Pasted.Origin, thread.Pasted.FirstTime, thread.Pasted.Followed = backtrace.Origin{}, time.Time{}, false
			traces := [][]backtrace.Frame{thread.Pasted.Frames, thread.Pasted.Garbage}
			for e := thread.Pasted.Exception; e != nil; e = e.Inner {
				traces = append(traces, e.Frames)
			}
			for _, rows := range traces {
				for i := range rows {
					rows[i].InputLine = 0
				}
			}
		}
	}
	return crash
}

func TestTrailingSpaces(t *testing.T) {
	for name, text := range examples(t, "[02][78]*.txt") {
		require.Equal(t, read(t, text), read(t, strings.ReplaceAll(text, "\n", " \n")), name)
	}
}

func TestDamageChangesNothing(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1")) // the same cases on every run, unless others are asked for
	}
	texts := examples(t, "*.txt")
	names := slices.Sorted(maps.Keys(texts))
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(names).Draw(t, "example")
		text := strings.ReplaceAll(texts[name], "\r", "")
		// A terminal wraps a text once, and before it is coloured, packed into a line or rewritten.
		wraps := !regexp.MustCompile(`wrapped|ansi|jsonlog|rsyslog|thumb|transferred|msbuild`).MatchString(name) && utf8.ValidString(text)
		require.Equal(t, withoutPlaces(read(t, text)), withoutPlaces(read(t, damage(t, text, wraps))))
	})
}
