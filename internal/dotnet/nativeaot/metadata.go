package nativeaot

import (
	"errors"
	"fmt"
	"strings"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeformat"
)

const (
	// maxRecords bounds the metadata records that make up one name, and with them its depth.
	maxRecords = 4096
	// maxNameLength bounds a string in the metadata.
	maxNameLength = 4096
	// maxListLength bounds a list in a record, such as the methods of a type.
	maxListLength = 1 << 16
)

var errLongName = errors.New("a name is longer than maxNameLength")

// recordKind is the kind of a record in NativeAOT's own metadata, which is not that of ECMA-335.
type recordKind uint8

const (
	arrayRecord           recordKind = 0x01
	byRefRecord           recordKind = 0x02
	stringRecord          recordKind = 0x1a
	functionPointerRecord recordKind = 0x25
	genericParameter      recordKind = 0x26
	memberReference       recordKind = 0x27
	methodInstantiation   recordKind = 0x29
	methodVariable        recordKind = 0x2c
	modifiedType          recordKind = 0x2d
	namespaceDefinition   recordKind = 0x2f
	namespaceReference    recordKind = 0x30
	pointerRecord         recordKind = 0x32
	qualifiedMethod       recordKind = 0x36
	vectorRecord          recordKind = 0x37
	typeDefinition        recordKind = 0x3a
	typeInstantiation     recordKind = 0x3c
	typeReference         recordKind = 0x3d
	typeSpecification     recordKind = 0x3e
	typeVariable          recordKind = 0x3f
)

// recordOffset is where a record starts in the metadata, or 0 for none. It is how a field names a record whose
// kind is fixed; other fields hold a handle.
type recordOffset uint32

type handle struct {
	kind   recordKind
	offset recordOffset
}

// token unpacks a handle as the maps store it, with the kind on top.
func (r release) token(value uint32) handle {
	return handle{recordKind(value >> (32 - r.kindBits)), recordOffset(value << r.kindBits >> r.kindBits)}
}

// metadataReader reads the records of one name, and remembers its first failure.
type metadataReader struct {
	image   *Image
	records int
	err     error
}

// record is a place among a record's fields.
type record struct {
	*cursor.Cursor
	kindBits uint
}

func (r record) number() uint32          { return nativeformat.Unsigned(r.Cursor) }
func (r record) reference() recordOffset { return recordOffset(r.number()) }

func (r record) handle() handle {
	value := r.number()
	return handle{recordKind(value & (1<<r.kindBits - 1)), recordOffset(value >> r.kindBits)}
}

func (r record) skip(fields int) {
	for ; fields > 0 && r.Err() == nil; fields-- {
		r.number()
	}
}

func (r record) length() int {
	return int(cursor.AtMost(r.Cursor, r.number(), maxListLength, "the number of entries of a list"))
}

// list reads a list by calling element for each entry.
func list[T any](m *metadataReader, r record, element func() T) []T {
	var all []T
	for n := r.length(); n > 0 && r.Err() == nil && m.err == nil; n-- {
		all = append(all, element())
	}
	return all
}

// read calls fields with the record at an offset, unless there has been a failure.
func (m *metadataReader) read(offset recordOffset, fields func(r record)) {
	section := m.image.sections[metadataSection]
	switch m.records++; {
	case m.err != nil:
	case m.records > maxRecords:
		m.err = fmt.Errorf("a name is made of more than %d metadata records (maxRecords)", maxRecords)
	case offset == 0 || uint64(offset) >= uint64(section.End-section.Start):
		m.err = fmt.Errorf("there is no metadata record at %#x", offset)
	default:
		r := record{m.image.at(section.Start), m.image.release.kindBits}
		r.Skip(int64(offset))
		if fields(r); m.err == nil && r.Err() != nil {
			m.err = fmt.Errorf("metadata record %#x: %w", offset, r.Err())
		}
	}
}

func (m *metadataReader) text(offset recordOffset) (text string) {
	if offset == 0 {
		return ""
	}
	m.read(offset, func(r record) {
		length := r.length()
		if length > maxNameLength {
			r.Fail(errLongName)
		}
		text = string(r.Bytes(length))
	})
	return text
}

// namespace reads a definition or a reference, which begin alike. Their chain ends at an assembly.
func (m *metadataReader) namespace(h handle) (name string) {
	if h.kind != namespaceDefinition && h.kind != namespaceReference {
		return ""
	}
	m.read(h.offset, func(r record) {
		if name = m.namespace(r.handle()); name != "" {
			name += "."
		}
		if name += m.text(r.reference()); len(name) > maxNameLength {
			name = ""
			r.Fail(errLongName)
		}
	})
	return name
}

func (m *metadataReader) types(r record) []names.Type {
	return list(m, r, func() names.Type { return m.typeOf(r.handle()) })
}

