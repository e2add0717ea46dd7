package metadata

import (
	"fmt"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
)

const (
	// maxDepth bounds the nesting of types, in each other and in signatures.
	maxDepth             = 128
	maxGenericParameters = 1024
	maxFields            = 1 << 17

	fieldStatic = 0x10
)

// Type names a TypeDef, TypeRef or TypeSpec.
func (a *Assembly) Type(token Token) (names.Type, error) {
	s := signatureOver(nil)
	t := s.token(a, token, 0)
	return t, s.failure("type " + token.String())
}

// named reads a TypeDef or a TypeRef.
func (a *Assembly) named(token Token) (names.Type, error) {
	return a.types.Get(token, func() (names.Type, error) {
		r := a.reader()
		t := r.nesting(token, 0)
		if token.Table() == TypeDef {
			t.GenericParameters = r.genericParameters(token.Row() << 1)
		}
		return t, r.Err()
	})
}

func (r reader) nesting(token Token, depth int) names.Type {
	if cursor.AtMost(r.Cursor, depth, maxDepth, "the depth of nested types") != depth {
		return names.Type{}
	}
	const visibility, firstNested = 7, 2
	row := r.row(token)
	var outer Token
	if token.Table() == TypeRef {
		if scope := decode(resolutionScope, row[typeRefScope]); scope.Table() == TypeRef {
			outer = scope
		}
	} else if row[typeDefFlags]&visibility >= firstNested {
		for _, nested := range r.find(nestedClass, nestedInner, token.Row(), 1) {
			outer = TypeDef.Token(nested[nestedOuter])
		}
	}
	t := names.Type{Name: r.string(row[typeName]), Namespace: r.string(row[typeNamespace])}
	if outer != 0 {
		t.Outer = new(r.nesting(outer, depth+1))
	}
	return t
}

// genericParameters takes a TypeOrMethodDef coded index.
func (r reader) genericParameters(owner uint32) []string {
	rows := r.find(genericParam, genericParamOwner, owner, maxGenericParameters+1)
	if cursor.AtMost(r.Cursor, len(rows), maxGenericParameters, "the number of generic parameters") == 0 {
		return nil
	}
	declared := make([]string, len(rows))
	for _, row := range rows {
		if number := int(row[genericParamNumber]); number < len(rows) {
			declared[number] = r.string(row[genericParamName])
		}
	}
	return declared
}

// FieldInfo describes a field.
type FieldInfo struct {
	Token  Token
	Name   string
	Static bool // constants are static too
}

// Fields lists the fields that a TypeDef declares, in their order.
func (a *Assembly) Fields(token Token) ([]FieldInfo, error) {
	r := a.reader()
	if token.Table() != TypeDef {
		r.Fail(fmt.Errorf("%v is no TypeDef", token))
	}
	var fields []FieldInfo
	for field := range r.members(token, typeDefFields, Field, maxFields) {
		row := r.row(field)
		fields = append(fields, FieldInfo{field, r.string(row[fieldName]), row[fieldFlags]&fieldStatic != 0})
	}
	return cursor.Result(r.Cursor, "metadata: fields", fields)
}

// members yields the run of rows that a column of owner starts, and that the next owner's run ends.
func (r reader) members(owner Token, column int, of Table, limit uint32) func(func(Token) bool) {
	return func(yield func(Token) bool) {
		list := r.listOf(of)
		first, end := r.row(owner)[column], r.Rows(list)+1
		if owner.Row() < r.Rows(owner.Table()) {
			end = min(end, r.row(owner + 1)[column])
		}
		end = first + cursor.AtMost(r.Cursor, max(end, first)-first, limit, "the number of members")
		for i := first; i < end && r.Err() == nil; i++ {
			member := of.Token(i)
			if list != of {
				member = of.Token(r.row(list.Token(i))[0])
			}
			if !yield(member) {
				return
			}
		}
	}
}

// listOf returns the table that runs of members index. Unoptimised metadata puts one of pointers in between,
// which is numbered just before the table that it points into.
func (r reader) listOf(members Table) Table {
	if r.Rows(members-1) > 0 {
		return members - 1
	}
	return members
}
