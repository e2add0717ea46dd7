package debuginfo

import (
	"errors"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
)

const maxHomes = 1 << 18

// Home is where a variable is during a run of native code.
type Home struct {
	Start, End uint32
	// Variable counts the arguments, with this, and then the locals. The JIT's hidden arguments are negative.
	Variable int32
	// Parts are none for a place that no walk restores, such as a floating-point register. There are two for a
	// value that is split, the low word first.
	Parts []Part
	// Indirect is set when the place holds the variable's address.
	Indirect bool
}

// Part is a register, or memory at an offset from one.
type Part struct {
	Register backtrace.Register
	InMemory bool
	Offset   int64
}

// HomesFromReadyToRun decodes the variables of the debug info that FromReadyToRun reads.
func HomesFromReadyToRun(r io.ReaderAt, offset int64, major uint16, arch backtrace.Arch) ([]Home, error) {
	// The versions between them were only in previews of .NET 11.
	const firstReordered = 22
	if major > newestImage || major >= firstBlockedImage && major < firstReordered {
		return nil, formats.Unknown("ReadyToRun debug info", major)
	}
	return decodeHomes(cursor.At(r, offset), encodingOfImage(major), arch)
}

// HomesFromJIT decodes the variables of the debug info that FromJIT reads.
func HomesFromJIT(r io.ReaderAt, offset int64, major int, arch backtrace.Arch) ([]Home, error) {
	layout, err := layoutOf(major)
	if err != nil {
		return nil, err
	}
	c := cursor.At(r, offset)
	c.Skip(layout.skipToRich(c, arch))
	return decodeHomes(c, layout.encoding, arch)
}

func decodeHomes(c *cursor.Cursor, e encoding, arch backtrace.Arch) (homes []Home, err error) {
	r := homeReader{&bitReader{Cursor: c}, e, arch}
	parts := r.header(e)
	if parts.rewritten {
		c.Fail(errors.New("a profiler rewrote the IL"))
	}
	r.enter(parts.variables)
	end, count := parts.variables.start+parts.variables.size, uint32(0)
	if parts.variables.size > 0 {
		count = cursor.AtMost(c, r.number(), maxHomes, "the number of places")
	}
	for ; count > 0 && c.Err() == nil && c.Offset() <= end; count-- {
		homes = append(homes, r.home())
	}
	if c.Offset() != end {
		c.Fail(fmt.Errorf("they should end at %#x", end))
	}
	return cursor.Result(c, "the places of variables", homes)
}

type homeReader struct {
	*bitReader
	encoding encoding
	arch     backtrace.Arch
}

// The kinds of place.
const (
	inRegister = iota
	addressInRegister
	inFloatRegister
	onStack
	addressOnStack
	inTwoRegisters
	inRegisterAndStack
	inStackAndRegister
	inTwoSlots
	onFloatStack
	fixedVararg
)

// lifetime reads a Home but for its place.
func (r homeReader) lifetime() (h Home) {
	const hiddenArguments, hiddenInBlocks, resultOfCall = 4, 6, -5
	if r.encoding == blocked {
		h.Variable = int32(r.number()) - hiddenInBlocks
	}
	h.Start = r.number()
	h.End = h.Start + r.number()
	if r.encoding != blocked {
		h.Variable = int32(r.number()) - hiddenArguments
	} else if h.Variable == resultOfCall { // it has an IL offset in place of a length
		h.End = h.Start
	}
	return h
}

func (r homeReader) home() Home {
	h := r.lifetime()
	kind := r.number()
	h.Indirect = kind == addressInRegister || kind == addressOnStack
	switch kind {
	case inRegister, addressInRegister:
		h.Parts = []Part{r.register()}
	case onStack, addressOnStack, inTwoSlots:
		h.Parts = []Part{r.slot()}
	case inTwoRegisters:
		h.Parts = []Part{r.register(), r.register()}
	case inRegisterAndStack:
		h.Parts = []Part{r.register(), r.slot()}
	case inStackAndRegister:
		offset := r.offset()
		h.Parts = []Part{{r.base(), true, offset}, r.register()}
	case inFloatRegister, onFloatStack, fixedVararg:
		r.number()
	default:
		r.Fail(fmt.Errorf("unknown kind of place %d", kind))
	}
	return h
}

func (r homeReader) slot() Part { return Part{r.base(), true, r.offset()} }

// base reads the register that a slot counts from. A number past the general registers is the SP after the prolog,
// which only x86 moves later.
func (r homeReader) base() backtrace.Register {
	base := r.register().Register
	if base == backtrace.NoRegister && r.arch != backtrace.X86 {
		return r.arch.SP()
	}
	return base
}

// offset reads the place of a slot, which x86 counts in words.
func (r homeReader) offset() int64 {
	if r.arch == backtrace.X86 {
		return 4 * int64(r.signed())
	}
	return int64(r.signed())
}

var registerCounts = map[backtrace.Arch]uint32{backtrace.X86: 8, backtrace.X64: 16, backtrace.ARM: 16, backtrace.ARM64: 33}

func (r homeReader) register() Part {
	switch n, count := r.number(), registerCounts[r.arch]; {
	case n >= count:
		return Part{Register: backtrace.NoRegister}
	case r.arch == backtrace.X64:
		return Part{Register: abi.X64Registers[n]}
	default:
		return Part{Register: backtrace.Register(n)}
	}
}
