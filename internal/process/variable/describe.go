package variable

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	encodings "golang.org/x/text/encoding/unicode"

	"github.com/stackstitch/stackstitch/backtrace"
)

const (
	// MaxVariables bounds those of one frame.
	MaxVariables = 64
	// maxHops bounds the pointers and references that are followed from a variable, and maxDepth the fields.
	maxHops, maxDepth = 2, 4
	// maxParts bounds the fields and elements under one variable.
	maxParts               = 64
	maxFields, maxElements = 24, 8
	// maxText counts a string's characters, or a C string's bytes.
	maxText = 256
)

// Named is a variable of a frame.
type Named struct {
	Name string
	Kind backtrace.VariableKind
	Value
}

// Outline describes a value with no contents: a number, a null, an enum's name, or an address, a type and a length.
func Outline(n Named) backtrace.Variable {
	d, _ := outline(n.Value)
	d.Name, d.Kind = n.Name, n.Kind
	return d
}

// outline also returns the value that has the contents, if there are any.
func outline(v Value) (d backtrace.Variable, contents Value) {
	if v.Kind() == Alias {
		if address, known := v.Number(); known && address == 0 {
			return backtrace.Variable{Type: v.Type.Name, Value: new(Null)}, Value{}
		}
		v = v.Target()
	}
	if v.Type == nil {
		return d, v
	}
	d.Type = v.Type.Name
	if v.Kind() == Nullable {
		has, known := v.Field("hasValue").Number()
		if !known {
			return d, Value{}
		} else if has == 0 {
			d.Value = new(Null)
			return d, Value{}
		}
		v = v.Field("value")
	}
	if text, known := v.scalar(); known && v.Kind() != Character && v.Kind() != Alias {
		d.Value = &text
	}
	if v.Kind() == Reference && d.Value != nil && *d.Value != Null {
		if v = v.Target(); v.Type == nil {
			d.Value = nil // it leads to no object of its type, or the dump does not show that it does
			return d, v
		}
		if d.Type, d.Object = cmp.Or(v.Type.Name, d.Type), true; v.Kind() == Box {
			v = v.part(v.Type.Element(), v.Type.Start)
			if text, known := v.scalar(); known && v.Kind() != Character {
				d.Value, d.Object = &text, false
			}
		}
	}
	if v.Kind() != Pointer {
		if length, known := v.Length(); known {
			d.Length = &length
		}
	}
	return d, v
}

// pending is a description whose contents are still to be read.
type pending struct {
	*backtrace.Variable
	contents    Value
	hops, depth int
}

// Describe returns a variable with its contents, as far as the limits allow. What is nearest to it is read first.
func Describe(n Named) backtrace.Variable {
	root, contents := outline(n.Value)
	root.Name, root.Kind = n.Name, n.Kind
	queue := []pending{{&root, contents, hopsOf(n.Value), 0}}
	type object struct {
		at   backtrace.Address
		name string
	}
	seen := map[object]bool{}
	for left := maxParts; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if p.readText() {
			continue
		}
		if p.contents.Kind() == Pointer {
			p.contents = p.contents.Target()
		}
		parts, total := p.contents.parts()
		if total == 0 {
			continue
		}
		self := object{p.contents.at, p.contents.Type.Name}
		if p.hops > maxHops || p.depth >= maxDepth || seen[self] {
			parts = nil
		}
		seen[self], parts = true, parts[:min(len(parts), left)]
		left, p.Partial = left-len(parts), int64(len(parts)) < total
		p.Fields = slices.Grow(p.Fields, len(parts))[:len(parts)]
		for i, part := range parts {
			p.Fields[i], contents = outline(part.Value)
			p.Fields[i].Name = part.Name
			queue = append(queue, pending{&p.Fields[i], contents, p.hops + hopsOf(part.Value), p.depth + 1})
		}
	}
	return root
}

func hopsOf(v Value) int {
	if v.Kind() == Alias {
		v = v.Target()
	}
	if v.Kind() == Pointer || v.Kind() == Reference {
		return 1
	}
	return 0
}

// parts returns the first fields or elements, and how many there are.
func (v Value) parts() (parts []Named, total int64) {
	switch v.Kind() {
	case Struct:
		if _, isThere := v.read(0, 1); !isThere && (v.bytes == nil || v.at != 0) {
			return nil, 0
		}
		fields := v.Type.Fields()
		for _, f := range fields[:min(len(fields), maxFields)] {
			parts = append(parts, Named{Name: SourceName(f.Name), Value: v.field(f)})
		}
		return parts, int64(len(fields))
	case Array, Vector, Span:
		length, known := v.Length()
		if !known || v.bytes == nil {
			return nil, 0
		}
		for i := range min(length, maxElements) {
			parts = append(parts, Named{Name: "[" + strconv.FormatInt(i, 10) + "]", Value: v.Index(i)})
		}
		return parts, length
	default:
		return nil, 0
	}
}

// SourceName returns what the programmer called a field that the C# compiler named: the "Age" of
// "<Age>k__BackingField", and the "order" of "<order>5__2".
func SourceName(field string) string {
	if inner, _, closed := strings.Cut(strings.TrimPrefix(field, "<"), ">"); closed && field[0] == '<' && inner != "" {
		return inner
	}
	return field
}

// readText reports whether the contents are text, and then makes as much of that the value as is known.
func (p pending) readText() bool {
	v := p.contents
	switch kind := v.Kind(); {
	case kind == Character:
		p.setUTF16(v, 1)
	case (kind == String || kind == Vector || kind == Span) && v.Type.Element().Kind == Character:
		if length, known := v.Length(); known {
			p.setUTF16(v.Index(0), length)
		}
	case kind == Pointer && v.Type.Element().IsChar:
		p.setUTF8(v.Target(), maxText+1)
	case kind == Array && v.Type.Element().IsChar:
		return p.setUTF8(v.Index(0), v.Type.Count)
	default:
		return false
	}
	return true
}

func (v Value) data(size int64) []byte {
	if v.bytes == nil {
		return nil
	}
	data := make([]byte, size)
	return data[:v.bytes.Read(v.at, data)]
}

func (p pending) setUTF16(first Value, length int64) {
	data := first.data(2 * min(length, maxText))
	if units := int64(len(data) / 2); units > 0 || length == 0 {
		p.Value, p.Text, p.Object, p.Partial = new(UTF16(data)), true, false, units < length
	}
}

// UTF16 returns the text of a process's characters. Half a unit at the end is left out.
func UTF16(data []byte) string {
	text, _ := encodings.UTF16(encodings.LittleEndian, encodings.IgnoreBOM).NewDecoder().Bytes(data[:len(data)&^1]) // it replaces what it cannot read
	return string(text)
}

// setUTF8 takes a C string only if it reads as text, since C has char for any bytes.
func (p pending) setUTF8(first Value, room int64) bool {
	data, _, ended := bytes.Cut(first.data(min(room, maxText)), []byte{0})
	for range utf8.UTFMax - 1 { // the limit may have cut a character
		if !ended && !utf8.Valid(data) {
			data = data[:len(data)-1]
		}
	}
	if len(data) == 0 && !ended || !utf8.Valid(data) || bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }) {
		return false
	}
	p.Value, p.Text, p.Partial = new(string(data)), true, !ended && int64(len(data)) < room
	return true
}
