package clr

import (
	"iter"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/process/variable"
)

// Validity says whether an address is that of an object.
type Validity uint8

// The answers. Unknown means that the dump lacks the memory that would tell.
const (
	Unknown Validity = iota
	Valid
	Invalid
)

// Object is what an object's header says.
type Object struct {
	Validity Validity
	// Type is the zero value when it cannot be named.
	Type names.Type
}

// Object judges a reference. It reads one word of the object.
func (r *Runtime) Object(address backtrace.Address) Object {
	if r.unusable != nil {
		return Object{}
	}
	t, err := r.tableOfObject(address)
	switch {
	case err == nil:
		name, _ := r.Type(t.address)
		return Object{Valid, name}
	case !r.provesDamage(err):
		return Object{}
	}
	return Object{Validity: Invalid}
}

func (r *Runtime) tableOfObject(address backtrace.Address) (*methodTable, error) {
	if !r.isPointer(address) {
		return nil, DamageError{"object", address}
	}
	in := r.reader()
	// A collection keeps its marks in the low bits.
	table := in.word(address, 0) &^ backtrace.Address(r.word-1)
	if in.err != nil {
		return nil, in.err
	}
	return r.methodTable(table)
}

// maxTextLength bounds the characters that are kept of a string.
const maxTextLength = 16 << 10

// Text returns the text of a string object, with an ellipsis where it is cut short, or "" for anything else.
// No other function reads the characters of a managed string.
func (r *Runtime) Text(object backtrace.Address) string {
	if r.unusable != nil || !r.isString(object) {
		return ""
	}
	length := r.reader().u32(object, r.word)
	data := make([]byte, 2*min(length, maxTextLength))
	n := r.memory.Read(object.Add(r.word+4), data)
	if uint32(n/2) < length {
		return variable.UTF16(data[:n]) + "…"
	}
	return variable.UTF16(data)
}

func (r *Runtime) isString(object backtrace.Address) bool {
	t, err := r.tableOfObject(object)
	return err == nil && t.isString()
}

// instance is an object, seen as one of the classes that it derives from.
type instance struct {
	*Runtime
	address backtrace.Address
	class   *methodTable
}

// classesOf yields an object as each of its classes, the most derived first, with the class's name or "".
func (r *Runtime) classesOf(object backtrace.Address) iter.Seq2[string, instance] {
	return func(yield func(string, instance) bool) {
		t, err := r.tableOfObject(object)
		for n := 0; err == nil && n < maxAncestors; n++ {
			name, _ := r.Type(t.address)
			if !yield(name.FullName(), instance{r, object, t}) {
				return
			}
			t, err = r.methodTable(t.parent)
		}
	}
}

// as returns an object as the class of a name. If it is none, the instance has no fields.
func (r *Runtime) as(object backtrace.Address, class string) instance {
	for name, o := range r.classesOf(object) {
		if name == class {
			return o
		}
	}
	return instance{Runtime: r}
}

// field returns the address of a field that the class declares under any of some names, or 0.
func (o instance) field(spellings ...string) backtrace.Address {
	if o.class == nil {
		return 0
	}
	offsets := o.fieldOffsets.Get(o.class.address, func() map[string]int64 { return o.readFields(o.class) })
	for _, name := range spellings {
		if offset, declared := offsets[name]; declared {
			return o.address.Add(offset)
		}
	}
	return 0
}

func (o instance) reference(spellings ...string) backtrace.Address {
	return o.peek(o.field(spellings...), 0)
}

func (o instance) text(spellings ...string) string { return o.Text(o.reference(spellings...)) }

// readFields returns the offsets of the instance fields that a class declares, where the dump has its FieldDescs.
func (r *Runtime) readFields(t *methodTable) map[string]int64 {
	// A FieldDesc is its class, a word with the field's row, and one with its offset. Before .NET 8 a row
	// that fits in 17 bits shares its 24 with a hash.
	const offsetBits = 1<<27 - 1
	assembly, err := r.Assembly(t.module)
	if err != nil || t.class == 0 {
		return nil
	}
	declared, err := assembly.Fields(metadata.TypeDef.Token(t.row))
	if err != nil {
		return nil
	}
	byRow := map[uint32]string{}
	for _, field := range declared {
		if !field.Static {
			byRow[field.Token.Row()&fieldRowBits] = field.Name
		}
	}
	// The instance fields come first, and belong to the canonical form of a generic class.
	in, offsets := r.reader(), map[string]int64{}
	record, canonical := in.word(t.class, r.layout["EEClass.FieldDescList"]), in.word(t.class, r.layout["EEClass.MethodTable"])
	for range byRow {
		owner, row, offset := in.word(record, 0), in.u32(record, r.word), in.u32(record, r.word+4)&offsetBits
		if in.err != nil || owner != canonical {
			break
		}
		if name, listed := byRow[row&fieldRowBits]; listed && offset < t.baseSize {
			offsets[name] = r.word + int64(offset)
		}
		record = record.Add(r.word + 8)
	}
	return offsets
}

// elements returns the references in an array, as far as a limit.
func (r *Runtime) elements(array backtrace.Address, limit int) (all []backtrace.Address) {
	if t, err := r.tableOfObject(array); err != nil || !t.isArray() || int64(t.flags&0xffff) != r.word {
		return nil
	}
	for i := range min(int64(r.reader().u32(array, r.word)), int64(limit)) {
		all = append(all, r.peek(array, (2+i)*r.word))
	}
	return all
}
