package il

import (
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

// Suspension returns the offset at which the MoveNext of an async method records that it is suspended in a state.
// The compiler loads the state's field first, and sets it with "ldc.i4 STATE; dup; stloc; stfld".
func Suspension(file *pefile.File, tables *metadata.Assembly, moveNext metadata.Token, state int32) (uint32, bool) {
	m, _ := Read(file, tables, moveNext)
	loadsState := func(i int) bool {
		op := m.Body[i].Opcode
		return op > LdcMinus1 && op <= Ldc8 && int32(op-LdcMinus1-1) == state || (op == LdcS || op == LdcI4) && m.Operand(i) == int64(state)
	}
	var field int64
	for i, in := range m.Body {
		if in.Opcode == Ldfld && field == 0 {
			field = m.Operand(i)
		}
		if in.Opcode == Stfld && i >= 3 && m.Body[i-2].Opcode == Dup && loadsState(i-3) && m.Operand(i) == field {
			return in.Offset, true
		}
	}
	return 0, false
}
