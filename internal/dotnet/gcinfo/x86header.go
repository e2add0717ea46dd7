package gcinfo

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

// The DWARF numbers of x86's registers, which are also the instruction set's.
const (
	eax backtrace.Register = iota
	ecx
	edx
	ebx
	esp
	ebp
	esi
	edi
)

const (
	x86Word = 4

	maxHeaderEdits = 128
	maxFrameWords  = 1 << 26
)

// calleeSaved is in the order in which a prolog pushes the registers, and in which masks have their bits.
var calleeSaved = [...]backtrace.Register{edi, esi, ebx, ebp}

// X86FrameKind says how an x86 method finds its locals.
type X86FrameKind string

// The kinds of x86 frame. A double-aligned frame has its arguments at ebp and its locals at esp.
const (
	ESPFrame           X86FrameKind = "esp"
	EBPFrame           X86FrameKind = "ebp"
	DoubleAlignedFrame X86FrameKind = "double-aligned"
)

// X86Frame is the layout of an x86 method. Sizes are in bytes.
type X86Frame struct {
	Kind                   X86FrameKind
	PrologSize, EpilogSize uint32
	// Epilogs has the offset at which each starts.
	Epilogs []uint32
	// Saved has the registers that the prolog pushes, in that order, after ebp if that is the frame pointer.
	Saved []backtrace.Register
	// Locals is what the prolog allocates below them. Arguments is what the caller pushed.
	Locals, Arguments uint32
	// Synchronized is the code that holds the method's monitor, or nil.
	Synchronized *Range

	Interruptible, Handlers, Localloc, EditAndContinue, ProfilerHooks bool
}

// x86Flags has a bit for each of the header's edits from editFirstFlag on, which flips it.
type x86Flags uint32

const (
	x86SavesEDI x86Flags = 1 << iota
	x86SavesESI
	x86SavesEBX
	x86SavesEBP
	x86EBPFrame
	x86Interruptible
	x86DoubleAligned
	x86SecurityObject
	x86Handlers
	x86Localloc
	x86EditAndContinue
	x86HasLifetimes
	x86ManyUntracked
	x86VarArgs
	x86ProfilerHooks
	x86GSCookie
	x86Synchronized
	x86Generics
	x86GenericsMethodDesc
	x86ReversePInvoke
)

// A header is one of the common ones, then edits of a byte each. These are the first of each kind of edit.
const (
	editLocals        = 0x00
	editArguments     = 0x08
	editProlog        = 0x11
	editEpilog        = 0x22
	editEpilogs       = 0x2d
	editUntracked     = 0x37
	editFirstFlag     = 0x3b
	editSecondPage    = 0x4f
	editMoreLocals    = 0x50
	editMoreArguments = 0x60
	editMoreProlog    = 0x70
	editMoreEpilog    = 0x78

	// On the second page the return kinds come first.
	editNoGCRegions     = 4
	editManyNoGCRegions = 9
)

// x86Fields are the header's numbers as they are stored.
type x86Fields struct {
	prolog, epilog, epilogs, arguments, locals uint32
	untracked, lifetimes, noGCRegions          uint32
	returnKind                                 uint32
	manyNoGCRegions                            bool
	flags                                      x86Flags
}

func (f *x86Fields) has(flags x86Flags) bool { return f.flags&flags != 0 }

// x86Method is x86's format. After the header come the regions without GC; the untracked slots; the lifetimes
// of tracked stack slots; and a table, in one of three forms, of registers and pushed arguments.
type x86Method struct {
	*X86Frame
	header *Header
	fields x86Fields
	body   func() (*x86Body, error)
}

