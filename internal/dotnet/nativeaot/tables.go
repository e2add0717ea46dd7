package nativeaot

import (
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeformat"
)

// eachEntry visits the entries of a section that is a hash table, with a cursor that visit may move.
func (i *Image) eachEntry(id sectionID, visit func(entry *cursor.Cursor)) error {
	data, err := i.section(id)
	if len(data) == 0 {
		return err
	}
	c := cursor.Over(data)
	for entry := range nativeformat.Hashtable(c) {
		c.MoveTo(entry)
		visit(c)
	}
	if c.Err() != nil {
		return fmt.Errorf("NativeAOT section %d: %w", id, c.Err())
	}
	return nil
}

// references is the table through which the hash tables name code and MethodTables.
type references struct {
	start backtrace.Offset
	data  []byte
}

func (i *Image) references() (references, error) {
	data, err := i.section(referencesSection)
	return references{i.sections[referencesSection].Start, data}, err
}

// read reads an index from c, and returns the offset that it stands for.
func (r references) read(c *cursor.Cursor) backtrace.Offset {
	index := nativeformat.Unsigned(c)
	table := cursor.Over(r.data)
	table.MoveTo(4 * int64(index))
	offset := r.start + readRelative(table)
	if table.Err() != nil {
		c.Fail(fmt.Errorf("reference %d is not in the table of %d", index, len(r.data)/4))
	}
	return offset
}
