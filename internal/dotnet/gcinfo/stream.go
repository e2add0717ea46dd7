package gcinfo

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sort"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

// The flags of a fat header.
const (
	flagVarArgs         = 0x001
	flagSecurityObject  = 0x002
	flagGSCookie        = 0x004
	flagPSPSym          = 0x008
	flagGenerics        = 0x030
	flagFrameRegister   = 0x040
	flagArchitectural   = 0x080 // on x64 "report only the leaf", elsewhere "has tail calls"
	flagEditAndContinue = 0x100
	flagReversePInvoke  = 0x200
	flagBits            = 10
)

// stream is the format of x64, ARM32 and ARM64. After the header come the safepoints, at a fixed width; the
// interruptible ranges; the slot table; the live slots of each safepoint; and those of the ranges.
type stream struct {
	*encoding
	header *Header
	source io.ReaderAt
	origin int64

	// offsetShift is how many low bits a stored code offset lacks.
	offsetShift uint
	// safepointBias is what turns a stored safepoint into a return offset.
	safepointBias  uint32
	numSafepoints  uint32
	numRanges      uint32
	safepointsAt   int64
	safepointWidth uint

	rangeTable func() (rangeTable, error)
	slotTable  func() (slotTable, error)
}

type rangeTable struct {
	ranges []Range
	end    int64
}

func decodeStream(h *Header, e *encoding, r io.ReaderAt, origin int64) (*stream, error) {
	s := &stream{encoding: e, header: h, source: r, origin: origin, safepointBias: 1}
	if h.Version >= 4 {
		s.offsetShift, s.safepointBias = e.codeShift, 0
	}
	b := s.reader(0)
	fat := b.flag()
	if fat {
		s.readFatHeader(b)
	} else {
		s.readSlimHeader(b)
	}
	s.numSafepoints = cursor.AtMost(b.Cursor, b.unsigned(e.safepointCount), min(maxSafepoints, h.CodeLength), "the number of safepoints")
	if fat {
		s.numRanges = cursor.AtMost(b.Cursor, b.unsigned(e.rangeCount), maxRanges, "the number of interruptible ranges")
	}
	if h.CodeLength == 0 {
		b.Fail(errors.New("the code length is 0"))
	}
	s.safepointsAt = b.at
	s.safepointWidth = uint(bits.Len32(h.CodeLength>>s.offsetShift - 1))
	s.rangeTable = sync.OnceValues(s.readRanges)
	s.slotTable = sync.OnceValues(s.readSlots)
	return s, b.Err()
}

func (s *stream) reader(at int64) *bitReader { return newBitReader(s.source, s.origin, at) }

func (s *stream) readSlimHeader(b *bitReader) {
	if b.flag() {
		s.header.FrameRegister = s.dwarf(b, s.frameRegister(0))
	}
	s.readKindAndLength(b, 2)
	s.header.ReportsOnlyLeaf = s.alwaysReportsOnlyLeaf()
}

// alwaysReportsOnlyLeaf is false where the flag has the say, for the sake of an older compiler.
func (s *stream) alwaysReportsOnlyLeaf() bool {
	return s.header.Arch != backtrace.X64 || s.header.Version >= 4
}

func (s *stream) readKindAndLength(b *bitReader, kindBits uint) {
	if s.header.Version < 4 {
		s.header.ReturnKind = returnKind(b.bits(kindBits), "unset")
	}
	s.header.CodeLength = cursor.AtMost(b.Cursor, b.unsigned(s.codeLength), maxCodeLength>>s.codeShift, "the code length") << s.codeShift
}

