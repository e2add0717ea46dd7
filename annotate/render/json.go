package render

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"strconv"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/escape"
)

// jsonWriter writes a frame to a line. Frames are nearly all of a report, and reflection is several times too
// slow for them, so their plain fields are written here; a test holds the result against encoding/json.
type jsonWriter struct {
	line []byte
	err  error
}

// omitted hides a field of an embedded struct.
type omitted *struct{}

func writeJSON(w io.Writer, r *report.Report) error {
	const bufferSize = 64 << 10
	out := bufio.NewWriterSize(w, bufferSize)
	j := &jsonWriter{}
	j.encode(struct {
		*report.Report
		Threads omitted `json:"threads,omitempty"`
	}{Report: r}, "  ")
	j.reopen("\n}", ",\n  \"threads\": [")
	for i := range r.Threads {
		j.separate(i, "\n    ")
		j.encode(struct {
			*report.Thread
			Frames omitted `json:"frames,omitempty"`
		}{Thread: &r.Threads[i]}, "")
		j.reopen("}", `,"frames":[`)
		for k := range r.Threads[i].Frames {
			j.separate(k, "\n      ")
			j.frame(&r.Threads[i].Frames[k])
			if _, err := out.Write(j.line); err != nil {
				return err
			}
			j.line = j.line[:0]
		}
		j.line = append(j.line, "\n    ]}"...)
	}
	_, err := out.Write(append(j.line, "\n  ]\n}\n"...))
	return cmp.Or(j.err, err, out.Flush())
}

func (j *jsonWriter) separate(index int, indent string) {
	if index > 0 {
		j.line = append(j.line, ',')
	}
	j.line = append(j.line, indent...)
}

// reopen replaces the end of the object just written, to add a field to it.
func (j *jsonWriter) reopen(end, field string) {
	j.line = append(bytes.TrimSuffix(j.line, []byte(end)), field...)
}

func (j *jsonWriter) encode(value any, indent string) {
	encoded, err := escape.JSON(value, indent)
	j.line, j.err = append(j.line, bytes.TrimSuffix(encoded, []byte("\n"))...), cmp.Or(j.err, err)
}

func (j *jsonWriter) frame(f *report.Frame) {
	j.line = append(j.line, '{')
	hexField(j, "pc", f.PC)
	hexField(j, "sp", f.SP)
	j.key("kind")
	j.quote(string(f.Kind))
	j.text("found_by", string(f.FoundBy))
	j.flag("inlined", f.Inlined)
	j.flag("after_gap", f.AfterGap)
	j.flag("after_missing", f.AfterMissing)
	j.flag("interrupted", f.Interrupted)
	j.text("owner", string(f.Owner))
	j.text("role", string(f.Role))
	j.text("function", f.Function)
	j.text("parameters", f.Parameters)
	j.text("display", f.Display)
	hexField(j, "function_offset", f.FunctionOffset)
	listField(j, "arguments", f.Arguments)
	listField(j, "variables", f.Variables)
	j.text("module", f.Module)
	hexField(j, "module_offset", f.ModuleOffset)
	j.text("file", f.File)
	j.number("line", f.Line, f.Line != 0)
	j.text("source_url", f.SourceURL)
	j.text("source_text", f.SourceText)
	j.text("code", f.Code)
	if f.Token != 0 {
		const digits = "0123456789abcdef"
		j.key("token")
		j.line = append(j.line, `"0x`...)
		for shift := 28; shift >= 0; shift -= 4 {
			j.line = append(j.line, digits[f.Token>>shift&0xf])
		}
		j.line = append(j.line, '"')
	}
	if f.ILOffset != nil {
		j.number("il_offset", *f.ILOffset, true)
	}
	j.text("funclet", f.Funclet)
	listField(j, "try_regions", f.TryRegions)
	listField(j, "gc_refs", f.GCRefs)
	j.text("stub", f.Stub)
	j.flag("no_cfi", f.NoCFI)
	listField(j, "transitions", f.Transitions)
	j.number("repeats", f.Repeats, f.Repeats != 0)
	listField(j, "notes", f.Notes)
	j.text("unreadable", f.Unreadable)
	j.line = append(j.line, '}')
}

func (j *jsonWriter) key(name string) {
	if j.line[len(j.line)-1] != '{' {
		j.line = append(j.line, ',')
	}
	j.line = append(append(append(j.line, '"'), name...), '"', ':')
}

func (j *jsonWriter) quote(value string) {
	for i := range len(value) {
		if c := value[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			j.encode(value, "")
			return
		}
	}
	j.line = append(append(append(j.line, '"'), value...), '"')
}

func (j *jsonWriter) text(name, value string) {
	if value != "" {
		j.key(name)
		j.quote(value)
	}
}

func (j *jsonWriter) flag(name string, value bool) {
	if value {
		j.key(name)
		j.line = append(j.line, "true"...)
	}
}

func (j *jsonWriter) number(name string, value int, present bool) {
	if present {
		j.key(name)
		j.line = strconv.AppendInt(j.line, int64(value), 10)
	}
}

func hexField[T backtrace.Address | backtrace.Offset](j *jsonWriter, name string, value *T) {
	if value != nil {
		j.key(name)
		j.line = append(strconv.AppendUint(append(j.line, `"0x`...), uint64(*value), 16), '"')
	}
}

func listField[T any](j *jsonWriter, name string, items []T) {
	if len(items) > 0 {
		j.key(name)
		j.encode(items, "")
	}
}
