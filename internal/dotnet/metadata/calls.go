package metadata

import (
	"fmt"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

// Call is what a method's token says, without a look at the assembly that defines the method.
type Call struct {
	// Method is the MethodDef or MemberRef, without any generic arguments.
	Method Token
	Name   string
	// Owner is the TypeDef or TypeRef that a MemberRef is in. It is 0 for a MethodDef, and for a method of an array.
	Owner Token
	// Parameters does not count this. Arity counts the method's own generic parameters.
	Parameters, Arity int
	HasThis           bool
	// Instantiated is set if the token gives generic arguments, of the method or of its type.
	Instantiated bool
}

// Call reads a MethodDef, MemberRef or MethodSpec.
func (a *Assembly) Call(token Token) (Call, error) {
	const hasThis = 0x20
	r, call := a.reader(), Call{Method: token}
	if token.Table() == MethodSpec {
		call.Method, call.Instantiated = decode(methodDefOrRef, r.row(token)[methodSpecMethod]), true
	}
	var signature []byte
	switch row := r.row(call.Method); call.Method.Table() {
	case MethodDef:
		call.Name, signature = r.string(row[methodName]), r.blob(row[methodSignature])
	case MemberRef:
		call.Name, signature = r.string(row[memberRefName]), r.blob(row[memberRefSignature])
		parent := decode(memberRefParent, row[memberRefClass])
		call.Owner, call.Instantiated = r.genericForm(parent), call.Instantiated || parent.Table() == TypeSpec
	default:
		r.Fail(fmt.Errorf("%v is no method", token))
	}
	c := cursor.Over(signature)
	convention := c.U8()
	if convention&callGeneric != 0 {
		call.Arity = int(Uint(c))
	}
	call.Parameters, call.HasThis = int(Uint(c)), convention&hasThis != 0
	r.adopt(c.Err())
	return call, r.failure("call")
}

// genericForm returns the TypeDef or TypeRef that a token is or instantiates, or 0.
func (r reader) genericForm(t Token) Token {
	if t.Table() == TypeSpec {
		c := cursor.Over(r.blob(r.row(t)[0]))
		if c.U8() != elementInstantiation {
			return 0
		}
		c.Skip(1) // class or struct
		t = decode(typeDefOrRef, Uint(c))
	}
	if t.Table() != TypeDef && t.Table() != TypeRef {
		return 0
	}
	return t
}

// TypeName is a type's name among those of its assembly.
type TypeName struct {
	Namespace, Name string
	// Outer is the TypeDef that it is nested in, or 0.
	Outer Token
}

// TypeReference returns the simple name of the assembly that a TypeRef points into, or "" for this one, and the
// names that lead to the type, outermost first. Their Outer is not set.
func (a *Assembly) TypeReference(token Token) (assembly string, path []TypeName, err error) {
	r := a.reader()
	for token.Table() == TypeRef && r.Err() == nil {
		cursor.AtMost(r.Cursor, len(path)+1, maxDepth, "the depth of nested types")
		row := r.row(token)
		path = append([]TypeName{{Namespace: r.string(row[typeNamespace]), Name: r.string(row[typeName])}}, path...)
		token = decode(resolutionScope, row[typeRefScope])
	}
	if token.Table() == AssemblyRef {
		assembly = r.string(r.row(token)[assemblyRefName])
	}
	return assembly, path, r.failure("type reference")
}

// MethodsNamed returns the methods of a name that a TypeDef declares.
func (a *Assembly) MethodsNamed(owner Token, name string) (found []Token, err error) {
	r := a.reader()
	for method := range r.members(owner, typeDefMethods, MethodDef, maxFields) {
		if r.string(r.row(method)[methodName]) == name {
			found = append(found, method)
		}
	}
	return found, r.failure("methods")
}

// VirtualMethods returns the virtual methods that have IL, by name.
func (a *Assembly) VirtualMethods() map[string][]Token {
	r, methods := a.reader(), map[string][]Token{}
	for i := uint32(1); i <= r.Rows(MethodDef) && r.Err() == nil; i++ {
		if row := r.row(MethodDef.Token(i)); row[methodFlags]&methodVirtual != 0 && row[methodBody] != 0 {
			name := r.string(row[methodName])
			methods[name] = append(methods[name], MethodDef.Token(i))
		}
	}
	return methods
}