func (s *stream) readFatHeader(b *bitReader) {
	h := s.header
	flags := b.bits(flagBits)
	has := func(flag uint32) bool { return flags&flag != 0 }
	if h.Version >= 3 {
		flags &^= flagSecurityObject
	}
	if h.Version >= 4 {
		flags &^= flagPSPSym
	}
	h.VarArgs = has(flagVarArgs)
	h.TailCalls = has(flagArchitectural) && h.Arch != backtrace.X64
	h.ReportsOnlyLeaf = has(flagArchitectural) || s.alwaysReportsOnlyLeaf()
	s.readKindAndLength(b, s.returnKindBits)

	if has(flagGSCookie | flagSecurityObject | flagGenerics) {
		h.Valid = &Range{Start: (b.unsigned(prologGroup) + 1) << s.offsetShift, End: h.CodeLength}
		if has(flagGSCookie) {
			h.Valid.End -= cursor.AtMost(b.Cursor, b.unsigned(epilogGroup)<<s.offsetShift, h.CodeLength, "the epilog's size")
		}
	}
	special := func(flag uint32) *Location {
		if !has(flag) {
			return nil
		}
		return &Location{Base: CallerSPBase, Register: backtrace.NoRegister, Offset: b.signed(s.specialSlot) << s.stackShift}
	}
	h.SecurityObject = special(flagSecurityObject)
	h.GSCookie = special(flagGSCookie)
	h.PSPSym = special(flagPSPSym)
	generics := special(flagGenerics)
	if has(flagFrameRegister) {
		h.FrameRegister = s.dwarf(b, s.frameRegister(b.unsigned(s.stackBase)))
	}
	if has(flagEditAndContinue) {
		h.EditAndContinue = new(b.unsigned(s.editAndContinue))
		if s.editAndContinueFrame != 0 {
			b.unsigned(s.editAndContinueFrame)
		}
	}
	h.ReversePInvoke = special(flagReversePInvoke)
	h.ScratchArea = b.unsigned(scratchAreaGroup) << s.stackShift

	// Not every special slot counts from the caller's SP.
	if h.PSPSym != nil && h.Arch == backtrace.X64 {
		h.PSPSym.Base, h.PSPSym.Register = SPBase, h.Arch.SP()
	}
	if h.ReversePInvoke != nil {
		*h.ReversePInvoke = h.local(h.ReversePInvoke.Offset)
	}
	if generics != nil {
		if h.Version >= 4 {
			*generics = h.local(generics.Offset)
		}
		kinds := [...]ContextKind{1: ContextMethodTable, 2: ContextMethodDesc, 3: ContextThis}
		h.Generics = &GenericsContext{Kind: kinds[flags&flagGenerics>>4], Location: *generics}
	}
}

// local returns a location counted from the frame register, or from SP if there is none.
func (h *Header) local(offset int32) Location {
	if h.FrameRegister == backtrace.NoRegister {
		return Location{Base: SPBase, Register: h.Arch.SP(), Offset: offset}
	}
	return Location{Base: FrameBase, Register: h.FrameRegister, Offset: offset}
}

func (s *stream) dwarf(b *bitReader, register uint32) backtrace.Register {
	register = cursor.AtMost(b.Cursor, register, s.lastRegister, "a register's number")
	if s.registers != nil {
		return s.registers[register]
	}
	return backtrace.Register(register)
}

func (s *stream) safepoint(b *bitReader, index int) uint32 {
	b.at = s.safepointsAt + int64(index)*int64(s.safepointWidth)
	return b.bits(s.safepointWidth)<<s.offsetShift + s.safepointBias
}

func (s *stream) safepoints() ([]uint32, error) {
	var offsets []uint32
	b := s.reader(0)
	for n := 0; n < int(s.numSafepoints) && b.Err() == nil; n++ {
		offset := s.safepoint(b, n)
		if offset > s.header.CodeLength || n > 0 && offset <= offsets[n-1] {
			b.Fail(fmt.Errorf("the safepoint at %#x is out of order or beyond the code", offset))
		}
		offsets = append(offsets, offset)
	}
	if b.Err() != nil {
		return nil, b.Err()
	}
	return offsets, nil
}

func (s *stream) findSafepoint(b *bitReader, offset uint32) (int, bool) {
	return sort.Find(int(s.numSafepoints), func(n int) int { return int(offset) - int(s.safepoint(b, n)) })
}

func (s *stream) isSafepoint(offset uint32) (bool, error) {
	b := s.reader(0)
	_, found := s.findSafepoint(b, offset)
	return found && b.Err() == nil, b.Err()
}

// mayOmitCallAt reports whether the method looks unoptimised. No flag says so, but such a method tracks no
// stack slot, and has a safepoint only where a register is live.
func (s *stream) mayOmitCallAt(uint32) (bool, error) {
	const sample = 8
	table, err := s.slotTable()
	if n := len(table.tracked); err != nil || s.numRanges > 0 || n > 0 && table.tracked[n-1].Base != InRegister {
		return false, err
	}
	b := s.reader(0)
	for n := range int(min(s.numSafepoints, sample)) {
		if live, err := s.trackedAt(s.safepoint(b, n)); len(live) == 0 || err != nil {
			return false, cmp.Or(b.Err(), err)
		}
	}
	return true, nil
}

func (s *stream) ranges() ([]Range, error) {
	table, err := s.rangeTable()
	return table.ranges, err
}

func (s *stream) readRanges() (rangeTable, error) {
	b := s.reader(s.safepointsAt + int64(s.numSafepoints)*int64(s.safepointWidth))
	var ranges []Range
	var end uint64
	for range s.numRanges {
		start := end + uint64(b.unsigned(s.rangeGap))<<s.offsetShift
		end = start + (uint64(b.unsigned(rangeLengthGroup))+1)<<s.offsetShift
		if end > uint64(s.header.CodeLength) {
			b.Fail(fmt.Errorf("an interruptible range ends at %#x, beyond the code", end))
		}
		if b.Err() != nil {
			return rangeTable{}, b.Err()
		}
		ranges = append(ranges, Range{uint32(start), uint32(end)})
	}
	return rangeTable{ranges, b.at}, nil
}
