package clr

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// MethodKind says where a method's code comes from.
type MethodKind string

// The kinds of method.
const (
	IL      MethodKind = "IL"
	FCall   MethodKind = "FCall"
	PInvoke MethodKind = "P/Invoke"
	// Delegate is the Invoke of a delegate, and Array an accessor of a multi-dimensional array.
	Delegate MethodKind = "delegate"
	Array    MethodKind = "array"
	Dynamic  MethodKind = "dynamic"
	ILStub   MethodKind = "IL stub"
)

// The classifications of a MethodDesc, in the order of their numbers. A generic method is IL; Linux has no COM.
var methodKinds = [8]MethodKind{IL, FCall, PInvoke, Delegate, Array, IL, "", Dynamic}

const (
	genericClassification = 5
	// maxNameLength bounds the name of a dynamic method or an assembly.
	maxNameLength = 4096
)

// Method is a MethodDesc.
type Method struct {
	Kind MethodKind
	// Module is nil if its record cannot be read.
	Module *Module
	// Token is 0 for a method that is in no metadata, and for one that the metadata contradicts.
	Token metadata.Token
	// Name has the arguments of the instantiation, which are System.__Canon in shared code. A dynamic method
	// or an IL stub has no owner. Name is the zero value when Nameless gives the reason.
	Name     names.Method
	Nameless error

	table *methodTable
	// arguments are the handles of a generic method's own arguments.
	arguments []backtrace.Address
}

// Method reads and names the MethodDesc at an address. It fails if there is none; one that is sound and cannot
// be named, as when its assembly is missing, has Nameless set.
func (r *Runtime) Method(address backtrace.Address) (*Method, error) {
	if r.unusable != nil {
		return nil, r.unusable
	}
	return r.methods.Get(address, func() (*Method, error) { return r.readMethod(address) })
}

func (r *Runtime) readMethod(address backtrace.Address) (*Method, error) {
	m, err := r.methodDesc(address)
	if err != nil {
		return nil, err
	}
	l, in := r.layout, r.reader()
	m.Module, _ = r.Module(m.table.module)
	switch m.Kind {
	case Dynamic:
		m.Name.Name, m.Nameless = r.cString(r.peek(address, l["DynamicMethodDesc.MethodName"]))
		if strings.HasPrefix(m.Name.Name, "IL_STUB") {
			m.Kind = ILStub
		}
	case Array:
		m.Name, m.Nameless = r.arrayMethod(m.table, in.u16(address, 4))
	default:
		if in.u16(address, 6)&7 == genericClassification {
			array, count := in.word(address, l["InstantiatedMethodDesc.PerInstInfo"]), in.u16(address, l["InstantiatedMethodDesc.NumGenericArgs"])
			if handles, err := r.handles(in, array, count); err == nil {
				m.arguments = handles
			}
		}
		m.Nameless = r.nameFromMetadata(m)
	}
	return m, nil
}

// methodDesc reads a method's kind, type and token, which needs no metadata.
func (r *Runtime) methodDesc(address backtrace.Address) (*Method, error) {
	damaged := DamageError{"MethodDesc", address}
	if !r.isPointer(address) {
		return nil, damaged
	}
	l, in := r.layout, r.reader()
	low, index, classification := in.u16(address, 0), in.u8(address, 2), in.u16(address, 6)&7
	chunk := address.Add(-int64(index)*r.word - l["MethodDescChunk.!"])
	table, lastIndex, high := in.word(chunk, 0), in.u8(chunk, 2*r.word), in.u16(chunk, l["MethodDescChunk.FlagsAndTokenRange"])
	if in.err != nil {
		return nil, in.err
	}
	m := &Method{Kind: methodKinds[classification]}
	if index > lastIndex || m.Kind == "" {
		return nil, damaged
	}
	var err error
	if m.table, err = r.methodTable(table); err != nil {
		return nil, fmt.Errorf("the MethodDesc at %v: %w", address, err)
	}
	if m.Kind != Dynamic && m.Kind != Array {
		const rowBits = 24
		lowBits := l["MethodDescTokenRemainderBitCount"]
		m.Token = metadata.MethodDef.Token((uint32(high)<<lowBits | uint32(low)&(1<<lowBits-1)) & (1<<rowBits - 1))
		if m.Token.Row() == 0 {
			return nil, damaged
		}
	}
	return m, nil
}

