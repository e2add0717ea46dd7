package disasm

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
)

// The numbers that x86 instructions give the registers.
const (
	ax = iota
	cx
	dx
	bx
	sp
	bp
	si
	di
)

// gpr returns the register that x86 instructions number n.
func (in *Instruction) gpr(n int) backtrace.Register {
	if in.arch == backtrace.X64 {
		return abi.X64Registers[n]
	}
	return backtrace.Register(n & 7)
}

// x86Register returns the general-purpose register that arg is, or is part of, and the size of the part.
func (in *Instruction) x86Register(arg x86asm.Arg) (backtrace.Register, int) {
	switch r, _ := arg.(x86asm.Reg); {
	case r >= x86asm.RAX && r <= x86asm.R15:
		return in.gpr(int(r - x86asm.RAX)), 8
	case r >= x86asm.EAX && r <= x86asm.R15L:
		return in.gpr(int(r - x86asm.EAX)), 4
	case r >= x86asm.AX && r <= x86asm.R15W:
		return in.gpr(int(r - x86asm.AX)), 2
	case r >= x86asm.AH && r <= x86asm.R15B:
		return in.gpr(int(r - x86asm.AH)), 1
	case r >= x86asm.AL && r <= x86asm.BL:
		return in.gpr(int(r - x86asm.AL)), 1
	default:
		return none, 0
	}
}

func (in *Instruction) decodeX86() error {
	if in.decodeX86Extension() {
		return nil
	}
	// The padded copy keeps x86asm from reading past a cut-off prefix.
	inst, err := x86asm.Decode(in.code[:], 8*in.arch.WordSize())
	if err != nil || inst.Op == 0 {
		return ErrInvalid
	}
	in.Length = inst.Len
	if !in.x86Flow(&inst) && !in.x86Stack(&inst) && !in.x86Arithmetic(&inst) {
		in.x86Other(&inst)
	}
	return nil
}

// x86Operand converts a memory argument. The caller sets its direction.
func (in *Instruction) x86Operand(inst *x86asm.Inst, m x86asm.Mem) Access {
	a := Access{Size: inst.MemBytes, Scale: int16(max(m.Scale, 1)), Displacement: m.Disp}
	a.Base, _ = in.x86Register(m.Base)
	a.Index, _ = in.x86Register(m.Index)
	if m.Disp == int64(uint32(m.Disp)) && inst.Opcode>>26 != 0xa0>>2 {
		a.Displacement = int64(int32(m.Disp)) // x86asm does not extend the sign of four bytes.
	}
	switch {
	case m.Segment == x86asm.FS:
		a.form = fsRelative
	case m.Segment == x86asm.GS:
		a.form = gsRelative
	case inst.AddrSize == 16:
		a.form = obscure
	case inst.AddrSize < inst.Mode:
		a.form = narrowSum
	}
	if m.Base == x86asm.RIP || m.Base == x86asm.EIP {
		a.Displacement += int64(in.End())
	}
	return a
}

// x86Read records that r gets the word that arg stands for.
func (in *Instruction) x86Read(r backtrace.Register, inst *x86asm.Inst, arg x86asm.Arg) {
	switch arg := arg.(type) {
	case x86asm.Mem:
		a := in.x86Operand(inst, arg)
		a.Read, a.Size = true, in.arch.WordSize()
		in.transfer(a, r)
	case x86asm.Imm:
		in.set(r, none, int64(arg))
	default:
		if source, size := in.x86Register(arg); size == in.arch.WordSize() {
			in.set(r, source, 0)
		} else {
			in.clobber(r)
		}
	}
}

func (in *Instruction) x86Flow(inst *x86asm.Inst) bool {
	word, stack := in.arch.WordSize(), in.gpr(sp)
	relative, direct := inst.Args[0].(x86asm.Rel)
	switch inst.Op {
	case x86asm.CALL, x86asm.JMP:
		if in.Flow = Jumps; inst.Op == x86asm.CALL {
			in.Flow = Calls
		}
		if direct {
			in.branch(in.Flow, in.End().Add(int64(relative)))
		} else {
			in.x86Read(in.arch.PC(), inst, inst.Args[0])
		}
		if in.Flow == Calls {
			in.access(operand(false, word, stack, -int64(word)))
		}
	case x86asm.RET:
		popped, _ := inst.Args[0].(x86asm.Imm)
		in.Flow = Returns
		in.transfer(operand(true, word, stack, 0), in.arch.PC())
		in.set(stack, stack, int64(word)+int64(uint16(popped)))
	case x86asm.LRET, x86asm.IRET, x86asm.IRETD, x86asm.IRETQ, x86asm.LJMP, x86asm.LCALL:
		in.Flow = Jumps
		in.Clobbers = SetOf(in.arch.PC(), stack)
	case x86asm.HLT, x86asm.UD0, x86asm.UD1, x86asm.UD2, x86asm.ICEBP:
		in.Flow = Traps
	case x86asm.INT:
		if in.SystemCall = inst.Args[0] == x86asm.Imm(0x80); !in.SystemCall {
			in.Flow = Traps
		}
		in.clobber(in.gpr(ax))
	case x86asm.SYSCALL, x86asm.SYSENTER:
		in.SystemCall = true
		if in.clobber(in.gpr(ax)); in.arch == backtrace.X64 {
			in.Clobbers |= SetOf(in.gpr(cx), in.gpr(11))
		}
	default:
		if !direct {
			return false
		}
		in.branch(Jumps, in.End().Add(int64(relative)))
		in.Condition = Sometimes
		in.x86Implicit(inst)
	}
	return true
}

