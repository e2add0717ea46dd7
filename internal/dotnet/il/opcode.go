package il

// Opcode is an instruction's first byte, or 0xfe00 plus its second.
type Opcode uint16

// The opcodes that are told apart. A range is given by its ends.
const (
	Nop         Opcode = 0x00
	Ldarg0      Opcode = 0x02
	Ldarg3      Opcode = 0x05
	Ldloc0      Opcode = 0x06
	Ldloc3      Opcode = 0x09
	Stloc0      Opcode = 0x0a
	Stloc3      Opcode = 0x0d
	LdargS      Opcode = 0x0e
	StlocS      Opcode = 0x13
	Ldnull      Opcode = 0x14
	LdcMinus1   Opcode = 0x15
	Ldc8        Opcode = 0x1e
	LdcS        Opcode = 0x1f
	LdcI4       Opcode = 0x20
	LdcI8       Opcode = 0x21
	Dup         Opcode = 0x25
	Call        Opcode = 0x28
	Calli       Opcode = 0x29
	Ret         Opcode = 0x2a
	BrS         Opcode = 0x2b
	BrfalseS    Opcode = 0x2c
	BrtrueS     Opcode = 0x2d
	BltUnS      Opcode = 0x37
	Br          Opcode = 0x38
	Brfalse     Opcode = 0x39
	Brtrue      Opcode = 0x3a
	BltUn       Opcode = 0x44
	opSwitch    Opcode = 0x45
	LdindFirst  Opcode = 0x46
	LdindRef    Opcode = 0x50
	StindFirst  Opcode = 0x51
	StindLast   Opcode = 0x57
	ConvI8      Opcode = 0x6a
	Callvirt    Opcode = 0x6f
	Ldobj       Opcode = 0x71
	Newobj      Opcode = 0x73
	Castclass   Opcode = 0x74
	Unbox       Opcode = 0x79
	Throw       Opcode = 0x7a
	Ldfld       Opcode = 0x7b
	Ldflda      Opcode = 0x7c
	Stfld       Opcode = 0x7d
	Ldsfld      Opcode = 0x7e
	Stobj       Opcode = 0x81
	Ldlen       Opcode = 0x8e
	Ldelema     Opcode = 0x8f
	LdelemRef   Opcode = 0x9a
	StelemFirst Opcode = 0x9b
	StelemLast  Opcode = 0xa2
	Ldelem      Opcode = 0xa3
	Stelem      Opcode = 0xa4
	UnboxAny    Opcode = 0xa5
	ConvI       Opcode = 0xd3
	Endfinally  Opcode = 0xdc
	Leave       Opcode = 0xdd
	LeaveS      Opcode = 0xde
	StindI      Opcode = 0xdf
	ConvU       Opcode = 0xe0
	Ldvirtftn   Opcode = 0xfe07
	LdargLong   Opcode = 0xfe09
	StlocLong   Opcode = 0xfe0e
	Localloc    Opcode = 0xfe0f
	Endfilter   Opcode = 0xfe11
	Tail        Opcode = 0xfe14
	Initobj     Opcode = 0xfe15
	Constrained Opcode = 0xfe16
	Rethrow     Opcode = 0xfe1a
)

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

// MayFault reports whether an instruction follows a reference or a pointer, or divides.
func (op Opcode) MayFault() bool {
	switch {
	case op >= LdindFirst && op <= StindLast, op == StindI:
	case op >= 0x5b && op <= 0x5e: // div, rem
	case op >= Callvirt && op <= Ldobj, op == Unbox, op == UnboxAny: // cpobj lies between
	case op >= Ldfld && op <= Stfld, op == Stobj:
	case op >= Ldlen && op <= Stelem: // arrays
	case op == Ldvirtftn, op == Initobj, op == 0xfe17, op == 0xfe18: // the last are cpblk and initblk
	default:
		return false
	}
	return true
}
