package paste

import (
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads the register dumps of gdb and lldb, and gives every tool's to the stack that they belong to.

func init() { register(dialect{rank: general, start: startRegisters}) }

// namedValues are registers by the names that a tool gave them, before the architecture is known.
type namedValues map[string]backtrace.Address

// registerArches are tried in this order when the names fit several.
var registerArches = [...]backtrace.Arch{backtrace.X64, backtrace.X86, backtrace.ARM64, backtrace.ARM, backtrace.RISCV64}

func isRegister(name string) bool {
	return slices.ContainsFunc(registerArches[:], func(arch backtrace.Arch) bool {
		_, ok := arch.RegisterNamed(name)
		return ok
	})
}

// arch returns the architecture that has the most of the names, if only one does.
func (values namedValues) arch() backtrace.Arch {
	if _, ok := values["orig_a0"]; ok {
		return backtrace.LoongArch64
	}
	var best backtrace.Arch
	most := 0
	for _, arch := range registerArches {
		fits := 0
		for name, value := range values {
			if _, ok := arch.RegisterNamed(name); ok && (arch.WordSize() == 8 || value>>32 == 0) {
				fits++
			}
		}
		// lldb lists the halves of x64's registers too.
		if _, wide := values["rip"]; fits > most && (!wide || arch == backtrace.X64) {
			best, most = arch, fits
		} else if fits == most && !wide {
			best = ""
		}
	}
	return best
}

func (values namedValues) first(names ...string) *backtrace.Address {
	for _, name := range names {
		if value, ok := values[name]; ok {
			return &value
		}
	}
	return nil
}

func (values namedValues) pc() *backtrace.Address { return values.first("pc", "rip", "eip", "r15") }
func (values namedValues) sp() *backtrace.Address { return values.first("sp", "rsp", "esp") }

// registerDump is a debugger's list of one frame's registers.
type registerDump struct {
	values  namedValues
	process *process
	source  backtrace.Source
	line    line
	thread  threadName
	// stopped is set when the thread is the one that received the signal.
	stopped bool
	// outer is set when the values are not those of the innermost frame.
	outer bool
	// place is the frame that the pc was said to be in.
	place backtrace.Frame
}

var (
	gdbRegister  = lazyregexp.New(`^(\w+)\s+(0x[0-9a-f]+)(?:\s+(?:-?\d+|\[.*\]?|0x[0-9a-f]+(?: <(.*?)(?:\+(\d+))?>)?)|\s+0x[0-9a-f]+ <.*)?$`)
	lldbRegister = lazyregexp.New("^(\\w+) = (0x[0-9a-f]{8}|0x[0-9a-f]{16})(?:\\s+(?:(\\S+)`(.*?)(?: \\+ (\\d+))?(?: at \\S+)?|.*))?$")
	lldbMissing  = lazyregexp.Guarded(" unavailable", `^\d+ registers? (?:were|was) unavailable`)
)

func startRegisters(p *parser) func(line) bool {
	var dump *registerDump
	return func(l line) bool {
		if dump != nil && (p.skipped > maxInterleaved || p.open != nil || dump.process != p.debugger.process || p.debugger.heading != nil) {
			dump = nil
		}
		if dump != nil && lldbMissing(l.body) != nil {
			// Only the registers that a call preserves are known in an outer frame.
			dump.outer = dump.outer || dump.values.first("rax", "eax", "x0", "r0", "a0") == nil
			return true
		}
		name, rest := cutWord(l.body)
		source, m := backtrace.GDBText, []string(nil)
		if strings.HasPrefix(rest, "0x") {
			m = gdbRegister(l.body)
		} else if strings.HasPrefix(rest, "= 0x") && (p.open == nil || p.open.Pasted.Dialect != backtrace.GDBText) { // not a local of "bt full"
			source, m = backtrace.LLDBText, lldbRegister(l.body)
		}
		if m == nil || !isRegister(name) && dump == nil {
			return false
		}
		value, ok := hexValue(m[2])
		if !ok {
			return false
		}
		if dump == nil || dump.values.first(name) != nil {
			dump = p.newDump(source, l)
		}
		if name == "pauth_cmask" {
			dump.process.PointerAuthMask = value
		} else if isRegister(name) || name == "orig_a0" {
			dump.values[name] = value
		}
		if name == "pc" || name == "rip" || name == "eip" {
			dump.place = backtrace.Frame{PC: &value, FunctionOffset: offset(m[len(m)-1])}
			if setSymbol(&dump.place, m[len(m)-2]); source == backtrace.LLDBText {
				dump.place.Module = m[3]
			}
		}
		return true
	}
}

func (p *parser) newDump(source backtrace.Source, l line) *registerDump {
	p.spend(stacks, 1)
	owner, d := p.session(source), &p.debugger
	dump := &registerDump{values: namedValues{}, process: owner, source: source, line: l, thread: d.selected, stopped: !d.switched, outer: d.outer}
	if d.heading != nil {
		dump.thread, dump.stopped = d.heading.threadName, d.heading.is(d.stopped)
	}
	p.dumps, p.open, d.heading = append(p.dumps, dump), nil, nil
	return dump
}

// attach gives the registers to their stack, which it returns, or to a new one if none is theirs.
// Those of an outer frame only tell that frame's sp.
func (dump *registerDump) attach(p *parser, near []*stack) *stack {
	pc := dump.values.pc()
	if _, isX64 := dump.values["r15"]; isX64 && dump.values.arch() == backtrace.X64 {
		pc = dump.values.first("rip")
	}
	near = slices.DeleteFunc(near, func(s *stack) bool {
		return len(s.Pasted.Frames) == 0 || dump.thread.id != 0 && s.ID != 0 && dump.thread.id != s.ID ||
			dump.thread.number != 0 && s.number != 0 && dump.thread.number != s.number
	})
	for _, s := range near {
		if !dump.outer && s.firstRow <= 0 && dump.isInnermost(s, pc) {
			return s
		}
	}
	for _, s := range near {
		if i := slices.IndexFunc(s.Pasted.Frames, func(frame backtrace.Frame) bool { return equal(frame.PC, pc) }); i >= 0 {
			s.Pasted.Frames[i].SP = dump.values.sp()
			return nil
		}
	}
	if dump.outer && len(near) > 0 {
		return nil
	}
	s := p.newStack(dump.process, dump.source, dump.line)
	s.ID, s.Name = dump.thread.id, dump.thread.name
	if signal := dump.process.Signal; dump.stopped && signal != nil {
		s.Signal, s.Crashed = signal, isFatal(signal)
	}
	return s
}

func (dump *registerDump) isInnermost(s *stack, pc *backtrace.Address) bool {
	top := &s.Pasted.Frames[0]
	if top.PC != nil && pc != nil {
		return *top.PC == *pc
	}
	// gdb leaves out the address at the start of a source line, and names the function that others were inlined into.
	for i := range s.Pasted.Frames {
		frame := &s.Pasted.Frames[i]
		if frame.Function != "" && frame.Function == dump.place.Function {
			return true
		}
		if !frame.Inlined {
			break
		}
	}
	return s.process == dump.process && !slices.ContainsFunc(s.Pasted.Frames, func(frame backtrace.Frame) bool { return equal(frame.PC, pc) })
}
