package input

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/stackstitch/stackstitch/internal/binary/paged"
	"github.com/stackstitch/stackstitch/internal/source/cache"
)

// holeSize is the least that file systems leave unallocated.
const holeSize = 4 << 10

// spool copies a stream to a sparse file that lasts until the input is closed. The stream is what s unpacks to.
func (in *Input) spool(stream io.Reader, s *source) (*paged.Reader, error) {
	file, err := createScratch()
	if err != nil {
		return nil, fmt.Errorf("there is nowhere to unpack it: %w", err)
	}
	// A file without a name goes away however the process ends. Windows insists on closing it first.
	if os.Remove(file.Name()) != nil {
		in.closers = append(in.closers, func() error { return os.Remove(file.Name()) })
	}
	in.closers = append(in.closers, file.Close)

	size, err := copySparse(file, stream, &disk{folder: filepath.Dir(file.Name()), free: func() (int64, bool) { return freeSpace(file) }, source: s})
	if err != nil {
		return nil, err
	}
	return paged.New(file, size), nil
}

// copySparse writes one buffer while it fills the other.
func copySparse(file *os.File, stream io.Reader, room *disk) (size int64, err error) {
	writer, failed := errgroup.WithContext(context.Background())
	writer.SetLimit(1)
	buffer, other := make([]byte, 4*bufferSize), make([]byte, 4*bufferSize)
	for err == nil && failed.Err() == nil {
		if err = room.check(size); err != nil {
			break
		}
		var n int
		if n, err = fill(stream, buffer); size+int64(n) > maxUnpacked {
			err = fmt.Errorf("it is larger than the limit of %d GiB for a stream", maxUnpacked>>30)
			break
		}
		data, offset := buffer[:n], size
		writer.Go(func() error { return writeSparse(file, data, offset) })
		buffer, other, size = other, buffer, size+int64(n)
	}
	writeErr := writer.Wait()
	if writeErr == nil && errors.Is(err, io.EOF) {
		err, writeErr = nil, file.Truncate(size)
	}
	if writeErr != nil {
		return 0, room.explain(writeErr)
	}
	return size, err
}

// fill is io.ReadFull with io.EOF for every end, so that the stream's own errors can be told from it.
func fill(stream io.Reader, buffer []byte) (done int, err error) {
	for done < len(buffer) && err == nil {
		var n int
		n, err = stream.Read(buffer[done:])
		done += n
	}
	return done, err
}

// createScratch prefers the cache folder, because the temporary one is often memory. A container may have none.
func createScratch() (*os.File, error) {
	const pattern = "unpacked-*"
	if folder, err := cache.Folder(""); err == nil && os.MkdirAll(folder, 0o700) == nil {
		if file, err := os.CreateTemp(folder, pattern); err == nil {
			return file, nil
		}
	}
	return os.CreateTemp("", "stackstitch-"+pattern)
}

var hole [holeSize]byte

// writeSparse writes each run of blocks that are not all zeros.
func writeSparse(file io.WriterAt, data []byte, offset int64) error {
	for start := 0; start < len(data); {
		end := start
		for end < len(data) && !bytes.HasPrefix(data[end:], hole[:]) {
			end = min(end+holeSize, len(data))
		}
		if end > start {
			if _, err := file.WriteAt(data[start:end], offset+int64(start)); err != nil {
				return err
			}
		}
		start = end + holeSize
	}
	return nil
}
