package images

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/stackstitch/stackstitch/internal/machine/paged"
)

var errNotRegular = errors.New("it is not a regular file")

// file is an open, regular file.
type file struct {
	*paged.Reader
	path   string
	handle *os.File
}

// open takes a path that came from an input. Merely opening a device can act on it, so it looks first; and it
// does not wait, in case a pipe has taken the file's place since.
func open(path string) (*file, error) {
	if _, err := regularSize(os.Stat(path)); err != nil {
		return nil, err
	}
	handle, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(err)
	}
	size, err := regularSize(handle.Stat())
	if err != nil {
		handle.Close()
		return nil, err
	}
	return &file{paged.New(handle, size), path, handle}, nil
}

func regularSize(info fs.FileInfo, err error) (int64, error) {
	if err != nil {
		return 0, unreadable(err)
	}
	if !info.Mode().IsRegular() {
		return 0, errNotRegular
	}
	return info.Size(), nil
}

// unreadable drops the path from err: reports show paths apart, where they can be redacted.
func unreadable(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("it cannot be opened: %w", err)
}

func isAbsent(err error) bool { return securejoin.IsNotExist(err) }

// openIf opens a file, unless accept says why not.
func openIf(path string, accept func(*file) error) (*file, error) {
	opened, err := open(path)
	if err != nil {
		return nil, err
	}
	if err := accept(opened); err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// close does nothing to a nil file. Closing one that was only read cannot lose anything.
func (f *file) close() {
	if f != nil {
		f.handle.Close()
	}
}
