package backtrace

import (
	"fmt"
	"sort"
	"strconv"
	"strings"
)

// Address is a place in the crashed process, or a machine word that may name one.
type Address uint64

// Add returns the address n bytes further on; n may be negative.
func (a Address) Add(n int64) Address { return a + Address(n) }

// String returns the address in hex, with 0x and without padding.
func (a Address) String() string { return "0x" + strconv.FormatUint(uint64(a), 16) }

// MarshalText writes the address as String does.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads hex digits, with or without 0x.
func (a *Address) UnmarshalText(text []byte) error {
	value, err := strconv.ParseUint(strings.TrimPrefix(string(text), "0x"), 16, 64)
	if err != nil {
		return fmt.Errorf("%q is not a hexadecimal address", text)
	}
	*a = Address(value)
	return nil
}

// Offset is a distance in bytes from the start of a module or a function.
type Offset uint64

// String returns the offset in hex, with 0x and without padding.
func (o Offset) String() string { return Address(o).String() }

// MarshalText writes the offset as String does.
func (o Offset) MarshalText() ([]byte, error) { return Address(o).MarshalText() }

// UnmarshalText reads hex digits, with or without 0x.
func (o *Offset) UnmarshalText(text []byte) error { return (*Address)(o).UnmarshalText(text) }

// Range is the addresses from Start up to, and without, End.
type Range struct{ Start, End Address }

// Contains reports whether a lies in the range.
func (r Range) Contains(a Address) bool { return r.Start <= a && a < r.End }

func (r Range) bounds() Range { return r }

// Find returns the element that holds a, among some that embed a Range, ascend and do not overlap.
func Find[T interface{ bounds() Range }](list []T, a Address) (none T, found bool) {
	i := sort.Search(len(list), func(i int) bool { return list[i].bounds().End > a })
	if i == len(list) || a < list[i].bounds().Start {
		return none, false
	}
	return list[i], true
}

// PC is the place in the code where a frame stands. Arch.ReturnPC and Arch.InterruptedPC make one.
type PC struct {
	address     Address
	interrupted bool
	thumb       bool
}

// ReturnPC returns the place that a call returns to. On ARM32, bit 0 of word selects Thumb mode.
func (a Arch) ReturnPC(word Address) PC {
	if a == ARM {
		return PC{address: word &^ 1, thumb: word&1 != 0}
	}
	return PC{address: word}
}

// InterruptedPC returns the instruction that a thread with these registers was about to run.
func (a Arch) InterruptedPC(registers *Registers) (PC, bool) {
	word, known := registers.Get(a.PC())
	return a.InterruptedAt(word, registers), known
}

// InterruptedAt returns the instruction at word as one that was about to run. ARM32 code counts as Thumb,
// which is what .NET and the distributions emit, unless the registers have a CPSR that says otherwise.
func (a Arch) InterruptedAt(word Address, registers *Registers) PC {
	const cpsrThumb = 1 << 5
	pc := a.ReturnPC(word)
	pc.interrupted = true
	if a == ARM {
		cpsr, hasCPSR := registers.Get(Status)
		pc.thumb = !hasCPSR || cpsr&cpsrThumb != 0
	}
	return pc
}

// EntryPC returns the instruction that a call or a jump leads to.
func (a Arch) EntryPC(target Address, thumb bool) PC {
	return PC{address: target, interrupted: true, thumb: thumb && a == ARM}
}

// Address returns the address, without a Thumb bit.
func (pc PC) Address() Address { return pc.address }

// Interrupted reports whether the instruction at the address was stopped, rather than to be returned to.
func (pc PC) Interrupted() bool { return pc.interrupted }

// Thumb reports whether the code is in ARM32's Thumb mode.
func (pc PC) Thumb() bool { return pc.thumb }

// Lookup returns an address inside the instruction that the frame is executing. A return address can lie
// past the end of its function, line or try region, so the call before it stands in.
func (pc PC) Lookup() Address {
	if pc.interrupted {
		return pc.address
	}
	return pc.address - 1
}
