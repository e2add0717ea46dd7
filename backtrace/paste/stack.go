package paste

import (
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
)

// process collects what one report, or one stop of a debugger, tells.
type process struct {
	backtrace.Process
	stacks  []*stack
	modules []*backtrace.Module
	memory  []memoryRun
	arch    archVotes
	// wordSize is that of the addresses in its frames, where a tool padded them, or 0.
	wordSize int
	// debugged is set for a debugger's session, and mayContinue when only prose parts it from the one before.
	debugged, mayContinue bool
	absorbedBy            *process
	// line is the Number of the line at which it was found.
	line int
	// identity is that of the stack that failed, once it is whole.
	identity string
	// dropped is set when it is thinned out, and requoted if that is because another tells of the very same crash.
	dropped, requoted bool
	spent             [len(limits)]int
}

// stack is a thread while its rows are being read.
type stack struct {
	backtrace.Thread
	process *process
	// number is the debugger's for the thread, or 0.
	number int
	// titled is set when a header of its own came before the stack.
	titled bool
	// prompted is set for the first stack after a debugger's prompt.
	prompted bool
	// echo is set for a frame that a debugger printed on stopping or on being told to select it.
	echo bool
	// lone is set for an exception without frames that is all that the text has.
	lone bool
	// reprinted is set for a trace that the runtime prints for the second time.
	reprinted bool
	// headingEnd is the Number of the last line of an exception's message, or 0.
	headingEnd int
	// firstRow and lastRow are the numbers of its frames, or unnumbered.
	firstRow, lastRow int
	// paragraphs is the parser's count at the last row.
	paragraphs int
	// notes wait for the next frame.
	notes     []string
	registers namedValues
}

const unnumbered = -1

func (p *parser) newProcess(source backtrace.Source) *process {
	created := &process{Process: backtrace.Process{Source: source}, arch: archVotes{}, line: p.number}
	p.spendOn(created, stacks, 1)
	p.processes = append(p.processes, created)
	p.open = nil
	return created
}

// latest returns the process that a list of modules or a memory dump is taken to be about.
func (p *parser) latest() *process {
	if current := p.debugger.process; current != nil && (p.debugger.prompted || len(current.stacks) == 0) {
		return current
	}
	for i := len(p.processes) - 1; i >= max(0, len(p.processes)-attention); i-- {
		if p.processes[i].Source != backtrace.DotnetTrace {
			return p.processes[i]
		}
	}
	return p.session("")
}

// newStack opens a stack that starts at l.
func (p *parser) newStack(owner *process, source backtrace.Source, l line) *stack {
	p.spendOn(owner, stacks, 1)
	s := &stack{process: owner, firstRow: unnumbered, lastRow: unnumbered, paragraphs: p.paragraphs}
	s.Pasted = &backtrace.PastedStack{Dialect: source, Origin: l.origin()}
	owner.stacks = append(owner.stacks, s)
	p.open = s
	return s
}

// newTrace opens the only stack of a new process, which crashed if there is a signal.
func (p *parser) newTrace(source backtrace.Source, signal *backtrace.Signal, l line) *stack {
	s := p.newStack(p.newProcess(source), source, l)
	s.Crashed, s.Signal, s.process.Signal = signal != nil, signal, signal
	return s
}

// maxInterleaved is how many foreign lines may come between two rows that have no numbers to connect them.
const maxInterleaved = 5

// continued returns the open stack if an unnumbered row of this dialect belongs to it.
func (p *parser) continued(source backtrace.Source) *stack {
	if s := p.open; s != nil && s.Pasted.Dialect == source && p.skipped <= maxInterleaved && s.paragraphs == p.paragraphs {
		return s
	}
	return nil
}

