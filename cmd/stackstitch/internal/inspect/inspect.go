// Package inspect says what an image is, and lists the unwind info, GC info and EH clauses of its methods.
package inspect

import (
	"errors"
	"io"
	"path"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/output"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/subject"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
	"github.com/stackstitch/stackstitch/internal/text/escape"
)

const schema = 1

// result is all that is printed. It has Managed, ELF or, for NativeAOT, both.
type result struct {
	Schema  int                        `json:"schema"`
	File    string                     `json:"file"`
	Managed *describe.ImageDescription `json:"managed,omitempty"`
	ELF     *elfImage                  `json:"elf,omitempty"`
	// At is where an address that was asked for lies in its method or function.
	At        *backtrace.Offset             `json:"at_offset,omitempty"`
	Methods   []*describe.MethodDescription `json:"methods,omitempty"`
	Functions []*function                   `json:"functions,omitempty"`
}

// Run writes the description to w. wanted is a name, a pattern, a token or an address; without one, only the image is
// described. Its errors are safe to print, and some have several lines.
func Run(w io.Writer, request subject.Request, wanted string) error {
	r, err := subject.Examine(request, func(s *subject.Image) (*result, error) { return inspect(s, wanted) })
	if choice, ok := errors.AsType[*choiceError](err); ok {
		return choice
	} else if err != nil {
		return errors.New(escape.Line(request.Image + ": " + err.Error()))
	}
	return output.Write(w, request.Format, r, text)
}

func inspect(s *subject.Image, wanted string) (*result, error) {
	r := &result{Schema: schema, File: path.Base(s.Module.Path)}
	q := parseQuery(wanted, r.File)
	elf, err := elffile.Open(s.File)
	if errors.Is(err, elffile.ErrNotELF) {
		err = inspectAssembly(s, r, q)
	} else if err == nil {
		err = inspectELF(s, r, elf, q)
	}
	return r, err
}
