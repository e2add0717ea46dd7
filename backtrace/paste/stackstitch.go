package paste

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads stackstitch's own text and Markdown, so that whoever has symbols can name a posted report's
// frames. Only data is read back: the environment, the tables, the offsets and the findings' codes, never a sentence.
// It takes every line of a report, or other dialects would find crashes in what the findings quote.

func init() { register(dialect{rank: distinct, marks: []string{" · "}, start: startStackstitch}) }

var (
	ownEnvironment = lazyregexp.Guarded(" · ", "(?:core|createdump|text|session|process) · (?:`?SIG[^·]+ · )?[\\d,]+ (?:thread|stack)")
	ownSignature   = lazyregexp.New(`^signature ((?:v\d+-)?[0-9a-f]{8,10})`)
	ownHeading     = lazyregexp.New(`^(?:Thread (\d+)|Stack(?: \d+)?)(?: "(.*)")?(?:( \(crashed\))| \(.*\))?$`)
	ownException   = lazyregexp.Guarded("xception ", `^(Inner e|Another inner e|E)xception (\S+)$`)
	ownTraceRow    = lazyregexp.New(`^(?:thrown in|called by|through) {2,}(\S.*)$`)
	ownTraceGap    = lazyregexp.New(`^… (?:and )?[\d,]+ more (?:frame|line|inner exception)`)
	ownRow         = lazyregexp.New(`^(?:→ )?(\d+) +(native|managed|jit|r2r|aot|stub|signal|unknown) +(\S.*)$`)
	ownCycle       = lazyregexp.Guarded("… frame", `^\d+ +… frames? (\d+)(?: to (\d+))? repeats? ([\d,]+) more times`)
	ownPlace       = lazyregexp.New(`^(.+)\+(0x[0-9a-f]+)$`)
	ownOffsets     = lazyregexp.New(`^(?:(.+) \[(no id|[0-9A-Za-z]+)\] )?((?:\d+[=!^:]0x[0-9a-f]+(?:/\w+)? ?)+)$`)
	ownFinding     = lazyregexp.Guarded("]", "^\\W*\\d+\\\\?\\]\\W+([a-z][a-z0-9-]+)\\W+(certain|likely|possible)")
	ownModule      = lazyregexp.New(`^(no id|[0-9A-Za-z]+) +(?:verified|unverified|missing|mismatch) +(\S.*)$`)
)

// ownStack is a stack whose frames come by number, from its table and from the list of offsets.
type ownStack struct {
	*stack
	// index leads from a frame's number to its place in Pasted.Frames.
	index       map[int]int
	interrupted map[int]bool
	// cycles has, by the number of its last frame, each cycle of which one turn is shown.
	cycles map[int]ownTurn
}

type ownTurn struct{ first, times int }

type stackstitchReader struct {
	*parser
	// report is nil outside one.
	report *process
	// first is the only stack that is read: the report keeps the folded frames of no other.
	first *ownStack
	// inTable is set while its rows are being read, and pastFirst from the next stack on.
	inTable, pastFirst bool
	// belowSignal is set when the next row's frame was interrupted.
	belowSignal bool
	// outer is the stack's exception, which may have been merely in flight, and exception the one being read.
	outer, exception *backtrace.Exception
	// module is the one whose offsets are being read.
	module *backtrace.Module
}

func startStackstitch(p *parser) func(line) bool { return (&stackstitchReader{parser: p}).read }

func (r *stackstitchReader) read(l line) bool {
	_, _, isForeignRow := cutNumber(l.body)
	switch {
	case ownEnvironment(l.body) != nil:
		r.finish()
		r.begin(l)
	case r.report == nil:
		return false
	case l.indent() == 0 && (isForeignRow || anyof.HasPrefix(l.body, "(gdb)", "(lldb)")): // the report was cut short
		r.finish()
		return false
	case strings.HasPrefix(l.body, "Made by stackstitch"):
		r.finish()
	default:
		r.readLine(l)
	}
	if r.peek().body == "" {
		r.finish()
	}
	return true
}

func (r *stackstitchReader) begin(l line) {
	r.report = r.newProcess(backtrace.PostedReport)
	// The verdict, just above, may quote the runtime.
	const verdictLines = 4
	r.events.Events = slices.DeleteFunc(r.events.Events, func(e backtrace.Event) bool { return e.Line >= l.Number-verdictLines })
	environment := strings.TrimLeft(strings.TrimPrefix(l.body, "Environment:"), "* ")
	for part := range strings.SplitSeq(strings.ReplaceAll(environment, "`", ""), " · ") {
		switch arch := backtrace.Arch(part); {
		case arch.PC() != backtrace.NoRegister || arch == backtrace.LoongArch64:
			r.report.arch[arch] += certain
		case strings.HasPrefix(part, ".NET "):
			r.tell(l, backtrace.Event{Kind: backtrace.RuntimeVersion, Subject: strings.TrimPrefix(part, ".NET ")})
		case ownSignature(part) != nil:
			r.tell(l, backtrace.Event{Kind: backtrace.PostedSignature, Subject: ownSignature(part)[1]})
		case strings.HasPrefix(part, "SIG"):
			name, at, _ := strings.Cut(part, " at ")
			r.report.Signal = &backtrace.Signal{Name: name, Address: address(at)}
		}
	}
}

