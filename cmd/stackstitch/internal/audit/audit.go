// Package audit finds the functions of an image whose unwind tables are missing or disagree with their code.
package audit

import (
	"errors"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/output"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/subject"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/text/escape"
)

// Run writes the audit to w, and returns the number of functions whose tables disagree with their code.
// Its errors are safe to print.
func Run(w io.Writer, request subject.Request) (mismatches int, err error) {
	r, err := subject.Examine(request, audit)
	if err != nil {
		return 0, errors.New(escape.Line(request.Image + ": " + err.Error()))
	}
	return len(r.Mismatches), output.Write(w, request.Format, r, text)
}

func audit(s *subject.Image) (*result, error) {
	r := newResult(s.Module.Name(), s.File.Size())
	elf, err := elffile.Open(s.File)
	if errors.Is(err, elffile.ErrNotELF) {
		err = auditReadyToRun(s, r)
	} else if err == nil {
		err = auditELF(s, r, elf)
	}
	if err == nil && r.allowance < 0 {
		err = fmt.Errorf("its unwind entries cover over %d times as much code as the file has bytes (maxOverlap)", maxOverlap)
	}
	r.sort()
	return r, err
}
