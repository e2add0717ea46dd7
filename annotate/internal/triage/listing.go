package triage

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

var (
	// Intel and ARM syntax: [rdi+0xc], [r0, #12].
	bracketOperand = lazyregexp.New(`\[(\w+)(?:(?:, *#?| *\+ *| *)(-? *(?:0x[0-9a-f]+|\d+)))?\]`)
	// AT&T and RISC-V syntax: 0xc(%rdi), 12(a0).
	parenthesisOperand = lazyregexp.New(`[ ,*](-?(?:0x[0-9a-f]+|\d+))?\(%?(\w+)\)`)
)

// listedAccess is accessAt for an instruction that is known only as text. It reads one operand of a register
// and a displacement, and leaves any other alone.
func listedAccess(fail *Failure, f *callstack.Frame, registers *backtrace.Registers) (a Access) {
	text := ""
	for _, listing := range fail.Process.Listings {
		for _, row := range listing {
			if f.PC != nil && row.Address == *f.PC {
				text, _, _ = strings.Cut(row.Text, ";")
			}
		}
	}
	if text == "" {
		return a
	}
	a.Instruction = text
	var base, displacement string
	if match := bracketOperand(text); match != nil {
		base, displacement = match[1], match[2]
	} else if match := parenthesisOperand(text); match != nil {
		base, displacement = match[2], match[1]
	}
	r, named := fail.Process.Arch.RegisterNamed(base)
	value, known := registers.Get(r)
	offset, err := strconv.ParseInt(cmp.Or(strings.ReplaceAll(displacement, " ", ""), "0"), 0, 64)
	touchesNothing := anyof.HasPrefix(text, "lea", "nop", "prefetch", "pld", "prfm")
	if !named || !known || err != nil || r == fail.Process.Arch.PC() || touchesNothing || anyof.Contains(text, "fs:", "gs:", "movs ", "rep") {
		return a
	}
	a.Address = new(value.Add(offset))
	a.use(registers, r)
	return a
}
