package paste

import (
	"cmp"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads the rows of glibc's backtrace_symbols, as printed by glibc itself, by Mono and by Godot.

func init() {
	register(dialect{rank: general, marks: []string{" [0x", ")[0x", "crashed with signal", "(??:0)", "Dumping the backtrace"}, start: startGlibc})
}

var (
	glibcRow = lazyregexp.Guarded("[0x", `^(?:((?:\[[^\[\]/]+\]/|[^\s()\[])(?:[^()\[]|\[[^\[\]/]+\]/)*?)(?:\(([^()]*?)(?:\+(0x[0-9a-f]+|0))?\))? ?)?\[(0x[0-9a-f]+)\]$`)
	godotRow = lazyregexp.New(`^\[(\d+)\] (.*?)(?: \(([^()]*):(\d+|\?)(?: \(discriminator \d+\))?\))?$`)
	// Since 4.7 a row starts with its address and module, and what follows may be from addr2line.
	godotPlace  = lazyregexp.Guarded(") - ", `^\[(\d+)\] ([0-9a-f]+) \((.*?)\+([0-9a-f]+)\) - (.*)$`)
	godotSignal = lazyregexp.Guarded("crashed with signal ", `crashed with signal (\d+)`)
)

type glibcReader struct {
	*parser
	// signal is from Godot's notice, until the stack under it starts.
	signal *backtrace.Signal
}

func startGlibc(p *parser) func(line) bool { return (&glibcReader{parser: p}).read }

func (r *glibcReader) read(l line) bool {
	if m := godotSignal(l.body); m != nil {
		r.signal = signalNumbered(m[1])
		r.died(l, r.signal)
		return true
	}
	s := r.continued(backtrace.BacktraceSymbols)
	frame, number, ok := parseGodotFrame(l.body, s)
	if !ok {
		if frame, ok = parseGlibcFrame(l.body, s != nil); !ok {
			return false
		}
	}
	if s == nil || number != unnumbered && number <= s.lastRow {
		s, r.signal = r.newTrace(backtrace.BacktraceSymbols, r.signal, l), nil
	}
	r.add(s, frame, l)
	s.lastRow = max(s.lastRow, number)
	return true
}

// parseGlibcFrame reads "/lib/libc.so.6(abort+0x12b) [0x7f66e0c3f010]". Inside a stack, less is asked of a row.
func parseGlibcFrame(row string, inStack bool) (frame backtrace.Frame, ok bool) {
	m := glibcRow(row)
	if m == nil || !inStack && strings.Contains(m[1], " ") && m[1][0] != '/' {
		return frame, false
	}
	frame.Module, frame.PC = strings.TrimSpace(m[1]), address(m[4])
	if m[2] == "" {
		frame.ModuleOffset = hexOffset(m[3])
	} else {
		frame.FunctionOffset = hexOffset(m[3])
	}
	setSymbol(&frame, m[2])
	return frame, true
}

// parseGodotFrame reads a numbered row. open is the stack that it may go on with, or nil.
func parseGodotFrame(row string, open *stack) (frame backtrace.Frame, number int, ok bool) {
	if row[0] != '[' {
		return frame, unnumbered, false
	}
	if m := godotPlace(row); m != nil {
		if frame, ok = parseGlibcFrame(m[5], true); !ok {
			symbol, source, _ := strings.Cut(m[5], " at ")
			source, _, _ = strings.Cut(source, " (discriminator")
			if file, line, ok := cutLocation(source); ok && file != "??" {
				frame.File, frame.Line = file, line
			}
			setSymbol(&frame, symbol)
		}
		// "main" is the program, whose name only glibc's form gives.
		if frame.PC = address(m[2]); m[3] != "<unknown module>" {
			frame.Module, frame.ModuleOffset = cmp.Or(frame.Module, m[3]), hexOffset(m[4])
		}
		return frame, integer(m[1]), true
	}
	m := godotRow(row)
	if m == nil {
		return frame, unnumbered, false
	}
	number = integer(m[1])
	if frame, ok = parseGlibcFrame(m[2], open != nil); !ok {
		setSymbol(&frame, m[2])
	}
	if m[3] != "??" {
		frame.File, frame.Line = m[3], integer(m[4])
	}
	if !ok && m[3] == "" && (open == nil || number != open.lastRow+1) {
		return backtrace.Frame{}, unnumbered, false
	}
	return frame, number, true
}