func (in *Instruction) x86Stack(inst *x86asm.Inst) bool {
	word, stack := in.arch.WordSize(), in.gpr(sp)
	size := word
	if inst.DataSize == 16 {
		size = 2
	}
	r, _ := in.x86Register(inst.Args[0])
	explicit := func(read bool) {
		if m, ok := inst.Args[0].(x86asm.Mem); ok {
			a := in.x86Operand(inst, m)
			a.Read, a.Write, a.Size = read, !read, size
			in.access(a)
		}
	}
	switch inst.Op {
	case x86asm.PUSHA, x86asm.PUSHAD:
		size *= 8
		fallthrough
	case x86asm.PUSH, x86asm.PUSHF, x86asm.PUSHFD, x86asm.PUSHFQ:
		explicit(true)
		in.transfer(operand(false, size, stack, -int64(size)), r)
		in.set(stack, stack, -int64(size))
	case x86asm.POPA, x86asm.POPAD:
		size *= 8
		in.Clobbers = 0xff &^ SetOf(stack)
		fallthrough
	case x86asm.POP, x86asm.POPF, x86asm.POPFD, x86asm.POPFQ:
		explicit(false)
		in.transfer(operand(true, size, stack, 0), r)
		if r != stack {
			in.set(stack, stack, int64(size))
		}
	case x86asm.LEAVE:
		in.set(stack, in.gpr(bp), int64(word))
		in.transfer(operand(true, word, in.gpr(bp), 0), in.gpr(bp))
	case x86asm.ENTER:
		in.Clobbers = SetOf(stack, in.gpr(bp))
	default:
		return false
	}
	return true
}

// x86Arithmetic describes the moves and sums that can carry an address.
func (in *Instruction) x86Arithmetic(inst *x86asm.Inst) bool {
	word := in.arch.WordSize()
	r, size := in.x86Register(inst.Args[0])
	source, sourceSize := in.x86Register(inst.Args[1])
	immediate, isImmediate := inst.Args[1].(x86asm.Imm)
	if size == 4 {
		immediate = x86asm.Imm(int32(immediate))
	}
	switch op := inst.Op; {
	case op == x86asm.NOP, op == x86asm.XCHG && r == source && size == 2:
		in.Padding = true
	case op == x86asm.MOV && isImmediate && size == 4:
		in.set(r, none, int64(uint32(immediate)))
	case op == x86asm.XOR && size >= 4 && r == source:
		in.set(r, none, 0)
	case op == x86asm.MOV && sourceSize == word && r == none:
		m, ok := inst.Args[0].(x86asm.Mem)
		if !ok {
			return false
		}
		a := in.x86Operand(inst, m)
		a.Write, a.Size = true, word
		in.transfer(a, source)
	case size != word:
		return false
	case op == x86asm.MOV:
		in.Padding = r == source
		in.x86Read(r, inst, inst.Args[1])
	case op == x86asm.LEA:
		m, _ := inst.Args[1].(x86asm.Mem)
		a := in.x86Operand(inst, m)
		in.Padding = a.Base == r && a.Index == none && a.Displacement == 0
		if !a.plain() && !in.Padding {
			return false
		}
		in.assign(Set, r, a.Base, a.Index, a.shift(), a.Displacement)
	case op == x86asm.ADD && isImmediate:
		in.set(r, r, int64(immediate))
	case op == x86asm.SUB && isImmediate:
		in.set(r, r, -int64(immediate))
	case op == x86asm.AND && isImmediate:
		in.assign(And, r, r, none, 0, int64(immediate))
	case op == x86asm.ADD && sourceSize == word:
		in.assign(Set, r, r, source, 0, 0)
	case op == x86asm.SUB && sourceSize == word:
		in.assign(Subtract, r, r, source, 0, 0)
	default:
		return false
	}
	return true
}
