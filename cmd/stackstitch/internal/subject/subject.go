// Package subject opens an image that is examined by itself, with no crash.
package subject

import (
	"errors"
	"io"
	"path/filepath"

	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/source/filesys"
	"github.com/stackstitch/stackstitch/internal/source/images"
)

// Request names an image, and says how to write what is found.
type Request struct {
	// Image is the path of an assembly, a composite image or an ELF image.
	Image  string
	Format render.Format
	// Images are files and folders in which to look for assemblies and debug files, besides the image's folder.
	Images []string
}

// Image is a file, and the way to the files that belong with it.
type Image struct {
	File   backtrace.File
	Module *backtrace.Module
	Finder *images.Finder
}

// New makes an image of a file that lies at path. Its Finder must be closed.
func New(file backtrace.File, path string, options images.Options) *Image {
	module := &backtrace.Module{Path: filepath.ToSlash(path)}
	return &Image{File: file, Module: module, Finder: images.New(&backtrace.Process{Modules: []*backtrace.Module{module}}, options)}
}

// Examine keeps the image open while examine runs. A failure to open it is returned without the path.
func Examine[R any](request Request, examine func(*Image) (*R, error)) (*R, error) {
	file, err := filesys.Open(filesys.Machine, request.Image)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	path, err := filepath.Abs(request.Image)
	if err != nil {
		return nil, err
	}
	image := New(file.Reader, path, images.Options{Paths: append([]string{path}, request.Images...)})
	defer image.Finder.Close()

	result, err := examine(image)
	// A failed read looks like damage to the decoders, so its cause goes first.
	if failure := errors.Join(file.Err(), image.Finder.Err()); failure != nil {
		return nil, failure
	}
	return result, err
}

// Assembly returns the assembly of a simple name, such as "System.Linq", or nil.
func (i *Image) Assembly(name string) io.ReaderAt {
	return i.Finder.Companion(i.Module, backtrace.Companion{Kind: backtrace.Assembly, Name: name + ".dll"})
}

// DebugFile gives the module the identity of its ELF file, and returns its separate debug file, or nil.
func (i *Image) DebugFile(file *elffile.File) io.ReaderAt {
	want := file.DebugFile()
	i.Module.ID = want.ID
	return i.Finder.Companion(i.Module, want)
}
