package pack

import (
	"encoding/json"
	"index/suffixarray"
	"reflect"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stackstitch/stackstitch/annotate/internal/redact"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/stretch"
)

// textKind is the "text" tag of a field of the schema. It holds for all the strings under the field.
type textKind string

const (
	// private is the default: text of the process, which is masked, and left out unless it is shown.
	private textKind = ""
	// fixed is stackstitch's own words and the names of entries.
	fixed textKind = "fixed"
	// symbol is a name from a binary, which is only masked.
	symbol textKind = "symbol"
	// path is private, but for the file name of a program or a library.
	path textKind = "path"
	// printed is what a debugger printed, whose quoted strings are private even where the rest is shown.
	printed textKind = "printed"
)

// textField is a string in pack.json.
type textField struct {
	kind textKind
	text string
	set  func(string)
}

// textFields returns every string under v that is not fixed, always in the same order.
func textFields(found []textField, v reflect.Value, kind textKind, set func(string)) []textField {
	switch v.Kind() {
	case reflect.String:
		if set == nil {
			set = v.SetString
		}
		if v.Len() > 0 && v.Type() != reflect.TypeFor[json.Number]() {
			found = append(found, textField{kind, v.String(), set})
		}
	case reflect.Pointer:
		found = textFields(found, v.Elem(), kind, nil)
	case reflect.Interface:
		if set == nil {
			set = func(text string) { v.Set(reflect.ValueOf(text)) }
		}
		found = textFields(found, v.Elem(), kind, set)
	case reflect.Slice:
		for i := range v.Len() {
			found = textFields(found, v.Index(i), kind, nil)
		}
	case reflect.Map:
		keys := v.MapKeys()
		sort.Slice(keys, func(i, j int) bool { return keys[i].String() < keys[j].String() })
		for _, key := range keys {
			found = textFields(found, v.MapIndex(key), kind, func(text string) { v.SetMapIndex(key, reflect.ValueOf(text)) })
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); !field.IsZero() {
				switch tag := textKind(v.Type().Field(i).Tag.Get("text")); tag {
				case fixed:
				case private:
					found = textFields(found, field, kind, nil)
				default:
					found = textFields(found, field, tag, nil)
				}
			}
		}
	default:
	}
	return found
}

func (d *draft) textFields() []textField {
	return textFields(nil, reflect.ValueOf(&d.index), private, nil)
}

// maskText masks every string as the report's are masked.
func (d *draft) maskText(masker *redact.Masker) {
	for _, field := range d.textFields() {
		field.set(masker.Text(field.text))
	}
}

// shownText is all the text of a report.
type shownText struct{ index *suffixarray.Index }

func textOf(made *report.Report) shownText {
	return shownText{suffixarray.New([]byte(strings.Join(redact.Texts(made), "\x00")))}
}

func (s shownText) has(text string) bool { return len(s.index.Lookup([]byte(text), 1)) > 0 }

// quotedStart returns as much of a text as the report quotes before an ellipsis, with the rest overwritten. It is
// then cut at the same place.
func (s shownText) quotedStart(text string) string {
	end := sort.Search(len(text), func(i int) bool { return !s.has(text[:i+1]) })
	start := strings.TrimRightFunc(text[:end], unicode.IsSpace)
	if start == "" || !utf8.ValidString(start) || !s.has(start+"…") && !s.has(start+" …") {
		return ""
	}
	const enough = 256
	return start + strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return r
		}
		return maskByte
	}, text[len(start):min(len(text), len(start)+enough)])
}

// textOmissions returns one for each text that the report does not show. Equal texts go together, since pasted rows
// refer to their modules by path.
func (d *draft) textOmissions(shown shownText, masker *redact.Masker) []omission {
	type change struct{ from, to string }
	var changes []change
	setters := map[change][]func(string){}
	for _, field := range d.textFields() {
		c := change{field.text, field.omitted(shown, masker)}
		if c.from == c.to {
			continue
		}
		if setters[c] == nil {
			changes = append(changes, c)
		}
		setters[c] = append(setters[c], field.set)
	}
	return each(changes, func(c change) omission {
		return func(omitted bool) {
			for _, set := range setters[c] {
				set(choose(omitted, c.to, c.from))
			}
		}
	})
}

func choose[T any](omitted bool, without, with T) T {
	if omitted {
		return without
	}
	return with
}

// omitted returns what stands for a field's text in a pack.
func (f textField) omitted(shown shownText, masker *redact.Masker) string {
	text := f.text
	if f.kind == printed {
		text = masker.Printed("", text)
	}
	name := backtrace.FileName(text)
	switch {
	case f.kind == symbol || shown.has(text) || f.kind == private && new(address).UnmarshalText([]byte(text)) == nil && strings.HasPrefix(text, "0x"):
		return text
	case f.kind == path && (shown.has(name) || backtrace.IsAssembly(name) || strings.Contains(name, ".so") || name == backtrace.VDSOPath):
		return name
	}
	return shown.quotedStart(text)
}

// numberOmissions returns those of the numbers in pack.json that may be text: registers, and the stack words that a
// debugger took for frames.
func (d *draft) numberOmissions() []omission {
	var all []omission
	for _, process := range d.index.Processes {
		for _, thread := range process.Threads {
			for _, name := range sortedKeys(thread.Registers) {
				if value := thread.Registers[name]; stretch.InWord(uint64(value)) {
					all = append(all, func(omitted bool) {
						if thread.Registers[name] = value; omitted {
							delete(thread.Registers, name)
						}
					})
				}
			}
			if pasted := thread.Pasted; pasted != nil && len(pasted.Garbage) > 0 {
				rows, blanks := pasted.Garbage, make([]storedFrame, len(pasted.Garbage))
				all = append(all, func(omitted bool) { pasted.Garbage = choose(omitted, blanks, rows) })
			}
		}
	}
	return all
}
