package gcinfo

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
)

// encoding holds what differs by architecture in the bit stream.
type encoding struct {
	// Lengths and offsets are stored without their low bits.
	codeShift, stackShift uint
	returnKindBits        uint
	// registers maps the format's numbers to DWARF's. It is nil where they are the same.
	registers    []backtrace.Register
	lastRegister uint32
	// frameRegister undoes a mapping that gives the usual frame register the number 0.
	frameRegister func(uint32) uint32

	// The rest are the group sizes of variable-length numbers.
	codeLength, specialSlot, stackBase, editAndContinue, editAndContinueFrame uint
	safepointCount, rangeCount, rangeGap                                      uint
	registerCount, stackSlotCount, untrackedCount, register, registerDelta    uint
}

// The group sizes that all architectures share.
const (
	prologGroup      = 5
	epilogGroup      = 3
	scratchAreaGroup = 3
	rangeLengthGroup = 6
	stackSlotGroup   = 6
	stackDeltaGroup  = 4
	pointerSizeGroup = 3
	shortRunGroup    = 2
	longRunGroup     = 4
)

var encodings = map[backtrace.Arch]*encoding{
	backtrace.X64: {
		codeShift: 0, stackShift: 3, returnKindBits: 4,
		registers:    abi.X64Registers[:],
		lastRegister: 15, frameRegister: func(n uint32) uint32 { return n ^ 5 },
		codeLength: 8, specialSlot: 6, stackBase: 3, editAndContinue: 4,
		safepointCount: 2, rangeCount: 1, rangeGap: 6,
		registerCount: 2, stackSlotCount: 2, untrackedCount: 1, register: 3, registerDelta: 2,
	},
	backtrace.ARM: {
		codeShift: 1, stackShift: 2, returnKindBits: 2,
		lastRegister: 14, frameRegister: func(n uint32) uint32 { return (n ^ 7) + 4 },
		codeLength: 7, specialSlot: 5, stackBase: 1, editAndContinue: 3,
		safepointCount: 3, rangeCount: 2, rangeGap: 4,
		registerCount: 2, stackSlotCount: 3, untrackedCount: 3, register: 2, registerDelta: 1,
	},
	backtrace.ARM64: {
		codeShift: 2, stackShift: 3, returnKindBits: 4,
		lastRegister: 31, frameRegister: func(n uint32) uint32 { return n ^ 29 },
		codeLength: 8, specialSlot: 6, stackBase: 2, editAndContinue: 4, editAndContinueFrame: 4,
		safepointCount: 3, rangeCount: 1, rangeGap: 6,
		registerCount: 3, stackSlotCount: 2, untrackedCount: 1, register: 3, registerDelta: 2,
	},
}

// preservedRegisters has, as a bit for each DWARF number, the registers that keep a reference across a call on Linux.
var preservedRegisters = map[backtrace.Arch]uint64{
	backtrace.X64:   1<<3 | 1<<6 | 0xf<<12, // rbx, rbp, r12 to r15
	backtrace.X86:   1<<3 | 7<<5,           // ebx, ebp, esi, edi
	backtrace.ARM:   0xff << 4,             // r4 to r11
	backtrace.ARM64: 0x7ff << 18,           // x18 to x28
}
