package loaded

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// MaxPath is Linux's PATH_MAX.
const MaxPath = 4096

// AuxVector is what the kernel told the program at its start. A missing entry reads as 0.
type AuxVector map[uint64]backtrace.Address

// The keys of an AuxVector.
const (
	AtProgramHeaders = 3
	AtPageSize       = 6
	AtLinkerBase     = 7
	AtEntry          = 9
	AtRandom         = 25
	AtExecFn         = 31
	AtVDSO           = 33
)

// ReadAuxVector reads the entries in size bytes.
func ReadAuxVector(c *cursor.Cursor, arch backtrace.Arch, size int64) AuxVector {
	const maxEntries = 256 // several times the count of kinds that Linux has
	auxv := AuxVector{}
	for range min(size/int64(2*arch.WordSize()), maxEntries) {
		key, value := c.Word(arch.WordSize()), c.Word(arch.WordSize())
		if key == 0 || c.Err() != nil {
			break
		}
		auxv[key] = backtrace.Address(value)
	}
	return auxv
}

// Path returns the path at a, or "".
func Path(m backtrace.Memory, a backtrace.Address) string {
	return cursor.At(memory.ReaderAt(m, a), 0).CString(MaxPath)
}

// Arguments covers the top of the first stack, where the kernel puts, upwards: AT_RANDOM's bytes, the
// arguments, the environment and AT_EXECFN's string.
func Arguments(m backtrace.Memory, random, execFn backtrace.Address) backtrace.Range {
	if random == 0 || execFn < random {
		return backtrace.Range{}
	}
	length := MaxPath
	if name := Path(m, execFn); name != "" {
		length = len(name) + 1
	}
	return backtrace.Range{Start: random, End: execFn.Add(int64(length))}
}
