package statement

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/fixture"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/process/variable"
)

// program has the instructions that need a token of the test assembly.
type program struct {
	tables *metadata.Assembly
	// loadCustomer is a ldfld, and callStatic calls a method that takes and returns nothing.
	loadCustomer, callStatic []byte
}

func openProgram(t testing.TB) (p program) {
	t.Helper()
	file, err := pefile.Open(bytes.NewReader(fixture.Read(t, "il/Crasher.dll")))
	require.NoError(t, err)
	p.tables, err = metadata.FromPE(file)
	require.NoError(t, err)
	for row := range p.tables.Rows(metadata.Field) {
		if field, _ := p.tables.Field(metadata.Field.Token(row + 1)); field.Name == "Customer" {
			p.loadCustomer = binary.LittleEndian.AppendUint32([]byte{byte(il.Ldfld)}, uint32(metadata.Field.Token(row+1)))
		}
	}
	for row := range p.tables.Rows(metadata.MethodDef) {
		if method, _ := p.tables.Method(metadata.MethodDef.Token(row + 1)); method.Function() == "Shop.Scenarios.Funclet" {
			p.callStatic = binary.LittleEndian.AppendUint32([]byte{byte(il.Call)}, uint32(metadata.MethodDef.Token(row+1)))
		}
	}
	require.NotNil(t, p.loadCustomer)
	require.NotNil(t, p.callStatic)
	return p
}

// frame has three arguments: one that is null, one whose Customer is null, and one that is unknown.
func (p program) frame(code []byte) (*Frame, error) {
	const object = 0x1000
	var heap memory.Sparse
	heap.WriteWords(backtrace.X64, object, 0x2000, 0)
	process, reference := variable.Process{Memory: &heap, Arch: backtrace.X64}, &variable.Type{Kind: variable.Reference}
	reference.Actual = func(_, _ backtrace.Address) *variable.Type {
		return &variable.Type{Kind: variable.Struct, Fields: func() []variable.Field {
			return []variable.Field{{Name: "Customer", Offset: 8, Type: variable.Just(reference)}}
		}}
	}
	method, err := il.Decode(code)
	return &Frame{Tables: p.tables, Method: method, Arguments: 3, Variables: []variable.Named{
		{Name: "none", Value: process.InRegisters(reference, 0)},
		{Name: "order", Value: process.InRegisters(reference, object)},
		{Name: "lost", Value: variable.Value{Type: reference}},
	}}, err
}

var none, order, lost, drop, length = []byte{0x02}, []byte{0x03}, []byte{0x04}, []byte{0x26}, []byte{0x8e}

func TestFollow(t *testing.T) {
	p := openProgram(t)
	for name, test := range map[string]struct {
		code          [][]byte
		optimised     bool
		null, unknown []string
	}{
		"a field":                 {code: [][]byte{order, p.loadCustomer, length}, null: []string{"order.Customer"}},
		"the first of two":        {code: [][]byte{order, p.loadCustomer, length, none, length}, null: []string{"order.Customer"}},
		"an unknown before it":    {code: [][]byte{lost, length, none, length}, null: []string{"none"}, unknown: []string{"lost"}},
		"an unknown after it":     {code: [][]byte{order, p.loadCustomer, length, lost, length}, null: []string{"order.Customer"}},
		"a call may have cleared": {code: [][]byte{order, p.loadCustomer, length, p.callStatic, none, length}, null: []string{"order.Customer", "none"}},
		"an inlined call":         {code: [][]byte{p.callStatic, none, length}, optimised: true, null: []string{"none"}, unknown: []string{""}},
		"a later store":           {code: [][]byte{none, length, order, {0x10, 0}, order, length}, unknown: []string{"none"}},
		"a test of it":            {code: [][]byte{none, {byte(il.BrfalseS), 3}, none, length, drop, lost, length}, unknown: []string{"lost"}},
		"a throw":                 {code: [][]byte{order, {byte(il.Throw)}}, unknown: []string{""}},
	} {
		t.Run(name, func(t *testing.T) {
			f, err := p.frame(slices.Concat(test.code...))
			require.NoError(t, err)
			f.Optimised = test.optimised
			reading := Follow(f, 0, math.MaxUint32)
			assert.Equal(t, test.null, reading.Null)
			assert.Equal(t, test.unknown, reading.Unknown)
		})
	}
}

// The code is (none?.Length ?? 0) + order.Customer.Length, and the JIT counts its end with either arm.
func TestAroundTakesInAConditional(t *testing.T) {
	p := openProgram(t)
	f, err := p.frame(slices.Concat(none, []byte{byte(il.BrtrueS), 3, 0x16, byte(il.BrS), 2}, none, length, order, p.loadCustomer, length))
	require.NoError(t, err)
	starts := []uint32{0, 3, 6}
	for _, offset := range starts[1:] {
		assert.Equal(t, []string{"order.Customer"}, Around(f, offset, starts).Null, offset)
	}
}

func FuzzAround(f *testing.F) {
	p := openProgram(f)
	f.Add(slices.Concat(order, []byte{byte(il.Dup), byte(il.BrtrueS), 1}, drop, p.loadCustomer, p.callStatic, lost, []byte{byte(il.LdelemRef)}), uint32(2))
	f.Fuzz(func(t *testing.T, code []byte, offset uint32) {
		frame, err := p.frame(code)
		if err != nil {
			return
		}
		reading := Around(frame, offset, []uint32{0, offset, offset + 4})
		require.LessOrEqual(t, len(reading.Null)+len(reading.Unknown), maxSteps)
	})
}