// continuedAt returns the open stack if the row l, which has this number, belongs to it.
func (p *parser) continuedAt(number int, l line) *stack {
	s := p.open
	switch {
	case s == nil || s.lastRow == unnumbered || number == 0:
		return nil
	case number == s.lastRow+1:
		return s
	case l.Renumbered || number > s.lastRow: // rows were cut out, or the number means nothing
		if s.paragraphs == p.paragraphs || p.skipped <= 1 {
			return s
		}
	}
	return nil
}

// addNumbered adds a frame that the tool numbered.
func (p *parser) addNumbered(s *stack, number int, frame backtrace.Frame, l line) {
	if l.Renumbered && s.lastRow != unnumbered {
		number = s.lastRow + 1
	}
	if s.lastRow = number; s.firstRow == unnumbered {
		s.firstRow = number
	}
	p.add(s, frame, l)
}

// add adds a frame, and gives it the kind that its name and module show if it has none.
func (p *parser) add(s *stack, frame backtrace.Frame, l line) {
	p.spendOn(s.process, frames, 1)
	p.spendOn(s.process, keptText, len(l.Text))
	if isAnonymous(frame.Module) {
		frame.Module, frame.ModuleOffset, frame.ModuleID = "", nil, ""
	}
	if frame.Kind == "" {
		frame.Kind = kindOf(&frame)
	}
	frame.InputLine, frame.Notes, s.notes = l.Number, s.notes, nil
	s.Pasted.Frames = append(s.Pasted.Frames, frame)
	s.paragraphs = p.paragraphs
}

// note keeps a row that is not a frame, for the frame after it.
func (p *parser) note(s *stack, l line) {
	p.spendOn(s.process, frames, 1)
	p.spendOn(s.process, keptText, len(l.Text))
	s.notes = append(s.notes, l.body)
	s.paragraphs = p.paragraphs
}

func unreadable(l line) backtrace.Frame {
	return backtrace.Frame{Kind: backtrace.Unknown, Unreadable: l.body}
}

// lastFrame returns nil when there is no stack or it is empty.
func (s *stack) lastFrame() *backtrace.Frame {
	if s == nil || len(s.Pasted.Frames) == 0 {
		return nil
	}
	return &s.Pasted.Frames[len(s.Pasted.Frames)-1]
}

// crash marks the stack as the one that failed, by signal if that is known.
func (s *stack) crash(signal *backtrace.Signal) {
	s.Crashed = true
	if signal != nil {
		s.Signal, s.process.Signal = signal, signal
	}
}

// notePadding learns the size of a word from an address that a tool padded to it.
func (pr *process) notePadding(address string) {
	if digits := len(strings.TrimPrefix(address, "0x")); digits == 8 || digits == 16 {
		pr.wordSize = max(pr.wordSize, digits/2)
	}
}

func kindOf(frame *backtrace.Frame) backtrace.FrameKind {
	switch frame.Function {
	case "__restore_rt", "_sigtramp", "__kernel_rt_sigreturn", "__kernel_sigreturn", "__vdso_rt_sigreturn",
		"__default_rt_sa_restorer", "__default_sa_restorer":
		return backtrace.Trampoline
	}
	switch {
	case backtrace.IsAssembly(frame.Module):
		return backtrace.Managed
	case frame.Function != "" || frame.Module != "":
		return backtrace.Native
	}
	return backtrace.Unknown
}

// isAnonymous reports whether path names memory that no file lies behind, such as the JIT's.
func isAnonymous(path string) bool {
	if anyof.HasPrefix(path, "[", "<") { // but a reporter may have put [redacted] for a folder
		return path != backtrace.VDSOPath && !anyof.Contains(path, "]/", ">/")
	}
	// A program or library may be run from a file in memory, too.
	if anyof.HasPrefix(path, "/memfd:", "memfd:") {
		return anyof.Contains(strings.ToLower(path), "doublemapper", "jit") || strings.HasSuffix(path, "memfd:")
	}
	return anyof.HasPrefix(path, "/dev/", "anon_inode:", "/SYSV") || path == "n/a" || path == "???"
}
