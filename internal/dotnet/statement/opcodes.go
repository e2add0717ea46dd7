package statement

import (
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
)

// effect is what an instruction that dereferences nothing does to the stack.
type effect struct {
	first, last  il.Opcode
	pops, pushes int
	// neverNull is set when what it pushes is an object or an address.
	neverNull bool
}

var effects = [...]effect{
	{0x00, 0x01, 0, 0, false},     // nop, break
	{0x22, 0x23, 0, 1, false},     // floating-point constants
	{0x26, 0x26, 1, 0, false},     // pop
	{0x58, 0x64, 2, 1, false},     // arithmetic
	{0x65, 0x6e, 1, 1, false},     // negation, conversions
	{0x72, 0x72, 0, 1, true},      // ldstr
	{0x75, 0x76, 1, 1, false},     // isinst, conv.r.un
	{0x7f, 0x7f, 0, 1, true},      // ldsflda
	{0x80, 0x80, 1, 0, false},     // stsfld
	{0x82, 0x8c, 1, 1, false},     // checked conversions; box, which makes null of an empty Nullable
	{0x8d, 0x8d, 1, 1, true},      // newarr
	{0xb3, 0xba, 1, 1, false},     // checked conversions
	{0xc2, 0xc6, 1, 1, true},      // typed references, ckfinite
	{0xd0, 0xd0, 0, 1, true},      // ldtoken
	{0xd1, 0xd5, 1, 1, false},     // conversions
	{0xd6, 0xdb, 2, 1, false},     // checked arithmetic
	{0xfe01, 0xfe05, 2, 1, false}, // comparisons
	{0xfe06, 0xfe06, 0, 1, true},  // ldftn
	{0xfe0f, 0xfe0f, 1, 1, true},  // localloc
	{0xfe12, 0xfe14, 0, 0, false}, // prefixes
	{0xfe16, 0xfe16, 0, 0, false}, // constrained
	{0xfe1c, 0xfe1c, 0, 1, false}, // sizeof
	{0xfe1e, 0xfe1e, 0, 0, false}, // readonly
}

// use is what an instruction does with an argument or a local.
type use int

// The uses, in the order of their opcodes.
const (
	loads use = iota
	takesAddress
	stores
)

// variableOf returns the number of the variable that the instruction at a position uses, if it uses one.
func (f *Frame) variableOf(i int) (number int, how use, isVariable bool) {
	const uses = 3
	op := f.Method.Body[i].Opcode
	var form int
	switch {
	case op >= il.Ldarg0 && op <= il.Ldarg3:
		return int(op - il.Ldarg0), loads, true
	case op >= il.Ldloc0 && op <= il.Ldloc3:
		return f.Arguments + int(op-il.Ldloc0), loads, true
	case op >= il.Stloc0 && op <= il.Stloc3:
		return f.Arguments + int(op-il.Stloc0), stores, true
	case op >= il.LdargS && op <= il.StlocS:
		number, form = int(uint8(f.Method.Operand(i))), int(op-il.LdargS)
	case op >= il.LdargLong && op <= il.StlocLong:
		number, form = int(uint16(f.Method.Operand(i))), int(op-il.LdargLong)
	default:
		return 0, 0, false
	}
	return number + form/uses*f.Arguments, use(form % uses), true
}

// mayFault reports whether an instruction dereferences something, or calls.
func mayFault(op il.Opcode) bool {
	switch op {
	case il.Call, il.Calli, il.Callvirt, il.Newobj, il.Ldobj, il.Stobj, il.StindI, il.Unbox, il.UnboxAny, il.Ldfld, il.Ldflda, il.Stfld, il.Ldvirtftn:
		return true
	default:
		return op >= il.LdindFirst && op <= il.StindLast || op >= il.Ldlen && op <= il.Stelem
	}
}

// FieldOfGetter returns the field that a method returns, if it does nothing else.
func FieldOfGetter(m il.Method) (field metadata.Token, isPlain bool) {
	var ops []il.Opcode
	for i, in := range m.Body {
		switch op := in.Opcode; {
		case op == il.Nop, op == il.Stloc0, op == il.Ldloc0, op == il.BrS && m.Operand(i) == 0: // what a debug build adds
		case op == il.Ldfld:
			field = metadata.Token(m.Operand(i))
			fallthrough
		default:
			ops = append(ops, op)
		}
	}
	return field, len(ops) == 3 && ops[0] == il.Ldarg0 && ops[1] == il.Ldfld && ops[2] == il.Ret
}
