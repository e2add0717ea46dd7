package r2r

import (
	"fmt"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeformat"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

const (
	maxEntries = 1 << 23
	// maxDamage is how many unreadable records end the scan of a table.
	maxDamage = 1 << 16
	// maxRereading bounds the bytes of signatures scanned, as a multiple of those that there are.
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
	value := nativeformat.Unsigned(c)
	return value >> (1 + value&1)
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
		array := nativeformat.ReadSparseArray(c)
		if c.Err() != nil {
			list.fail(what, c.Err())
		}
		for block := uint32(0); block < array.Blocks() && list.hasRoom(); block++ {
			array.Block(c, block, func(index uint32) {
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

// signatureList holds the offsets of the signatures in the table of generic code, in the order of their hashes.
type signatureList struct {
	offsets []uint32
	err     error
}

func (im *Image) readSignatureList() (list signatureList) {
	section := im.sections[instanceSection]
	if section.Size == 0 {
		return list
	}
	c := cursor.At(im.File.Reader(section), 0)
	for offset := range nativeformat.Hashtable(c) {
		if cursor.AtMost(c, len(list.offsets)+1, maxEntries, "the number of entries") > 0 {
			list.offsets = append(list.offsets, uint32(offset))
		}
	}
	list.err = c.Err()
	return list
}

// instanceAt reads the entry point that follows a signature.
func instanceAt(c *cursor.Cursor, signature uint32) entry {
	c.MoveTo(int64(signature))
	skipMethod(metadata.Signature{Cursor: c})
	return entry{readEntryPoint(c), instance, signature}
}

func (im *Image) scanInstances() (list entryList) {
	const what = "entry points of generic code"
	signatures := im.signatures()
	if signatures.err != nil {
		list.fail(what, signatures.err)
	}
	section := im.sections[instanceSection]
	fresh := im.cursors(section)
	c := fresh()
	list.entries = make([]entry, 0, len(signatures.offsets))
	var scanned, extent int64
	for _, signature := range signatures.offsets {
		e := instanceAt(c, signature)
		scanned += c.Offset() - int64(signature)
		if c.Err() != nil {
			list.fail(what, c.Err())
			c = fresh()
		} else {
			list.entries, extent = append(list.entries, e), max(extent, c.Offset())
		}
		if scanned > maxRereading*max(extent, 1<<20) {
			list.fail(what, fmt.Errorf("signatures overlap more than the limit of %d times", maxRereading))
			break
		}
		if !list.hasRoom() {
			break
		}
	}
	return list
}
