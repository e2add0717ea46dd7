// Package gcinfo decodes a managed method's GC info: where the method can be stopped, and which registers
// and stack slots hold references there. x64, ARM32 and ARM64 share one bit stream. x86 has a byte format of
// its own, which also serves as its unwind info.
//
// Code offsets count from the start of the method's main function, through its funclets and its cold part.
package gcinfo

import (
	"errors"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
)

const (
	oldestVersion = 2
	newestVersion = 5
	// newestOnX86 is lower, since version 5 changes only that processor's format.
	newestOnX86 = 4

	maxCodeLength = 1 << 28
	maxSafepoints = 1 << 20
	maxRanges     = 1 << 18
	maxSlots      = 1 << 17
)

// ErrNoLiveness says that the method records nothing about an offset: it is neither a safepoint nor
// interruptible. It is no sign of damage.
var ErrNoLiveness = errors.New("the method records no references at this offset")

// VersionOfR2R returns the version of the GC info in a ReadyToRun image.
func VersionOfR2R(major, minor int) int {
	switch {
	case major >= 21:
		return 5
	case major >= 11:
		return 4
	case major == 10, major == 9 && minor >= 2:
		return 3
	case major >= 2:
		return 2
	default:
		return 1
	}
}

// VersionOfRuntime returns the version of the GC info that a runtime's JIT, or its NativeAOT compiler, writes.
func VersionOfRuntime(major int) int {
	switch {
	case major >= 11:
		return 5
	case major == 10:
		return 4
	case major == 9:
		return 3
	default:
		return 2
	}
}

// Info is the GC info of one method. Only the header is decoded at first; each question reads what it needs.
// An Info is safe for concurrent use, and the caller must not change it or the slices that it returns.
type Info struct {
	Header
	tables tables
}

// tables is what follows the header, in either format.
type tables interface {
	safepoints() ([]uint32, error)
	isSafepoint(offset uint32) (bool, error)
	mayOmitCallAt(offset uint32) (bool, error)
	ranges() ([]Range, error)
	slots() ([]Slot, error)
	// trackedAt returns what is recorded for a safepoint or an interruptible offset, and cost about how
	// many entries it reads for that.
	trackedAt(offset uint32) ([]Slot, error)
	cost() int
	// live returns a new slice, with the untracked and the scratch slots in it.
	live(frame Frame) ([]Slot, error)
}

// Decode reads the header of the GC info at an offset of r, which it keeps.
func Decode(arch backtrace.Arch, version int, r io.ReaderAt, offset int64) (*Info, error) {
	if version < oldestVersion || version > newestVersion || arch == backtrace.X86 && version > newestOnX86 {
		return nil, formats.Unknown("GC info", version)
	}
	info := &Info{Header: Header{Arch: arch, Version: version, FrameRegister: backtrace.NoRegister}}
	var err error
	if encoding := encodings[arch]; encoding != nil {
		info.tables, err = decodeStream(&info.Header, encoding, r, offset)
	} else if arch == backtrace.X86 {
		info.tables, err = decodeX86(&info.Header, r, offset)
	} else {
		return nil, fmt.Errorf("GC info for the architecture %q is not supported", arch)
	}
	if err != nil {
		return nil, damaged(err)
	}
	return info, nil
}

// damaged names the source of an error, and lets nil and ErrNoLiveness through.
func damaged(err error) error {
	if err == nil || errors.Is(err, ErrNoLiveness) {
		return err
	}
	return fmt.Errorf("GC info: %w", err)
}

// Safepoints returns the offsets that calls return to, in ascending order. Calls inside an interruptible
// range are not listed, nor are some others: see MayReturnTo.
func (i *Info) Safepoints() ([]uint32, error) {
	offsets, err := i.tables.safepoints()
	return offsets, damaged(err)
}

// Ranges returns the stretches of code that can be stopped at any instruction, in ascending order.
func (i *Info) Ranges() ([]Range, error) {
	ranges, err := i.tables.ranges()
	return ranges, damaged(err)
}

// Slots returns the slot table: registers, then tracked stack slots, then untracked ones.
func (i *Info) Slots() ([]Slot, error) {
	slots, err := i.tables.slots()
	return slots, damaged(err)
}

// MayReturnTo reports whether a call may return to the offset: it is a safepoint, or interruptible, or the
// method is of a kind that leaves out the calls with nothing to report, as unoptimised code and x86 do.
//
// False says nothing against a frame whose callee is one of its own finally funclets, or a helper that never
// lets the collector run: a write barrier, the stack probe, or ARM32's 64-bit shifts.
func (i *Info) MayReturnTo(offset uint32) (bool, error) {
	if offset == 0 || offset > i.CodeLength {
		return false, nil
	}
	if recorded, err := i.RecordsReturnTo(offset); recorded || err != nil {
		return recorded, err
	}
	may, err := i.tables.mayOmitCallAt(offset)
	return may, damaged(err)
}

// RecordsReturnTo reports whether a return offset is a safepoint or interruptible. Unlike MayReturnTo, that
// is evidence for a frame that was guessed.
func (i *Info) RecordsReturnTo(offset uint32) (bool, error) {
	if found, err := i.tables.isSafepoint(offset); found || err != nil {
		return found, damaged(err)
	}
	ranges, err := i.Ranges()
	return covers(ranges, offset-1) || covers(ranges, offset), err
}
