package gcinfo

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
)

// Base says what a Location is measured from.
type Base uint8

// The bases. The stack bases are in the order of their encoding.
const (
	CallerSPBase Base = iota
	SPBase
	FrameBase
	// InRegister is no base: the register itself holds the value.
	InRegister
	// PushBase is, on x86, where SP stood before a call's arguments were pushed, in a frame where no register
	// tells that. Live leaves such slots out.
	PushBase
)

// Location is a register, or a word of the stack.
type Location struct {
	Base Base
	// Register is the DWARF number of the register that holds the value or the base. It is NoRegister for
	// CallerSPBase and PushBase.
	Register backtrace.Register
	// Offset is the distance in bytes from the base.
	Offset int32
}

// Name spells the location as "rbx", "rbp-0x18" or "caller.sp+0x8".
func (l Location) Name(arch backtrace.Arch) string {
	switch l.Base {
	case InRegister:
		return arch.RegisterName(l.Register)
	case CallerSPBase:
		return fmt.Sprintf("caller.sp%+#x", l.Offset)
	case PushBase:
		return fmt.Sprintf("pushed%+#x", l.Offset)
	default:
		return fmt.Sprintf("%s%+#x", arch.RegisterName(l.Register), l.Offset)
	}
}

// Slot is a place that holds a reference for some or all of the method.
type Slot struct {
	Location
	// Interior says that it may point into an object, or outside the heap.
	Interior bool
	Pinned   bool
	// Untracked says that it is live throughout the method's body.
	Untracked bool
}

// Frame says how an activation of the method stands.
type Frame struct {
	// Offset is that of the return address, or of the instruction that was interrupted.
	Offset uint32
	// Interrupted says that a signal or a fault stopped the frame, and not a call of its own.
	Interrupted bool
	// Aborted says that the frame threw or faulted, and will not resume at Offset. Only an interruptible
	// range, as every method with a handler has, then keeps anything alive.
	Aborted bool
	// Filter says that the frame is a filter funclet, which leaves the untracked slots to its parent.
	Filter bool
	// FuncletParent says that a catch or finally funclet of this activation is running, further in.
	FuncletParent bool
}

// Live returns the slots that the runtime reports to the collector for a frame, in the order of the slot
// table. A slot may hold null.
//
// The error is ErrNoLiveness where the method records nothing. The untracked slots may come with it, as the
// runtime's debugging interface lists them; they hold references only if the offset is in no prolog or epilog.
func (i *Info) Live(frame Frame) ([]Slot, error) {
	if frame.FuncletParent && i.ReportsOnlyLeaf {
		return nil, nil
	}
	live, err := i.tables.live(frame)
	if frame.Aborted && errors.Is(err, ErrNoLiveness) {
		return nil, nil
	} else if err != nil && !errors.Is(err, ErrNoLiveness) {
		return nil, damaged(err)
	}
	return slices.DeleteFunc(live, func(s Slot) bool {
		if s.Untracked {
			return frame.Filter || frame.FuncletParent
		}
		return s.Base == PushBase || (!frame.Interrupted || frame.Aborted) && i.isScratch(s)
	}), err
}

// isScratch reports whether a callee is free to overwrite the slot.
func (i *Info) isScratch(s Slot) bool {
	switch s.Base {
	case InRegister:
		return preservedRegisters[i.Arch]&(1<<s.Register) == 0
	case SPBase:
		return int64(s.Offset) < int64(i.ScratchArea)
	default:
		return false
	}
}
