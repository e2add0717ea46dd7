package statement

import (
	"math"

	"github.com/stackstitch/stackstitch/internal/dotnet/il"
)

// Around follows the statement that holds an IL offset. starts are the offsets, in any order, at which the JIT says
// that the evaluation stack is empty.
//
// That is also so in the arms of a conditional expression, and the code after them is counted with one of the arms.
// So the statement is widened until it has one way in, and nothing is on the stack at its ways out.
func Around(f *Frame, offset uint32, starts []uint32) *Reading {
	const maxWidenings = 16
	start, end := startAt(starts, offset), endAfter(starts, offset)
	for range maxWidenings {
		if from, isEntered := entryInto(f.Method, start, end); isEntered {
			start = startAt(starts, from)
			continue
		}
		reading := Follow(f, start, end)
		if reading.continuesAt == 0 {
			return reading
		}
		end = endAfter(starts, reading.continuesAt)
	}
	return &Reading{Opaque: true}
}

func startAt(starts []uint32, offset uint32) (start uint32) {
	for _, s := range starts {
		if s <= offset {
			start = max(start, s)
		}
	}
	return start
}

func endAfter(starts []uint32, offset uint32) uint32 {
	end := uint32(math.MaxUint32)
	for _, s := range starts {
		if s > offset {
			end = min(end, s)
		}
	}
	return end
}

// entryInto returns the first branch that leads from before some IL to the middle of it.
func entryInto(m il.Method, start, end uint32) (from uint32, isEntered bool) {
	for i, in := range m.Body {
		if in.Offset >= start {
			break
		}
		if in.Opcode >= il.BrS && in.Opcode <= il.BltUn && targetOf(m, i) > start && targetOf(m, i) < end {
			return in.Offset, true
		}
	}
	return 0, false
}

func targetOf(m il.Method, branch int) uint32 {
	return uint32(int64(m.End(branch)) + m.Operand(branch))
}
