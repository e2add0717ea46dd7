package disasm

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Verdict says whether a call instruction ends at an address.
type Verdict uint8

// The verdicts.
const (
	// Absent means that the input lacks the bytes that would tell.
	Absent Verdict = iota
	No
	Yes
)

// Call is a call instruction, and what the code tells of its target.
type Call struct {
	Instruction Instruction
	// Target is 0 when unknown. It has no Thumb bit.
	Target      backtrace.Address
	TargetThumb bool
	// Slot is where the target was read from, or 0. It may have been rewritten since the call.
	Slot backtrace.Address
}

const (
	// lookBehind is how many bytes before a return address are read: a call and the loading of its target.
	lookBehind = 32
	// longestX86Call is a REX prefix, the opcode, ModRM, SIB and a displacement.
	longestX86Call = 8
)

// CallBefore reports whether a call instruction ends at the return address.
func CallBefore(arch backtrace.Arch, m backtrace.Memory, returnPC backtrace.PC) (Call, Verdict) {
	end := returnPC.Address()
	var lengths []int // in order of likelihood, as the tail of one x86 call can look like another
	switch {
	case arch == backtrace.X64 || arch == backtrace.X86:
		lengths = []int{5, 6, 2, 3, 7, 4}
	case returnPC.Thumb():
		lengths = []int{4, 2}
	case end%4 != 0:
		return Call{}, No
	default:
		lengths = []int{4}
	}
	before := bytesBefore(m, end, lookBehind)
	verdict := No
	for _, length := range lengths {
		var call Call
		if length > len(before) {
			verdict = Absent
		} else if call.Instruction.endsAt(arch, before, length, returnPC) && call.Instruction.Flow == Calls {
			call.widen(arch, before, returnPC)
			call.resolve(m, before[:len(before)-call.Instruction.Length])
			return call, Yes
		}
	}
	return Call{}, verdict
}

// bytesBefore returns up to limit known bytes that end at end.
func bytesBefore(m backtrace.Memory, end backtrace.Address, limit int) []byte {
	code := make([]byte, min(backtrace.Address(limit), end))
	for len(code) > 0 && m.Read(end.Add(-int64(len(code))), code) < len(code) {
		code = code[1:]
	}
	return code
}

// endsAt decodes the last length bytes of before, and reports whether they are one whole instruction.
func (in *Instruction) endsAt(arch backtrace.Arch, before []byte, length int, end backtrace.PC) bool {
	err := in.Decode(arch, before[len(before)-length:], end.Address().Add(-int64(length)), end.Thumb())
	return err == nil && in.Length == length
}

// widen takes in the REX prefix of a call through one of r8 to r15.
func (c *Call) widen(arch backtrace.Arch, before []byte, end backtrace.PC) {
	length := c.Instruction.Length + 1
	if arch != backtrace.X64 || c.Instruction.Direct || length > min(len(before), longestX86Call) {
		return
	}
	var wider Instruction
	if rex := before[len(before)-length]; rex >= 0x41 && rex <= 0x43 && wider.endsAt(arch, before, length, end) {
		c.Instruction = wider
	}
}

// resolve finds the target, by running the straight code that leads up to the call.
func (c *Call) resolve(m backtrace.Memory, before []byte) {
	call := &c.Instruction
	if call.Direct {
		c.Target, c.TargetThumb = call.Target, call.TargetThumb
		return
	}
	for _, length := range leadIns(call, before) {
		run := constants{memory: m}
		if length > len(before) || !run.through(call, before[len(before)-length:]) {
			continue
		}
		run.step(call)
		c.Slot = run.slots[call.arch.PC()]
		if target, known := run.values.Get(call.arch.PC()); known {
			pc := call.arch.ReturnPC(target)
			c.Target, c.TargetThumb = pc.Address(), pc.Thumb()
		}
		if c.Target != 0 || c.Slot != 0 {
			return
		}
	}
}

// leadIns returns the distances before a call at which the loading of its target may start.
func leadIns(call *Instruction, before []byte) []int {
	switch {
	case call.Thumb:
		return []int{2, 4, 6, 8, 10, 12, 14, 16, 18, 20}
	case call.arch == backtrace.ARM || call.arch == backtrace.ARM64:
		return []int{4, 8, 12, 16, 20, 24}
	case call.arch == backtrace.X86:
		return []int{0, 5}
	case len(before) >= 10 && before[len(before)-10]&0xfe == 0x48 && before[len(before)-9]&0xf8 == 0xb8:
		return []int{0, 10} // mov r64, imm64
	default:
		return []int{0, 7} // mov or lea, relative to rip
	}
}

// constants follows the registers whose values the code alone decides.
type constants struct {
	memory backtrace.Memory
	values backtrace.Registers
	slots  [backtrace.Status]backtrace.Address
}

// through runs code, and reports whether it leads straight to last.
func (c *constants) through(last *Instruction, code []byte) bool {
	var in Instruction
	for len(code) > 0 {
		if in.Decode(last.arch, code, last.Address.Add(-int64(len(code))), last.Thumb) != nil ||
			in.Flow != Continues || in.Condition != Always || in.IT != 0 {
			return false
		}
		c.step(&in)
		code = code[in.Length:]
	}
	return true
}

func (c *constants) step(in *Instruction) {
	unknown := in.Writes()
	for _, e := range in.Effects() {
		if e.Op != Set && e.Op != Insert && e.Op != Load {
			continue
		}
		base, hasBase := c.values.Get(e.Base)
		index, hasIndex := c.values.Get(e.Index)
		value, slot := memory.Wrap(in.arch, base+index<<e.Shift+backtrace.Address(e.Offset)), backtrace.Address(0)
		known := (hasBase || e.Base == none) && (hasIndex || e.Index == none)
		switch {
		case e.Op == Insert:
			value = base&^(0xffff<<e.Shift) | backtrace.Address(e.Offset)<<e.Shift
		case e.Op == Load && known:
			var err error
			slot = value
			value, err = memory.Word(c.memory, in.arch, slot)
			known = err == nil
		case e.Op == Set && e.Base != none && e.Index == none && e.Offset == 0:
			slot = c.slots[e.Base]
		}
		c.slots[e.Register] = slot
		unknown &^= SetOf(e.Register)
		if c.values.Set(e.Register, value); !known {
			c.values.Forget(e.Register)
		}
	}
	for r := range unknown.All {
		c.values.Forget(r)
		c.slots[r] = 0
	}
}
