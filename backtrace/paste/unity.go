package paste

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads the stack that a Unity player prints from its signal handler.

func init() {
	register(dialect{rank: distinct, marks: []string{"Caught fatal signal", "Received signal SIG", " stack frames."}, start: startUnity})
}

var (
	unitySignal = lazyregexp.Guarded(" signal ",
		`(?:Caught fatal signal - signo:(\d+)|^Received signal (SIG[A-Z]+)(?: \(\d+\) -|$))(?: code:(-?\d+) errno:\d+ addr:(0x[0-9a-f]+|\(nil\)))?`)
	unityHeading = lazyregexp.Guarded("Obtained ", `Obtained \d+ stack frames`)
	// No other tool pads an address to 14 digits.
	unityRow = lazyregexp.Guarded(" in ", `^(0x[0-9a-f]{14}) in +(\S.*)$`)
	// Mono's name for a method, and then what newer players know of its source and code.
	unityMethod = lazyregexp.Guarded(":", `^(?:\(wrapper [\w-]+\) )?([^\s(:][^(:]*):([^\s(:][^(]*?) (\([^()]*\))[_*]*(?: .*?(?:\[([^\[\]]+) :: (\d+)u?\].*)?)?$`)

	// trampolineNames are the exports of glibc that lie just before its signal trampoline, and so lend it their name.
	trampolineNames = []string{"funlockfile", "__sigaction", "sigaction", "killpg", "__restore_rt", "_sigtramp"}
)

type unityReader struct {
	*parser
	// signal is from the notice, until the stack under it starts.
	signal *backtrace.Signal
}

func startUnity(p *parser) func(line) bool { return (&unityReader{parser: p}).read }

func (r *unityReader) read(l line) bool {
	if m := unitySignal(l.body); m != nil {
		r.signal = unitySignalOf(m)
		r.died(l, r.signal)
		return true
	}
	number, row, ok := cutNumber(l.body)
	if !ok {
		return unityHeading(l.body) != nil
	}
	m := unityRow(row)
	if m == nil {
		return false
	}
	s := r.continuedAt(number, l)
	if s == nil {
		s, r.signal = r.newTrace(backtrace.UnityLog, r.signal, l), nil
	}
	frame := backtrace.Frame{PC: address(m[1])}
	if method := unityMethod(m[2]); method != nil {
		frame.Kind, frame.Function, frame.Parameters = backtrace.Managed, method[1]+"."+method[2], method[3]
		frame.File, frame.Line = method[4], integer(method[5])
	} else if m[2] != "(Unknown)" {
		setSymbol(&frame, m[2])
	}
	frame.Interrupted = number == 1 && s.lastRow == 0 && slices.Contains(trampolineNames, s.lastFrame().Function)
	r.addNumbered(s, number, frame, l)
	return true
}

func unitySignalOf(m []string) *backtrace.Signal {
	signal := signalNumbered(m[1])
	if m[2] != "" {
		signal = &backtrace.Signal{Name: m[2]}
	}
	if code, err := strconv.Atoi(m[3]); err == nil && signal != nil {
		// For a signal that was sent, Unity prints the sender's user and process as the address.
		if signal.Code = &code; code > 0 && code != backtrace.SentByKernel {
			signal.Address = address(strings.Replace(m[4], "(nil)", "0", 1))
		}
	}
	return signal
}
