package gcinfo

import (
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	// maxX86Entries bounds each table of a method, which only an end marker would otherwise stop.
	maxX86Entries = 1 << 19
	// maxPushedWords bounds the arguments that are on the stack at one time.
	maxPushedWords = 1 << 16

	x86EndOfTable = 0xff
	x86Interior   = 1 // in the low bits of a stack offset
	x86Pinned     = 2
)

var errTooManyPushed = fmt.Errorf("more words are pushed than the limit of %d", maxPushedWords)

// x86Body is the tables of a method, with the three forms of the last one turned into the same changes.
type x86Body struct {
	noGC      []Range
	untracked []Slot
	lifetimes []lifetime
	changes   []change
}

type lifetime struct {
	Range
	slot Slot
}

// change is something that holds from a code offset on.
type change struct {
	offset   uint32
	kind     changeKind
	interior bool
	n        uint32
	live     []Slot
}

type changeKind uint8

const (
	callReturns    changeKind = iota // live has the references that survive it
	registerLive                     // n is the register
	registerDead                     // n is the register
	pushReference                    // n is the number of words that were pushed before it
	pushPlain                        // n words
	pop                              // n of the words that the table has told of
	referencesDead                   // the last n stay on the stack, for the caller to pop
)

// tableReader collects the changes of a table.
type tableReader struct {
	*cursor.Cursor
	codeLength, offset uint32
	changes            []change
}

func (t *tableReader) advance(distance uint32) {
	t.offset += cursor.AtMost(t.Cursor, distance, t.codeLength-t.offset, "the distance to an entry")
}

func (t *tableReader) add(c change) {
	c.offset = t.offset
	c.n = cursor.AtMost(t.Cursor, c.n, maxPushedWords, "the number of pushed words")
	t.changes = append(t.changes, c)
}

func (t *tableReader) u8() uint32       { return uint32(t.U8()) }
func (t *tableReader) unsigned() uint32 { return x86Unsigned(t.Cursor) }

func (t *tableReader) unknown(code uint32) { t.Fail(fmt.Errorf("unknown table entry %#x", code)) }

func (m *x86Method) readBody(c *cursor.Cursor) (*x86Body, error) {
	body := &x86Body{}
	for n := uint32(0); n < m.fields.noGCRegions && c.Err() == nil; n++ {
		start := x86Unsigned(c)
		body.noGC = append(body.noGC, Range{start, start + x86Unsigned(c)})
	}
	var offset int32
	for n := uint32(0); n < m.fields.untracked && c.Err() == nil; n++ {
		offset -= x86Signed(c)
		body.untracked = append(body.untracked, m.untrackedSlot(offset))
	}
	var start uint32
	for n := uint32(0); n < m.fields.lifetimes && c.Err() == nil; n++ {
		place := x86Unsigned(c)
		start += x86Unsigned(c)
		// Before funclets came, in version 4, the second flag marked "this".
		slot := Slot{Location: m.belowFrame(place &^ 3), Interior: place&x86Interior != 0, Pinned: place&x86Pinned != 0 && m.header.Version >= 4}
		body.lifetimes = append(body.lifetimes, lifetime{Range{start, start + x86Unsigned(c)}, slot})
	}

	t := &tableReader{Cursor: c, codeLength: m.header.CodeLength}
	readEntry := t.readESPEntry
	if m.Interruptible {
		readEntry = t.readInterruptibleEntry
	} else if m.Kind == EBPFrame {
		readEntry = t.readEBPEntry
	}
	for n := uint32(1); c.Err() == nil; n++ {
		code := t.u8()
		if code == x86EndOfTable {
			break
		}
		readEntry(code)
		cursor.AtMost(c, n, maxX86Entries, "the number of table entries")
	}
	if c.Err() != nil {
		return nil, c.Err()
	}
	body.changes = t.changes
	return body, nil
}

func (m *x86Method) untrackedSlot(place int32) Slot {
	slot := Slot{Location: m.header.local(place &^ 3), Interior: place&x86Interior != 0, Pinned: place&x86Pinned != 0, Untracked: true}
	if size := int32(m.fixedSize()); m.Kind == DoubleAlignedFrame && slot.Offset >= size {
		// An argument, counted as though no padding lay between it and the locals.
		slot.Location = Location{Base: FrameBase, Register: ebp, Offset: slot.Offset - size}
	}
	return slot
}

// callMasks has a bit for each of calleeSaved, and one for each word from esp up.
type callMasks struct{ registers, interiorRegisters, words, interiorWords uint32 }

func (masks callMasks) slots() []Slot {
	var slots []Slot
	for n, register := range calleeSaved {
		if masks.registers>>n&1 != 0 {
			slots = append(slots, registerSlot(register, masks.interiorRegisters>>n&1 != 0))
		}
	}
	for n := uint32(0); masks.words>>n != 0; n++ {
		if masks.words>>n&1 != 0 {
			slots = append(slots, argumentSlot(n*x86Word, masks.interiorWords>>n&1 != 0))
		}
	}
	return slots
}

func registerSlot(register backtrace.Register, interior bool) Slot {
	return Slot{Location: Location{Base: InRegister, Register: register}, Interior: interior}
}

func argumentSlot(offset uint32, interior bool) Slot {
	return Slot{Location: Location{Base: SPBase, Register: esp, Offset: int32(offset)}, Interior: interior}
}

