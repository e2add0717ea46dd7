package dwarfcfi

import (
	"fmt"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Entry says how to unwind one range of code, which is usually a function.
type Entry struct {
	Start, End backtrace.Offset
	// LSDA is the language-specific data, or 0. In .ARM.extab it is what follows the opcodes.
	LSDA backtrace.Offset
	// SignalFrame is set for a signal trampoline: the caller was interrupted, and made no call.
	SignalFrame bool
	// EHABI is set for an entry of .ARM.exidx. It holds in a function's body only, not in its prologue or
	// epilogues. It runs up to the next entry, so it may span several functions, even some it is not meant for.
	EHABI bool
	// CantUnwind is set for a range that .ARM.exidx marks CANTUNWIND. Only Table.Entries yields one.
	CantUnwind bool

	arch     backtrace.Arch
	unwinder unwinder

	rowsOnce sync.Once
	rows     []Row
	rowsErr  error
}

// unwinder is the part of an Entry that differs between DWARF and EHABI.
type unwinder interface {
	step(at backtrace.Offset, callee frame) (backtrace.Registers, error)
	rows() ([]Row, error)
}

// Row describes the frame over a range of code in which it does not change.
type Row struct {
	Start, End backtrace.Offset
	// The canonical frame address (CFA), which is the caller's stack pointer, is CFARegister plus CFAOffset.
	// CFARegister is backtrace.NoRegister where it is not that simple.
	CFARegister backtrace.Register
	CFAOffset   int64
	// Outermost is set where the return address is undefined.
	Outermost bool
	// CFA is the rule as text: "rsp+16".
	CFA string
	// Rules has the text of each register's rule, "rbx=[cfa-16]", or of each EHABI opcode, "a8: pop {r4, lr}".
	Rules []string
}

func (e *Entry) covers(offset backtrace.Offset) bool { return e.Start <= offset && offset < e.End }

// Step returns the registers of the caller of a frame that stands at pc, in an image loaded at base. m may be nil.
//
// The program counter is the return address as it was stored, with any Thumb bit or signature. A register
// that the frame saved is restored, or forgotten if its slot is not in m. The flags are forgotten, and all
// other registers are unchanged: the caller of Step knows which of those a call preserves.
//
// Step fails with ErrOutermost, with ErrUnknownRegister, or because the entry is damaged or m lacks a word
// that the return address or the stack pointer depends on.
func (e *Entry) Step(base backtrace.Address, pc backtrace.PC, registers backtrace.Registers, m backtrace.Memory) (backtrace.Registers, error) {
	at := backtrace.Offset(pc.Lookup() - base)
	if !e.covers(at) {
		return backtrace.Registers{}, fmt.Errorf("offset %v is outside the unwind entry for %v-%v", at, e.Start, e.End)
	}
	registers.Set(e.arch.PC(), pc.Address())
	caller, err := e.unwinder.step(at, frame{e.arch, base, registers, m})
	if err != nil {
		return backtrace.Registers{}, err
	}
	caller.Forget(backtrace.Status)
	return caller, nil
}

// Rows returns the rows of the entry, ascending. An EHABI entry has one. If the entry is damaged, the rows
// before the damage come with the error. The caller must not change them.
func (e *Entry) Rows() ([]Row, error) {
	e.rowsOnce.Do(func() { e.rows, e.rowsErr = e.unwinder.rows() })
	return e.rows, e.rowsErr
}

// frame is what is known of the frame that a step leaves.
type frame struct {
	arch      backtrace.Arch
	base      backtrace.Address
	registers backtrace.Registers
	memory    backtrace.Memory
}

// column is a DWARF register number, which may name one that backtrace.Registers does not hold.
type column uint64

func (c column) register(arch backtrace.Arch) backtrace.Register {
	if c > column(arch.PC()) {
		return backtrace.NoRegister
	}
	return backtrace.Register(c)
}

func (c column) name(arch backtrace.Arch) string {
	if name := arch.RegisterName(c.register(arch)); name != "" {
		return name
	}
	return fmt.Sprintf("reg%d", c)
}

func (f *frame) get(c column) (backtrace.Address, error) {
	value, known := f.registers.Get(c.register(f.arch))
	if !known {
		return 0, fmt.Errorf("%w: %s", ErrUnknownRegister, c.name(f.arch))
	}
	return value, nil
}

func (f *frame) load(a backtrace.Address, size int) (backtrace.Address, error) {
	if f.memory == nil {
		return 0, memory.AbsentError{Address: a}
	}
	value, err := memory.Uint(f.memory, a, size)
	return backtrace.Address(value), err
}