func (m *metadataReader) typeOf(h handle) (t names.Type) {
	if h.kind == stringRecord {
		return names.Type{Name: m.text(h.offset)}
	}
	m.read(h.offset, func(r record) {
		switch h.kind {
		case typeDefinition:
			t = m.definedType(r)
		case typeReference:
			if parent := r.handle(); parent.kind == typeReference {
				t.Outer = new(m.typeOf(parent))
			} else {
				t.Namespace = m.namespace(parent)
			}
			t.Name = m.text(r.reference())
		case typeSpecification:
			t = m.typeOf(r.handle())
		case typeInstantiation:
			t = m.typeOf(r.handle())
			t.Arguments = m.types(r)
		case vectorRecord:
			t = m.typeOf(r.handle()).Wrap(names.Array)
		case arrayRecord:
			t = m.typeOf(r.handle()).Wrap(names.Array)
			t.Rank = int(min(r.number(), maxRank))
		case pointerRecord:
			t = m.typeOf(r.handle()).Wrap(names.Pointer)
		case byRefRecord:
			t = m.typeOf(r.handle()).Wrap(names.ByRef)
		case typeVariable:
			t = names.Type{Kind: names.TypeParameter, Index: r.length()}
		case methodVariable:
			t = names.Type{Kind: names.MethodParameter, Index: r.length()}
		case genericParameter:
			t.Name = m.genericParameter(h.offset)
		case modifiedType:
			r.Skip(1) // whether the modifier is optional
			r.skip(1)
			t = m.typeOf(r.handle())
		case functionPointerRecord:
			parameters, result := m.signature(r.reference())
			t = names.Type{Kind: names.FunctionPointer, Arguments: append(parameters, m.typeOf(result))}
		default:
			r.Fail(fmt.Errorf("a record of kind %#x is not a type", uint8(h.kind)))
		}
	})
	return t
}

func (m *metadataReader) definedType(r record) (t names.Type) {
	r.skip(2) // flags and base type
	namespace := r.reference()
	t.Name = m.text(r.reference())
	r.skip(2) // size and packing
	outer := r.reference()
	if outer != 0 {
		t.Outer = new(m.typeOf(handle{typeDefinition, outer}))
	} else {
		t.Namespace = m.namespace(handle{namespaceDefinition, namespace})
	}
	if !mayBeGeneric(&t) {
		return t
	}
	for range 5 { // nested types, methods, fields, properties and events
		r.skip(r.length())
	}
	t.GenericParameters = m.genericParameters(r)
	return t
}

// mayBeGeneric saves reading past the members of most types.
func mayBeGeneric(t *names.Type) bool {
	return strings.Contains(t.Name, "`") || t.Outer != nil && len(t.Outer.GenericParameters) > 0
}

func (m *metadataReader) genericParameters(r record) []string {
	return list(m, r, func() string { return m.genericParameter(r.reference()) })
}

func (m *metadataReader) genericParameter(offset recordOffset) (name string) {
	m.read(offset, func(r record) {
		r.skip(3) // number, flags and kind
		name = m.text(r.reference())
	})
	return name
}

func (m *metadataReader) signature(offset recordOffset) (parameters []names.Type, result handle) {
	m.read(offset, func(r record) {
		r.skip(2) // calling convention and count of generic parameters
		result = r.handle()
		parameters = m.types(r)
	})
	return parameters, result
}

// member returns the method of this owner, name and signature.
func (m *metadataReader) member(owner names.Type, name, signature recordOffset) names.Method {
	method := names.Method{Owner: owner, Name: m.text(name), HasSignature: true}
	method.ParameterTypes, _ = m.signature(signature)
	return method
}

func (m *metadataReader) definedMethod(owner names.Type, offset recordOffset) (method names.Method) {
	m.read(offset, func(r record) {
		r.skip(2) // flags of two kinds
		method = m.member(owner, r.reference(), r.reference())
		r.skip(r.length()) // parameters' names
		method.GenericParameters = m.genericParameters(r)
	})
	return method
}

// method reads the records that .NET 7's stack-trace map points at.
func (m *metadataReader) method(h handle) (method names.Method) {
	m.read(h.offset, func(r record) {
		switch h.kind {
		case qualifiedMethod:
			definition := r.reference()
			method = m.definedMethod(m.typeOf(handle{typeDefinition, r.reference()}), definition)
		case memberReference:
			method = m.member(m.typeOf(r.handle()), r.reference(), r.handle().offset)
		case methodInstantiation:
			method = m.method(r.handle())
			method.Arguments = m.types(r)
		default:
			r.Fail(fmt.Errorf("a record of kind %#x is not a method", uint8(h.kind)))
		}
	})
	return method
}

// assemblies returns the names of the assemblies that have metadata, which are listed after the signature.
func (m *metadataReader) assemblies() (all []string) {
	m.read(4, func(r record) {
		all = list(m, r, func() (name string) {
			m.read(r.reference(), func(scope record) {
				scope.skip(1) // flags
				name = m.text(scope.reference())
			})
			return name
		})
	})
	return all
}
