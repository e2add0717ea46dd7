package paste

import (
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

func init() {
	register(dialect{rank: distinct, marks: []string{"thread #", "frame #", " stopped", " launched: ", "Core file ", ".so`", ".dylib`", "executable set to"}, start: stateless(readLLDB)})
}

var (
	lldbRow        = lazyregexp.Guarded("frame #", `^(?:\S{1,3} +)?frame #(\d+):?\s*(.*)$`)
	lldbHeading    = lazyregexp.Guarded("thread #", `^(?:(\S{1,3}) +)?thread #(\d+)[,:]`)
	lldbID         = lazyregexp.New(`tid = (0x[0-9a-f]+|\d+)`)
	lldbName       = lazyregexp.New(`name = '(.*?)'(?:,|$)`)
	lldbSignal     = lazyregexp.New(`stop reason = (?:signal )?(SIG[A-Z0-9]+|EXC_[A-Z_]+)`)
	lldbFault      = lazyregexp.New(`(?:fault address[:=] ?|address=)(0x[0-9a-f]+)`)
	lldbProcess    = lazyregexp.Guarded("Process ", `^Process (\d+) (stopped|launched)(?:$|: )`)
	lldbTarget     = lazyregexp.Guarded("' (", `^(?:Core file|Current executable set to) '.*' \((\w+)\)`)
	lldbBareRow    = lazyregexp.Guarded("`", "^(?:0x[0-9a-f]+ +){0,2}[\\w.+-]+\\.(?:so[.\\d]*|dylib)`.*[^:]$")
	lldbProgramRow = lazyregexp.Guarded("`", "^(?:0x[0-9a-f]+ +){0,2}[\\w.+-]+`[a-zA-Z_:].*[^:]$")
	lldbAddress    = lazyregexp.New(`^(?:sp[:=] ?)?(0x[0-9a-f]+)(?: +(?:pc[:=] ?)?(0x[0-9a-f]+))?(?: +|$)`)
	lldbNoModule   = lazyregexp.New(`^(\S+?\.(?:so(?:\.\d+)*|dylib))(\S.*)?$`)
)

// machSignals are what macOS's exceptions become.
var machSignals = map[string]string{
	"EXC_BAD_ACCESS": "SIGSEGV", "EXC_BAD_INSTRUCTION": "SIGILL", "EXC_ARITHMETIC": "SIGFPE", "EXC_BREAKPOINT": "SIGTRAP",
}

func readLLDB(p *parser, l line) bool {
	if m := lldbRow(l.body); m != nil {
		frame, pc := parseLLDBFrame(m[2])
		if frame.PC == nil && frame.Module == "" && frame.Function == "" || len(pc) != len("0x01234567") && len(pc) != len("0x0123456701234567") && pc == m[2] {
			frame, pc = unreadable(l), ""
		}
		p.addNumbered(p.debuggerRow(backtrace.LLDBText, integer(m[1]), pc, l), integer(m[1]), frame, l)
		return true
	}
	if m := lldbHeading(l.body); m != nil {
		readLLDBHeading(p, l, integer(m[2]), m[1] != "")
		return true
	}
	if m := lldbProcess(l.body); m != nil {
		p.restart(backtrace.LLDBText).PID = integer(m[1])
		p.debugger.echoing, p.debugger.outer = true, false
		return true
	}
	if m := lldbTarget(l.body); m != nil {
		p.session(backtrace.LLDBText).arch.addNames(m[1], strong)
		return true
	}
	s := p.continued(backtrace.LLDBText)
	if lldbBareRow(l.body) == nil && (s == nil || s.lastRow != unnumbered || lldbProgramRow(l.body) == nil) {
		return false
	}
	frame, pc := parseLLDBFrame(l.body)
	if s == nil {
		s = p.debuggerStack(backtrace.LLDBText, 0, pc, l)
	}
	p.add(s, frame, l)
	return true
}

func readLLDBHeading(p *parser, l line, number int, selected bool) {
	owner, d := p.session(backtrace.LLDBText), &p.debugger
	h := &heading{threadName: threadName{number: number}}
	if m := lldbID(l.body); m != nil {
		h.id = integer(m[1])
	}
	if m := lldbName(l.body); m != nil {
		h.name = m[1]
	}
	if m := lldbSignal(l.body); m != nil && m[1] != "SIGSTOP" {
		h.signal = lldbSignalOf(m[1], l.body)
	}
	// Every thread of a core may show the signal. The first is the one that received it.
	if h.signal != nil && (owner.Signal == nil || isFatal(h.signal) && !isFatal(owner.Signal)) {
		owner.Signal, d.stopped = h.signal, h.threadName
		if isFatal(h.signal) {
			p.died(l, h.signal)
		}
	} else if h.signal != nil && h.is(d.stopped) && h.signal.Name != owner.Signal.Name {
		p.newSession(backtrace.LLDBText).Signal, d.stopped = h.signal, h.threadName
	}
	if selected {
		d.selected, d.switched = h.threadName, !h.is(d.stopped)
	}
	p.open, d.heading = nil, h
}

func lldbSignalOf(name, text string) *backtrace.Signal {
	signal := &backtrace.Signal{Name: name}
	if unix, ok := machSignals[name]; ok {
		signal.Name = unix
	}
	if m := lldbFault(text); m != nil {
		signal.Address = address(m[1])
	}
	switch {
	case anyof.Contains(text, ": invalid address", "address not mapped"):
		signal.Code = new(backtrace.NotMapped)
	case anyof.Contains(text, "address access protected", "invalid permissions"):
		signal.Code = new(backtrace.NotPermitted)
	case anyof.Contains(text, "illegal alignment"):
		signal.Code = new(backtrace.Misaligned)
	}
	return signal
}

// parseLLDBFrame reads "0x7f52 module`name(arguments) + 48 at file:line", and also returns the address as printed.
func parseLLDBFrame(row string) (frame backtrace.Frame, pc string) {
	if m := lldbAddress(row); m != nil {
		if pc, row = m[1], row[len(m[0]):]; m[2] != "" {
			pc, frame.SP = m[2], address(m[1])
		}
		frame.PC = address(pc)
	}
	for _, flag := range [...]string{" [artificial]", " [inlined]", " [opt]", " [inlined]"} {
		var found bool
		row, found = strings.CutSuffix(row, flag)
		frame.Inlined = frame.Inlined || found && flag == " [inlined]"
	}
	if module, symbol, ok := strings.Cut(row, "`"); ok && !strings.Contains(module, "(") {
		frame.Module, row = module, symbol
	} else if m := lldbNoModule(row); m != nil { // Markdown ate the backtick, or there is no symbol
		frame.Module, row = m[1], m[2]
	} else if !strings.ContainsAny(row, " (") {
		frame.Module, row = row, ""
	}
	if _, inner, ok := strings.Cut(row, " [inlined] "); ok {
		frame.Inlined, row = true, inner
	}
	if at := strings.LastIndex(row, " at "); at >= 0 {
		if file, line, ok := cutLocation(row[at+len(" at "):]); ok || !strings.ContainsAny(file, `")`) {
			frame.File, frame.Line, row = file, line, row[:at]
		}
	}
	if at := strings.LastIndex(row, " + "); at >= 0 && offset(row[at+len(" + "):]) != nil {
		frame.FunctionOffset, row = offset(row[at+len(" + "):]), row[:at]
	}
	if start := argumentsStart(row); start > 0 {
		frame.Arguments, _, _ = cutArguments(row[start:])
		row = row[:start]
	}
	setSymbol(&frame, row)
	if strings.HasPrefix(frame.Module, "JIT(") {
		frame.Module = ""
	}
	return frame, pc
}
