package cursor

import (
	"bytes"
	"io"
	"iter"
)

// Search yields each offset from start up to end at which r has a text. It reads step bytes at a time, and passes
// over those that r lacks.
func Search(r io.ReaderAt, start, end, step int64, text string) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		window := make([]byte, step+int64(len(text))-1)
		for at := start; at < end; at += step {
			n, _ := r.ReadAt(window[:min(int64(len(window)), end-at)], at)
			for from := 0; ; from++ {
				i := bytes.Index(window[from:n], []byte(text))
				if i < 0 {
					break
				}
				if from += i; !yield(at + int64(from)) {
					return
				}
			}
		}
	}
}
