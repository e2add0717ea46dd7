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

// Index returns the position of the first instruction at or after an offset, and whether it is at the offset.
func (b Body) Index(offset uint32) (int, bool) {
	return slices.BinarySearchFunc(b, offset, func(in Instruction, offset uint32) int { return cmp.Compare(in.Offset, offset) })
}

// Has reports whether any instruction has one of the opcodes.
func (b Body) Has(opcodes ...Opcode) bool {
	return slices.ContainsFunc(b, func(in Instruction) bool { return slices.Contains(opcodes, in.Opcode) })
}
