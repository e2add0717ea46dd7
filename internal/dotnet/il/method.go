package il

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

// Method is a body with its operands and its locals.
type Method struct {
	Body
	// Locals is the token of their signature, or 0.
	Locals metadata.Token
	code   []byte
}

// Read decodes a MethodDef. Its body is empty if it has none, as an abstract method or a P/Invoke.
func Read(file *pefile.File, tables *metadata.Assembly, method metadata.Token) (Method, error) {
	const formatMask, tiny, fat = 3, 2, 3
	definition, err := tables.Definition(method)
	if err != nil || definition.Body == 0 {
		return Method{}, err
	}
	c := file.At(definition.Body)
	first := c.U8()
	size, locals := uint32(first>>2), metadata.Token(0)
	if first&formatMask == fat {
		headerWords := c.U8() >> 4
		c.Skip(2)
		size, locals = c.U32(), metadata.Token(c.U32())
		c.MoveTo(int64(definition.Body) + 4*int64(headerWords))
	} else if first&formatMask != tiny {
		c.Fail(errors.New("its header is of no known kind"))
	}
	code := c.Bytes(int(cursor.AtMost(c, size, maxSize, "the number of bytes")))
	if c.Err() != nil {
		return Method{}, fmt.Errorf("the IL of %v: %w", method, c.Err())
	}
	m, err := Decode(code)
	m.Locals = locals
	return m, err
}

// End returns the offset that follows the instruction at a position.
func (m Method) End(i int) uint32 {
	if i+1 < len(m.Body) {
		return m.Body[i+1].Offset
	}
	return uint32(len(m.code))
}

// Operand returns the number that follows the opcode at a position, with its sign extended, or 0 if there is none.
func (m Method) Operand(i int) int64 {
	start := m.Body[i].Offset + 1
	if m.Body[i].Opcode > 0xff {
		start++
	}
	var bytes [8]byte
	unused := 64 - 8*copy(bytes[:], m.code[start:m.End(i)])
	return int64(binary.LittleEndian.Uint64(bytes[:])) << unused >> unused
}
