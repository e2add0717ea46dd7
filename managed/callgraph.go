package managed

import (
	"slices"
	"strings"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/memo"
)

const (
	// maxForwards bounds the assemblies that pass a type on.
	maxForwards = 8
	// maxOverridesAmong is the most methods that an assembly may have, to be searched for overrides.
	maxOverridesAmong = 1 << 14
)

// callGraph remembers what has been read of the calls in one assembly.
type callGraph struct {
	references memo.Map[metadata.Token, *reference]
	methods    memo.Map[metadata.Token, *ilMethod]
	resolved   memo.Map[metadata.Token, *ilMethod] // by MemberRef

	listVirtuals sync.Once
	virtuals     map[string][]metadata.Token
}

// reference is a method as an instruction names it.
type reference struct {
	metadata.Call
	assembly *assembly
	tables   *metadata.Assembly
	// home is the simple name of the assembly that is said to define it, or "" for the referring one.
	home func() string
}

// ilMethod is a method's definition. A dynamic method has only a body and callees.
type ilMethod struct {
	*reference
	metadata.Definition
	overridable bool
	body        func() il.Body
	// callee returns what a token of the body refers to, or nil.
	callee func(metadata.Token) *reference
}

// reference returns nil for a token that cannot be read.
func (a *assembly) reference(token metadata.Token) *reference {
	return a.calls.references.Get(token, func() *reference {
		tables, err := a.metadata()
		if err != nil {
			return nil
		}
		call, err := tables.Call(token)
		if err != nil {
			return nil
		}
		return &reference{Call: call, assembly: a, tables: tables, home: sync.OnceValue(func() string {
			home, _, _ := tables.TypeReference(call.Owner)
			return home
		})}
	})
}

// ilMethod returns nil for a MethodDef that cannot be read.
func (a *assembly) ilMethod(token metadata.Token) *ilMethod {
	return a.calls.methods.Get(token, func() *ilMethod {
		own := a.reference(token)
		if own == nil {
			return nil
		}
		definition, definitionErr := own.tables.Definition(token)
		overridable, err := own.tables.IsOverridable(token)
		if definitionErr != nil || err != nil {
			return nil
		}
		return &ilMethod{own, definition, overridable, sync.OnceValue(func() il.Body {
			if a.file == nil {
				return nil
			}
			read, _ := il.Read(a.file, own.tables, token) // a search counts a method without IL as unknown
			return read.Body
		}), a.reference}
	})
}

func (m method) ilMethod() *ilMethod {
	if m.assembly == nil || m.token == 0 {
		return nil
	}
	return m.assembly.ilMethod(m.token)
}

// emittedMethod returns a dynamic method, or nil if the dump lacks its IL.
func (r *Runtime) emittedMethod(methodDesc backtrace.Address) *ilMethod {
	emitted := r.core.Emitted(methodDesc)
	if len(emitted.Body) == 0 {
		return nil
	}
	return &ilMethod{body: func() il.Body { return emitted.Body }, callee: func(token metadata.Token) *reference {
		if m := r.describeMethod(emitted.Callees[token]).ilMethod(); m != nil {
			return m.reference
		}
		return nil
	}}
}

// resolve finds the definition of a method, or returns nil.
func (r *Runtime) resolve(ref *reference) *ilMethod {
	if ref.Method.Table() == metadata.MethodDef {
		return ref.assembly.ilMethod(ref.Method)
	}
	return ref.assembly.calls.resolved.Get(ref.Method, func() *ilMethod {
		home, owner := r.resolveType(ref)
		if owner == 0 {
			return nil
		}
		tables, _ := home.metadata() // the type was found in it
		var found *ilMethod
		tokens, _ := tables.MethodsNamed(owner, ref.Name)
		for _, token := range tokens {
			if m := home.ilMethod(token); m != nil && m.hasParametersOf(ref, false) {
				if found != nil {
					return nil // they differ only in their results
				}
				found = m
			}
		}
		return found
	})
}

