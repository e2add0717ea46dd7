package statement

import (
	"slices"
	"strconv"

	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/process/variable"
)

// step follows one instruction.
func (w *way) step() {
	op := w.Method.Body[w.at].Opcode
	if number, how, isVariable := w.variableOf(w.at); isVariable && how == stores {
		w.storeVariable(number)
	} else if isVariable {
		w.loadVariable(number, how)
	} else if !w.stepConstant(op) && !w.stepBranch(op) && !w.stepMemory(op) {
		w.stepOther(op)
	}
}

// follows reports whether the instruction before this one has an opcode.
func (w *way) follows(op il.Opcode) bool { return w.at > w.first && w.Method.Body[w.at-1].Opcode == op }

func (w *way) stepConstant(op il.Opcode) bool {
	n := w.Method.Operand(w.at)
	switch {
	case op == il.Ldnull:
		w.push(literal(0, variable.Null))
		return true
	case op >= il.LdcMinus1 && op <= il.Ldc8:
		n = int64(op-il.LdcMinus1) - 1
	case op < il.LdcS || op > il.LdcI8:
		return false
	}
	w.push(literal(n, strconv.FormatInt(n, 10)))
	return true
}

func (w *way) stepBranch(op il.Opcode) bool {
	switch {
	case op == il.Br, op == il.BrS, op == il.Leave, op == il.LeaveS:
		w.fork()
		w.stopped = true
	case op == il.Brtrue, op == il.BrtrueS, op == il.Brfalse, op == il.BrfalseS:
		tested := w.pop()
		ifSet, ifNull := w.fork(), w
		if op == il.Brfalse || op == il.BrfalseS {
			ifSet, ifNull = ifNull, ifSet
		}
		ifNull.ruledOut = ifNull.ruledOut || ifNull.stateOf(tested) == isNotNull
		ifSet.ruledOut = ifSet.ruledOut || ifSet.stateOf(tested) == isNull
		ifSet.learnNotNull(tested)
		// For ?. and ?? the compiler tests a copy, and leaves the original on the stack.
		if last := len(ifSet.stack) - 1; last >= 0 && w.follows(il.Dup) {
			ifSet.stack[last].neverNull = true
		}
	case op > il.BrtrueS && op <= il.BltUnS, op > il.Brtrue && op <= il.BltUn:
		w.pop()
		w.pop()
		w.fork()
	case op == il.Ret, op == il.Endfinally, op == il.Endfilter:
		w.stopped = true
	default:
		return false
	}
	return true
}

func (w *way) stepMemory(op il.Opcode) bool {
	switch {
	case op == il.Ldfld, op == il.Ldflda:
		field := w.fieldOf(w.pop())
		field.isAddress = op == il.Ldflda
		w.push(w.note(field))
	case op == il.Stfld:
		w.pop()
		w.fieldOf(w.pop())
		w.forget(func(string) bool { return true })
	case op == il.Ldsfld:
		w.loadStatic()
	case op == il.Ldlen, op == il.Ldvirtftn:
		w.dereference(w.pop())
		w.push(operand{})
	case op >= il.Ldelema && op <= il.LdelemRef, op == il.Ldelem:
		element := w.element()
		element.isAddress = op == il.Ldelema
		w.push(w.note(element))
	case op >= il.StelemFirst && op <= il.StelemLast, op == il.Stelem:
		w.pop()
		w.element()
	case op >= il.LdindFirst && op <= il.LdindRef, op == il.Ldobj:
		w.push(w.indirect(w.pop()))
	case op >= il.StindFirst && op <= il.StindLast, op == il.StindI, op == il.Stobj:
		w.pop()
		fallthrough
	case op == il.Initobj:
		w.dereference(w.pop())
	case op == il.Unbox, op == il.UnboxAny:
		boxed := w.pop()
		if w.token().Table() == metadata.TypeSpec { // a Nullable or a type parameter may take null
			boxed = operand{text: boxed.text, neverNull: boxed.nullness() == isNotNull}
		}
		w.dereference(boxed)
		w.push(operand{neverNull: op == il.Unbox})
	default:
		return false
	}
	return true
}

func (w *way) stepOther(op il.Opcode) {
	switch op {
	case il.Dup:
		top := w.pop()
		w.push(top)
		w.push(top)
	case il.Castclass, il.ConvI8, il.ConvI, il.ConvU:
	case il.Call, il.Callvirt, il.Newobj:
		w.call(op)
	default:
		i := slices.IndexFunc(effects[:], func(e effect) bool { return e.first <= op && op <= e.last })
		if i < 0 { // a throw, which may be of a NullReferenceException, a switch, or something rare
			w.giveUp()
			return
		}
		w.stack = w.stack[:max(len(w.stack)-effects[i].pops, 0)]
		if effects[i].pushes > 0 {
			w.push(operand{neverNull: effects[i].neverNull})
		}
	}
}
