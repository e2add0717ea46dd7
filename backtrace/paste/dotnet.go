package paste

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/paste/internal/clean"
	"github.com/stackstitch/stackstitch/internal/logline"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads managed traces: of exceptions, fatal errors and stack overflows, from CoreCLR, NativeAOT and Mono.

func init() {
	marks := []string{"Exception:", "Exception (", "Exception :", ":line ", "): at ", "<BaseAddress>", ") + 0x", ") [0x", ") (at ", "Crashing thread "}
	register(dialect{rank: lenient, marks: slices.Concat(marks, logline.FatalIntros), start: startDotnet})
}

var (
	repeatBlock    = lazyregexp.Guarded("Repeat", `^Repeat(?:ed)? (\d+) times:`)
	separator      = lazyregexp.Guarded("---", `^-{3,} .* ?-{3,}[.")]*$|^---> |^<---`)
	createdumpNote = lazyregexp.Guarded("Crashing thread ", `Crashing thread ([0-9a-f]+) signal (?:(\d+) \(|([0-9a-f]{8}))`)
)

const (
	// maxMessageLines and maxMessageParagraphs are how many may stand between the heading of an exception and its first frame.
	maxMessageLines      = 500
	maxMessageParagraphs = 5
	// maxAmidFatal is how many lines of other threads may come between two lines of the trace that ends a process.
	maxAmidFatal = 20
)

// trace is the managed trace that is being read.
type trace struct {
	exceptions
	first        line
	announcement announcement
	// logged is set for a trace in a logger's record, and asFatal if that has the highest level.
	logged, asFatal bool
	// stack is nil until a frame, or the runtime's word, shows that the heading is of a trace.
	stack *stack
	// inMessage is set from a heading to the next frame. lines counts its lines, and margin is its indentation.
	inMessage     bool
	lines, margin int
	// paragraphs counts those of the message that read like prose.
	paragraphs int
	// doubtful are the lines after a break in a message. Only more of the trace shows that they are part of it.
	doubtful []string
	// indent is that of the last frame.
	indent int
}

func (t *trace) hasFrames() bool { return t.stack != nil && t.stack.lastFrame() != nil }

type dotnetReader struct {
	*parser
	trace *trace
	// repeats is the count of the Repeat block whose rows are being read, rules is how many of its rules have passed,
	// and repeated how many of its rows.
	repeats, rules, repeated int
	// failed is the last trace that ended a process.
	failed *stack
}

func startDotnet(p *parser) func(line) bool { return (&dotnetReader{parser: p}).read }

func (r *dotnetReader) read(l line) bool {
	if !r.goesOn(l) {
		r.trace = nil
	}
	t := r.trace
	if frame, ok := parseManagedFrame(l, t != nil && (t.hasFrames() || t.lines <= 1 || l.Notable)); ok {
		r.addFrame(frame, l)
		return true
	}
	if m := repeatBlock(l.body); m != nil {
		r.repeats, r.rules, r.repeated = integer(m[1]), 0, 0
		return true
	}
	if strings.HasPrefix(l.body, "--------") && strings.Trim(l.body, "-") == "" {
		if r.rules++; r.rules >= 2 {
			r.endRepeats()
		}
		return t != nil || r.repeats > 0
	}
	if m := createdumpNote(l.body); m != nil {
		r.readCreatedump(m)
		return false // it is a message too
	}
	return t != nil && r.readWithin(t, l) || r.readHeading(l) || t != nil && t.inMessage && r.readMessage(t, l)
}

// goesOn reports whether l may belong to the open trace.
func (r *dotnetReader) goesOn(l line) bool {
	t := r.trace
	switch {
	case t == nil || r.open != t.stack || t.stack != nil && t.stack.paragraphs != r.paragraphs:
		return false
	case t.hasFrames() && r.events.awaitTestName(l):
		return false
	case t.inMessage && (t.lines >= maxMessageLines || isMuchLater(l.Stamp, t.first.Stamp) && !l.Notable):
		return false
	case t.announcement == announced, len(t.path) > 1 && (!l.Notable || separator(l.body) != nil): // an exception may print its data after its frames
		return r.skipped <= maxAmidFatal
	default:
		return r.skipped <= maxInterleaved
	}
}

func (r *dotnetReader) addFrame(frame backtrace.Frame, l line) {
	// After another record, a frame that is indented otherwise is of that record.
	if t := r.trace; t == nil || !t.inMessage && r.skipped > 0 && l.indent() != t.indent && r.isLogged(l) {
		r.beginAbove(l)
	}
	t := r.trace
	r.endMessage(t)
	frame.Repeats, t.indent = cmp.Or(frame.Repeats, r.repeats), l.indent()
	r.add(t.stack, frame, l)
	if r.repeated++; isMonoRow(l.body) {
		t.stack.Pasted.Runtime = backtrace.Mono
	}
	if e := t.owner(); e != nil {
		e.Frames = append(e.Frames, *t.stack.lastFrame())
	}
}