func (r *stackstitchReader) tell(l line, event backtrace.Event) {
	r.spend(frames, 1)
	event.Origin = l.origin()
	r.events.Events = append(r.events.Events, event)
}

func (r *stackstitchReader) readLine(l line) {
	if l.afterBlank {
		r.inTable, r.module = false, nil
	}
	if m := ownHeading(l.body); m != nil && l.afterBlank {
		if r.pastFirst = r.first != nil; r.pastFirst {
			return
		}
		s := r.newStack(r.report, backtrace.PostedReport, l)
		if s.ID, s.Name, s.titled = integer(m[1]), m[2], true; m[3] != "" {
			s.crash(r.report.Signal)
		}
		r.first, r.inTable = &ownStack{s, map[int]int{}, map[int]bool{}, map[int]ownTurn{}}, true
		return
	}
	switch {
	case r.first == nil:
	case r.inTable:
		r.readRow(l)
	case !r.pastFirst && r.readException(l):
	case strings.Contains(l.body, "0x") && r.readOffsets(l):
	default:
		if m := ownModule(l.body); m != nil {
			r.addModule(r.report, &backtrace.Module{Path: m[2], ID: strings.TrimPrefix(m[1], "no id")})
		} else if m := ownFinding(l.body); m != nil {
			if r.tell(l, backtrace.Event{Kind: backtrace.PostedFinding, Subject: m[1], Detail: m[2]}); m[1] == "unhandled-exception" || m[1] == "logged-exception" {
				r.first.Pasted.Exception = r.outer
			}
		}
	}
}

func (r *stackstitchReader) readException(l line) bool {
	if m := ownException(l.body); m != nil && l.afterBlank {
		r.spend(frames, 1)
		next := &backtrace.Exception{Type: m[2]}
		switch {
		case m[1] == "E" || r.exception == nil:
			r.outer = next
		case m[1] == "Inner e":
			r.exception.Inner = next
		default:
			r.outer.Others = append(r.outer.Others, next)
		}
		r.exception = next
		return true
	}
	if l.afterBlank {
		r.exception = nil
	}
	if r.exception == nil {
		return false
	}
	switch m, more := ownTraceRow(l.body), ownTraceGap(l.body) != nil; {
	case m != nil:
		r.spend(frames, 1)
		r.spend(keptText, len(l.body))
		frame := ownFrame(backtrace.Managed, m[1])
		frame.InputLine = l.Number
		r.exception.Frames = append(r.exception.Frames, frame)
	case more && len(r.exception.Frames) > 0:
		last := &r.exception.Frames[len(r.exception.Frames)-1]
		last.Notes = []string{l.body}
	case more:
	case len(r.exception.Message) < maxMessageLength:
		r.spend(keptText, len(l.body))
		r.exception.Message = strings.TrimSpace(r.exception.Message + " " + l.body)
	}
	return true
}

func (r *stackstitchReader) readRow(l line) {
	if m := ownCycle(l.body); m != nil {
		r.spend(frames, 1)
		r.first.cycles[integer(cmp.Or(m[2], m[1]))] = ownTurn{integer(m[1]), integer(strings.ReplaceAll(m[3], ",", "")) + 1}
		return
	}
	m := ownRow(l.body)
	if m == nil {
		r.belowSignal = r.belowSignal || anyof.HasPrefix(l.body, "── hardware exception", "── a signal interrupted")
		// What did not fit beside a long name is on a line of its own, further in than any other note.
		if frame := r.first.lastFrame(); frame != nil && l.indent() > len("    0  native") && !anyof.HasPrefix(l.body, "ref ", "──") {
			readOwnCells(frame, l.body)
		}
		return
	}
	kind := backtrace.FrameKind(m[2])
	if slices.Contains([]string{"jit", "r2r", "aot"}, m[2]) {
		kind = backtrace.Managed
	}
	frame := ownFrame(kind, m[3])
	frame.Blamed = strings.HasPrefix(l.body, "→")
	r.first.interrupted[integer(m[1])], r.belowSignal = r.belowSignal, false
	r.addFrame(integer(m[1]), frame, l)
}

