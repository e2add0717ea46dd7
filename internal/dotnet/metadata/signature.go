package metadata

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
)

// The element types that are not primitives.
const (
	elementPointer         = 0x0f
	elementByRef           = 0x10
	elementValueType       = 0x11
	elementClass           = 0x12
	elementTypeParameter   = 0x13
	elementArray           = 0x14
	elementInstantiation   = 0x15
	elementFunctionPointer = 0x1b
	elementVector          = 0x1d
	elementMethodParameter = 0x1e
	elementRequired        = 0x1f
	elementOptional        = 0x20
	elementSentinel        = 0x41
	elementPinned          = 0x45

	// These occur in ReadyToRun signatures only.
	elementNativeValueType = 0x3d
	elementCanon           = 0x3e
	elementModule          = 0x3f
)

const (
	callGeneric = 0x10

	maxListLength = 1 << 12
	// maxTypes bounds one signature: through TypeSpecs, a few bytes can describe a huge tree.
	maxTypes = 1 << 14
)

var primitives = [...]string{
	0x01: "Void", 0x02: "Boolean", 0x03: "Char", 0x04: "SByte", 0x05: "Byte", 0x06: "Int16", 0x07: "UInt16",
	0x08: "Int32", 0x09: "UInt32", 0x0a: "Int64", 0x0b: "UInt64", 0x0c: "Single", 0x0d: "Double", 0x0e: "String",
	0x16: "TypedReference", 0x18: "IntPtr", 0x19: "UIntPtr", 0x1c: "Object",
}

// Primitive returns the type that an element type stands for by itself, such as System.Int32 for 8.
func Primitive(element uint8) (names.Type, bool) {
	if int(element) < len(primitives) && primitives[element] != "" {
		return names.System(primitives[element]), true
	}
	return names.Type{}, false
}

// Signature decodes the types of one signature. Failures are left in its cursor.
//
// Its methods take the assembly whose tokens the signature uses. Where that is nil, because it is not at hand,
// named types come out as unknown ones.
type Signature struct {
	*cursor.Cursor
	// Module finds the assembly that a ReadyToRun signature switches to. It may return nil.
	Module func(index uint32) *Assembly
	count  int
}

func signatureOver(data []byte) *Signature { return &Signature{Cursor: cursor.Over(data)} }

func (s *Signature) failure(what string) error { return reader{Cursor: s.Cursor}.failure(what) }

// Type reads one type.
func (s *Signature) Type(a *Assembly) names.Type { return s.read(a, a, 0) }

// Types reads a count and that many types.
func (s *Signature) Types(a *Assembly) []names.Type { return s.list(a, Uint(s.Cursor), 0) }

// NextModule returns the module that the next type switches to, if it does, and reads nothing.
func (s *Signature) NextModule() (index uint32, switches bool) {
	defer s.MoveTo(s.Offset())
	element := s.U8()
	if element == elementInstantiation {
		element = s.U8()
	}
	if element != elementModule {
		return 0, false
	}
	return Uint(s.Cursor), true
}

// SkipTypes passes over some types. The common ones take no allocation.
func (s *Signature) SkipTypes(count uint32) { s.skip(count, 0) }

func (s *Signature) skip(count uint32, depth int) {
	for left := s.length(count); left > 0; left-- {
		switch element := s.U8(); {
		case element == elementCanon || int(element) < len(primitives) && primitives[element] != "":
		case element == elementClass || element == elementValueType:
			Uint(s.Cursor)
		case !s.admit(depth):
			return
		case element == elementInstantiation:
			s.skip(1, depth+1)
			s.skip(Uint(s.Cursor), depth+1)
		case element == elementModule:
			Uint(s.Cursor)
			left++
		default:
			s.Skip(-1)
			s.read(nil, nil, depth)
		}
	}
}

func (s *Signature) module() *Assembly {
	if index := Uint(s.Cursor); s.Module != nil {
		return s.Module(index)
	}
	return nil
}

