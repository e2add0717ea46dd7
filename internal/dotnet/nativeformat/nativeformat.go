// Package nativeformat reads the numbers, arrays and hash tables that ReadyToRun and NativeAOT images share.
package nativeformat

import (
	"errors"
	"fmt"
	"iter"
	"math/bits"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

// readNumber reads a number whose first byte begins with a one bit for each byte that follows.
func readNumber(c *cursor.Cursor) (value uint32, width int) {
	first := c.U8()
	more := bits.TrailingZeros8(^first)
	if more >= 4 {
		if more > 4 {
			c.Fail(errors.New("a number is longer than 5 bytes"))
		}
		return c.U32(), 32
	}
	value = uint32(first)
	for i := 1; i <= more; i++ {
		value |= uint32(c.U8()) << (8 * i)
	}
	return value >> (more + 1), 7 * (more + 1)
}

// Unsigned reads a number of up to 32 bits.
func Unsigned(c *cursor.Cursor) uint32 {
	value, _ := readNumber(c)
	return value
}

// Signed reads a number whose highest stored bit is its sign.
func Signed(c *cursor.Cursor) int32 {
	value, width := readNumber(c)
	return int32(value) << (32 - width) >> (32 - width)
}

// offsets is a table of offsets from its own start, of 1, 2 or 4 bytes each.
type offsets struct {
	start int64
	shift uint32
}

func (o offsets) at(c *cursor.Cursor, i uint32) int64 {
	c.MoveTo(o.start + int64(i)<<o.shift)
	switch o.shift {
	case 0:
		return o.start + int64(c.U8())
	case 1:
		return o.start + int64(c.U16())
	case 2:
		return o.start + int64(c.U32())
	}
	c.Fail(fmt.Errorf("unknown width of offsets %d", o.shift))
	return 0
}

const blockSize = 16

// SparseArray keeps each block of 16 elements as a binary tree that leaves out the absent ones.
type SparseArray struct {
	length uint32
	roots  offsets
}

// ReadSparseArray reads the header of an array.
func ReadSparseArray(c *cursor.Cursor) SparseArray {
	header := Unsigned(c)
	return SparseArray{header >> 2, offsets{c.Offset(), header & 3}}
}

// Blocks returns the number of blocks.
func (a SparseArray) Blocks() uint32 { return (a.length + blockSize - 1) / blockSize }

// Block calls visit for each element of a block in order, with the cursor at the element.
func (a SparseArray) Block(c *cursor.Cursor, block uint32, visit func(index uint32)) {
	c.MoveTo(a.roots.at(c, block))
	visitTree(c, block*blockSize, blockSize, visit)
}

func visitTree(c *cursor.Cursor, first, span uint32, visit func(index uint32)) {
	const hasLow, hasHigh = 1, 2
	if span == 1 {
		visit(first)
		return
	}
	start := c.Offset()
	node := Unsigned(c)
	if c.Err() != nil {
		return
	}
	if node&hasLow != 0 {
		visitTree(c, first, span/2, visit)
	}
	if node&hasHigh != 0 {
		c.MoveTo(start + int64(node>>2))
		visitTree(c, first+span/2, span/2, visit)
	}
	// A node without children is followed by its only element, and gives that one's place in the block.
	if only := first&^(blockSize-1) + node>>2; node&(hasLow|hasHigh) == 0 && only >= first && only < first+span {
		visit(only)
	}
}

// Find moves the cursor to an element, and reports whether it is there.
func (a SparseArray) Find(c *cursor.Cursor, index uint32) bool {
	found := int64(-1)
	if index < a.length {
		a.Block(c, index/blockSize, func(i uint32) {
			if i == index {
				found = c.Offset()
			}
		})
	}
	c.MoveTo(found)
	return found >= 0 && c.Err() == nil
}

// Hashtable yields where each value of a hash table is, until the cursor fails. The caller may move the cursor.
// The buckets follow one another, and each entry is a byte of the hash and the signed distance to its value.
func Hashtable(c *cursor.Cursor) iter.Seq[int64] {
	header := uint32(c.U8())
	buckets := offsets{c.Offset(), header & 3}
	next, end := buckets.at(c, 0), buckets.at(c, 1<<cursor.AtMost(c, header>>2, 31, "the number of bits of a bucket's number"))
	return func(yield func(int64) bool) {
		for next < end {
			c.MoveTo(next + 1)
			value := next + 1 + int64(Signed(c))
			if next = c.Offset(); c.Err() != nil || !yield(value) {
				return
			}
		}
	}
}