// endRepeats ends a Repeat block. The runtime lists a P/Invoke twice, and folds that as it does a recursion.
func (r *dotnetReader) endRepeats() {
	if t := r.trace; t != nil && t.hasFrames() && r.repeats == 2 && r.repeated == 1 && len(t.stack.Pasted.Frames) == 1 {
		if t.stack.lastFrame().Repeats = 0; t.current() != nil && len(t.current().Frames) == 1 {
			t.current().Frames[0].Repeats = 0
		}
	}
	r.repeats = 0
}

// begin starts a trace at its first line.
func (r *dotnetReader) begin(l line, a announcement) *trace {
	r.trace = &trace{first: l, announcement: a, logged: r.isLogged(l) || r.followsProblem(l), inMessage: true, margin: l.indent()}
	r.trace.asFatal = cmp.Or(l.Level(), r.record.Level()) == clean.Fatal
	if r.open = nil; r.trace.logged && l.Stamp.Kind == clean.Unstamped {
		r.trace.first.Stamp = r.record.Stamp
	}
	return r.trace
}

// beginAbove starts a trace at l, or at the line above it if that is the heading of an exception of an unusual name.
func (r *dotnetReader) beginAbove(l line) *trace {
	if above := cloned(r.previous); r.skipped > 0 && !l.afterBlank {
		e := guessHeading(above.body)
		if above.Logged && above.Level() == clean.NoLevel { // the first line of a record's exception
			e = parseHeading(above.body)
		}
		if e = cmp.Or(exceptionSaying(above.body), e); e != nil {
			t := r.begin(above, unannounced)
			t.logged = t.logged || r.isLogged(l) || !above.afterBlank && r.earlier.Level() >= clean.Problem
			t.asFatal = t.asFatal || !above.afterBlank && r.earlier.Level() == clean.Fatal
			t.open(e)
			return t
		}
	}
	return r.begin(l, unannounced)
}

// openStack makes the stack of a trace, or brings it up to date with the headings.
func (r *dotnetReader) openStack(t *trace) {
	if t.stack == nil {
		t.stack = r.newTrace(backtrace.DotnetTrace, nil, t.first)
		if t.announcement == announced || t.announcement == relayed && t.outermost == nil {
			// Mono prints the trace a second time, under these words.
			t.stack.reprinted = r.failed != nil && strings.Contains(t.first.body, "FATAL UNHANDLED") && !r.failed.reprinted
			t.stack.Crashed, r.failed = true, t.stack
		}
		t.stack.Pasted.Logged = t.logged && !t.stack.Crashed
		t.stack.Pasted.LoggedAsFatal = t.stack.Pasted.Logged && t.asFatal
	}
	t.stack.Pasted.Exception = t.outermost
}

// keepLoneHeading makes a stack of an exception without frames, when nothing else was found.
func (p *parser) keepLoneHeading() {
	if t := p.heading; t != nil && len(p.processes) == 0 && !p.events.tellOfFailure() {
		(&dotnetReader{parser: p}).openStack(t)
		t.stack.lone = true
	}
}

// endMessage is called for a line that shows all those above it to be of the trace.
func (r *dotnetReader) endMessage(t *trace) {
	if !t.inMessage {
		return
	}
	r.keepDoubtful(t)
	if r.openStack(t); !t.hasFrames() && len(t.stack.notes) == 0 {
		t.startFrames()
	}
	t.inMessage = false
	t.stack.headingEnd = r.previous.Number
	if e := t.current(); e != nil {
		r.spendOn(t.stack.process, keptText, len(e.Message))
	}
}

func (r *dotnetReader) keepDoubtful(t *trace) {
	for _, text := range t.doubtful {
		t.addLine(text)
	}
	t.doubtful = nil
}

// readWithin reads the separators of a trace, and the headings of its inner exceptions.
func (r *dotnetReader) readWithin(t *trace, l line) bool {
	arrow, rest := cutArrow(l.body)
	if arrow != "" && (furtherInner(rest) != nil || (t.inMessage || isUnclosed(t.current())) && cmp.Or(parseHeading(rest), findHeading(rest)) != nil) {
		if r.keepDoubtful(t); t.readInner(l.body, t.hasFrames()) {
			r.tookHeading(t, l)
			return true
		}
	}
	if t.hasFrames() && t.readRethrow(l.body) {
		r.tookHeading(t, l)
		return true
	}
	isSeparator := separator(l.body) != nil && (arrow == "" || !t.inMessage) || innerTrace(l.body) != nil
	if !isSeparator || t.inMessage && len(t.path) < 2 && !t.outsideIn {
		return false
	}
	r.endMessage(t)
	t.readSeparator(l.body)
	if arrow != "" {
		t.path = nil // the frames below are of an exception that could not be read
	}
	if l.body = strings.TrimPrefix(l.body, "---> "); l.body != "<---" {
		r.note(t.stack, l)
	}
	return true
}

