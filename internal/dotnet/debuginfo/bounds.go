package debuginfo

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const maxBounds = 1 << 20

// bitReader reads from the low bits of each byte up.
type bitReader struct {
	*cursor.Cursor
	pending uint64
	count   uint32
}

// bits reads a field of up to 32 bits.
func (r *bitReader) bits(width uint32) uint32 {
	for ; r.count < width; r.count += 8 {
		r.pending |= uint64(r.U8()) << r.count
	}
	value := r.pending & (1<<width - 1)
	r.pending, r.count = r.pending>>width, r.count-width
	return uint32(value)
}

func (r *bitReader) alignToByte() { r.pending, r.count = 0, 0 }

// number reads three bits from each nibble, high ones first, while the fourth says that more follow.
func (r *bitReader) number() uint32 {
	const maxNibbles = 11
	var value uint64
	for range maxNibbles {
		nibble := r.bits(4)
		if value = value<<3 | uint64(nibble&7); nibble&8 == 0 && value <= math.MaxUint32 {
			return uint32(value)
		}
	}
	r.Fail(errors.New("a number has more than 32 bits"))
	return 0
}

func decode(c *cursor.Cursor, e encoding) (m Map, rewritten bool, err error) {
	r := &bitReader{Cursor: c}
	parts := r.header(e)
	if m, rewritten = r.bounds(parts.bounds, e), parts.rewritten; rewritten {
		// Without a profiler's map, the runtime repeats the bounds of the rewritten IL.
		if original := r.bounds(parts.original, e); slices.Equal(original, m) {
			m = nil
		} else {
			m = original
		}
	}
	if err := c.Err(); err != nil {
		return nil, rewritten, fmt.Errorf("debug info: %w", err)
	}
	return m, rewritten, nil
}

func (r *bitReader) bounds(b block, e encoding) Map {
	if r.enter(b); b.size == 0 {
		return nil
	}
	end := b.start + b.size
	count := cursor.AtMost(r.Cursor, r.number(), maxBounds, "the number of bounds")
	next := r.nibbleBound
	if e != nibbles {
		next = r.packedBounds(e)
	}
	var m Map
	var native uint32
	for ; count > 0 && r.Err() == nil && r.Offset() <= end; count-- {
		b := next()
		if native+b.Native < native || b.IL < Epilog {
			r.Fail(errors.New("an offset is out of range"))
		}
		native += b.Native
		b.Native = native
		m = append(m, b)
	}
	// Requiring the exact size makes it unlikely that another format, or damage, passes for a map.
	if r.Offset() != end {
		r.Fail(fmt.Errorf("the bounds should end at %#x", end))
	}
	return m
}

// nibbleBound reads a bound whose native offset counts from the one before.
func (r *bitReader) nibbleBound() Bound {
	const stackEmpty, call = 2, 0x10
	delta, il, flags := r.number(), r.number(), r.number()
	return Bound{delta, ILOffset(il) + Epilog, flags&call != 0, flags&stackEmpty != 0}
}

// packedBounds reads the widths of the fields, and returns the counterpart of nibbleBound.
func (r *bitReader) packedBounds(e encoding) func() Bound {
	const call, stackEmpty = 1, 2
	flagWidth := uint32(2)
	if e == blocked {
		flagWidth++ // marks the code that suspends an async method
	}
	nativeWidth, ilWidth := r.number()+1, r.number()+1
	if nativeWidth > 32 || ilWidth > 32 {
		r.Fail(errors.New("a field has more than 32 bits"))
	}
	r.alignToByte()
	return func() Bound {
		flags, delta, il := r.bits(flagWidth), r.bits(nativeWidth), r.bits(ilWidth)
		return Bound{delta, ILOffset(il) + Epilog, flags&call != 0, flags&stackEmpty != 0}
	}
}
