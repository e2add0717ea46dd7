package statement

import (
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/process/variable"
)

func (w *way) call(op il.Opcode) {
	prototype, err := w.Tables.Prototype(w.token())
	callee, nameErr := w.Tables.Method(w.token())
	if err != nil || nameErr != nil {
		w.giveUp()
		return
	}
	arguments := make([]operand, len(prototype.Parameters))
	for i := range slices.Backward(arguments) {
		arguments[i] = w.pop()
	}
	if callee.Name == "op_Explicit" && isPointerSized(callee.Owner) && len(arguments) == 1 {
		w.push(arguments[0])
		return
	}
	w.noteCall(prototype, arguments)
	receiver := operand{text: plainName(callee.Owner)}
	if prototype.HasThis && op != il.Newobj {
		receiver = w.receiver(op)
		if property, isGetter := strings.CutPrefix(callee.Name, "get_"); isGetter && len(arguments) == 0 && w.Getter != nil {
			if field := w.Getter(receiver.value, w.token()); field != "" {
				o := receiver.extend("."+property, property, receiver.value.Field(field))
				o.neverNull = cannotBeNull(prototype.Result)
				w.push(w.note(o))
				return
			}
		}
	}
	if callee.Function() == "System.String.get_Length" {
		w.push(operand{})
		return
	}
	if w.calledSince = w.pastNull; w.Optimised { // the callee may have been inlined, and be what faulted
		w.Opaque = true
		w.dereference(operand{})
	}
	w.forget(func(text string) bool { return strings.ContainsAny(text, ".[") })
	if op == il.Newobj {
		w.push(operand{neverNull: true})
	} else if result := prototype.Result; result.Name.FullName() != "System.Void" {
		o := receiver.extend(callText(callee.Name, arguments), "", variable.Value{})
		if o.neverNull = cannotBeNull(result); strings.Contains(o.text, "<") { // the compiler named it
			o.text = ""
		}
		w.push(o)
	}
}

// receiver takes the object of a call from the stack.
func (w *way) receiver(op il.Opcode) operand {
	o := w.pop()
	if w.follows(il.Constrained) { // it is the address of a reference or of a struct
		o = w.indirect(o)
		o.isAddress = o.value.Kind() != variable.Reference && o.value.Kind() != variable.Opaque
	}
	if op == il.Callvirt {
		w.dereference(o)
	}
	return o
}

func callText(name string, arguments []operand) string {
	switch property, isGetter := strings.CutPrefix(name, "get_"); {
	case isGetter && len(arguments) == 0:
		return "." + property
	case isGetter && len(arguments) == 1:
		return subscript(arguments[0])
	case len(arguments) == 0:
		return "." + name + "()"
	default:
		return "." + name + "(…)"
	}
}

func (w *way) noteCall(prototype metadata.Prototype, arguments []operand) {
	if w.ruledOut {
		return
	}
	c := Call{Offset: w.Method.Body[w.at].Offset, Callee: w.token()}
	for i, argument := range arguments {
		if !isPassedAsPointer(prototype.Parameters[i]) {
			continue
		}
		// Native code gets the handle of a SafeHandle.
		if handle := argument.value.Field("handle"); handle.Kind() == variable.Handle {
			argument = w.note(argument.extend(".handle", "handle", handle))
		}
		switch argument.nullness() {
		case isNull:
			c.Null = append(c.Null, Argument{i, argument.text})
		case mayBeNull:
			c.Unknown++
		case isNotNull:
		}
	}
	c.Operands = len(w.Operands)
	w.Calls = append(w.Calls, c)
}

func isPassedAsPointer(t metadata.Declared) bool {
	kind := t.Name.Kind
	return t.Storage == metadata.ByReference || isPointerSized(t.Name) || t.Name.FullName() == "System.String" ||
		kind == names.Pointer || kind == names.FunctionPointer || kind == names.Array
}
