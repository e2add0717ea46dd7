// Package memory has the common ways to read a backtrace.Memory, and one to build it from pieces.
package memory

import (
	"encoding/binary"
	"io"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
)

// AbsentError reports memory that was needed and that the input lacks.
type AbsentError struct{ Address backtrace.Address }

func (e AbsentError) Error() string { return "the input lacks the memory at " + e.Address.String() }

// Uint reads a little-endian number of up to 8 bytes.
func Uint(m backtrace.Memory, a backtrace.Address, size int) (uint64, error) {
	var word [8]byte
	if m.Read(a, word[:size]) < size {
		return 0, AbsentError{a}
	}
	return binary.LittleEndian.Uint64(word[:]), nil
}

// Word reads a pointer.
func Word(m backtrace.Memory, arch backtrace.Arch, a backtrace.Address) (backtrace.Address, error) {
	word, err := Uint(m, a, arch.WordSize())
	return backtrace.Address(word), err
}

// Wrap cuts a sum down to the size of a word, as the processor's arithmetic does.
func Wrap(arch backtrace.Arch, a backtrace.Address) backtrace.Address {
	return a & (1<<(8*arch.WordSize()) - 1)
}

// Gather reads memory that lies in pieces. some reads what one piece has from an address on, which may be nothing.
func Gather(a backtrace.Address, p []byte, some func(backtrace.Address, []byte) int) (done int) {
	for n := 1; n > 0 && done < len(p); done += n {
		n = some(a.Add(int64(done)), p[done:])
	}
	return done
}

// Region reads a range's permissions from letters such as "r-xp".
func Region(start, end backtrace.Address, access string) backtrace.Region {
	has := func(letter string) bool { return strings.Contains(access, letter) }
	return backtrace.Region{Range: backtrace.Range{Start: start, End: end}, Read: has("r"), Write: has("w"), Execute: has("x")}
}

// ReaderAt shows the memory from base on as a file.
func ReaderAt(m backtrace.Memory, base backtrace.Address) io.ReaderAt { return view{m, base} }

type view struct {
	memory backtrace.Memory
	base   backtrace.Address
}

func (v view) ReadAt(p []byte, offset int64) (int, error) {
	start := v.base.Add(offset)
	n := v.memory.Read(start, p)
	if n < len(p) {
		return n, AbsentError{start.Add(int64(n))}
	}
	return n, nil
}
