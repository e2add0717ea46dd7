// Package il reads a method's instructions and exception clauses, as ECMA-335 encodes them.
package il

import (
	"cmp"
	"slices"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
)

// maxSize bounds the IL of one method.
const maxSize = 16 << 20

// Opcode is an instruction's first byte, or 0xfe00 plus its second.
type Opcode uint16

// The opcodes that are told apart. A range is given by its ends.
const (
	Ldarg0, Ldarg3                  Opcode = 0x02, 0x05
	Ldloc0, Ldloc3                  Opcode = 0x06, 0x09
	Stloc0, Stloc3                  Opcode = 0x0a, 0x0d
	LdargS, StlocS                  Opcode = 0x0e, 0x13
	LdargLong, StlocLong            Opcode = 0xfe09, 0xfe0e
	Ldnull, LdcMinus1, Ldc8         Opcode = 0x14, 0x15, 0x1e
	LdcS, LdcI4, LdcI8              Opcode = 0x1f, 0x20, 0x21
	Nop, Dup                        Opcode = 0x00, 0x25
	Call, Callvirt, Newobj, Calli   Opcode = 0x28, 0x6f, 0x73, 0x29
	Ret, Endfinally, Endfilter      Opcode = 0x2a, 0xdc, 0xfe11
	BrS, BrfalseS, BrtrueS, BltUnS  Opcode = 0x2b, 0x2c, 0x2d, 0x37
	Br, Brfalse, Brtrue, BltUn      Opcode = 0x38, 0x39, 0x3a, 0x44
	Leave, LeaveS                   Opcode = 0xdd, 0xde
	LdindFirst, LdindRef, Ldobj     Opcode = 0x46, 0x50, 0x71
	StindFirst, StindLast           Opcode = 0x51, 0x57
	StindI, Stobj, Initobj          Opcode = 0xdf, 0x81, 0xfe15
	Castclass, Unbox, UnboxAny      Opcode = 0x74, 0x79, 0xa5
	ConvI8, ConvI, ConvU            Opcode = 0x6a, 0xd3, 0xe0
	Ldfld, Ldflda, Stfld, Ldsfld    Opcode = 0x7b, 0x7c, 0x7d, 0x7e
	Ldlen, Ldelema                  Opcode = 0x8e, 0x8f
	LdelemRef, Ldelem               Opcode = 0x9a, 0xa3
	StelemFirst, StelemLast, Stelem Opcode = 0x9b, 0xa2, 0xa4
	Throw, Rethrow, opSwitch        Opcode = 0x7a, 0xfe1a, 0x45
	Tail, Constrained               Opcode = 0xfe14, 0xfe16
	Ldvirtftn, Localloc             Opcode = 0xfe07, 0xfe0f
)

// Instruction is one instruction or prefix.
type Instruction struct {
	Offset uint32
	Opcode Opcode
	// Callee is the method that it calls, constructs with or jumps to, or 0.
	Callee metadata.Token
	// Loops is set for a branch that can go backwards.
	Loops bool
}

// Body is a method's instructions, in order.
type Body []Instruction

// Decode splits IL that has no header.
func Decode(code []byte) (Method, error) {
	var body Body
	c := cursor.Over(code)
	for c.Offset() < int64(len(code)) && c.Err() == nil {
		in := Instruction{Offset: uint32(c.Offset()), Opcode: Opcode(c.U8())}
		if in.Opcode == 0xfe {
			in.Opcode = 0xfe00 | Opcode(c.U8())
		}
		switch op := in.Opcode; {
		case op == 0x27, op == Call, op == Callvirt, op == Newobj: // the first is jmp
			in.Callee = metadata.Token(c.U32())
		case op >= BrS && op <= BltUnS, op == LeaveS:
			in.Loops = int8(c.U8()) < 0
		case op >= Br && op <= BltUn, op == Leave:
			in.Loops = int32(c.U32()) < 0
		case op == opSwitch:
			for n := c.U32(); n > 0 && c.Err() == nil; n-- {
				in.Loops = int32(c.U32()) < 0 || in.Loops
			}
		default:
			c.Bytes(operandSize(op))
		}
		body = append(body, in)
	}
	return cursor.Result(c, "IL", Method{Body: body, code: code})
}

// operandSize is for the instructions that neither call nor branch.
func operandSize(op Opcode) int {
	switch op {
	case 0x0e, 0x0f, 0x10, 0x11, 0x12, 0x13, 0x1f, 0xfe12, 0xfe19: // a short index or constant
		return 1
	case 0xfe09, 0xfe0a, 0xfe0b, 0xfe0c, 0xfe0d, 0xfe0e: // an argument or a local
		return 2
	case 0x20, 0x22, 0x29, 0x70, 0x71, 0x72, 0x74, 0x75, 0x79, 0x7b, 0x7c, 0x7d, 0x7e, 0x7f, 0x80, 0x81, 0x8c, 0x8d, 0x8f,
		0xa3, 0xa4, 0xa5, 0xc2, 0xc6, 0xd0, 0xfe06, 0xfe07, 0xfe15, Constrained, 0xfe1c: // a constant or a token
		return 4
	case 0x21, 0x23:
		return 8
	default:
		return 0
	}
}

// Index returns the position of the first instruction at or after an offset, and whether it is at the offset.
func (b Body) Index(offset uint32) (int, bool) {
	return slices.BinarySearchFunc(b, offset, func(in Instruction, offset uint32) int { return cmp.Compare(in.Offset, offset) })
}

// MayFault reports whether an instruction follows a reference or a pointer, or divides.
func (op Opcode) MayFault() bool {
	switch {
	case op >= 0x46 && op <= 0x57, op == 0xdf: // ldind, stind
	case op >= 0x5b && op <= 0x5e: // div, rem
	case op >= 0x6f && op <= 0x71, op == 0x79, op == 0xa5: // callvirt, cpobj, ldobj, unbox, unbox.any
	case op >= 0x7b && op <= 0x7d, op == 0x81: // fields, stobj
	case op >= 0x8e && op <= 0xa4: // arrays
	case op == 0xfe07, op == 0xfe15, op == 0xfe17, op == 0xfe18: // ldvirtftn, initobj, cpblk, initblk
	default:
		return false
	}
	return true
}

// Has reports whether any instruction has one of the opcodes.
func (b Body) Has(opcodes ...Opcode) bool {
	return slices.ContainsFunc(b, func(in Instruction) bool { return slices.Contains(opcodes, in.Opcode) })
}
