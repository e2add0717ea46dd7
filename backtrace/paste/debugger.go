package paste

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file follows a debugger's session, for the dialects of gdb, lldb and SOS: which process and thread
// their output is about, and whether a frame is part of a backtrace.

func init() {
	register(dialect{rank: distinct, marks: []string{"pwndbg>", "gef➤", "gdb-peda$"}, start: stateless(readPrompt)})
}

// threadName is what a debugger calls a thread. Any part may be absent.
type threadName struct {
	number, id int
	name       string
}

func (t threadName) is(other threadName) bool {
	if t.id != 0 && other.id != 0 {
		return t.id == other.id
	}
	return t.number != 0 && t.number == other.number
}

// heading announces the stack of a thread.
type heading struct {
	threadName
	signal *backtrace.Signal
}

type debugger struct {
	process *process
	// stopped received the process's signal, and selected is what commands apply to.
	stopped, selected threadName
	// switched is set when the user chose another thread than the one that stopped.
	switched bool
	// stopPC is where the thread stopped, if the debugger said.
	stopPC *backtrace.Address
	// heading waits for the frames or registers that it announces.
	heading *heading
	// prompted is set from a prompt until the next stack.
	prompted bool
	// echoing is set while single frames only show where a thread is.
	echoing bool
	// outer is set while a frame other than the innermost is selected.
	outer bool
	// command is the last that was typed.
	command string
	// paragraphs is the parser's count at the last stack.
	paragraphs int
}

var (
	prompt        = lazyregexp.New(`^(?:(?:\((?:gdb|lldb)\)|pwndbg>|gef➤|gdb-peda\$)\s*)+`)
	frameCommand  = lazyregexp.New(`^(?:(up|down|dow?)\b|(?:f|fr|frame)(?: s\w*| level)?(?: (\d+))?$)`)
	threadCommand = lazyregexp.New(`^(?:t|thr\w*|setthread)(?: s\w*)? \d+$`)
)

func readPrompt(p *parser, l line) bool {
	if !anyof.HasPrefix(l.body, "(gdb)", "(lldb)", "pwndbg>", "gef➤", "gdb-peda$") {
		return false
	}
	source := backtrace.GDBText
	if strings.HasPrefix(l.body, "(lldb)") {
		source = backtrace.LLDBText
	}
	p.session(source)
	d := &p.debugger
	p.open, d.heading, d.prompted, d.echoing = nil, nil, true, false
	d.command = l.body[len(prompt(l.body)[0]):]
	if m := frameCommand(d.command); m != nil {
		d.echoing = true
		if m[1] == "up" || m[2] != "" {
			d.outer = m[2] != "0"
		}
	} else if threadCommand(d.command) != nil {
		d.echoing, d.outer = true, false
	} else if d.command != "" {
		// Commands that come from a pipe are not echoed, so their output follows the prompt.
		l.Text, l.body = d.command, d.command
		p.offer(l)
	}
	return true
}

// session returns the process that the debugger is looking at.
func (p *parser) session(source backtrace.Source) *process {
	if p.debugger.process == nil {
		p.newSession(source)
	}
	if current := p.debugger.process; current.Source == "" {
		current.Source = source
	}
	return p.debugger.process
}

func (p *parser) newSession(source backtrace.Source) *process {
	old := p.debugger
	p.debugger = debugger{process: p.newProcess(source), heading: old.heading, echoing: old.echoing, command: old.command}
	p.debugger.process.debugged = true
	return p.debugger.process
}

// restart returns the process of a new run or stop. What was read before no longer describes its memory.
func (p *parser) restart(source backtrace.Source) *process {
	if current := p.session(source); len(current.stacks) == 0 && current.Signal == nil {
		return current
	}
	return p.newSession(source)
}

// debuggerStack opens a stack whose first frame has this number, and stands at pc, spelled as it was printed.
func (p *parser) debuggerStack(source backtrace.Source, number int, pc string, l line) *stack {
	d := &p.debugger
	if owner := p.session(source); p.contradicts(owner, number, pc) {
		p.newSession(source)
	} else if !p.sameSession(owner) {
		p.newSession(source).mayContinue = true
	}
	s := p.newStack(d.process, source, l)
	if d.process.Source == "" || len(d.process.stacks) == 1 {
		d.process.Source = source
	}
	who, isStopped := d.selected, !d.switched
	if h := d.heading; h != nil {
		who, isStopped, s.titled = h.threadName, h.is(d.stopped), true
		if d.stopped == (threadName{}) && d.stopPC != nil && number == 0 {
			isStopped = equal(d.stopPC, address(pc))
		}
		if s.Signal = h.signal; isStopped {
			who.name = cmp.Or(who.name, d.stopped.name)
		}
	}
	if s.number, s.ID, s.Name, s.echo = who.number, who.id, who.name, d.echoing; isStopped && d.process.Signal != nil {
		s.Signal, s.Crashed = d.process.Signal, isFatal(d.process.Signal)
	}
	s.prompted = d.prompted
	d.heading, d.prompted, d.paragraphs = nil, false, p.paragraphs
	return s
}

// debuggerRow returns the stack that a numbered row goes on with, or starts. pc is spelled as it was printed.
func (p *parser) debuggerRow(source backtrace.Source, number int, pc string, l line) *stack {
	s := p.continuedAt(number, l)
	if s == nil {
		if p.debugger.echoing {
			p.debugger.outer = number > 0
		}
		s = p.debuggerStack(source, number, pc, l)
	}
	s.process.notePadding(pc)
	return s
}

// contradicts reports whether a stack that starts at pc cannot be of the process.
func (p *parser) contradicts(owner *process, number int, pc string) bool {
	d := &p.debugger
	if digits := len(strings.TrimPrefix(pc, "0x")); owner.wordSize != 0 && (digits == 8 || digits == 16) && digits/2 != owner.wordSize {
		return true
	}
	at := address(pc)
	return number == 0 && d.heading == nil && !d.switched && d.stopPC != nil && at != nil && *at != *d.stopPC && !d.echoing
}

// sameSession reports whether the text shows that the next stack is of the process.
func (p *parser) sameSession(owner *process) bool {
	d := &p.debugger
	recent := owner.stacks[max(0, len(owner.stacks)-attention):]
	if !slices.ContainsFunc(recent, func(s *stack) bool { return !s.echo && (s.titled || len(s.Pasted.Frames) > 1) }) {
		return true
	}
	if d.paragraphs == p.paragraphs {
		return d.heading != nil || d.prompted || d.echoing
	}
	last := recent[len(recent)-1]
	return d.heading != nil && d.heading.number != 0 && last.number != 0 && d.heading.number != last.number
}

func equal(a, b *backtrace.Address) bool { return a != nil && b != nil && *a == *b }
