package statement

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/process/variable"
)

type nullness uint8

const (
	mayBeNull nullness = iota
	isNull
	isNotNull
)

// operand is an entry of the evaluation stack. The zero value is one of which nothing is known.
type operand struct {
	// text is the expression as the source might have it, or "".
	text  string
	path  Path
	value variable.Value
	// literal is the value of a constant.
	literal *int64
	// neverNull is set for a struct, a new object and the like. isAddress is set for the address of the value.
	neverNull, isAddress bool
	// isStable is set when the same text gives the same value again, and isField when a call could change that.
	isStable, isField bool
}

func literal(n int64, text string) operand { return operand{literal: &n, text: text} }

func (o operand) number() (int64, bool) {
	if o.literal != nil {
		return *o.literal, true
	}
	n, known := o.value.Number()
	return int64(n), known && !o.isAddress
}

func (o operand) nullness() nullness {
	switch n, known := o.number(); {
	case known && n == 0:
		return isNull
	case known || o.neverNull || o.isAddress:
		return isNotNull
	default:
		return mayBeNull
	}
}

// cannotBeNull is for the types that are no pointer and no reference. A ref is taken to be sound.
func cannotBeNull(t metadata.Declared) bool {
	return t.Storage == metadata.ByValue || t.Name.Kind == names.ByRef
}

// extend returns an operand that is reached from o. Its text has a suffix, and its path a name, unless that is "".
func (o operand) extend(suffix, name string, value variable.Value) operand {
	next := operand{value: value, isField: true}
	if o.text != "" && len(o.text)+len(suffix) <= maxText {
		next.text, next.isStable = o.text+suffix, o.isStable && name != ""
		if o.path != nil && name != "" {
			next.path = append(slices.Clip(o.path), variable.Named{Name: name, Value: value})
		}
	}
	return next
}

// note lists an operand among the statement's.
func (w *way) note(o operand) operand {
	if o.path != nil && !w.ruledOut && !w.pastNull {
		w.Operands = append(w.Operands, o.path)
	}
	return o
}

func (w *way) loadVariable(number int, how use) {
	if number >= len(w.Variables) {
		w.push(operand{isAddress: how == takesAddress})
		return
	}
	v := w.Variables[number]
	earlier, wasStored := w.stored[number]
	o := operand{text: v.Name, value: v.Value, isStable: v.Name != ""}
	switch kind := v.Value.Kind(); {
	case v.Name == "" && wasStored:
		o = earlier
	case kind != variable.Struct && w.changesLater(func(i int) bool {
		other, how, isVariable := w.variableOf(i)
		return isVariable && other == number && how != loads
	}):
		o.value = variable.Value{}
		fallthrough
	default:
		o.neverNull = w.HasThis && number == 0 || kind == variable.Struct || kind == variable.Alias || wasStored && earlier.nullness() == isNotNull
	}
	if o.isAddress = o.isAddress || how == takesAddress; v.Name != "" {
		o.path = Path{v}
	}
	if how == takesAddress { // whoever gets it may store there
		delete(w.stored, number)
		w.forgetVariable(number)
	}
	w.push(w.note(o))
}

func (w *way) storeVariable(number int) {
	w.stored[number] = w.pop()
	w.forgetVariable(number)
}

func (w *way) forgetVariable(number int) {
	if number < len(w.Variables) && w.Variables[number].Name != "" {
		w.forget(func(text string) bool { return strings.Contains(text, w.Variables[number].Name) })
	}
}

func (w *way) token() metadata.Token { return metadata.Token(w.Method.Operand(w.at)) }

// fieldOf dereferences an object for the field that the instruction names, and returns the field.
func (w *way) fieldOf(object operand) operand {
	field, err := w.Tables.Field(w.token())
	if err != nil {
		w.dereference(object)
		return operand{}
	}
	value := object.value.Field(field.Name)
	var o operand
	if !field.Owner.HoldsVariables() {
		w.dereference(object)
		name := variable.SourceName(field.Name)
		o = object.extend("."+name, name, value)
	} else if o = (operand{value: value, isField: true}); names.Hoisted(field.Name) != "" {
		o.text, o.isStable = names.Hoisted(field.Name), true
		o.path = Path{{Name: o.text, Kind: KindOfHoisted(o.text), Value: value}}
	}
	o.neverNull = cannotBeNull(field.Type) || o.text == "this"
	if w.changesLater(func(i int) bool {
		return w.Method.Body[i].Opcode == il.Stfld && w.Method.Operand(i) == w.Method.Operand(w.at)
	}) {
		o.value = variable.Value{}
	}
	return o
}

// KindOfHoisted returns the kind of a variable that the compiler moved to a field, where arguments look like locals.
func KindOfHoisted(name string) backtrace.VariableKind {
	if name == "this" {
		return backtrace.ArgumentVariable
	}
	return backtrace.LocalVariable
}

// plainName is that of a type without the count of its parameters.
func plainName(t names.Type) string {
	name, _, _ := strings.Cut(t.Name, "`")
	return name
}

func (w *way) loadStatic() {
	field, err := w.Tables.Field(w.token())
	switch text := plainName(field.Owner) + "." + variable.SourceName(field.Name); {
	case err != nil || strings.HasPrefix(text, "<"):
		w.push(operand{neverNull: err == nil}) // the compiler's caches of delegates
	case isPointerSized(field.Owner) && field.Name == "Zero":
		w.push(literal(0, text))
	default:
		w.push(operand{text: text, isStable: true, isField: true, neverNull: cannotBeNull(field.Type)})
	}
}

func isPointerSized(t names.Type) bool {
	return t.Kind == names.Named && t.Namespace == "System" && (t.Name == "IntPtr" || t.Name == "UIntPtr")
}

func (w *way) element() operand {
	index, array := w.pop(), w.pop()
	w.dereference(array)
	n, known := index.number()
	switch {
	case !known:
		return array.extend(subscript(index), "", variable.Value{})
	case index.text == "":
		return array.extend(subscript(index), "", array.value.Index(n))
	default:
		return array.extend(subscript(index), "["+strconv.FormatInt(n, 10)+"]", array.value.Index(n))
	}
}

func subscript(index operand) string {
	if index.text == "" {
		return "[…]"
	}
	return "[" + index.text + "]"
}

// indirect returns what an address, a ref or a pointer leads to.
func (w *way) indirect(address operand) operand {
	switch w.dereference(address); {
	case address.isAddress:
		address.isAddress = false
		return address
	case address.value.Kind() == variable.Alias:
		return operand{text: address.text, path: address.path, value: address.value.Target(), isField: true}
	default:
		return operand{value: address.value.Target(), isField: true}
	}
}
