package r2r

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/stackstitch/stackstitch/internal/machine/cursor"
	"github.com/stackstitch/stackstitch/managed/internal/metadata"
	"github.com/stackstitch/stackstitch/managed/internal/pefile"
)

// ErrNoMethod is the failure to find the method of a runtime function that no entry point leads to.
var ErrNoMethod = errors.New("the code belongs to no method that the image lists")

const (
	maxEntries = 1 << 23
	// maxDamage is how many unreadable records end the scan of a table.
	maxDamage = 1 << 16
	// maxRereading bounds the bytes of signatures scanned, as a multiple of their section's size.
	maxRereading = 8
	// instance is the component of an entry from the table of generic code.
	instance = -1
)

// entry ties a runtime function to a method. The image has them by method only, in two kinds of table.
type entry struct {
	function  uint32
	component int32
	method    uint32 // a MethodDef row, or for an instance the offset of its signature in the section
}

// entryList is what could be read of a table, and the first reason why that is not all.
type entryList struct {
	entries []entry
	damage  int
	err     error
}

func (l *entryList) fail(what string, err error) {
	if l.damage++; l.err == nil {
		l.err = fmt.Errorf("%s: %w", what, err)
	}
}

func (l *entryList) hasRoom() bool {
	if len(l.entries) >= maxEntries {
		l.fail("entry points", fmt.Errorf("over the limit of %d", maxEntries))
		return false
	}
	return l.damage < maxDamage
}

func (l entryList) find(function uint32) (entry, bool) {
	for i := range l.entries {
		if l.entries[i].function == function {
			return l.entries[i], true
		}
	}
	return entry{}, false
}

// readEntryPoint returns the index of a runtime function. Its low bits tell of fixups.
func readEntryPoint(c *cursor.Cursor) uint32 {
	value := readUnsigned(c)
	return value >> (1 + value&1)
}

// entryOf tries the cheapest way first.
func (im *Image) entryOf(function uint32) (entry, error) {
	if e, ok := im.bisectDefinitions(function); ok {
		return e, nil
	}
	definitions := im.definitions()
	if e, ok := definitions.find(function); ok {
		return e, nil
	}
	instances := im.instances()
	if e, ok := instances.find(function); ok {
		return e, nil
	}
	return entry{}, cmp.Or(definitions.err, instances.err, ErrNoMethod)
}

// bisectDefinitions supposes that the code is in the order of the methods' tokens. Most is, unless a profile
// has placed it; and what this finds is right in any case.
func (im *Image) bisectDefinitions(function uint32) (found entry, ok bool) {
	components, _ := im.components() // the scan reports the error
	for i, component := range components {
		c := im.File.At(component.definitions.RVA)
		array := readSparseArray(c)
		for low, high := uint32(0), min(array.blocks(), component.definitions.Size); low < high && c.Err() == nil; {
			middle := low + (high-low)/2
			block, votes, seen := middle, 0, false
			for ; !seen && block < high && c.Err() == nil; block++ {
				array.block(c, block, func(index uint32) {
					target := readEntryPoint(c)
					if target == function && c.Err() == nil {
						found, ok = entry{function, int32(i), index + 1}, true
					}
					votes, seen = votes+cmp.Compare(function, target), true
				})
			}
			switch {
			case ok:
				return found, true
			case votes > 0:
				low = block
			default:
				high = middle
			}
		}
	}
	return entry{}, false
}

// cursors returns a source of cursors over a section that is about to be read from end to end. A cursor is
// spent by a failure, and a minidump may lack some pages and have the next.
func (im *Image) cursors(section pefile.Range) func() *cursor.Cursor {
	reader := im.File.Reader(section)
	if data := cursor.At(reader, 0).Bytes(int(section.Size)); data != nil {
		return func() *cursor.Cursor { return cursor.Over(data) }
	}
	return func() *cursor.Cursor { return cursor.At(reader, 0) }
}

func (im *Image) scanDefinitions() (list entryList) {
	const what = "method entry points"
	components, err := im.components()
	if err != nil {
		list.fail(what, err)
	}
	for i, component := range components {
		if component.definitions.Size == 0 {
			continue
		}
		fresh := im.cursors(component.definitions)
		c := fresh()
		array := readSparseArray(c)
		if c.Err() != nil {
			list.fail(what, c.Err())
		}
		for block := uint32(0); block < array.blocks() && list.hasRoom(); block++ {
			array.block(c, block, func(index uint32) {
				if function := readEntryPoint(c); c.Err() == nil {
					list.entries = append(list.entries, entry{function, int32(i), index + 1})
				}
			})
			if c.Err() != nil {
				list.fail(what, c.Err())
				c = fresh()
			}
		}
	}
	return list
}

func (im *Image) scanInstances() (list entryList) {
	const what = "entry points of generic code"
	section := im.sections[instanceSection]
	if section.Size == 0 {
		return list
	}
	fresh := im.cursors(section)
	buckets, c := fresh(), fresh()
	start, end := readHashtable(buckets)
	budget := maxRereading * int64(section.Size)
	for buckets.MoveTo(start); buckets.Offset() < end && buckets.Err() == nil && list.hasRoom(); {
		buckets.Skip(1)
		signature := buckets.Offset()
		signature += int64(readSigned(buckets))
		c.MoveTo(signature)
		skipMethod(metadata.Signature{Cursor: c})
		function := readEntryPoint(c)
		if budget -= c.Offset() - signature; budget < 0 {
			buckets.Fail(fmt.Errorf("signatures overlap more than the limit of %d times", maxRereading))
		}
		if c.Err() != nil {
			list.fail(what, c.Err())
			c = fresh()
		} else if buckets.Err() == nil {
			list.entries = append(list.entries, entry{function, instance, uint32(signature)})
		}
	}
	if buckets.Err() != nil {
		list.fail(what, buckets.Err())
	}
	return list
}
