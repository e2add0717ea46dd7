package il

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/internal/dotnet/fixture"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

var sample = []byte{
	0x21, 1, 2, 3, 4, 5, 6, 7, 8, // ldc.i8
	0x45, 2, 0, 0, 0, 0, 0, 0, 0, 0xea, 0xff, 0xff, 0xff, // switch, onwards or to the start
	0xfe, 0x14, 0x28, 7, 0, 0, 6, // tail. call
	0x2b, 0, // br.s
	0x2a, // ret
}

func TestDecode(t *testing.T) {
	method, err := Decode(sample)
	require.NoError(t, err)
	body := method.Body
	assert.Equal(t, Body{
		{Offset: 0, Opcode: 0x21}, {Offset: 9, Opcode: opSwitch, Loops: true}, {Offset: 22, Opcode: Tail},
		{Offset: 24, Opcode: 0x28, Callee: 0x06000007}, {Offset: 29, Opcode: 0x2b}, {Offset: 31, Opcode: 0x2a},
	}, body)
	index, found := body.Index(10)
	assert.Equal(t, []any{2, false}, []any{index, found})

	_, err = Decode(sample[:26])
	assert.ErrorContains(t, err, "ends too soon")
}

// An operand of the wrong size would throw the decoder off the last instruction, which must leave the method.
func TestEveryMethodEndsProperly(t *testing.T) {
	const ret, throw, endFinally, leave, leaveShort, branch, branchShort = 0x2a, 0x7a, 0xdc, 0xdd, 0xde, 0x38, 0x2b
	file, err := pefile.Open(bytes.NewReader(fixture.Read(t, "il/Crasher.dll")))
	require.NoError(t, err)
	tables, err := metadata.FromPE(file)
	require.NoError(t, err)
	bodies := 0
	for row := range tables.Rows(metadata.MethodDef) {
		method, err := Read(file, tables, metadata.MethodDef.Token(row+1))
		require.NoError(t, err)
		if body := method.Body; len(body) > 0 {
			bodies++
			assert.Contains(t, []Opcode{ret, throw, endFinally, leave, leaveShort, branch, branchShort}, body[len(body)-1].Opcode, row+1)
		}
	}
	assert.Greater(t, bodies, 40)
}

func FuzzDecode(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, code []byte) {
		method, _ := Decode(code)
		for i, in := range method.Body {
			index, found := method.Index(in.Offset)
			require.True(t, found && index == i)
		}
	})
}
