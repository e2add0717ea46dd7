package backtrace

import (
	"iter"
	"math/bits"
)

// Register is a general-purpose register, by its DWARF number. The program counter has the number after
// the last of them.
type Register uint8

const (
	// Status is the flags register: eflags or cpsr.
	Status Register = 33
	// NoRegister stands for a register that an architecture lacks. It never has a value.
	NoRegister Register = 255
)

// Registers holds the registers whose values are known. The zero value knows none, and copies are independent.
type Registers struct {
	known  uint64
	values [Status + 1]Address
}

// Get returns the value of r, and whether it is known.
func (rs *Registers) Get(r Register) (Address, bool) {
	if rs.known&(1<<r) == 0 {
		return 0, false
	}
	return rs.values[r], true
}

// Set records the value of r. Registers beyond the general-purpose ones are ignored.
func (rs *Registers) Set(r Register, value Address) {
	if r <= Status {
		rs.known |= 1 << r
		rs.values[r] = value
	}
}

// Forget makes r unknown.
func (rs *Registers) Forget(r Register) {
	if r <= Status {
		rs.known &^= 1 << r
		rs.values[r] = 0
	}
}

// All yields the known registers, lowest number first.
func (rs *Registers) All() iter.Seq2[Register, Address] {
	return func(yield func(Register, Address) bool) {
		for known := rs.known; known != 0; known &= known - 1 {
			if r := Register(bits.TrailingZeros64(known)); !yield(r, rs.values[r]) {
				return
			}
		}
	}
}
