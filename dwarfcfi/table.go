// Package dwarfcfi takes one step up a native stack, by the unwind tables of an ELF image: .eh_frame,
// .debug_frame and ARM32's .ARM.exidx. It searches the tables in place and decodes one entry at a time, so
// the image may be large, damaged or only partly readable. Tables and entries are safe for concurrent use.
//
// A backtrace.Offset counts from where the image's first byte is loaded.
package dwarfcfi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/memo"
)

var (
	errNoEntry    = errors.New("no unwind table covers this address")
	errCantUnwind = errors.New("the unwind table marks this code CANTUNWIND")
	// ErrOutermost means that the frame has no caller: its return address is undefined.
	ErrOutermost = errors.New("the frame is the outermost")
	// ErrUnknownRegister means that a step needs a register whose value is not known.
	ErrUnknownRegister = errors.New("the unwind rule needs a register whose value is not known")
)

const maxEntries = 1 << 24

// Table is all the unwind information of one image.
type Table struct {
	// indexes are opened on first use, and asked in order. Each is nil if the image lacks it. One that comes
	// with an error has lost some of its entries.
	indexes []func() (index, error)
	found   memo.Results[backtrace.Offset, *Entry]
}

// index is a list of entries that ascends by address.
type index interface {
	count() int64
	start(i int64) (backtrace.Offset, error)
	entry(i int64) (*Entry, error)
}

// Open reads the headers of an ELF image. debug returns the image's separate debug file; it may be nil or
// return nil. It is called at most once, when the image's own tables lack an entry.
func Open(image io.ReaderAt, debug func() io.ReaderAt) (*Table, error) {
	file, err := elffile.Open(image)
	if err != nil {
		return nil, err
	}
	if file.Arch.PC() == backtrace.NoRegister {
		return nil, errors.New("the image is for an architecture that cannot be unwound")
	}
	return &Table{indexes: []func() (index, error){
		sync.OnceValues(func() (index, error) { return openEHFrame(file) }),
		sync.OnceValues(func() (index, error) { return openExidx(file) }),
		sync.OnceValues(func() (index, error) { return openDebugFrame(file, file) }),
		sync.OnceValues(func() (index, error) { return openDebugFile(file, debug) }),
	}}, nil
}

// Find returns the entry that covers an offset. It fails if there is none, if the code is marked CANTUNWIND,
// or if a table that might have the entry cannot be read.
func (t *Table) Find(offset backtrace.Offset) (*Entry, error) {
	return t.found.Get(offset, func() (*Entry, error) { return find(t.indexes, offset) })
}

func find(indexes []func() (index, error), offset backtrace.Offset) (*Entry, error) {
	var reason error
	for _, open := range indexes {
		list, err := open()
		if list != nil {
			switch entry, searchErr := search(list, offset); {
			case searchErr != nil:
				err = searchErr
			case entry != nil && entry.CantUnwind:
				err = errCantUnwind
			case entry != nil:
				return entry, nil
			}
		}
		reason = cmp.Or(reason, err)
	}
	return nil, cmp.Or(reason, errNoEntry)
}

// search returns the entry of one index that covers an offset, or nil.
func search(list index, offset backtrace.Offset) (*Entry, error) {
	low, high := int64(0), list.count()
	for low < high {
		middle := low + (high-low)/2
		start, err := list.start(middle)
		if err != nil {
			return nil, err
		}
		if start <= offset {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low == 0 {
		return nil, nil
	}
	entry, err := list.entry(low - 1)
	if err != nil || !entry.covers(offset) {
		return nil, err
	}
	return entry, nil
}

// Entries yields every entry, table by table and ascending in each, but for those that an earlier table
// overrides. A range marked CantUnwind may hold entries of a later table. An entry or a table that cannot be
// read is yielded as an error, and the rest follow.
func (t *Table) Entries() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for n, open := range t.indexes {
			list, err := open()
			if err != nil && !yield(nil, err) {
				return
			}
			if list != nil && !yieldEntries(list, t.indexes[:n], yield) {
				return
			}
		}
	}
}

func yieldEntries(list index, earlier []func() (index, error), yield func(*Entry, error) bool) bool {
	for i := range list.count() {
		if _, err := list.start(i); err != nil {
			return yield(nil, err) // the list itself ends here
		}
		entry, err := list.entry(i)
		if err == nil {
			if other, _ := find(earlier, entry.Start); other != nil || entry.Start == entry.End {
				continue
			}
		}
		if !yield(entry, err) {
			return false
		}
	}
	return true
}

func checkCount(table string, count uint64) error {
	if count > maxEntries {
		return fmt.Errorf("%s: %d entries are more than the limit of %d", table, count, maxEntries)
	}
	return nil
}
