package clr

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
)

const (
	atBounds = atRecords + 0x2c00
	atSpare  = atRecords + 0x2d00
)

// compile gives the fake's method a statement at each IL offset, 16 bytes of code apart, as .NET 10 packs them.
func (f *fake) compile(offsets ...uint32) {
	const stackEmpty, bias = 2, 3
	// The sizes of the bounds and the variables, the count, and fields of 6 and 8 bits.
	blob := []byte{0, byte(2 + 2*len(offsets)), byte(len(offsets)) | 5<<4, 7}
	for _, offset := range offsets {
		blob = binary.LittleEndian.AppendUint16(blob, uint16(stackEmpty|16<<2|(offset+bias)<<8))
	}
	f.Write(atBounds, blob)
	f.words(atHeader, atBounds)
}

func (f *fake) checkCode(t *testing.T) string {
	r := f.attach()
	modules := r.ModulesWithCode()
	require.Len(t, modules, 1)
	return r.CheckCode(modules[0], f.file, f.assembly)
}

// caller makes the fake's method one whose IL calls another of its type, and returns that call.
func (f *fake) caller(t *testing.T) il.Instruction {
	ownerOf := func(method metadata.Token) metadata.Token {
		owner, _ := f.assembly.DeclaringType(method)
		return owner
	}
	owner := ownerOf(metadata.MethodDef.Token(pokeRow))
	for row := range f.assembly.Rows(metadata.MethodDef) {
		method := metadata.MethodDef.Token(row + 1)
		read, _ := il.Read(f.file, f.assembly, method)
		body := read.Body
		i := slices.IndexFunc(body, func(in il.Instruction) bool { return ownerOf(in.Callee) == owner })
		if i >= 0 && ownerOf(method) == owner && !slices.ContainsFunc(body, forcesOptimisation) {
			f.words(atMethod, addr(method.Row())|1<<15, 0, atCode) // its first tier
			return body[i]
		}
	}
	require.FailNow(t, "no method suits")
	return il.Instruction{}
}

func TestCheckCode(t *testing.T) {
	f := newFake(t)
	call := f.caller(t)
	f.compile(call.Offset, call.Offset+5)
	assert.Empty(t, f.checkCode(t))

	// call [cell], where the cell is a precode's, and the callee's MethodDesc follows it.
	const cell, callee = atSpare, atSpare + 0x40 + 24
	f.Write(atCode+16, binary.LittleEndian.AppendUint32([]byte{0xff, 0x15}, uint32(1<<32+cell-atCode-22)))
	f.words(cell, 0, callee)
	f.words(callee-24, atOwner, 0, 1, addr(call.Callee.Row()))
	assert.Empty(t, f.checkCode(t))
	f.words(callee, pokeRow)
	assert.Contains(t, f.checkCode(t), "it calls another method")
	f.words(atMethod+16, 0)
	assert.Empty(t, f.checkCode(t), "a later tier may have inlined the callee")

	f.compile(call.Offset + 1)
	assert.Contains(t, f.checkCode(t), "its statements lie elsewhere")
	f.words(atMethod, 1)
	assert.Contains(t, f.checkCode(t), "it is in another type")
}

func TestBoundsOfRewrittenIL(t *testing.T) {
	const token, table, entries, offsets = 0x06000000 | pokeRow, atSpare, atSpare + 0x40, atSpare + 0xc0
	offsetsOf := func(f *fake) (all []debuginfo.ILOffset) {
		r := f.attach()
		code, err := r.CodeAt(atCode)
		require.NoError(t, err)
		bounds, _, err := r.Bounds(code.JIT)
		require.NoError(t, err)
		for _, b := range bounds {
			all = append(all, b.IL)
		}
		return all
	}
	rewritten := func() *fake {
		f := newFake(t)
		f.compile(2, 205)
		f.u32s(offsets, 0, 200, 1, 4, 204, 1)
		require.Equal(t, []debuginfo.ILOffset{2, 205}, offsetsOf(f))
		return f
	}
	mapped := []debuginfo.ILOffset{debuginfo.Unmapped, 4}

	t.Run("a replaced body", func(t *testing.T) {
		f := rewritten()
		f.words(atModule+792, table)
		f.words(table, entries, 1<<32|2, 1)
		f.words(entries+16*(token%2), token)
		assert.Empty(t, offsetsOf(f))
		assert.Empty(t, f.checkCode(t), "it is no sign of another build")

		f.words(atModule+800, table+0x20)
		f.words(table+0x20, entries+0x20, 1<<32|2, 1)
		f.words(entries+0x20+24*(token%2), token, 2, offsets)
		assert.Equal(t, mapped, offsetsOf(f))
	})
	t.Run("a new version", func(t *testing.T) {
		const id, state, node, ilState, ilNode = 2, atSpare + 8, atSpare + 0x20, atSpare + 0x40, atSpare + 0x60
		f := rewritten()
		f.words(atMethod+8, atSpare)
		f.words(atSpare, state, atMethod, 0, node, atCode, atMethod, id)
		assert.Empty(t, offsetsOf(f))

		f.words(atModule+480, 0, atSpare+0x100, pokeRow+1)
		f.words(atSpare+0x100+8*pokeRow, ilState)
		f.words(ilState+24, ilNode)
		f.words(ilNode, atModule, token, id, 0, 0, 0, 0, 2, offsets)
		assert.Equal(t, mapped, offsetsOf(f))
	})
}
