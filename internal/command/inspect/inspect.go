// Package inspect says what an image is, and lists the unwind info, GC info and EH clauses of its methods.
package inspect

import (
	"encoding/json"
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
	"github.com/stackstitch/stackstitch/managed"
)

const schema = 1

// Request says what to inspect.
type Request struct {
	// Image is the path of an assembly, a composite image or an ELF image.
	Image string
	// Query is a name, a pattern, a token or an address. Without one, only the image is described.
	Query string
	// Format is "text", which is the default, "markdown" or "json".
	Format string
	// Images are files and folders in which to look for assemblies and debug files, besides the image's folder.
	Images []string
}

// result is all that is printed. It has Managed, ELF or, for NativeAOT, both.
type result struct {
	Schema  int                       `json:"schema"`
	File    string                    `json:"file"`
	Managed *managed.ImageDescription `json:"managed,omitempty"`
	ELF     *elfImage                 `json:"elf,omitempty"`
	// At is where an address that was asked for lies in its method or function.
	At        *backtrace.Offset            `json:"at_offset,omitempty"`
	Methods   []*managed.MethodDescription `json:"methods,omitempty"`
	Functions []*function                  `json:"functions,omitempty"`
}

// Run writes the description to w. Its errors are safe to print, and some have several lines.
func Run(w io.Writer, request Request) error {
	write, known := map[string]func(io.Writer, *result) error{
		"": writeText, "text": writeText, "markdown": writeMarkdown, "json": writeJSON,
	}[request.Format]
	if !known {
		return fmt.Errorf("unknown format %q: use text, markdown or json", request.Format)
	}
	r, err := inspect(request)
	if choice, ok := errors.AsType[*choiceError](err); ok {
		return choice
	} else if err != nil {
		return errors.New(inert.Line(request.Image + ": " + err.Error()))
	}
	return write(w, r)
}

func inspect(request Request) (*result, error) {
	handle, size, err := open(request.Image)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return nil, failure.Err // Run names the file
	} else if err != nil {
		return nil, err
	}
	defer handle.Close()
	path, err := filepath.Abs(request.Image)
	if err != nil {
		return nil, err
	}
	s := &subject{file: paged.New(handle, size), module: &backtrace.Module{Path: filepath.ToSlash(path)}}
	process := &backtrace.Process{Modules: []*backtrace.Module{s.module}}
	s.finder = images.New(process, images.Options{Paths: append([]string{path}, request.Images...)})
	defer s.finder.Close()

	r := &result{Schema: schema, File: filepath.Base(path)}
	q := parseQuery(request.Query, r.File)
	elf, err := elffile.Open(s.file)
	if errors.Is(err, elffile.ErrNotELF) {
		err = s.inspectAssembly(r, q)
	} else if err == nil {
		err = s.inspectELF(r, elf, q)
	}
	// A failed read looks like damage to the decoders, so its cause goes first.
	if failure := errors.Join(s.file.Err(), s.finder.Err()); failure != nil {
		return nil, failure
	}
	return r, err
}

func open(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, errors.New("not a regular file")
	}
	handle, err := os.Open(path)
	return handle, info.Size(), err
}

// subject is the image, and the way to the files that belong with it.
type subject struct {
	file   *paged.Reader
	module *backtrace.Module
	finder *images.Finder
}

func (s *subject) companion(want backtrace.Companion) io.ReaderAt {
	if file := s.finder.Companion(s.module, want); file != nil {
		return file
	}
	return nil
}

func writeJSON(w io.Writer, r *result) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
