package gcinfo

import (
	"errors"
	"io"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

var errWideNumber = errors.New("a number has more than 32 bits")

// bitReader reads a stream from the low bit of each byte up. Like its cursor, it yields zeros after a failure.
type bitReader struct {
	*cursor.Cursor
	origin int64 // the offset of the stream's first byte
	at     int64 // in bits from there
}

func newBitReader(r io.ReaderAt, origin, at int64) *bitReader {
	return &bitReader{Cursor: cursor.At(r, origin), origin: origin, at: at}
}

// bits reads a number of up to 32 bits.
func (b *bitReader) bits(n uint) uint32 {
	b.MoveTo(b.origin + b.at/8)
	skip := uint(b.at % 8)
	b.at += int64(n)
	var value uint64
	for have := uint(0); n > 0 && have < skip+n; have += 8 {
		value |= uint64(b.U8()) << have
	}
	return uint32(value >> skip & (1<<n - 1))
}

func (b *bitReader) flag() bool { return b.bits(1) != 0 }

// groups reads a number made of groups of bits, low group first, each followed by a bit that says "more".
func (b *bitReader) groups(size uint) (value uint64, width uint) {
	for width < 32+size {
		group := b.bits(size + 1)
		value |= uint64(group&(1<<size-1)) << width
		width += size
		if group>>size == 0 {
			return value, width
		}
	}
	b.Fail(errWideNumber)
	return 0, size
}

func (b *bitReader) unsigned(group uint) uint32 {
	value, _ := b.groups(group)
	if value>>32 != 0 {
		b.Fail(errWideNumber)
		return 0
	}
	return uint32(value)
}

func (b *bitReader) signed(group uint) int32 {
	value, width := b.groups(group)
	return int32(int64(value<<(64-width)) >> (64 - width))
}

// byteAfter returns the first position from at on that starts a byte.
func byteAfter(at int64) int64 { return (at + 7) &^ 7 }
