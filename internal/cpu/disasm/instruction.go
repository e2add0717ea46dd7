// Package disasm decodes the instructions of x64, x86, ARM32 and ARM64 into one form: where control goes,
// what happens to the general-purpose registers, and which memory is touched.
package disasm

import (
	"errors"
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// MaxLength is the length in bytes of the longest instruction of any architecture.
const MaxLength = 15

var (
	// ErrTruncated means that the bytes end inside the instruction.
	ErrTruncated = errors.New("the code ends inside an instruction")
	// ErrInvalid means that the bytes are not an instruction that this package knows.
	ErrInvalid = errors.New("the bytes are not a known instruction")
)

// Flow says where control goes after an instruction.
type Flow uint8

// The kinds of flow. A branch is a jump with a Condition.
const (
	Continues Flow = iota
	Calls
	Jumps
	Returns
	// Traps is the flow of an instruction that is meant to fault: int3, ud2, hlt, udf, brk.
	Traps
)

// Condition says when an instruction takes effect. ARM32's condition code n is n+1.
type Condition uint8

const (
	// Always is the condition of most instructions.
	Always Condition = 0
	// Sometimes is any condition that is not one of ARM32's codes.
	Sometimes Condition = 0xff
)

// Opposite returns the condition that holds when ARM32's condition c does not.
func (c Condition) Opposite() Condition { return ((c - 1) ^ 1) + 1 }

// Holds reports whether the flags in an ARM32 status register meet the condition, or may.
func (c Condition) Holds(cpsr backtrace.Address) bool {
	if c == Always || c == Sometimes {
		return true
	}
	n, z, carry, v := cpsr>>31&1 != 0, cpsr>>30&1 != 0, cpsr>>29&1 != 0, cpsr>>28&1 != 0
	return [...]bool{z, carry, n, v, carry && !z, n == v, n == v && !z}[(c-1)/2] == (c&1 != 0)
}

// Instruction is one decoded instruction.
type Instruction struct {
	Address backtrace.Address
	// Target is where a Direct call or jump leads. An indirect one has an Effect that sets the PC register.
	Target backtrace.Address
	// Clobbers are the registers that get values which the Effects do not describe.
	Clobbers RegisterSet
	Length   int
	Flow     Flow
	// Condition governs the whole instruction. See IT for Thumb code.
	Condition Condition
	// IT is the state that a Thumb IT instruction sets up for those that follow it.
	IT     ITState
	Direct bool
	// Thumb and TargetThumb tell the modes of the instruction and of a Direct target.
	Thumb, TargetThumb bool
	// Padding is set on an instruction that does nothing, as assemblers put between functions.
	Padding bool
	// SystemCall is set on an instruction that enters the kernel.
	SystemCall bool
	// TableEntry is the size of an entry in the table of branch offsets that follows tbb or tbh, or 0.
	TableEntry uint8

	arch        backtrace.Arch
	code        [MaxLength]byte
	effectCount uint8
	accessCount uint8
	effects     [4]Effect
	accesses    [2]Access
}

// At decodes the instruction at pc.
func At(arch backtrace.Arch, m backtrace.Memory, pc backtrace.PC) (Instruction, error) {
	var code [MaxLength]byte
	n := m.Read(pc.Address(), code[:longest(arch)])
	in, err := Decode(arch, code[:n], pc)
	if errors.Is(err, ErrTruncated) {
		err = memory.AbsentError{Address: pc.Address().Add(int64(n))}
	}
	return in, err
}

// Decode decodes the instruction at the start of code, which stands at pc.
func Decode(arch backtrace.Arch, code []byte, pc backtrace.PC) (Instruction, error) {
	var in Instruction
	err := in.Decode(arch, code, pc.Address(), pc.Thumb())
	return in, err
}

// Decode overwrites in with the instruction at the start of code. It spares a loop the copying.
func (in *Instruction) Decode(arch backtrace.Arch, code []byte, at backtrace.Address, thumb bool) error {
	*in = Instruction{arch: arch, Address: at, Thumb: thumb && arch == backtrace.ARM}
	copy(in.code[:], code)
	var err error
	switch {
	case arch == backtrace.X64 || arch == backtrace.X86:
		err = in.decodeX86()
	case arch == backtrace.ARM64:
		err = in.decodeARM64()
	case in.Thumb:
		in.decodeThumb()
	case arch == backtrace.ARM:
		in.decodeARM()
	default:
		return fmt.Errorf("cannot decode the instructions of architecture %q", arch)
	}
	if in.Length > len(code) || err != nil && len(code) < longest(arch) {
		return ErrTruncated
	}
	in.Target = memory.Wrap(in.arch, in.Target)
	return err
}

func longest(arch backtrace.Arch) int {
	if arch == backtrace.ARM || arch == backtrace.ARM64 {
		return 4
	}
	return MaxLength
}

// End returns the address after the instruction.
func (in *Instruction) End() backtrace.Address { return in.Address.Add(int64(in.Length)) }

// Effects returns what the instruction does to registers and memory, in order; Clobbers applies after
// them. A call's pushing or linking of its return address is left out, as the callee undoes it.
func (in *Instruction) Effects() []Effect { return in.effects[:in.effectCount] }

// Accesses returns the memory operands: the written-out ones first, then the stack's.
func (in *Instruction) Accesses() []Access { return in.accesses[:in.accessCount] }

func (in *Instruction) branch(flow Flow, target backtrace.Address) {
	in.Flow, in.Direct, in.Target, in.TargetThumb = flow, true, target, in.Thumb
}

// ITState is the state of a Thumb IT block, as the processor keeps it. Zero is outside any block.
type ITState uint8

// ITStateOf returns the state that an ARM32 status register holds.
func ITStateOf(cpsr backtrace.Address) ITState { return ITState(cpsr>>8&0xfc | cpsr>>25&3) }

// Condition returns the condition of the next instruction.
func (s ITState) Condition() Condition {
	if s&15 == 0 {
		return Always
	}
	return armCondition(uint32(s >> 4))
}

// Advance returns the state after one instruction.
func (s ITState) Advance() ITState {
	if s&7 == 0 {
		return 0
	}
	return s&0xe0 | s<<1&0x1f
}

func armCondition(code uint32) Condition {
	if code >= 14 {
		return Always
	}
	return Condition(code + 1)
}

// field returns width bits of word, from bit low up.
func field(word uint32, low, width uint) uint32 { return word >> low & (1<<width - 1) }

func flag(word uint32, bit uint) bool { return word>>bit&1 != 0 }

// signed returns the low width bits of value as a two's-complement number.
func signed(value uint32, width uint) int64 { return int64(int32(value<<(32-width)) >> (32 - width)) }
