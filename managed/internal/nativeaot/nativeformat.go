package nativeaot

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/cursor"
)

// readUnsigned reads a number whose first byte has a low one bit for each byte that follows.
func readUnsigned(c *cursor.Cursor) uint32 {
	first := c.U8()
	more := bits.TrailingZeros8(^first)
	if more == 4 {
		return c.U32()
	}
	if more > 4 {
		c.Fail(errors.New("a number is wider than 32 bits"))
		return 0
	}
	value := uint32(first)
	for n := 1; n <= more; n++ {
		value |= uint32(c.U8()) << (8 * n)
	}
	return value >> (more + 1)
}

// readSigned reads the signed form of readUnsigned's numbers.
func readSigned(c *cursor.Cursor) int32 {
	start := c.Offset()
	value := readUnsigned(c)
	spare := max(32-7*(c.Offset()-start), 0)
	return int32(value) << spare >> spare
}

// eachEntry visits the entries of a section that is a hash table, with a cursor that visit may move.
func (i *Image) eachEntry(id sectionID, visit func(entry *cursor.Cursor)) error {
	data, err := i.section(id)
	if len(data) == 0 {
		return err
	}
	// The header gives the number of buckets and the width of their offsets. The buckets lie end to end.
	c := cursor.Over(data)
	header := c.U8()
	buckets, width := int64(1)<<min(header>>2, 31), int64(1)<<(header&3)
	bucketStart := func(n int64) int64 {
		c.MoveTo(1 + n*width)
		var offset int64
		for place, b := range c.Bytes(int(min(width, 4))) {
			offset |= int64(b) << (8 * place)
		}
		return 1 + offset
	}
	for next, end := bucketStart(0), bucketStart(buckets); next < end && c.Err() == nil; {
		c.MoveTo(next)
		c.U8() // part of the hash code
		entry := c.Offset()
		entry += int64(readSigned(c))
		next = c.Offset()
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
	index := readUnsigned(c)
	table := cursor.Over(r.data)
	table.MoveTo(4 * int64(index))
	offset := r.start + readRelative(table)
	if table.Err() != nil {
		c.Fail(fmt.Errorf("reference %d is not in the table of %d", index, len(r.data)/4))
	}
	return offset
}
