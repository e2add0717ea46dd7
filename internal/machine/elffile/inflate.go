package elffile

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/stackstitch/stackstitch/internal/machine/cursor"
)

const (
	maxInflatedSize = 1 << 30
	maxZstdWindow   = 128 << 20
	inflateStep     = 64 << 10
)

// inflated returns a view of what a compressed section holds.
func (s *Section) inflated(stored *io.SectionReader) (*io.SectionReader, error) {
	c := cursor.At(stored, 0)
	method, size := elf.COMPRESS_ZLIB, int64(0)
	if s.gnuCompressed {
		c.Skip(int64(len("ZLIB")))
		if bigEndian := c.Bytes(8); bigEndian != nil {
			size = capped(binary.BigEndian.Uint64(bigEndian))
		}
	} else {
		method = elf.CompressionType(c.U32())
		c.Align(int64(s.file.WordSize))
		size = s.file.size(c)
		c.Skip(int64(s.file.WordSize)) // alignment
	}

	packed := bufio.NewReaderSize(io.NewSectionReader(stored, c.Offset(), s.Size), 16<<10)
	var stream io.Reader
	err := c.Err()
	switch {
	case err != nil:
	case size > maxInflatedSize:
		err = fmt.Errorf("it unpacks to %d bytes, more than the limit of %d", size, maxInflatedSize)
	case method == elf.COMPRESS_ZLIB:
		stream, err = zlib.NewReader(packed)
	case method == elf.COMPRESS_ZSTD:
		// With a concurrency of one the decoder starts no goroutine, so it needs no closing.
		stream, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		err = fmt.Errorf("unknown compression method %d", method)
	}
	if err != nil {
		return nil, fmt.Errorf("compressed section %s: %w", s.Name, err)
	}
	return io.NewSectionReader(&replay{stream: io.LimitReader(stream, size)}, 0, size), nil
}

// replay gives random access to a stream by keeping what has been read of it.
type replay struct {
	mutex  sync.Mutex
	stream io.Reader
	chunks [][]byte // of inflateStep bytes, but for the last
	err    error
}

func (r *replay) ReadAt(p []byte, offset int64) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	done := 0
	for done < len(p) {
		index, at := offset/inflateStep, int(offset%inflateStep)
		for int64(len(r.chunks)) <= index && r.err == nil {
			chunk := make([]byte, inflateStep)
			var n int
			n, r.err = io.ReadFull(r.stream, chunk)
			r.chunks = append(r.chunks, chunk[:n])
		}
		if index >= int64(len(r.chunks)) || at >= len(r.chunks[index]) {
			return done, r.err
		}
		n := copy(p[done:], r.chunks[index][at:])
		done, offset = done+n, offset+int64(n)
	}
	return done, nil
}
