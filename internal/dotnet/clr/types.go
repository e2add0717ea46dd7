package clr

import (
	"fmt"
	"math/bits"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
)

const (
	// maxTypeParts bounds the types that one name is made of, however they nest.
	maxTypeParts = 1024
	// maxAncestors bounds a chain of base classes.
	maxAncestors = 256
	maxRank      = 32
)

// Bits of a MethodTable's first word.
const (
	hasComponents = 0x80000000 // the low half is then the size of a component
	genericsMask  = 0x30
	typicalForm   = 0x30 // List<T> itself
	arrayMask     = 0xc0000
	arrayCategory = 0x80000
	vectorBit     = 0x20000
	stringFlags   = hasComponents | 2
)

// methodTable is what is needed of a MethodTable.
type methodTable struct {
	address, parent, module backtrace.Address
	flags, baseSize         uint32
	// row is that of the TypeDef. Before .NET 9 one that needs more than 16 bits is overflowRow.
	row uint32
	// class is 0 where the dump lacks the way to it.
	class backtrace.Address
}

const overflowRow = 0xffff

func (t *methodTable) isArray() bool { return t.flags&arrayMask == arrayCategory }

func (t *methodTable) isInstantiation() bool {
	return t.flags&hasComponents == 0 && t.flags&genericsMask != 0 && t.flags&genericsMask != typicalForm
}

func (r *Runtime) methodTable(address backtrace.Address) (*methodTable, error) {
	if !r.isPointer(address) {
		return nil, DamageError{"MethodTable", address}
	}
	return r.tables.Get(address, func() (*methodTable, error) { return r.readMethodTable(address) })
}

func (r *Runtime) readMethodTable(address backtrace.Address) (*methodTable, error) {
	const canonicalTag = 3
	l, in := r.layout, r.reader()
	t := &methodTable{
		address: address, flags: in.u32(address, 0), baseSize: in.u32(address, 4), row: in.u32(address, 8) >> 8,
		parent: in.word(address, l["MethodTable.ParentMethodTable"]), module: in.word(address, l["MethodTable.Module"]),
	}
	class, canonical := in.word(address, l["MethodTable.EEClassOrCanonMT"]), address
	if in.err != nil {
		return nil, in.err
	}
	damaged := DamageError{"MethodTable", address}
	if !r.isPointer(t.module) || !r.isPointer(class&^canonicalTag) || t.parent != 0 && !r.isPointer(t.parent) {
		return nil, damaged
	}
	if class&canonicalTag != 0 {
		canonical = class &^ canonicalTag
		class = in.word(canonical, l["MethodTable.EEClassOrCanonMT"])
	}
	// The class points back at the canonical table. A minidump may hold neither.
	if owner := in.word(class, l["EEClass.MethodTable"]); in.err == nil && owner == canonical {
		t.class = class
	} else if r.provesDamage(in.err) {
		return nil, damaged
	}
	if r.major < firstWideTypeRow {
		t.row >>= 8
		if t.isInstantiation() {
			return t, r.findDefiningModule(t, canonical)
		}
	}
	return t, nil
}

// findDefiningModule corrects the module of an instantiation, which before .NET 9 is the one that owns its memory.
// Where the two differ, the canonical table has the other in the first free one of its optional slots.
func (r *Runtime) findDefiningModule(t *methodTable, canonical backtrace.Address) error {
	const moduleOverride, slotsPerChunk, fixedSlots = 0x10, 8, 2
	in := r.reader()
	present, offset := in.u16(canonical, 8), r.layout["MethodTable.Module"]
	if present&moduleOverride != 0 {
		slot := int64(bits.OnesCount16(present & (moduleOverride - 1)))
		if slot >= fixedSlots { // the others follow the vtable
			slot += (int64(in.u16(canonical, 12)) + slotsPerChunk - 1) / slotsPerChunk
		}
		offset = r.layout["MethodTable.PerInstInfo"] + slot*r.word
	}
	t.module = in.word(canonical, offset)
	return in.err
}

// typeArguments returns the handles of an instantiation's arguments: the start of the last of its dictionaries.
func (r *Runtime) typeArguments(t *methodTable) ([]backtrace.Address, error) {
	in := r.reader()
	dictionaries := in.word(t.address, r.layout["MethodTable.PerInstInfo"])
	count, arity := in.u16(dictionaries, -4), in.u16(dictionaries, -2)
	if in.err == nil && (count == 0 || count > maxAncestors || arity == 0) {
		return nil, DamageError{"generic dictionary", dictionaries}
	}
	return r.handles(in, in.word(dictionaries, (int64(count)-1)*r.word), arity)
}

func (r *Runtime) handles(in *reader, array backtrace.Address, count uint16) ([]backtrace.Address, error) {
	if count > maxTypeParts {
		return nil, errTypeTooLarge
	}
	var handles []backtrace.Address
	for i := range int64(count) {
		handles = append(handles, in.word(array, i*r.word))
	}
	return handles, in.err
}

