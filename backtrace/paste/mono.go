package paste

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads the native stack of Mono's crash report. Its managed rows are read with .NET's.

func init() {
	register(dialect{rank: distinct, marks: []string{"Got a SIG"}, start: startMono})
}

var (
	monoRow    = lazyregexp.Guarded(" - ", `^(0x[0-9a-f]+) - (?:Unknown|(\S.*?) :(?: (.*))?)$`)
	monoSignal = lazyregexp.Guarded("Got a SIG", `Got a (SIG[A-Z]+) while executing`)
)

func startMono(p *parser) func(line) bool {
	var signal *backtrace.Signal
	return func(l line) bool {
		if m := monoSignal(l.body); m != nil {
			signal = &backtrace.Signal{Name: m[1]}
			return false // it is a message too
		}
		m := monoRow(l.body)
		if m == nil {
			return false
		}
		s := p.continued(backtrace.MonoReport)
		if s == nil {
			s = p.newTrace(backtrace.MonoReport, nil, l)
			s.crash(signal)
			signal = nil
		}
		frame := backtrace.Frame{PC: address(m[1]), Module: m[2]}
		if m[3] != "(null)" {
			setSymbol(&frame, m[3])
		}
		p.add(s, frame, l)
		return true
	}
}
