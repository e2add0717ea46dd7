package dwarfcfi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const (
	maxRules            = 128
	maxRememberedStates = 256
)

// The DW_CFA opcodes. The first three have an operand in their low six bits.
const (
	cfaAdvanceLoc = 0x40
	cfaOffset     = 0x80
	cfaRestore    = 0xc0
	cfaOperand    = 0x3f

	cfaNop                    = 0x00
	cfaSetLoc                 = 0x01
	cfaAdvanceLoc1            = 0x02
	cfaAdvanceLoc2            = 0x03
	cfaAdvanceLoc4            = 0x04
	cfaOffsetExtended         = 0x05
	cfaRestoreExtended        = 0x06
	cfaUndefined              = 0x07
	cfaSameValue              = 0x08
	cfaRegister               = 0x09
	cfaRememberState          = 0x0a
	cfaRestoreState           = 0x0b
	cfaDefCFA                 = 0x0c
	cfaDefCFARegister         = 0x0d
	cfaDefCFAOffset           = 0x0e
	cfaDefCFAExpression       = 0x0f
	cfaExpression             = 0x10
	cfaOffsetExtendedSF       = 0x11
	cfaDefCFASF               = 0x12
	cfaDefCFAOffsetSF         = 0x13
	cfaValOffset              = 0x14
	cfaValOffsetSF            = 0x15
	cfaValExpression          = 0x16
	cfaNegateRAStateWithPC    = 0x2c
	cfaNegateRAState          = 0x2d
	cfaArgsSize               = 0x2e
	cfaNegativeOffsetExtended = 0x2f
)

// ruleKind says where the caller's value of a register is.
type ruleKind uint8

const (
	sameValue    ruleKind = iota
	undefined             // nowhere
	atOffset              // in memory at CFA + offset
	isOffset              // CFA + offset
	inRegister            // source + offset
	atExpression          // in memory at the expression's value
	isExpression          // the expression's value
)

type rule struct {
	kind           ruleKind
	column, source column
	offset         int64
	expression     []byte
}

// ruleSet is one row of the table that a DW_CFA program describes.
type ruleSet struct {
	cfa       rule
	registers []rule // ascending by column
}

func (s *ruleSet) position(c column) (int, bool) {
	return slices.BinarySearchFunc(s.registers, c, func(r rule, c column) int { return cmp.Compare(r.column, c) })
}

func (s *ruleSet) get(c column) rule {
	if i, found := s.position(c); found {
		return s.registers[i]
	}
	return rule{kind: sameValue, column: c}
}

func (s *ruleSet) clone() ruleSet { return ruleSet{s.cfa, slices.Clone(s.registers)} }

// interpreter runs a DW_CFA program.
type interpreter struct {
	fields
	cie              *cie
	location         backtrace.Offset
	current, initial ruleSet
	remembered       []ruleSet
}

// run calls visit with each row of the FDE, until it returns false. The rules are valid until it returns true.
func (f *fde) run(visit func(start, end backtrace.Offset, rules *ruleSet) bool) error {
	in := interpreter{cie: f.cie, location: f.start, current: ruleSet{cfa: rule{kind: undefined}}}
	for _, part := range []instructions{f.cie.initial, f.body} {
		in.fields = fields{Cursor: cursor.Over(part.code), image: f.image, origin: part.origin}
		in.initial = in.current.clone()
		for in.Offset() < int64(len(part.code)) {
			start := in.location
			in.execute(in.U8())
			if in.location < start {
				in.Fail(errors.New("the location moves backwards"))
			}
			if in.Err() != nil {
				return fmt.Errorf("unwind rules for %v: %w", f.start, in.Err())
			}
			if in.location > start && (!visit(start, min(in.location, f.end), &in.current) || in.location >= f.end) {
				return nil
			}
		}
	}
	visit(in.location, f.end, &in.current)
	return nil
}

func (in *interpreter) execute(opcode byte) {
	switch operand := opcode & cfaOperand; opcode &^ cfaOperand {
	case cfaAdvanceLoc:
		in.advance(uint64(operand))
	case cfaOffset:
		in.set(rule{kind: atOffset, column: column(operand), offset: in.factored()})
	case cfaRestore:
		in.set(in.initial.get(column(operand)))
	default:
		in.executeExtended(opcode)
	}
}