func decodeX86(h *Header, r io.ReaderAt, offset int64) (*x86Method, error) {
	c := cursor.At(r, offset)
	h.CodeLength = cursor.AtMost(c, x86Unsigned(c), maxCodeLength, "the code length")
	m := &x86Method{header: h, fields: readX86Fields(c)}
	f := &m.fields
	m.X86Frame = &X86Frame{
		Kind: ESPFrame, PrologSize: f.prolog, EpilogSize: f.epilog,
		Locals:        cursor.AtMost(c, f.locals, maxFrameWords, "the number of words in the frame") * x86Word,
		Arguments:     cursor.AtMost(c, f.arguments, maxFrameWords, "the number of words of arguments") * x86Word,
		Interruptible: f.has(x86Interruptible), Handlers: f.has(x86Handlers), Localloc: f.has(x86Localloc),
		EditAndContinue: f.has(x86EditAndContinue), ProfilerHooks: f.has(x86ProfilerHooks),
	}
	h.X86, h.ReturnKind, h.VarArgs, h.ReportsOnlyLeaf = m.X86Frame, returnKind(f.returnKind, "float"), f.has(x86VarArgs), true
	h.Valid = &Range{Start: m.PrologSize, End: h.CodeLength}
	switch {
	case f.has(x86EBPFrame):
		m.Kind, h.FrameRegister = EBPFrame, ebp
	case f.has(x86DoubleAligned):
		m.Kind = DoubleAlignedFrame
	}
	for n, register := range calleeSaved {
		if f.has(x86SavesEDI<<n) && (register != ebp || m.Kind == ESPFrame) {
			m.Saved = append(m.Saved, register)
		}
	}
	m.readOptionalFields(c)
	m.placeFixedSlots()
	if h.CodeLength == 0 || m.PrologSize > h.CodeLength {
		c.Fail(errors.New("the code is empty, or shorter than its prolog"))
	}
	bodyAt := c.Offset()
	m.body = sync.OnceValues(func() (*x86Body, error) { return m.readBody(cursor.At(r, bodyAt)) })
	return m, c.Err()
}

func readX86Fields(c *cursor.Cursor) x86Fields {
	const more = 0x80
	b := c.U8()
	common := commonHeaders[b&^more]
	f := x86Fields{
		prolog: uint32(common.prolog), epilog: uint32(common.epilog), epilogs: uint32(common.epilogs),
		arguments: uint32(common.arguments), locals: uint32(common.locals), untracked: uint32(common.untracked),
		flags: common.flags,
	}
	for edits := uint32(1); b&more != 0; edits++ {
		cursor.AtMost(c, edits, maxHeaderEdits, "the number of edits to the header")
		if b = c.U8(); b&^more != editSecondPage {
			f.edit(uint32(b &^ more))
			continue
		}
		b = c.U8()
		switch edit := uint32(b &^ more); {
		case edit < editNoGCRegions:
			f.returnKind = edit
		case edit < editManyNoGCRegions:
			f.noGCRegions = edit - editNoGCRegions
		case edit == editManyNoGCRegions:
			f.manyNoGCRegions = true
		default:
			c.Fail(fmt.Errorf("the header has the unknown edit %#x", edit))
		}
	}
	return f
}

func (f *x86Fields) edit(edit uint32) {
	switch {
	case edit >= editMoreEpilog:
		f.epilog = (f.epilog<<3 | edit&7) & 0xff
	case edit >= editMoreProlog:
		f.prolog = (f.prolog<<3 | edit&7) & 0xff
	case edit >= editMoreArguments:
		f.arguments = f.arguments<<4 | edit&15
	case edit >= editMoreLocals:
		f.locals = f.locals<<4 | edit&15
	case edit >= editFirstFlag:
		f.flags ^= 1 << (edit - editFirstFlag)
	case edit >= editUntracked:
		f.untracked = edit - editUntracked
	case edit >= editEpilogs:
		f.epilogs = edit - editEpilogs
	case edit >= editEpilog:
		f.epilog = edit - editEpilog
	case edit >= editProlog:
		f.prolog = edit - editProlog
	case edit >= editArguments:
		f.arguments = edit - editArguments
	default:
		f.locals = edit - editLocals
	}
}

