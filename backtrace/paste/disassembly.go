package paste

import (
	"encoding/binary"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads the disassembly of gdb and lldb.

func init() { register(dialect{rank: lenient, start: startDisassembly}) }

var (
	mnemonic = lazyregexp.New(`^[a-z][a-z0-9.]*(?:\s|$)|^\(bad\)|^\.(?:inst|word|long|byte|short)\b`)
	// gdb shows Thumb code as halfwords, and the code of other RISC machines as words.
	rawUnits = lazyregexp.New(`^(?:0x)?([0-9a-f]{4}(?: [0-9a-f]{4})?|[0-9a-f]{8})(?:\t|  )\s*(.*)$`)
	// undefinedWord is what gdb prints on ARM32 where it has ".inst" on ARM64.
	undefinedWord = lazyregexp.Guarded("<UNDEFINED>", `^[;@] <UNDEFINED> instruction: (0x[0-9a-f]+)`)
	commentMark   = lazyregexp.New(`\s(?:[;@]|//|# )`)
)

var instructionArches = [...]struct {
	arch  backtrace.Arch
	match func(string) []string
}{
	{backtrace.X64, lazyregexp.New(`\br(?:[abcd]x|[sd]i|[sbi]p)\b`)},
	{backtrace.ARM64, lazyregexp.New(`^\S+ [xw]\d+, `)},
	{backtrace.ARM, lazyregexp.New(`^\S+ (?:\{r\d|r[0-7], |lr, #)`)},
	{backtrace.RISCV64, lazyregexp.New(`^\S+ (?:ra|[ast]\d+), ?(?:-?\d+\(|[ast]\d)`)},
	{backtrace.X86, lazyregexp.New(`[(\[]%?e(?:[abcd]x|[sd]i|[sb]p)\b`)},
}

func startDisassembly(p *parser) func(line) bool {
	var owner *process
	var last backtrace.Address
	return func(l line) bool {
		row, current := l.body, anyof.HasPrefix(l.body, "=>", "->")
		if current {
			row = strings.TrimLeft(row[2:], " \t")
		}
		at, text, ok := cutAddressLabel(row)
		if !ok {
			return false
		}
		isOneWord := strings.HasPrefix(text, "0x")
		code, text := cutMachineCode(text)
		if isOneWord && len(code) == 4 && at>>32 == 0 {
			code = nil // lldb prints ARM and Thumb-2 instructions alike, though their halves lie in opposite orders
		}
		if m := undefinedWord(text); m != nil {
			text = ".inst " + m[1]
		}
		if mnemonic(text) == nil {
			return false
		}
		isUndefinedARM64 := strings.HasPrefix(text, ".inst") && strings.HasSuffix(text, "; undefined")
		if m := commentMark(text); m != nil {
			text, _, _ = strings.Cut(text, m[0])
		}
		text = strings.Join(strings.Fields(text), " ")

		const longestInstruction = 15
		if owner != p.latest() || at <= last || at-last > longestInstruction {
			owner = p.latest()
			owner.Listings = append(owner.Listings, backtrace.Listing{})
		}
		last, p.open = at, nil
		p.spend(instructions, 1)
		p.spend(keptText, len(text))
		listing := &owner.Listings[len(owner.Listings)-1]
		*listing = append(*listing, backtrace.ListedInstruction{Address: at, Text: text, Current: current, InputLine: l.Number})
		if word, ok := hexValue(strings.TrimPrefix(text, ".inst ")); ok && isUndefinedARM64 {
			code = binary.LittleEndian.AppendUint32(nil, uint32(word))
			owner.arch[backtrace.ARM64] += strong
		}
		if len(code) > 0 {
			p.addMemory(owner, memoryRun{start: at, bytes: code})
		}
		for _, shape := range instructionArches {
			if len(*listing) <= attention && shape.match(text) != nil {
				owner.arch[shape.arch] += strong
				break
			}
		}
		return true
	}
}

// cutMachineCode returns the bytes that "disassemble /r" puts before an instruction.
func cutMachineCode(text string) (code []byte, rest string) {
	if code, rest = cutBytes(text); len(code) > 0 {
		return code, rest
	}
	m := rawUnits(text)
	if m == nil || mnemonic(m[2]) == nil || m[1] == "fadd" {
		return nil, text
	}
	for unit := range strings.FieldsSeq(m[1]) {
		value, _ := hexValue(unit)
		code = append(code, binary.LittleEndian.AppendUint32(nil, uint32(value))[:len(unit)/2]...)
	}
	return code, m[2]
}