// resolveType returns the TypeDef that a MemberRef is in, or 0.
func (r *Runtime) resolveType(ref *reference) (*assembly, metadata.Token) {
	if ref.Owner.Table() != metadata.TypeRef {
		return ref.assembly, ref.Owner
	}
	name, path, err := ref.tables.TypeReference(ref.Owner)
	if err != nil {
		return nil, 0
	}
	home := ref.assembly
	for range maxForwards {
		if name != "" {
			if r.isLoadedTwice(name) {
				break
			}
			home = neighbourhood{r, home}.assembly(name)
		}
		if home == nil {
			break
		}
		tables, err := home.metadata()
		if err != nil {
			break
		}
		typeNamed := func(name metadata.TypeName) metadata.Token {
			return memo.OfFile(home.source, name, func() metadata.Token { return tables.TypeNamed(name) })
		}
		token := typeNamed(path[0])
		if token.Table() == metadata.AssemblyRef {
			name, _ = tables.Reference(token.Row())
			continue
		}
		for _, nested := range path[1:] {
			if nested.Outer = token; token != 0 {
				token = typeNamed(nested)
			}
		}
		return home, token
	}
	return nil, 0
}

// isLoadedTwice reports whether a name is that of two files, as a plug-in's own copy of a library makes it.
func (r *Runtime) isLoadedTwice(simpleName string) bool {
	name, path := simpleName+".dll", ""
	for _, module := range r.process.Modules {
		if module.Name() == name {
			if path != "" && path != module.Path {
				return true
			}
			path = module.Path
		}
	}
	return false
}

// overrides returns the methods of the assembly that, by name and parameters, may be run for a virtual call.
func (a *assembly) overrides(ref *reference) (found []*ilMethod) {
	tables, err := a.metadata()
	if err != nil || tables.Rows(metadata.MethodDef) > maxOverridesAmong {
		return nil
	}
	a.calls.listVirtuals.Do(func() {
		a.calls.virtuals = map[string][]metadata.Token{}
		for name, tokens := range tables.VirtualMethods() {
			a.calls.virtuals[plainName(name)] = append(a.calls.virtuals[plainName(name)], tokens...)
		}
	})
	for _, token := range slices.Sorted(slices.Values(a.calls.virtuals[ref.Name])) {
		if m := a.ilMethod(token); m != nil && m.hasParametersOf(ref, true) {
			found = append(found, m)
		}
	}
	return found
}

// plainName drops the interface from the name of an explicit implementation.
func plainName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// name has no parameters, or is empty, as far as it cannot be read.
func (ref *reference) name() names.Method {
	name, _ := ref.tables.Method(ref.Method)
	return name
}

// is reports whether two references are to one method. It opens no other assembly.
func (ref *reference) is(other *reference) bool {
	if ref.Method.Table() == metadata.MethodDef && other.Method.Table() == metadata.MethodDef {
		return ref.Method == other.Method && ref.assembly.name == other.assembly.name
	}
	return ref.Name == other.Name && ref.hasParametersOf(other, false) && ref.name().Owner.FullName() == other.name().Owner.FullName()
}

// hasParametersOf compares signatures. With loosely set, a type's generic parameter stands for any type, as it must
// between a virtual method and its override.
func (ref *reference) hasParametersOf(other *reference, loosely bool) bool {
	return ref.Parameters == other.Parameters && ref.Arity == other.Arity && ref.HasThis == other.HasThis &&
		sameTypes(ref.name().ParameterTypes, other.name().ParameterTypes, loosely)
}

func sameTypes(these, others []names.Type, loosely bool) bool {
	return slices.EqualFunc(these, others, func(a, b names.Type) bool { return sameType(&a, &b, loosely) })
}

func sameType(a, b *names.Type, loosely bool) bool {
	switch {
	case a == nil || b == nil:
		return a == b
	case loosely && (a.Kind == names.TypeParameter || b.Kind == names.TypeParameter):
		return true
	case a.Kind != b.Kind || a.Index != b.Index || a.Rank != b.Rank:
		return false
	case a.Element != nil:
		return sameType(a.Element, b.Element, loosely)
	}
	return a.Name == b.Name && a.Namespace == b.Namespace && sameType(a.Outer, b.Outer, loosely) && sameTypes(a.Arguments, b.Arguments, loosely)
}

// size is where the last instruction starts, in a method that has any.
func (m *ilMethod) size() uint32 { return m.body()[len(m.body())-1].Offset }