// read takes tokens from a. A switch of module does not reach generic arguments: those go back to outer.
func (s *Signature) read(a, outer *Assembly, depth int) names.Type {
	if !s.admit(depth) {
		return names.Type{}
	}
	element := s.U8()
	if t, ok := Primitive(element); ok {
		return t
	}
	depth++
	switch element {
	case elementClass, elementValueType:
		return s.token(a, decode(typeDefOrRef, Uint(s.Cursor)), depth)
	case elementInstantiation:
		t := s.read(a, outer, depth)
		t.Arguments = s.list(outer, Uint(s.Cursor), depth)
		return t
	case elementTypeParameter:
		return names.Type{Kind: names.TypeParameter, Index: int(Uint(s.Cursor))}
	case elementMethodParameter:
		return names.Type{Kind: names.MethodParameter, Index: int(Uint(s.Cursor))}
	case elementPointer:
		return s.read(a, outer, depth).Wrap(names.Pointer)
	case elementByRef:
		return s.read(a, outer, depth).Wrap(names.ByRef)
	case elementVector:
		return s.read(a, outer, depth).Wrap(names.Array)
	case elementArray:
		t := s.read(a, outer, depth).Wrap(names.Array)
		t.Rank = s.shape()
		return t
	case elementFunctionPointer:
		types, _ := s.method(a, depth)
		return names.Type{Kind: names.FunctionPointer, Arguments: append(types[1:], types[0])}
	case elementRequired, elementOptional:
		Uint(s.Cursor)
		return s.read(a, outer, depth)
	case elementSentinel, elementPinned, elementNativeValueType:
		return s.read(a, outer, depth)
	case elementCanon:
		return names.Canon()
	case elementModule:
		return s.read(s.module(), outer, depth)
	}
	s.Fail(fmt.Errorf("unknown element type %#x", element))
	return names.Type{}
}

func (s *Signature) admit(depth int) bool {
	s.count = cursor.AtMost(s.Cursor, s.count+1, maxTypes, "the number of types in a signature")
	cursor.AtMost(s.Cursor, depth, maxDepth, "the depth of a signature")
	return s.Err() == nil
}

func (s *Signature) length(count uint32) uint32 {
	return cursor.AtMost(s.Cursor, count, maxListLength, "the number of elements of a list")
}

func (s *Signature) list(a *Assembly, count uint32, depth int) (types []names.Type) {
	for i := s.length(count); i > 0 && s.Err() == nil; i-- {
		types = append(types, s.read(a, a, depth))
	}
	return types
}

// shape returns an array's rank, and passes over its sizes and lower bounds.
func (s *Signature) shape() int {
	rank := Uint(s.Cursor)
	for range 2 {
		for range s.length(Uint(s.Cursor)) {
			Uint(s.Cursor)
		}
	}
	return int(rank)
}

// method returns a method's result, which is always there, and then its parameters.
func (s *Signature) method(a *Assembly, depth int) (types []names.Type, generic bool) {
	if generic = s.U8()&callGeneric != 0; generic {
		Uint(s.Cursor)
	}
	if types = s.list(a, Uint(s.Cursor)+1, depth); len(types) == 0 {
		types = make([]names.Type, 1)
	}
	return types, generic
}

func (s *Signature) token(a *Assembly, token Token, depth int) (t names.Type) {
	if a == nil || s.Err() != nil {
		return t
	}
	var err error
	switch token.Table() {
	case TypeDef, TypeRef:
		t, err = a.named(token)
	case TypeSpec:
		r := a.reader()
		inner := Signature{Cursor: cursor.Over(r.blob(r.row(token)[0])), count: s.count}
		t = inner.read(a, a, depth)
		s.count = inner.count
		err = cmp.Or(r.Err(), inner.Err())
	default:
		err = errors.New(token.String() + " is no type")
	}
	if err != nil {
		s.Fail(err)
	}
	return t
}
