package metadata

import (
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

const (
	paramIn  = 1
	paramOut = 2
)

// Method names a MethodDef, MemberRef or MethodSpec. A caller that knows the generic arguments sets them in the
// result. If only the signature cannot be read, as in a minidump, the method comes without parameters.
func (a *Assembly) Method(token Token) (names.Method, error) {
	return a.methods.Get(token, func() (names.Method, error) {
		r := a.reader()
		return cursor.Result(r.Cursor, "metadata: method "+token.String(), r.method(token))
	})
}

func (r reader) method(token Token) names.Method {
	switch token.Table() {
	case MethodDef:
		return r.methodDef(token)
	case MemberRef:
		return r.memberRef(token)
	case MethodSpec:
		row := r.row(token)
		m := r.method(decode(methodDefOrRef, row[methodSpecMethod]))
		s := signatureOver(r.blob(row[methodSpecArguments]))
		s.Skip(1)
		m.Arguments = s.Types(r.Assembly)
		r.adopt(s.Err())
		return m
	}
	r.Fail(fmt.Errorf("%v is no method", token))
	return names.Method{}
}

func (r reader) adopt(err error) {
	if err != nil {
		r.Fail(err)
	}
}

func (r reader) methodDef(token Token) names.Method {
	row := r.row(token)
	m := names.Method{Name: r.string(row[methodName])}
	owner := r.declaringType(token)
	if r.Err() != nil {
		return m
	}
	var err error
	m.Owner, err = r.named(owner)
	r.adopt(err)
	// The rest is detail, so each part has a reader of its own, which may fail.
	if generic := r.readSignature(&m, row[methodSignature]); generic {
		detail := r.reader()
		if declared := detail.genericParameters(token.Row()<<1 | 1); detail.Err() == nil {
			m.GenericParameters = declared
		}
	}
	if slices.ContainsFunc(m.ParameterTypes, func(t names.Type) bool { return t.Kind == names.ByRef }) {
		r.reader().markDirections(token, m.ParameterTypes)
	}
	if m.Owner.IsStateMachine() {
		m.Body = r.reader().body(owner)
	}
	return m
}

func (r reader) memberRef(token Token) names.Method {
	row := r.row(token)
	m := names.Method{Name: r.string(row[memberRefName])}
	parent := decode(memberRefParent, row[memberRefClass])
	if parent.Table() == MethodDef { // a call with variable arguments
		parent = r.declaringType(parent)
	}
	if parent.Table() != moduleRef && r.Err() == nil {
		var err error
		m.Owner, err = r.Type(parent)
		r.adopt(err)
	}
	r.readSignature(&m, row[memberRefSignature])
	return m
}

// readSignature sets the parameter types if they can be read, and reports whether the method is generic.
func (a *Assembly) readSignature(m *names.Method, blob uint32) (generic bool) {
	data, _ := a.Blob(blob) // no data fails below
	s := signatureOver(data)
	types, generic := s.method(a, 0)
	if s.Err() == nil {
		m.ParameterTypes, m.HasSignature = types[1:], true
	}
	return generic
}

// markDirections tells in and out parameters from ref ones, which signatures do not.
func (r reader) markDirections(method Token, types []names.Type) {
	for token := range r.members(method, methodParams, param, maxListLength+1) {
		row := r.row(token)
		if i := int(row[paramSequence]) - 1; i >= 0 && i < len(types) && types[i].Kind == names.ByRef {
			switch row[paramFlags] & (paramIn | paramOut) {
			case paramIn:
				types[i].Name = "in"
			case paramOut:
				types[i].Name = "out"
			}
		}
	}
}

// body tells the kind of a state machine by its fields, of which the telling one comes early.
func (r reader) body(machine Token) names.Body {
	for field := range r.members(machine, typeDefFields, Field, maxFields) {
		switch r.string(r.row(field)[fieldName]) {
		case "<>t__builder":
			return names.AsyncBody
		case "<>2__current":
			return names.IteratorBody
		}
	}
	return names.UnknownBody
}

// DeclaringType returns the TypeDef that declares a MethodDef.
func (a *Assembly) DeclaringType(method Token) (Token, error) {
	r := a.reader()
	return r.declaringType(method), r.failure("declaring type")
}

func (r reader) declaringType(method Token) Token {
	position := method.Row()
	if method.Table() != MethodDef || position == 0 || position > r.Rows(MethodDef) {
		r.Fail(fmt.Errorf("%v is no method of this assembly", method))
	}
	if r.Rows(methodPtr) > 0 {
		for position = r.Rows(methodPtr); position > 0 && r.Err() == nil; position-- {
			if r.row(methodPtr.Token(position))[0] == method.Row() {
				break
			}
		}
	}
	// Types without methods start where the next one does, so the owner is the last to start at or before it.
	row := r.firstAtLeast(TypeDef, typeDefMethods, position+1) - 1
	if row == 0 {
		r.Fail(fmt.Errorf("no type declares %v", method))
	}
	return TypeDef.Token(row)
}

// The bits of a MethodDef's flags that tell how it is called.
const methodFinal, methodVirtual, methodPInvoke = 0x20, 0x40, 0x2000

// Definition is what the row of a MethodDef says, besides its name.
type Definition struct {
	// Body is where its IL is, or 0.
	Body             pefile.RVA
	Virtual, PInvoke bool
	// AlwaysInlined and AlwaysOptimised stand for AggressiveInlining and AggressiveOptimization.
	AlwaysInlined, AlwaysOptimised bool
	// NeverInlined stands for NoInlining, NoOptimization and Synchronized.
	NeverInlined bool
}

// Definition reads a MethodDef.
func (a *Assembly) Definition(method Token) (Definition, error) {
	const noInlining, synchronized, noOptimization = 0x08, 0x20, 0x40
	const codeKind, aggressiveInlining, aggressiveOptimization = 3, 0x100, 0x200
	r := a.reader()
	if method.Table() != MethodDef {
		r.Fail(fmt.Errorf("%v is no MethodDef", method))
	}
	row := r.row(method)
	flags, how := row[methodFlags], row[methodImplFlags]
	d := Definition{
		Virtual: flags&methodVirtual != 0, PInvoke: flags&methodPInvoke != 0, NeverInlined: how&(noInlining|synchronized|noOptimization) != 0,
		AlwaysInlined: how&aggressiveInlining != 0, AlwaysOptimised: how&aggressiveOptimization != 0,
	}
	if how&codeKind == 0 {
		d.Body = pefile.RVA(row[methodBody])
	}
	return d, r.failure("method")
}

// IsOverridable reports whether a MethodDef is virtual, and neither it nor its type is sealed.
func (a *Assembly) IsOverridable(method Token) (bool, error) {
	const sealed = 0x100
	r := a.reader()
	return r.row(method)[methodFlags]&(methodVirtual|methodFinal) == methodVirtual && r.row(r.declaringType(method))[typeDefFlags]&sealed == 0, r.failure("method")
}
