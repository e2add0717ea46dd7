package memory

import (
	"encoding/binary"
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
)

const blockSize = 64 // one bit of block.known for each byte

type block struct {
	known uint64
	data  [blockSize]byte
}

// Sparse is memory of which only some bytes are known. The zero value knows none. It may be read
// concurrently once all is written.
type Sparse struct{ blocks map[backtrace.Address]*block }

// Write makes data the contents of the memory at a.
func (s *Sparse) Write(a backtrace.Address, data []byte) {
	if s.blocks == nil {
		s.blocks = map[backtrace.Address]*block{}
	}
	for len(data) > 0 {
		at := a % blockSize
		b := s.blocks[a-at]
		if b == nil {
			b = new(block)
			s.blocks[a-at] = b
		}
		n := copy(b.data[at:], data)
		b.known |= (1<<n - 1) << at
		a, data = a.Add(int64(n)), data[n:]
	}
}

// WriteWords writes consecutive pointers.
func (s *Sparse) WriteWords(arch backtrace.Arch, a backtrace.Address, words ...backtrace.Address) {
	size := arch.WordSize()
	for i, word := range words {
		s.Write(a.Add(int64(i*size)), binary.LittleEndian.AppendUint64(nil, uint64(word))[:size])
	}
}

// Read implements backtrace.Memory.
func (s *Sparse) Read(a backtrace.Address, p []byte) int {
	return Gather(a, p, func(a backtrace.Address, p []byte) int {
		at := a % blockSize
		if b := s.blocks[a-at]; b != nil {
			return copy(p, b.data[at:][:bits.TrailingZeros64(^(b.known>>at))])
		}
		return 0
	})
}

// Runs yields each stretch of known bytes, ascending.
func (s *Sparse) Runs() iter.Seq2[backtrace.Address, []byte] {
	return func(yield func(backtrace.Address, []byte) bool) {
		var start backtrace.Address
		var run []byte
		for _, base := range slices.Sorted(maps.Keys(s.blocks)) {
			b := s.blocks[base]
			for i := 0; b.known>>i != 0; {
				i += bits.TrailingZeros64(b.known >> i)
				n := bits.TrailingZeros64(^(b.known >> i))
				if a := base.Add(int64(i)); run == nil || a != start.Add(int64(len(run))) {
					if run != nil && !yield(start, run) {
						return
					}
					start, run = a, nil
				}
				run, i = append(run, b.data[i:i+n]...), i+n
			}
		}
		if run != nil {
			yield(start, run)
		}
	}
}