// readArgumentList reads the pushed references of a call that has too many for a mask.
func (t *tableReader) readArgumentList() []Slot {
	count := cursor.AtMost(t.Cursor, t.U32(), maxPushedWords, "the number of pushed words")
	t.U32() // the size of the list
	var slots []Slot
	for n := uint32(0); n < count && t.Err() == nil; n++ {
		place := t.unsigned()
		slots = append(slots, argumentSlot(place&^3, place&x86Interior != 0))
	}
	return slots
}

// readEBPEntry reads an entry for an ebp frame that is not interruptible: a call, in one of several sizes.
func (t *tableReader) readEBPEntry(code uint32) {
	var masks callMasks
	var distance uint32
	var listed []Slot
	switch {
	case code == 0x10, code == 0x20, code == 0x40:
		return // tells the register of "this"
	case code < 0x80 && code&15 != 0:
		distance, masks.registers = code&15, code>>4
	case code >= 0x80 && code < 0xf9:
		live := t.u8()
		distance, masks.registers, masks.words = code&0x7f, live>>5, live&31
	case code == 0xf9:
		distance = t.u8()
		live, interior := t.u8(), t.u8()
		masks = callMasks{live >> 5, interior >> 5, live & 31, interior & 31}
	case code == 0xfd:
		low, middle, high := t.u8(), t.u8(), t.u8()
		distance, masks.registers, masks.words = high&31<<4|middle&15, high>>5, middle>>4<<8|low
	case code == 0xfa, code == 0xfb, code == 0xfe:
		registers := t.u8()
		distance, masks.registers, masks.interiorRegisters = t.U32(), registers&7, registers>>4
		if code == 0xfb {
			listed = t.readArgumentList()
		} else if masks.words = t.U32(); code == 0xfa {
			masks.interiorWords = t.U32()
		}
	default:
		t.unknown(code)
	}
	t.advance(distance)
	t.add(change{kind: callReturns, live: append(masks.slots(), listed...)})
}

// readESPEntry reads an entry for any other frame that is not interruptible: a push, a pop or a call.
func (t *tableReader) readESPEntry(code uint32) {
	switch {
	case code < 0x20:
		t.advance(code)
		t.add(change{kind: pushPlain, n: 1})
	case code == 0x20:
		t.add(change{kind: pushPlain, n: t.unsigned()})
	case code == 0x40:
		t.advance(t.unsigned())
	case code > 0x40 && code < 0x80:
		t.advance(code & 15)
		t.add(change{kind: pop, n: code >> 4 & 3})
	case code == 0xf0:
		interior := t.unsigned()
		t.readESPCall(t.u8(), callMasks{interiorRegisters: interior & 15, interiorWords: interior >> 4})
	case code >= 0xf4 && code < 0xf8: // tells the register of "this"
	default:
		t.readESPCall(code, callMasks{})
	}
}

func (t *tableReader) readESPCall(code uint32, masks callMasks) {
	var distance, popped uint32
	var listed []Slot
	switch {
	case code >= 0x80 && code < 0xd0:
		call := commonCalls[code-0x80]
		distance, popped, masks.registers = uint32(call.distance), uint32(call.popped), uint32(call.registers)
	case code>>4 == 0xd:
		b := t.u8()
		distance, popped, masks.registers, masks.words = commonCallDistances[b>>6], b>>3&7, code&15, b&7
	case code>>4 == 0xe:
		popped, masks.registers, masks.words = t.unsigned(), code&15, t.unsigned()
	case code == 0xf8:
		registers := t.u8()
		masks.registers, masks.interiorRegisters = registers&15, registers>>4
		distance, popped, listed = t.U32(), t.U32(), t.readArgumentList()
	default:
		t.unknown(code)
	}
	t.advance(distance)
	t.add(change{kind: pop, n: popped})
	t.add(change{kind: callReturns, live: append(masks.slots(), listed...)})
}

// readInterruptibleEntry reads an entry for a fully interruptible method: one register or argument changes.
func (t *tableReader) readInterruptibleEntry(code uint32) {
	const thisPrefix, interiorPrefix = 0xbc, 0xbf
	interior := false
	for n := 0; n < 2 && (code == thisPrefix || code == interiorPrefix); n++ {
		interior, code = interior || code == interiorPrefix, t.u8()
	}
	short := func(kind changeKind, n uint32) {
		t.advance(code & 7)
		t.add(change{kind: kind, n: n, interior: interior})
	}
	long := func(kind changeKind) { t.add(change{kind: kind, n: t.unsigned(), interior: interior}) }
	switch operand := code >> 3 & 7; {
	case code < 0x40:
		short(registerDead, operand)
	case code < 0x80:
		short(registerLive, operand)
	case code < 0xb0:
		short(pushReference, operand)
	case code < 0xb8:
		short(pushPlain, 1)
	case code == 0xb8:
		t.advance(t.unsigned())
	case code >= 0xc0 && code < 0xf0:
		short(pop, operand)
	case code >= 0xf0 && code < 0xf8:
		t.advance((code&7 + 1) * 8)
	case code == 0xf8:
		long(pushReference)
	case code == 0xf9:
		long(pushPlain)
	case code == 0xfc:
		long(pop)
	case code == 0xfd:
		long(referencesDead)
	default:
		t.unknown(code)
	}
}
