package dwarfcfi

import (
	"errors"
	"fmt"

	"github.com/go-delve/delve/pkg/dwarf/op"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

const (
	maxExpressionSize = 1024
	// maxExpressionSteps also bounds the stack, which a step grows by one at most.
	maxExpressionSteps = 1000
)

// evaluator is the stack machine of DWARF expressions. Its cursor holds the first failure.
type evaluator struct {
	*cursor.Cursor
	frame    frame
	linkBase backtrace.Address
	stack    []backtrace.Address
}

func evaluate(expression []byte, callee frame, linkBase backtrace.Address, initial []backtrace.Address) (backtrace.Address, error) {
	e := evaluator{Cursor: cursor.Over(expression), frame: callee, linkBase: linkBase}
	e.stack = append(e.stack, initial...)
	for steps := 0; e.Offset() != int64(len(expression)) && e.Err() == nil; steps++ {
		if steps == maxExpressionSteps {
			e.Fail(fmt.Errorf("it runs for more than the limit of %d steps", maxExpressionSteps))
		}
		if o := readOperation(e.Cursor, callee.arch.WordSize()); e.Err() == nil {
			if err := e.execute(o); err != nil {
				return 0, err
			}
		}
	}
	result := e.pop()
	return cursor.Result(e.Cursor, "DWARF expression", result)
}

func (e *evaluator) push(values ...backtrace.Address) {
	for _, value := range values {
		e.stack = append(e.stack, memory.Wrap(e.frame.arch, value))
	}
}

// pick returns the value that lies depth places below the top.
func (e *evaluator) pick(depth int64) backtrace.Address {
	if depth >= int64(len(e.stack)) {
		e.Fail(errors.New("its stack is empty"))
		return 0
	}
	return e.stack[int64(len(e.stack))-1-depth]
}

func (e *evaluator) pop() backtrace.Address {
	top := e.pick(0)
	e.stack = e.stack[:max(len(e.stack)-1, 0)]
	return top
}

func (e *evaluator) signed(value backtrace.Address) int64 {
	if e.frame.arch.WordSize() == 4 {
		return int64(int32(value))
	}
	return int64(value)
}

// execute returns an error only for what the frame lacks; a fault of the expression goes to the cursor.
func (e *evaluator) execute(o operation) error {
	switch o.code {
	case op.DW_OP_nop:
	case op.DW_OP_consts:
		e.push(backtrace.Address(o.operand))
	case op.DW_OP_addr:
		e.push(e.frame.base.Add(o.operand) - e.linkBase)
	case op.DW_OP_bregx:
		value, err := e.frame.get(o.register)
		e.push(value.Add(o.operand))
		return err
	case op.DW_OP_deref:
		return e.dereference(e.frame.arch.WordSize())
	case op.DW_OP_deref_size:
		return e.dereference(int(o.operand))
	case op.DW_OP_dup, op.DW_OP_pick:
		e.push(e.pick(o.operand))
	case op.DW_OP_over:
		e.push(e.pick(1))
	case op.DW_OP_drop:
		e.pop()
	case op.DW_OP_swap:
		e.push(e.pop(), e.pop())
	case op.DW_OP_rot:
		top, second, third := e.pop(), e.pop(), e.pop()
		e.push(top, third, second)
	case op.DW_OP_abs:
		value := e.signed(e.pop())
		e.push(backtrace.Address(max(value, -value)))
	case op.DW_OP_neg:
		e.push(-e.pop())
	case op.DW_OP_not:
		e.push(^e.pop())
	case op.DW_OP_plus_uconst:
		e.push(e.pop().Add(o.operand))
	case op.DW_OP_skip:
		e.Skip(o.operand)
	case op.DW_OP_bra:
		if e.pop() != 0 {
			e.Skip(o.operand)
		}
	default:
		right, left := e.pop(), e.pop()
		e.push(e.combine(o.code, left, right))
	}
	return nil
}

func (e *evaluator) dereference(size int) error {
	address := e.pop()
	if size < 1 || size > e.frame.arch.WordSize() {
		e.Fail(fmt.Errorf("it reads a value of %d bytes", size))
	}
	if e.Err() != nil {
		return nil
	}
	value, err := e.frame.load(address, size)
	e.push(value)
	return err
}

func (e *evaluator) combine(code op.Opcode, left, right backtrace.Address) backtrace.Address {
	if right == 0 && (code == op.DW_OP_div || code == op.DW_OP_mod) {
		e.Fail(errors.New("it divides by zero"))
		return 0
	}
	switch code {
	case op.DW_OP_and:
		return left & right
	case op.DW_OP_or:
		return left | right
	case op.DW_OP_xor:
		return left ^ right
	case op.DW_OP_plus:
		return left + right
	case op.DW_OP_minus:
		return left - right
	case op.DW_OP_mul:
		return left * right
	case op.DW_OP_div:
		return backtrace.Address(e.signed(left) / e.signed(right))
	case op.DW_OP_mod:
		return left % right
	case op.DW_OP_shl:
		return left << right
	case op.DW_OP_shr:
		return left >> right
	case op.DW_OP_shra:
		return backtrace.Address(e.signed(left) >> right)
	}
	if holds(code, e.signed(left), e.signed(right)) {
		return 1
	}
	return 0
}

func holds(comparison op.Opcode, left, right int64) bool {
	switch comparison {
	case op.DW_OP_eq:
		return left == right
	case op.DW_OP_ne:
		return left != right
	case op.DW_OP_ge:
		return left >= right
	case op.DW_OP_gt:
		return left > right
	case op.DW_OP_le:
		return left <= right
	default:
		return left < right
	}
}
