package dwarfcfi

import (
	"errors"
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/memo"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// maxRowsText bounds the text of one entry's rows, in bytes.
const maxRowsText = 16 << 20

var errUndefined = errors.New("the unwind rules leave the caller's stack pointer undefined")

// fde unwinds by a DWARF frame description entry.
type fde struct {
	image      *elffile.File
	cie        *cie
	start, end backtrace.Offset
	body       instructions
	ruleSets   memo.Results[backtrace.Offset, *ruleSet]
}

func (f *fde) rulesAt(at backtrace.Offset) (*ruleSet, error) {
	return f.ruleSets.Get(at, func() (*ruleSet, error) {
		var found ruleSet
		err := f.run(func(_, end backtrace.Offset, rules *ruleSet) bool {
			found = *rules
			return end <= at
		})
		return &found, err
	})
}

func (f *fde) step(at backtrace.Offset, callee frame) (backtrace.Registers, error) {
	arch, caller := callee.arch, callee.registers
	rules, err := f.rulesAt(at)
	if err != nil {
		return caller, err
	}
	returnRule := rules.get(f.cie.returnAddress)
	switch {
	case returnRule.kind == undefined:
		return caller, ErrOutermost
	case returnRule.kind == sameValue && returnRule.column.register(arch) == arch.PC():
		return caller, fmt.Errorf("the unwind rules at %v do not say where the return address is", at)
	}
	cfa, err := f.apply(rules.cfa, &callee)
	if err != nil {
		return caller, err
	}
	returnAddress, err := f.apply(returnRule, &callee, cfa)
	if err != nil {
		return caller, err
	}

	caller.Set(arch.SP(), cfa)
	for _, r := range rules.registers {
		register := r.column.register(arch)
		switch {
		case register == backtrace.NoRegister, register == arch.SP() && r.kind == undefined:
		case r.column == f.cie.returnAddress:
			caller.Set(register, returnAddress)
		default:
			if value, err := f.apply(r, &callee, cfa); err == nil {
				caller.Set(register, value)
			} else if register == arch.SP() {
				return caller, err
			} else {
				caller.Forget(register)
			}
		}
	}
	caller.Set(arch.PC(), returnAddress)
	return caller, nil
}

// apply returns the value that a rule gives. cfa is left out for the rule that gives the CFA itself.
func (f *fde) apply(r rule, callee *frame, cfa ...backtrace.Address) (backtrace.Address, error) {
	var value backtrace.Address
	var err error
	switch r.kind {
	case undefined:
		err = errUndefined
	case sameValue:
		value, err = callee.get(r.column)
	case inRegister:
		value, err = callee.get(r.source)
		value = value.Add(r.offset)
	case atOffset, isOffset:
		value = cfa[0].Add(r.offset)
	case atExpression, isExpression:
		value, err = evaluate(r.expression, *callee, f.image.LinkBase, cfa)
	}
	value = memory.Wrap(callee.arch, value)
	if err == nil && (r.kind == atOffset || r.kind == atExpression) {
		return callee.load(value, f.image.WordSize)
	}
	return value, err
}

func (f *fde) rows() ([]Row, error) {
	arch := f.image.Arch
	var rows []Row
	text := 0
	err := f.run(func(start, end backtrace.Offset, rules *ruleSet) bool {
		row := Row{Start: start, End: end, CFARegister: backtrace.NoRegister, CFA: rules.cfa.text(arch)}
		row.Outermost = rules.get(f.cie.returnAddress).kind == undefined
		if rules.cfa.kind == inRegister {
			row.CFARegister, row.CFAOffset = rules.cfa.source.register(arch), rules.cfa.offset
		}
		text += len(row.CFA)
		for _, r := range rules.registers {
			line := r.column.name(arch) + "=" + r.text(arch)
			row.Rules, text = append(row.Rules, line), text+len(line)
		}
		rows = append(rows, row)
		return text <= maxRowsText
	})
	if text > maxRowsText {
		err = fmt.Errorf("the unwind rules for %v are longer than the limit of %d bytes", f.start, maxRowsText)
	}
	return rows, err
}

func (r rule) text(arch backtrace.Arch) string {
	switch r.kind {
	case atOffset:
		return fmt.Sprintf("[cfa%+d]", r.offset)
	case isOffset:
		return fmt.Sprintf("cfa%+d", r.offset)
	case inRegister:
		return fmt.Sprintf("%s%+d", r.source.name(arch), r.offset)
	case atExpression:
		return "[" + expressionText(r.expression, arch) + "]"
	case isExpression:
		return expressionText(r.expression, arch)
	default:
		return "undefined"
	}
}