// tookHeading is called after a line that named an exception.
func (r *dotnetReader) tookHeading(t *trace, l line) {
	if t.hasFrames() {
		l.body = strings.TrimPrefix(l.body, "---> ")
		r.note(t.stack, l)
	}
	if e := t.current(); e != nil && len(e.Message) > maxMessageLength {
		e.Message = strings.ToValidUTF8(e.Message[:maxMessageLength], "") + "…"
	}
	t.inMessage, t.lines, t.paragraphs = true, 1, 0
	if t.stack != nil || t.announcement == announced && t.outermost != nil {
		r.openStack(t)
		t.stack.headingEnd = l.Number
	}
	r.readEvents(l)
}

// readHeading reads a line that starts a trace.
func (r *dotnetReader) readHeading(l line) bool {
	t := r.trace
	a, rest := readAnnouncement(l.body, r.isLogged(l))
	// The runtime's words, or the name of its exception, may have a line to themselves.
	awaitsType := t != nil && t.inMessage && t.outermost == nil && t.announcement != unannounced && t.lines <= 2
	isMessage := t != nil && t.inMessage && !l.afterBlank && r.skipped == 0 && t.outermost != nil &&
		(t.announcement == announced || len(t.printed) > 1 || isUnclosed(t.current()))
	e := findHeading(rest)
	switch isSure := a != unannounced || awaitsType && l.Level() == clean.NoLevel; {
	case isSure && strings.Contains(l.body, "Process terminated."), a == unannounced && isSure && strings.Contains(t.first.body, "Process terminated."):
		if e != nil && !strings.Contains(e.Type, ".") {
			e = nil // FailFast's message may start with any word
		}
	case isSure && a != imitated && a != relayed:
		e = cmp.Or(parseHeading(rest), e)
	}
	switch arrow, _ := cutArrow(l.body); {
	case a == announced && awaitsType && t.announcement == announced:
	case a != unannounced:
		t, r.repeats = r.begin(l, a), 0
	case arrow == "--->" && (t == nil || !t.inMessage):
		if t = r.beginAbove(l); !t.readInner(l.body, false) {
			r.trace = nil
			return false
		}
		e = nil
	case e == nil || isMessage || t != nil && t.inMessage && t.hasFrames() && r.skipped == 0:
		return false
	case awaitsType && (l.Level() == clean.NoLevel && (r.skipped == 0 || !r.isLogged(l)) || t.logged):
		t.doubtful = nil
	default:
		t, r.repeats = r.begin(l, unannounced), 0
	}
	if e != nil {
		if t.open(e); strings.Contains(e.Type, ".") && likelyType(e.Type) != nil && e.Message != "" && (t.logged || strings.HasPrefix(l.body, e.Type)) {
			r.heading = t
		}
	}
	r.tookHeading(t, l)
	return true
}

// isUnclosed reports whether a message has stopped inside a parenthesis, as an AggregateException's does in that of an inner one.
func isUnclosed(e *backtrace.Exception) bool {
	return e != nil && strings.Count(e.Message, "(") > strings.Count(e.Message, ")")
}

// readMessage reads a line between a heading and the frames, unless another thread printed it.
func (r *dotnetReader) readMessage(t *trace, l line) bool {
	if strings.EqualFold(l.body, "Stack Trace:") || anyof.HasPrefix(l.body, "StackTrace:", "Stack:") && strings.HasSuffix(l.body, ":") {
		return true
	}
	// PostgreSQL's and compilers' messages start with a level too.
	word, _ := cutWord(l.body)
	isQuoted := l.indent() > t.margin || strings.HasSuffix(word, ":") && word == strings.ToUpper(word)
	level := l.Level()
	isRelayed := t.announcement >= relayed && level == t.first.Level()
	if level != clean.NoLevel && !isQuoted && !isRelayed || r.skipped > 0 && r.isLogged(l) {
		if level >= clean.Problem && t.announcement != announced {
			r.trace = nil
		}
		return false
	}
	t.lines++
	text := l.Text[min(t.margin, l.indent()):]
	told := r.readEvents(l)
	if l.afterBlank {
		t.doubtful = append(t.doubtful, "")
	}
	if len(t.doubtful) > 0 || r.skipped > 0 || told && r.events.diedAt(l) || strings.HasPrefix(l.body, "[createdump]") {
		t.doubtful = append(t.doubtful, text[:min(len(text), maxMessageLength)])
	} else if t.addLine(text); t.stack != nil {
		t.stack.headingEnd = l.Number
	}
	if !told && l.afterBlank && isProse(l) {
		if t.paragraphs++; t.paragraphs > maxMessageParagraphs || t.lines > attention && t.announcement != announced {
			r.trace = nil
		}
	}
	return true
}

// readCreatedump gives the thread and signal that createdump reports to the trace that was printed just before.
func (r *dotnetReader) readCreatedump(m []string) {
	if s := r.failed; s != nil && s.ID == 0 && r.skipped < attention {
		number := m[2]
		if number == "" {
			number = "0x" + m[3]
		}
		s.ID = integer("0x" + m[1])
		s.crash(signalNumbered(number))
	}
}
