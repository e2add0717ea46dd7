// Package cursor reads little-endian records. A Cursor remembers its first failure and yields zeros from
// then on, so a decoder checks once per record.
package cursor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrShort is the failure of a read past the bytes that are there.
var ErrShort = errors.New("data ends too soon")

const (
	// A file is read through a window that starts small, because most records are, and grows during a scan.
	firstWindow = 64
	lastWindow  = 8 << 10
	// maxBytes bounds what one length field can make us allocate.
	maxBytes = 64 << 20
)

// Cursor is a position in a slice or a file.
type Cursor struct {
	source io.ReaderAt // nil when window is all there is
	window []byte
	start  int64 // the offset of window[0]
	offset int64
	err    error
}

// Over returns a cursor at the start of data.
func Over(data []byte) *Cursor { return &Cursor{window: data} }

// At returns a cursor at an offset of source.
func At(source io.ReaderAt, offset int64) *Cursor { return &Cursor{source: source, offset: offset} }

// Offset returns the position of the next read.
func (c *Cursor) Offset() int64 { return c.offset }

// MoveTo sets the position of the next read.
func (c *Cursor) MoveTo(offset int64) { c.offset = offset }

// Skip moves n bytes on.
func (c *Cursor) Skip(n int64) { c.offset += n }

// Align moves on to the next multiple of n, which is a power of two.
func (c *Cursor) Align(n int64) { c.offset = (c.offset + n - 1) &^ (n - 1) }

// Err returns the first failure, with its offset.
func (c *Cursor) Err() error { return c.err }

// Fail records a failure at the present offset, unless there already is one.
func (c *Cursor) Fail(err error) {
	if c.err == nil {
		c.err = fmt.Errorf("at offset %#x: %w", c.offset, err)
	}
}

// AtMost returns a number that is within its limit. For any other it fails, and returns 0.
func AtMost[N int | uint16 | uint32 | uint64](c *Cursor, n, limit N, what string) N {
	if n > limit {
		c.Fail(fmt.Errorf("%s is %d, over the limit of %d", what, n, limit))
		return 0
	}
	return n
}

// Result returns what was decoded, or else the zero value and the failure, under the name of the record.
func Result[T any](c *Cursor, record string, decoded T) (T, error) {
	if c.err != nil {
		var none T
		return none, fmt.Errorf("%s: %w", record, c.err)
	}
	return decoded, nil
}

// Bytes returns the next n bytes, or nil. The caller must not change them.
func (c *Cursor) Bytes(n int) []byte {
	at := c.offset - c.start
	if c.err != nil || at < 0 || n < 0 || int64(n) > int64(len(c.window))-at {
		if !c.refill(n) {
			c.Fail(ErrShort)
			return nil
		}
		at = 0
	}
	c.offset += int64(n)
	return c.window[at : at+int64(n) : at+int64(n)]
}

func (c *Cursor) refill(n int) bool {
	if c.err != nil || c.source == nil || c.offset < 0 || n < 0 || n > maxBytes {
		return false
	}
	size := firstWindow
	if ahead := c.offset - c.start; ahead > 0 && ahead <= int64(len(c.window))+firstWindow {
		size = min(max(2*len(c.window), firstWindow), lastWindow)
	}
	if n > lastWindow {
		// A large claim earns its memory only if its last byte exists.
		if got, _ := c.source.ReadAt(make([]byte, 1), c.offset+int64(n)-1); got == 0 {
			return false
		}
	}
	window := make([]byte, max(size, n))
	got, _ := c.source.ReadAt(window, c.offset)
	c.window, c.start = window[:got], c.offset
	return got >= n
}

// U8 reads a byte.
func (c *Cursor) U8() uint8 {
	if at := c.offset - c.start; c.err == nil && at >= 0 && at < int64(len(c.window)) {
		c.offset++
		return c.window[at]
	}
	if b := c.Bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// U16 reads two bytes.
func (c *Cursor) U16() uint16 {
	if b := c.Bytes(2); b != nil {
		return binary.LittleEndian.Uint16(b)
	}
	return 0
}

// U32 reads four bytes.
func (c *Cursor) U32() uint32 {
	if b := c.Bytes(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

// U64 reads eight bytes.
func (c *Cursor) U64() uint64 {
	if b := c.Bytes(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// Word reads a number of 4 or 8 bytes.
func (c *Cursor) Word(size int) uint64 {
	if size == 4 {
		return uint64(c.U32())
	}
	return c.U64()
}

// ULEB reads an unsigned LEB128 number.
func (c *Cursor) ULEB() uint64 {
	value, _ := c.leb()
	return value
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	value, bits := c.leb()
	spare := 64 - min(bits, 64)
	return int64(value) << spare >> spare
}

func (c *Cursor) leb() (value uint64, bits int) {
	for bits < 70 {
		b := c.U8()
		value |= uint64(b&0x7f) << bits
		bits += 7
		if b < 0x80 {
			return value, bits
		}
	}
	c.Fail(errors.New("LEB128 number is longer than 10 bytes"))
	return 0, 64
}

// CString reads text up to a NUL, and fails if it is longer than limit.
func (c *Cursor) CString(limit int) string {
	if at := c.offset - c.start; c.err == nil && at >= 0 && at < int64(len(c.window)) {
		if n := bytes.IndexByte(c.window[at:], 0); n >= 0 && n <= limit {
			return string(c.Bytes(n + 1)[:n])
		}
	}
	text := make([]byte, 0, 64)
	for len(text) <= limit {
		b := c.U8()
		if c.err != nil {
			return ""
		}
		if b == 0 {
			return string(text)
		}
		text = append(text, b)
	}
	c.Fail(fmt.Errorf("string is longer than %d bytes", limit))
	return ""
}
