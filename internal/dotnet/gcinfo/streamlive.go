package gcinfo

import (
	"errors"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

// The interruptible ranges are laid end to end and cut into chunks of this many stored code offsets.
const (
	chunkBits   = 6
	chunkLength = 1 << chunkBits
)

type slotTable struct {
	all, tracked []Slot
	end          int64
}

func (s *stream) slots() ([]Slot, error) {
	table, err := s.slotTable()
	return table.all, err
}

func (s *stream) readSlots() (slotTable, error) {
	ranges, err := s.rangeTable()
	if err != nil {
		return slotTable{}, err
	}
	b := s.reader(ranges.end)
	count := func(group uint) uint32 {
		return cursor.AtMost(b.Cursor, b.unsigned(group), maxSlots, "the number of slots")
	}
	var registers, stack, untracked uint32
	if b.flag() {
		registers = count(s.registerCount)
	}
	if b.flag() {
		stack, untracked = count(s.stackSlotCount), count(s.untrackedCount)
	}
	slots := s.appendRegisters(nil, b, registers)
	slots = s.appendStackSlots(slots, b, stack, false)
	slots = s.appendStackSlots(slots, b, untracked, true)
	if b.Err() != nil {
		return slotTable{}, b.Err()
	}
	return slotTable{all: slots, tracked: slots[:registers+stack], end: b.at}, nil
}

// In each part of the table the slots with flags come first and are spelled out, as is the first plain one.
// The others are differences.

func (s *stream) appendRegisters(slots []Slot, b *bitReader, count uint32) []Slot {
	var slot Slot
	var number uint32
	for n := uint32(0); n < count && b.Err() == nil; n++ {
		if n == 0 || slot.Interior || slot.Pinned {
			number = b.unsigned(s.register)
			slot.Interior, slot.Pinned = b.flag(), b.flag()
		} else {
			number += b.unsigned(s.registerDelta) + 1
		}
		slot.Location = Location{Base: InRegister, Register: s.dwarf(b, number)}
		slots = append(slots, slot)
	}
	return slots
}

func (s *stream) appendStackSlots(slots []Slot, b *bitReader, count uint32, untracked bool) []Slot {
	bases := [4]backtrace.Register{backtrace.NoRegister, s.header.Arch.SP(), s.header.FrameRegister, backtrace.NoRegister}
	slot := Slot{Untracked: untracked}
	for n := uint32(0); n < count && b.Err() == nil; n++ {
		slot.Base = Base(b.bits(2))
		slot.Register = bases[slot.Base]
		if slot.Base != CallerSPBase && slot.Register == backtrace.NoRegister {
			b.Fail(errors.New("a stack slot has a base that the method lacks"))
		}
		if n == 0 || slot.Interior || slot.Pinned {
			slot.Offset = b.signed(stackSlotGroup) << s.stackShift
			slot.Interior, slot.Pinned = b.flag(), b.flag()
		} else {
			slot.Offset += int32(b.unsigned(stackDeltaGroup)) << s.stackShift
		}
		slots = append(slots, slot)
	}
	return slots
}

// readBitmap returns those of slots whose bit is set.
func readBitmap(b *bitReader, slots []Slot) []Slot {
	var chosen []Slot
	for _, slot := range slots {
		if b.flag() {
			chosen = append(chosen, slot)
		}
	}
	return chosen
}

// readSet returns a subset of slots that is stored as a bitmap, or as runs that are out and in by turns.
func readSet(b *bitReader, slots []Slot) []Slot {
	if !b.flag() {
		return readBitmap(b, slots)
	}
	outGroup, inGroup := uint(longRunGroup), uint(shortRunGroup)
	if b.flag() {
		outGroup, inGroup = inGroup, outGroup
	}
	take := func(length uint64) []Slot {
		if length > uint64(len(slots)) {
			b.Fail(errors.New("a run of live slots passes the end of the slot table"))
			length = uint64(len(slots))
		}
		run := slots[:length]
		slots = slots[length:]
		return run
	}
	var chosen []Slot
	take(uint64(b.unsigned(outGroup))) // only the first run can be empty
	for len(slots) > 0 && b.Err() == nil {
		chosen = append(chosen, take(uint64(b.unsigned(inGroup))+1)...)
		if len(slots) > 0 {
			take(uint64(b.unsigned(outGroup)) + 1)
		}
	}
	return chosen
}

func readPointerWidth(b *bitReader, bias uint32) uint {
	return uint(cursor.AtMost(b.Cursor, b.unsigned(pointerSizeGroup), 32-bias, "the width of a pointer") + bias)
}

func (s *stream) live(frame Frame) ([]Slot, error) {
	var live []Slot
	err := ErrNoLiveness
	// From version 3 on a safepoint also describes the return registers, so a thread can be stopped on it.
	if !frame.Aborted && (!frame.Interrupted || s.header.Version >= 3) {
		live, err = s.trackedAtSafepoint(frame.Offset)
	}
	if errors.Is(err, ErrNoLiveness) {
		offset := frame.Offset
		if !frame.Interrupted {
			offset -= s.safepointBias // before version 4 a call is described inside the instruction
		}
		live, err = s.trackedInRange(offset)
	}
	// The runtime falls back on the untracked slots in a method that has no ranges.
	unrecorded := errors.Is(err, ErrNoLiveness) && s.numRanges == 0 && !frame.Aborted
	if err != nil && !unrecorded {
		return nil, err
	}
	table, tableErr := s.slotTable()
	if tableErr != nil {
		return nil, tableErr
	}
	if unrecorded && !frame.Interrupted {
		if omitted, _ := s.mayOmitCallAt(frame.Offset); omitted {
			err = nil
		}
	}
	return append(live, table.all[len(table.tracked):]...), err
}

func (s *stream) trackedAt(offset uint32) ([]Slot, error) {
	live, err := s.trackedAtSafepoint(offset)
	if errors.Is(err, ErrNoLiveness) {
		return s.trackedInRange(offset)
	}
	return live, err
}

func (s *stream) cost() int {
	ranges, _ := s.ranges()
	slots, _ := s.slots()
	return len(ranges) + len(slots) + int(s.header.CodeLength/chunkLength)
}

func (s *stream) trackedAtSafepoint(offset uint32) ([]Slot, error) {
	b := s.reader(0)
	index, found := s.findSafepoint(b, offset)
	if b.Err() != nil {
		return nil, b.Err()
	} else if !found {
		return nil, ErrNoLiveness
	}
	table, err := s.slotTable()
	if len(table.tracked) == 0 {
		return nil, err
	}
	b.at = table.end
	var live []Slot
	if shared := b.flag(); shared {
		// Each safepoint points at one of the distinct sets.
		width := readPointerWidth(b, 1)
		sets := byteAfter(b.at + int64(s.numSafepoints)*int64(width))
		b.at += int64(index) * int64(width)
		b.at = sets + int64(b.bits(width))
		live = readSet(b, table.tracked)
	} else {
		b.at += int64(index) * int64(len(table.tracked))
		live = readBitmap(b, table.tracked)
	}
	return live, b.Err()
}

func (s *stream) trackedInRange(offset uint32) ([]Slot, error) {
	ranges, err := s.ranges()
	if err != nil {
		return nil, err
	}
	index, found := findRange(ranges, offset)
	if !found {
		return nil, ErrNoLiveness
	}
	table, err := s.slotTable()
	if len(table.tracked) == 0 {
		return nil, err
	}
	var position, total int64
	for n, r := range ranges {
		if n == index {
			position = total + int64(offset-r.Start)>>s.offsetShift
		}
		total += int64(r.End-r.Start) >> s.offsetShift
	}

	b := s.reader(table.end)
	if s.numSafepoints > 0 {
		if shared := b.flag(); shared {
			return nil, errors.New("a method with interruptible ranges shares the live sets of its safepoints")
		}
		b.at += int64(s.numSafepoints) * int64(len(table.tracked))
	}
	width := readPointerWidth(b, 0)
	pointers := b.at
	chunks := byteAfter(pointers + (total+chunkLength-1)/chunkLength*int64(width))
	// A chunk in which nothing changes is not stored: the end of an earlier one tells its state.
	for chunk := position / chunkLength; chunk >= 0 && width > 0 && b.Err() == nil; chunk-- {
		b.at = pointers + chunk*int64(width)
		if pointer := b.bits(width); pointer != 0 {
			b.at = chunks + int64(pointer) - 1
			live := readChunk(b, table.tracked, position-chunk*chunkLength)
			return live, b.Err()
		}
	}
	return nil, b.Err()
}

// readChunk returns the slots that are live at a position from the chunk's start. A chunk has the slots that
// are ever live in it, the state of each at its end, and then the positions at which each changes.
func readChunk(b *bitReader, slots []Slot, position int64) []Slot {
	candidates := readSet(b, slots)
	states := make([]bool, len(candidates))
	for n := range states {
		states[n] = b.flag()
	}
	live := candidates[:0]
	for n, slot := range candidates {
		for changes := 0; b.flag(); changes++ {
			if changes > 2*chunkLength {
				b.Fail(errors.New("a slot changes more often than its chunk has offsets"))
			}
			if int64(b.bits(chunkBits)) > position {
				states[n] = !states[n]
			}
		}
		if states[n] {
			live = append(live, slot)
		}
	}
	return live
}