var errTypeTooLarge = fmt.Errorf("a type's name has more than %d parts", maxTypeParts)

// Type names a type handle: a MethodTable, or a TypeDesc, which has bit 1 set. Generic arguments that cannot
// be named are left out.
func (r *Runtime) Type(handle backtrace.Address) (names.Type, error) {
	if r.unusable != nil {
		return names.Type{}, r.unusable
	}
	return r.typeNames.Get(handle, func() (names.Type, error) { return r.namer().name(handle) })
}

// A typeNamer builds one name. It goes round the cache, on which a circle of damaged handles would wait for ever.
type typeNamer struct {
	*Runtime
	budget int
}

func (r *Runtime) namer() *typeNamer { return &typeNamer{r, maxTypeParts} }

func (n *typeNamer) name(handle backtrace.Address) (names.Type, error) {
	const typeDescTag = 2
	if n.budget--; n.budget < 0 {
		return names.Type{}, errTypeTooLarge
	}
	if handle&typeDescTag != 0 {
		return n.described(handle - typeDescTag)
	}
	t, err := n.methodTable(handle)
	if err != nil {
		return names.Type{}, err
	}
	if t.isArray() {
		return n.array(t)
	}
	assembly, err := n.Assembly(t.module)
	if err != nil {
		return names.Type{}, err
	}
	row, err := n.typeRow(t)
	if err != nil {
		return names.Type{}, err
	}
	name, err := assembly.Type(metadata.TypeDef.Token(row))
	if err != nil {
		return names.Type{}, err
	}
	name.Arguments = n.arguments(t, len(name.GenericParameters))
	return name, nil
}

// arguments names the arguments of an instantiation, or returns nil.
func (n *typeNamer) arguments(t *methodTable, arity int) []names.Type {
	if !t.isInstantiation() {
		return nil
	}
	handles, err := n.typeArguments(t)
	if err != nil {
		return nil
	}
	return n.all(handles, arity)
}

// all names every handle, or returns nil if one has no name or their number is not the arity in the metadata.
func (n *typeNamer) all(handles []backtrace.Address, arity int) (types []names.Type) {
	if len(handles) != arity {
		return nil
	}
	for _, handle := range handles {
		t, err := n.name(handle)
		if err != nil {
			return nil
		}
		types = append(types, t)
	}
	return types
}

func (n *typeNamer) array(t *methodTable) (names.Type, error) {
	in := n.reader()
	handle := in.word(t.address, n.layout["MethodTable.PerInstInfo"])
	if in.err != nil {
		return names.Type{}, in.err
	}
	element, err := n.name(handle)
	if err != nil {
		return names.Type{}, err
	}
	array := element.Wrap(names.Array)
	if t.flags&vectorBit == 0 {
		// Each dimension adds its length and lower bound to the three words of a plain array.
		rank := (int64(t.baseSize) - 3*n.word) / 8
		if rank < 1 || rank > maxRank {
			return names.Type{}, DamageError{"array type", t.address}
		}
		array.Rank = int(rank)
	}
	return array, nil
}

// described names a TypeDesc.
func (n *typeNamer) described(address backtrace.Address) (names.Type, error) {
	const pointer, byRef, array, functionPointer, vector = 0x0f, 0x10, 0x14, 0x1b, 0x1d
	in := n.reader()
	element := in.u8(address, 0)
	if in.err != nil {
		return names.Type{}, in.err
	}
	switch element {
	case pointer, byRef, vector:
		target, err := n.name(n.peek(address, n.layout["ParamTypeDesc.TypeArg"]))
		if err != nil {
			return names.Type{}, err
		}
		return target.Wrap(map[uint8]names.Kind{pointer: names.Pointer, byRef: names.ByRef, vector: names.Array}[element]), nil
	case array: // .NET Core 3.1 alone, where the descriptor's second word is the MethodTable
		return n.name(n.peek(address, n.word))
	case functionPointer:
		return names.Type{Kind: names.FunctionPointer}, nil
	}
	return names.Type{}, fmt.Errorf("the type at %v is an open parameter, or is damaged", address)
}

// maxTypeRows bounds the search of a module's types for one whose row is too large for its MethodTable.
const maxTypeRows = 1 << 20

func (r *Runtime) typeRow(t *methodTable) (uint32, error) {
	if r.major >= firstWideTypeRow || t.row != overflowRow {
		return t.row, nil
	}
	if types, found := r.typeMap(t.module); found && !t.isInstantiation() {
		for row := uint32(overflowRow); row < min(types.count, maxTypeRows); row++ {
			if r.peek(types.table, int64(row)*r.word)&^1 == t.address {
				return row, nil
			}
		}
	}
	return 0, fmt.Errorf("the TypeDef of the MethodTable at %v cannot be found", t.address)
}