// ownFrame reads a row from the name on.
func ownFrame(kind backtrace.FrameKind, text string) backtrace.Frame {
	name, cells, _ := strings.Cut(text, "  ")
	frame := backtrace.Frame{Kind: kind}
	switch place := ownPlace(name); {
	case name == "??" || frame.Kind == backtrace.Trampoline:
	case strings.Contains(cells, "could not be read"):
		frame.Unreadable = name
	case strings.HasPrefix(name, "0x") && address(name) != nil:
		frame.PC = address(name)
	case place != nil:
		frame.Module, frame.ModuleOffset = place[1], hexOffset(place[2])
	case frame.Kind == backtrace.Managed:
		setMethod(&frame, name)
	default:
		setSymbol(&frame, name)
	}
	readOwnCells(&frame, cells)
	return frame
}

// readOwnCells reads what follows a name: a source line or a module, and remarks.
func readOwnCells(frame *backtrace.Frame, cells string) {
	for cell := range strings.SplitSeq(strings.ReplaceAll(cells, "; ", "  "), "  ") {
		cell = strings.TrimSpace(cell)
		switch file, line, isLocation := cutLocation(cell); {
		case cell == "inlined" || cell == "inlined, inferred":
			frame.Inlined = true
		case strings.HasPrefix(cell, "IL_"):
			frame.ILOffset = new(integer("0x" + strings.TrimPrefix(cell, "IL_")))
		case anyof.HasPrefix(cell, "inferred from", "guess, ") && len(frame.Notes) < 2:
			frame.Notes = append(frame.Notes, "the next frame: "+cell)
		case frame.File != "" || frame.Module != "" || strings.ContainsAny(cell, " ="):
		case isLocation:
			frame.File, frame.Line = file, line
		case anyof.Contains(cell, ".so", ".dll", ".exe", ".dylib", backtrace.VDSOPath):
			frame.Module = cell
		}
	}
}

func (r *stackstitchReader) addFrame(number int, frame backtrace.Frame, l line) {
	s := r.first
	s.index[number], s.notes = len(s.Pasted.Frames), frame.Notes
	r.add(s.stack, frame, l)
}

// readOffsets reads "libc.so.6 [id] 0!0x1e656 1=0x5e0b4/abort", or its continuation. The sign marks a return
// address (=), an interrupted one (!), the signal trampoline (^) or a method's token (:).
func (r *stackstitchReader) readOffsets(l line) bool {
	m := ownOffsets(l.body)
	if m != nil && m[1] != "" {
		r.module = &backtrace.Module{Path: m[1], ID: strings.TrimPrefix(m[2], "no id")}
		r.addModule(r.report, new(*r.module))
	}
	if m == nil || r.module == nil {
		return false
	}
	s := r.first
	for entry := range strings.FieldsSeq(m[3]) {
		entry, name, _ := strings.Cut(entry, "/")
		at := strings.IndexAny(entry, "=!^:")
		number := integer(entry[:at])
		if _, inTable := s.index[number]; !inTable {
			r.addFrame(number, backtrace.Frame{Module: r.module.Path, Function: name}, l)
		}
		frame := &s.Pasted.Frames[s.index[number]]
		frame.Module, frame.ModuleID = r.module.Path, r.module.ID
		if entry[at] == ':' {
			frame.Token = uint32(integer(entry[at+1:]))
			continue
		}
		frame.ModuleOffset = hexOffset(entry[at+1:])
		if s.interrupted[number] = entry[at] == '!'; entry[at] == '^' {
			frame.Kind = backtrace.Trampoline
		}
	}
	return true
}

func (r *stackstitchReader) finish() {
	if r.report == nil {
		return
	}
	if r.first != nil {
		r.first.putInOrder()
	}
	r.open = nil
	*r = stackstitchReader{parser: r.parser}
}

// putInOrder sorts the frames by number, and says where some are missing.
func (s *ownStack) putInOrder() {
	var ordered []backtrace.Frame
	next, turnStart := 0, 0
	for _, number := range slices.Sorted(maps.Keys(s.index)) {
		frame := s.Pasted.Frames[s.index[number]]
		if number > next {
			frame.Notes = append(frame.Notes, fmt.Sprintf("folded in the report: frames %d to %d", next, number-1))
		}
		// Only a signal frame before it says that an address is not a return address.
		if last := len(ordered) - 1; s.interrupted[number] && last >= 0 && ordered[last].Kind != backtrace.Trampoline && !ordered[last].Inlined {
			ordered = append(ordered, backtrace.Frame{Kind: backtrace.Trampoline, InputLine: frame.InputLine})
		}
		ordered, next = append(ordered, frame), number+1
		if turn, ends := s.cycles[number]; ends {
			length := min(max(next-turn.first, 0), len(ordered)-turnStart)
			for i := len(ordered) - length; i < len(ordered); i++ {
				ordered[i].Repeats = turn.times
			}
			next, turnStart = next+length*(turn.times-1), len(ordered)
		}
	}
	s.Pasted.Frames = ordered
}
