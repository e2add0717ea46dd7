package unwindinfo

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// maxEpilogBytes covers two adjustments of rsp, a pop of every register and a jump.
const maxEpilogBytes = 64

// finishEpilog runs the rest of an epilog up to its return, and reports whether pc is in one.
//
// The grammar is wider than Windows allows, because an OSR method may release its own frame and then that of
// the method it replaced. That is safe: whatever straight line leads to a return does what it says.
func (i *Info) finishEpilog(f *frame, start, pc backtrace.Address, sameMethod func(backtrace.Address) bool) bool {
	left := min(start.Add(int64(i.Length))-pc, maxEpilogBytes)
	code := make([]byte, left)
	code = code[:f.memory.Read(pc, code)]
	c := cursor.Over(code)
	var actions []action
	for {
		instruction := readEpilogInstruction(c)
		if c.Err() != nil {
			if len(code) < int(left) {
				f.fail(memory.AbsentError{Address: pc.Add(int64(len(code)))})
			}
			return false
		}
		leaves := false
		switch instruction.flow {
		case continues:
			actions = append(actions, instruction.actions...)
			continue
		case exits:
			leaves = true
		case jumpsIndirectly:
			// Alone it is a switch.
			leaves = len(actions) > 0
		case jumps:
			leaves = i.isTailCall(start, pc.Add(c.Offset()+instruction.displacement), sameMethod)
		case other:
		}
		if leaves {
			for _, a := range actions {
				f.apply(a)
			}
		}
		return leaves
	}
}

func (i *Info) isTailCall(start, target backtrace.Address, sameMethod func(backtrace.Address) bool) bool {
	if target-start < backtrace.Address(i.Length) {
		return target == start && !i.Fragment
	}
	if i.Chained != nil {
		// The entry that a fragment is chained to is the same function.
		inParent := target - start + backtrace.Address(i.begin) - backtrace.Address(i.Chained.Begin)
		if inParent < backtrace.Address(i.parent.Length) {
			return inParent == 0 && !i.parent.Fragment
		}
	}
	return sameMethod == nil || !sameMethod(target)
}

type flow uint8

const (
	other flow = iota // no part of an epilog
	continues
	exits // a return, or a jump in a form that is kept for tail calls
	jumps
	jumpsIndirectly
)

type epilogInstruction struct {
	flow         flow
	actions      []action
	displacement int64
}

// Bits of a REX prefix.
const (
	rexB    = 1
	rexR    = 4
	rexWide = 8
)

func readEpilogInstruction(c *cursor.Cursor) epilogInstruction {
	opcode, rex := c.U8(), uint8(0)
	if opcode == 0xf2 || opcode == 0xf3 { // bnd, rep
		opcode = c.U8()
	}
	if opcode&0xf0 == 0x40 {
		rex, opcode = opcode, c.U8()
	}
	switch {
	case opcode&0xf8 == 0x58: // pop
		if register := abi.X64Registers[opcode&7|rex&rexB<<3]; register != backtrace.X64.SP() {
			return epilogInstruction{flow: continues, actions: []action{loading(register, 0), releasing(x64WordSize)}}
		}
	case opcode == 0xc3, opcode == 0xc2: // ret
		return epilogInstruction{flow: exits}
	case opcode == 0xeb, opcode == 0xe9:
		return epilogInstruction{flow: jumps, displacement: immediate(c, opcode == 0xeb)}
	case opcode == 0xff:
		const jumpMask, jump, jumpThroughRIP = 0x38, 0x20, 0x25
		if modRM := c.U8(); modRM == jumpThroughRIP || modRM&jumpMask == jump && rex&rexWide != 0 {
			return epilogInstruction{flow: exits}
		} else if modRM&jumpMask == jump {
			return epilogInstruction{flow: jumpsIndirectly}
		}
	case opcode == 0xc5:
		if c.U16() == 0x77f8 { // vzeroupper
			return epilogInstruction{flow: continues}
		}
	case rex&(rexWide|rexR) == rexWide:
		if a, ok := readStackAdjustment(c, opcode, rex); ok {
			return epilogInstruction{flow: continues, actions: []action{a}}
		}
	}
	return epilogInstruction{}
}

// readStackAdjustment reads the rest of "add rsp, n", "lea rsp, [register+n]" or "mov rsp, register".
func readStackAdjustment(c *cursor.Cursor, opcode, rex uint8) (action, bool) {
	const add32, add8, mov, lea, rsp, direct, noIndex = 0x81, 0x83, 0x8b, 0x8d, 4, 3, 0x24
	modRM := c.U8()
	mode, reg, rm := modRM>>6, modRM>>3&7, modRM&7
	base := abi.X64Registers[rm|rex&rexB<<3]
	switch {
	case (opcode == add8 || opcode == add32) && mode == direct && reg == 0 && base == backtrace.X64.SP():
		return action{kind: release, amount: immediate(c, opcode == add8)}, true
	case opcode == mov && mode == direct && reg == rsp:
		return rebasing(base, 0), true
	case opcode == lea && (mode == 1 || mode == 2) && reg == rsp && (rm != rsp || c.U8() == noIndex):
		return rebasing(base, -immediate(c, mode == 1)), true
	}
	return action{}, false
}

func immediate(c *cursor.Cursor, short bool) int64 {
	if short {
		return int64(int8(c.U8()))
	}
	return int64(int32(c.U32()))
}
