package clean

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLine leaves room for a log record that holds the stacks of a whole process.
	maxLine   = 16 << 20
	chunkSize = 64 << 10
)

// ErrBinary reports input that is not text.
var ErrBinary = errors.New("the input is binary data, not text (UTF-16 is read only with its byte order mark)")

// source splits text at LF, CRLF and CR.
type source struct {
	text io.Reader
	// lines are whole lines, and partial is the start of the one after them.
	lines   string
	partial []byte
	hasCR   bool
	number  int
	done    bool
	err     error
}

func newSource(r io.Reader) source {
	return source{text: transform.NewReader(r, unicode.BOMOverride(transform.Nop))}
}

func (s *source) next() (string, bool) {
	for s.lines == "" {
		if s.done {
			return "", false
		}
		s.read()
	}
	s.number++
	var line string
	if !s.hasCR {
		line, s.lines, _ = strings.Cut(s.lines, "\n")
		return line, true
	}
	end := strings.IndexAny(s.lines, "\r\n")
	if end < 0 {
		end = len(s.lines)
	}
	line, s.lines = s.lines[:end], s.lines[end:]
	// A terminal that is logged turns CRLF into CR CR LF.
	if rest, ok := strings.CutPrefix(s.lines, "\r\r\n"); ok {
		s.lines = rest
	} else {
		s.lines = strings.TrimPrefix(strings.TrimPrefix(s.lines, "\r"), "\n")
	}
	return line, true
}

// read takes in a chunk, which costs one allocation however many lines it holds.
func (s *source) read() {
	start := len(s.partial)
	buffer := slices.Grow(s.partial, chunkSize)[:start+chunkSize]
	n, err := 0, error(nil)
	for n < chunkSize && err == nil {
		var more int
		more, err = s.text.Read(buffer[start+n:])
		n += more
	}
	buffer = buffer[:start+n]
	end := len(buffer)
	if s.done = err != nil; !s.done {
		end = lastLineEnd(buffer, max(0, start-2))
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		s.err = fmt.Errorf("reading the text: %w", err)
	case s.number == 0 && start == 0 && isBinary(buffer):
		s.err = ErrBinary
	case end == 0 && len(buffer) > maxLine:
		s.err = fmt.Errorf("line %d is longer than the limit of %d MiB", s.number+1, maxLine>>20)
	}
	if s.err != nil {
		s.done = true
		return
	}
	s.lines, s.partial = string(buffer[:end]), buffer
	s.hasCR = strings.IndexByte(s.lines, '\r') >= 0
	if end > 0 {
		s.partial = buffer[:copy(buffer, buffer[end:])]
	}
}

// lastLineEnd returns where the last whole line ends, or 0. A CR near the end may yet be followed by its LF.
func lastLineEnd(buffer []byte, from int) int {
	at := bytes.LastIndexByte(buffer[from:], '\n')
	if at < 0 {
		at = bytes.LastIndexByte(buffer[from:len(buffer)-2], '\r')
	}
	if at < 0 {
		return 0
	}
	return from + at + 1
}

// isBinary reports whether control characters are too common at the start of the input. A few do occur in logs.
func isBinary(start []byte) bool {
	const sample, few = 4096, 3
	start = start[:min(len(start), sample)]
	controls := 0
	for _, b := range start {
		if b < '\a' || b > '\r' && b < ' ' && b != escape {
			controls++
		}
	}
	return controls > few && controls*32 > len(start)
}
