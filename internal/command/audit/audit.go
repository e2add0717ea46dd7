// Package audit finds the functions of an image whose unwind tables are missing or disagree with their code.
package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/images"
	"github.com/stackstitch/stackstitch/internal/machine/elffile"
	"github.com/stackstitch/stackstitch/internal/machine/inert"
	"github.com/stackstitch/stackstitch/internal/machine/paged"
)

// Request says what to audit.
type Request struct {
	// Image is the path of an ELF image or a ReadyToRun image.
	Image string
	// Format is "text", which is the default, "markdown" or "json".
	Format string
	// Images are files and folders in which to look for debug files and assemblies, besides the image's folder.
	Images []string
}

// Run writes the audit to w, and returns the number of functions whose tables disagree with their code.
// Its errors are safe to print.
func Run(w io.Writer, request Request) (mismatches int, err error) {
	write, known := map[string]func(io.Writer, *result) error{
		"": writeText, "text": writeText, "markdown": writeMarkdown, "json": writeJSON,
	}[request.Format]
	if !known {
		return 0, fmt.Errorf("unknown format %q: use text, markdown or json", request.Format)
	}
	r, err := audit(request)
	if failure, ok := errors.AsType[*os.PathError](err); ok && failure.Path == request.Image {
		err = failure.Err
	}
	if err != nil {
		return 0, errors.New(inert.Line(request.Image + ": " + err.Error()))
	}
	return len(r.Mismatches), write(w, r)
}

// subject is the image, and the way to the files that belong with it.
type subject struct {
	file   io.ReaderAt
	size   int64
	module *backtrace.Module
	finder *images.Finder
}

func audit(request Request) (*result, error) {
	info, err := os.Stat(request.Image)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	path, err := filepath.Abs(request.Image)
	if err != nil {
		return nil, err
	}
	handle, err := os.Open(request.Image)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	file := paged.New(handle, info.Size())
	s := &subject{file: file, size: info.Size(), module: &backtrace.Module{Path: filepath.ToSlash(path)}}
	s.finder = images.New(&backtrace.Process{Modules: []*backtrace.Module{s.module}},
		images.Options{Paths: append([]string{path}, request.Images...)})
	defer s.finder.Close()

	r, err := s.audit()
	// A failed read looks like damage to the decoders, so its cause goes first.
	if failure := errors.Join(file.Err(), s.finder.Err()); failure != nil {
		return nil, failure
	}
	return r, err
}

func (s *subject) audit() (*result, error) {
	r := newResult(s.module.Name(), s.size)
	elf, err := elffile.Open(s.file)
	if errors.Is(err, elffile.ErrNotELF) {
		err = s.auditReadyToRun(r)
	} else if err == nil {
		err = s.auditELF(r, elf)
	}
	if err == nil && r.allowance < 0 {
		err = fmt.Errorf("its unwind entries cover over %d times as much code as the file has bytes (maxOverlap)", maxOverlap)
	}
	r.sort()
	return r, err
}

func (s *subject) companion(want backtrace.Companion) io.ReaderAt {
	if file := s.finder.Companion(s.module, want); file != nil {
		return file
	}
	return nil
}