// readOptionalFields reads the numbers that the flags announce, and the places of the epilogs.
func (m *x86Method) readOptionalFields(c *cursor.Cursor) {
	f, h := &m.fields, m.header
	if f.has(x86ManyUntracked) {
		f.untracked = cursor.AtMost(c, x86Unsigned(c), maxSlots, "the number of slots")
	}
	if f.has(x86HasLifetimes) {
		f.lifetimes = cursor.AtMost(c, x86Unsigned(c), maxX86Entries, "the number of lifetimes")
	}
	if f.has(x86GSCookie) {
		h.GSCookie = new(m.belowFrame(x86Unsigned(c)))
	}
	if f.has(x86Synchronized) {
		m.Synchronized = &Range{Start: x86Unsigned(c), End: x86Unsigned(c)}
	}
	if f.has(x86ReversePInvoke) {
		h.ReversePInvoke = new(m.belowFrame(x86Unsigned(c)))
	}
	if f.manyNoGCRegions {
		f.noGCRegions = cursor.AtMost(c, x86Unsigned(c), maxRanges, "the number of regions without GC")
	}

	const onlyOneAtEnd = 3
	if f.epilogs == onlyOneAtEnd {
		m.Epilogs = []uint32{h.CodeLength - cursor.AtMost(c, m.EpilogSize, h.CodeLength, "the epilog's size")}
	} else {
		var start uint32
		for range f.epilogs / 2 {
			start += cursor.AtMost(c, x86Unsigned(c), h.CodeLength-start, "the distance to an epilog")
			m.Epilogs = append(m.Epilogs, start)
		}
	}
	if f.has(x86ManyUntracked|x86HasLifetimes) || f.noGCRegions > 0 {
		x86Unsigned(c) // a short cut past the tables that readBody reads anyway
	}
}

// placeFixedSlots finds the slots that follow the saved registers, in a fixed order.
func (m *x86Method) placeFixedSlots() {
	f, h := &m.fields, m.header
	if m.Kind != EBPFrame {
		return
	}
	first := uint32(len(m.Saved)+1) * x86Word
	if f.has(x86SecurityObject) {
		h.SecurityObject = new(m.belowFrame(first))
	}
	if f.has(x86Generics) {
		before := uint32(bits.OnesCount32(uint32(f.flags & (x86SecurityObject | x86Localloc))))
		h.Generics = &GenericsContext{Kind: ContextMethodTable, Location: m.belowFrame(first + before*x86Word)}
		if f.has(x86GenericsMethodDesc) {
			h.Generics.Kind = ContextMethodDesc
		}
	}
}

// belowFrame returns the local at a distance below ebp, or above esp with no arguments pushed.
func (m *x86Method) belowFrame(distance uint32) Location {
	if m.Kind == EBPFrame {
		return m.header.local(-int32(distance))
	}
	return m.header.local(int32(distance))
}

// fixedSize is the size of the saved registers and the locals.
func (f *X86Frame) fixedSize() uint32 { return uint32(len(f.Saved))*x86Word + f.Locals }

// x86Number reads seven bits from each byte, high ones first, and returns how many bits there were.
func x86Number(c *cursor.Cursor) (value uint64, width uint) {
	for width < 35 {
		b := c.U8()
		value, width = value<<7|uint64(b&0x7f), width+7
		if b&0x80 == 0 {
			return value, width
		}
	}
	c.Fail(errWideNumber)
	return 0, 7
}

func x86Unsigned(c *cursor.Cursor) uint32 {
	value, _ := x86Number(c)
	return uint32(value)
}

// x86Signed reads a sign and a magnitude.
func x86Signed(c *cursor.Cursor) int32 {
	value, width := x86Number(c)
	if sign := uint64(1) << (width - 1); value&sign != 0 {
		return -int32(value &^ sign)
	}
	return int32(value)
}