func (r *Runtime) nameFromMetadata(m *Method) error {
	assembly, err := r.Assembly(m.table.module)
	if err != nil {
		return err
	}
	row, err := r.typeRow(m.table)
	if err != nil {
		return err
	}
	token := m.Token
	owner, err := assembly.DeclaringType(token)
	if err != nil {
		return err
	}
	if owner.Row() != row {
		m.Token = 0
		return fmt.Errorf("the runtime has method %v in type %v and the assembly has it in %v", token, metadata.TypeDef.Token(row), owner)
	}
	name, err := assembly.Method(token)
	if err != nil {
		return err
	}
	name.Owner.Arguments = r.namer().arguments(m.table, len(name.Owner.GenericParameters))
	name.Arguments = r.namer().all(m.arguments, len(name.GenericParameters))
	m.Name = name
	return nil
}

// arrayMethod names an accessor by its slot: they follow the virtual methods.
func (r *Runtime) arrayMethod(t *methodTable, slot uint16) (names.Method, error) {
	accessors := [...]string{"Get", "Set", "Address", ".ctor"}
	in := r.reader()
	virtuals := in.u16(t.address, 12)
	if in.err != nil || !t.isArray() || slot < virtuals {
		return names.Method{}, DamageError{"array type", t.address}
	}
	owner, err := r.Type(t.address)
	if err != nil {
		return names.Method{}, err
	}
	return names.Method{Owner: owner, Name: accessors[min(int(slot-virtuals), len(accessors)-1)]}, nil
}

// cString reads a name in UTF-8.
func (r *Runtime) cString(a backtrace.Address) (string, error) {
	c := cursor.At(memory.ReaderAt(r.memory, a), 0)
	name := c.CString(maxNameLength)
	if c.Err() != nil {
		return "", fmt.Errorf("the name at %v: %w", a, c.Err())
	}
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return "", DamageError{"name", a}
	}
	return name, nil
}

// Instantiate returns the name of a shared generic method with the real arguments that a frame's generics
// context tells. The method may come from the JIT or from a ReadyToRun image: assembly and token identify it,
// and a context that belongs to another method or type is refused.
func (r *Runtime) Instantiate(name names.Method, assembly *metadata.Assembly, token metadata.Token, kind gcinfo.ContextKind, context backtrace.Address) (names.Method, error) {
	if r.unusable != nil {
		return name, r.unusable
	}
	foreign := fmt.Errorf("the generics context %v is not one of method %v", context, token)
	defines := func(t *methodTable) bool {
		own, err := r.Assembly(t.module)
		return err == nil && own == assembly
	}
	if kind == gcinfo.ContextMethodDesc {
		exact, err := r.Method(context)
		if err != nil {
			return name, err
		}
		if exact.Token != token || !defines(exact.table) || len(exact.Name.Arguments) != len(name.GenericParameters) {
			return name, foreign
		}
		return exact.Name, nil
	}
	if kind == gcinfo.ContextThis {
		t, err := r.tableOfObject(context)
		if err != nil {
			return name, err
		}
		context = t.address
	}
	owner, err := assembly.DeclaringType(token)
	if err != nil {
		return name, err
	}
	for range maxAncestors {
		if context == 0 {
			break
		}
		t, err := r.methodTable(context)
		if err != nil {
			return name, err
		}
		if t.isInstantiation() && t.row == owner.Row() && defines(t) {
			arguments := r.namer().arguments(t, len(name.Owner.GenericParameters))
			if arguments == nil {
				return name, fmt.Errorf("the arguments of the type at %v cannot be named", context)
			}
			name.Owner.Arguments = arguments
			return name, nil
		}
		context = t.parent
	}
	return name, foreign
}
