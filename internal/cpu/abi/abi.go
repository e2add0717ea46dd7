// Package abi holds each architecture's calling rules and the layout of its signal frames.
package abi

import (
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
)

// ABI is the rules of one architecture.
type ABI struct {
	Arch backtrace.Arch
	// CalleeSaved are the registers, other than SP, that a call leaves as they were.
	CalleeSaved []backtrace.Register
	// FramePointers are the registers that may head a chain of (caller's frame pointer, return address) pairs.
	FramePointers []backtrace.Register
	// TransitionBlockSize is the size of what the runtime's stubs push. Its end is the caller's SP.
	TransitionBlockSize int64

	// contextRegisters is where a ucontext_t has its registers, and savedOrder is which they are.
	contextRegisters int64
	savedOrder       []backtrace.Register
	// signature is a field of every ucontext_t that the kernel writes, and of little else.
	signature     field
	sigreturns    []sigreturn
	faultWrappers []faultWrapper
	// exits are the ways to load the number of the exit system call and make it.
	exits []string
}

// field is the value that the masked bits of a 32-bit word at an offset have.
type field struct {
	offset      int64
	mask, value uint64
}

// skipped stands for a word of a saved context that is no general-purpose register.
const skipped = backtrace.NoRegister

// Of returns the rules of arch, or nil if it cannot be unwound.
func Of(arch backtrace.Arch) *ABI {
	switch arch {
	case backtrace.X64:
		return &x64
	case backtrace.X86:
		return &x86
	case backtrace.ARM:
		return &arm
	case backtrace.ARM64:
		return &arm64
	default:
		return nil
	}
}

// ForgetVolatile drops the registers that mean nothing in a frame that is making a call.
func (a *ABI) ForgetVolatile(registers *backtrace.Registers) {
	sp, pc := a.Arch.SP(), a.Arch.PC()
	for r := range registers.All() {
		if r != sp && r != pc && !slices.Contains(a.CalleeSaved, r) {
			registers.Forget(r)
		}
	}
}

// SetNamed records the values that arch has registers for. Where a tool gives a register under two names, the usual one counts.
func SetNamed(registers *backtrace.Registers, arch backtrace.Arch, values map[string]backtrace.Address) {
	for name, value := range values {
		r, ok := arch.RegisterNamed(name)
		if _, repeated := values[arch.RegisterName(r)]; ok && (!repeated || name == arch.RegisterName(r)) {
			registers.Set(r, value)
		}
	}
}

func span(first, last backtrace.Register, more ...backtrace.Register) []backtrace.Register {
	var registers []backtrace.Register
	for r := first; r <= last; r++ {
		registers = append(registers, r)
	}
	return slices.Concat(registers, more)
}

// X64Registers gives the DWARF number of each register, by its number in instructions. On other processors the two are the same.
var X64Registers = [16]backtrace.Register{0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15}