func (in *interpreter) executeExtended(opcode byte) {
	cfa := &in.current.cfa
	switch opcode {
	case cfaNop:
	case cfaNegateRAState, cfaNegateRAStateWithPC: // a return address is passed on with its signature
	case cfaArgsSize: // only matters to a landing pad
		in.ULEB()

	case cfaSetLoc:
		in.location = withoutThumbBit(in.image.Arch, in.pointer(in.cie.pointers))
	case cfaAdvanceLoc1:
		in.advance(uint64(in.U8()))
	case cfaAdvanceLoc2:
		in.advance(uint64(in.U16()))
	case cfaAdvanceLoc4:
		in.advance(uint64(in.U32()))

	case cfaDefCFA:
		*cfa = rule{kind: inRegister, source: in.column(), offset: int64(in.ULEB())}
	case cfaDefCFASF:
		*cfa = rule{kind: inRegister, source: in.column(), offset: in.signedFactored()}
	case cfaDefCFARegister:
		cfa.kind, cfa.source = inRegister, in.column()
	case cfaDefCFAOffset:
		cfa.offset = int64(in.ULEB())
	case cfaDefCFAOffsetSF:
		cfa.offset = in.signedFactored()
	case cfaDefCFAExpression:
		// The offset is kept: handwritten code returns from an expression by naming only a register.
		cfa.kind, cfa.expression = isExpression, in.block(maxExpressionSize)

	case cfaUndefined:
		in.set(rule{kind: undefined, column: in.column()})
	case cfaSameValue:
		in.set(rule{kind: sameValue, column: in.column()})
	case cfaRegister:
		in.set(rule{kind: inRegister, column: in.column(), source: in.column()})
	case cfaOffsetExtended:
		in.set(rule{kind: atOffset, column: in.column(), offset: in.factored()})
	case cfaOffsetExtendedSF:
		in.set(rule{kind: atOffset, column: in.column(), offset: in.signedFactored()})
	case cfaNegativeOffsetExtended:
		in.set(rule{kind: atOffset, column: in.column(), offset: -in.factored()})
	case cfaValOffset:
		in.set(rule{kind: isOffset, column: in.column(), offset: in.factored()})
	case cfaValOffsetSF:
		in.set(rule{kind: isOffset, column: in.column(), offset: in.signedFactored()})
	case cfaExpression:
		in.set(rule{kind: atExpression, column: in.column(), expression: in.block(maxExpressionSize)})
	case cfaValExpression:
		in.set(rule{kind: isExpression, column: in.column(), expression: in.block(maxExpressionSize)})
	case cfaRestoreExtended:
		in.set(in.initial.get(in.column()))

	case cfaRememberState:
		cursor.AtMost(in.Cursor, len(in.remembered)+1, maxRememberedStates, "the number of remembered states")
		in.remembered = append(in.remembered, in.current.clone())
	case cfaRestoreState:
		last := len(in.remembered) - 1
		if last < 0 {
			in.Fail(errors.New("no state was remembered"))
			return
		}
		in.current, in.remembered = in.remembered[last], in.remembered[:last]
	default:
		in.Fail(fmt.Errorf("unknown opcode %#02x", opcode))
	}
}

func (in *interpreter) column() column        { return column(in.ULEB()) }
func (in *interpreter) factored() int64       { return int64(in.ULEB()) * in.cie.dataFactor }
func (in *interpreter) signedFactored() int64 { return in.SLEB() * in.cie.dataFactor }

func (in *interpreter) advance(delta uint64) {
	in.location += backtrace.Offset(delta * in.cie.codeFactor)
}

func (in *interpreter) set(r rule) {
	rules := &in.current.registers
	switch i, found := in.current.position(r.column); {
	case found && r.kind == sameValue:
		*rules = slices.Delete(*rules, i, i+1)
	case found:
		(*rules)[i] = r
	case len(*rules) == maxRules:
		in.Fail(fmt.Errorf("more than the limit of %d registers have rules", maxRules))
	case r.kind != sameValue:
		*rules = slices.Insert(*rules, i, r)
	}
}
