package paste

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/paste/internal/clean"
)

// This file follows a log through time: which writer a line is of, whether it stands in a logger's record, and
// whether the process went on after a trace or an event.

// output is how far the reading of one writer's lines has come. The lines of others do not disturb it.
type output struct {
	readers []func(line) bool
	// open is the stack that the last frame went to, until something ends it.
	open *stack
	// skipped counts the lines since a dialect took one.
	skipped int
	// previous is the line before the one being read, and earlier is the one before that.
	previous, earlier line
	// record is the last line that may have started a logger's record.
	record line
}

// maxOutputs are followed at once.
const maxOutputs = 1024

// turnTo makes the output of l's writer the current one. A line that does not tell goes on with the one before.
func (p *parser) turnTo(l *line) {
	if l.Jumps != p.jumps {
		p.jumps, p.writer, p.output = l.Jumps, clean.Writer{}, &output{skipped: farAway}
		clear(p.outputs)
		clear(p.unsettled)
	}
	if l.Writer == p.writer || l.Writer == (clean.Writer{}) {
		return
	}
	next := p.outputs[l.Writer]
	switch {
	case p.writer == (clean.Writer{}): // people often miss the prefix of the first line that they copy
	case p.readers != nil || p.record.Level() != clean.NoLevel:
		if len(p.outputs) >= maxOutputs {
			maps.DeleteFunc(p.outputs, func(_ clean.Writer, o *output) bool { return o.previous.Number < l.Number-maxOutputs/2 })
		}
		if p.outputs[p.writer] = p.output; next == nil {
			next = &output{skipped: farAway}
		}
	default: // it has nothing to remember
		delete(p.outputs, p.writer)
		*p.output = output{skipped: farAway}
	}
	p.writer, p.output = l.Writer, cmp.Or(next, p.output)
}

// pass remembers a line that has been read.
func (o *output) pass(l *line) {
	o.earlier, o.previous = o.previous, *l
	// A whole log may be indented, as Markdown's code is.
	if l.indent() <= o.record.indent() || o.record.Number == 0 || l.afterBlank && l.Level() != clean.NoLevel {
		o.record = *l
	}
}

// isLogged reports whether l is the first line of a logger's record, or is indented under one.
func (o *output) isLogged(l line) bool {
	const consoleIndent = len("info: ")
	if l.Logged || l.Level() != clean.NoLevel {
		return true
	}
	indent := l.indent() - o.record.indent()
	return indent > 0 && o.record.Level() >= clean.Problem || indent >= consoleIndent && o.record.Level() == clean.Routine
}

// followsProblem reports whether l stands straight under a warning or an error, where Serilog and NLog put its exception.
func (o *output) followsProblem(l line) bool {
	return !l.afterBlank && o.record.Level() >= clean.Problem && o.skipped > 0
}

// speaker is a process, as far as a log tells them apart.
type speaker struct{ stream, pid int }

// unsettled is what a speaker has printed since its last ordinary line: from is the Number of the first such line,
// and stamp is that of the last.
type unsettled struct {
	from  int
	stamp clean.Stamp
}

// await is called for a line of a trace or an event.
func (p *parser) await(l *line) {
	who := speaker{l.Stream, l.PID}
	if p.events.diedAt(*l) {
		maps.DeleteFunc(p.unsettled, func(other speaker, _ unsettled) bool {
			return other == who || other.stream == who.stream && (who.pid == 0 && who.stream != 0)
		})
	}
	if len(p.unsettled) >= maxOutputs {
		clear(p.unsettled)
	}
	from := cmp.Or(p.unsettled[who].from, l.Number)
	// An ordinary line inside a trace was another thread's.
	if s := p.open; s != nil && (s.headingEnd >= l.Number || s.lastFrame() != nil && s.lastFrame().InputLine >= l.Number) {
		from, s.Pasted.Followed = min(from, s.Pasted.Line), false
	}
	p.unsettled[who] = unsettled{from, l.Stamp}
}

// settle is called for any other line. A line is known to be a log's, and not prose or the rest of a crash report,
// by its level or by the time that has passed.
func (p *parser) settle(l *line) {
	who := speaker{l.Stream, l.PID}
	waiting, ok := p.unsettled[who]
	if !ok || l.Writer.IsSupervisor() || !isMuchLater(l.Stamp, waiting.stamp) && l.Level() == clean.NoLevel {
		return
	}
	delete(p.unsettled, who)
	events := p.events.since(waiting.from)
	for i := range events {
		events[i].Followed = events[i].Followed || events[i].Stream == who.stream && events[i].PID == who.pid
	}
	for _, pr := range slices.Backward(p.processes) {
		if pr.line < waiting.from {
			break
		}
		for _, s := range pr.stacks {
			s.Pasted.Followed = s.Pasted.Followed || s.Pasted.Stream == who.stream && s.Pasted.PID == who.pid
		}
	}
}

// isMuchLater reports whether more time has passed than a crash report takes to print.
func isMuchLater(now, then clean.Stamp) bool {
	return now.Kind != clean.Unstamped && now.Kind == then.Kind && now.Clock.Sub(then.Clock) >= 2*time.Second
}

// renumber puts what was found in a newest-first log of several portions in the order of printing.
func (p *parser) renumber(crash *backtrace.Crash) {
	if p.jumps == 0 {
		return
	}
	renumberFrames := func(frames []backtrace.Frame) {
		for i := range frames {
			frames[i].InputLine = p.lines.Position(frames[i].InputLine)
		}
	}
	for i := range crash.Events {
		crash.Events[i].Line = p.lines.Position(crash.Events[i].Line)
	}
	slices.SortStableFunc(crash.Events, func(a, b backtrace.Event) int { return a.Line - b.Line })
	starts := map[*backtrace.Process]int{}
	for _, pr := range p.processes {
		starts[&pr.Process] = p.lines.Position(pr.line)
		for _, s := range pr.stacks {
			s.Pasted.Line = p.lines.Position(s.Pasted.Line)
			renumberFrames(s.Pasted.Frames)
			renumberFrames(s.Pasted.Garbage)
			for _, e := range withInner(nil, s.Pasted.Exception) {
				renumberFrames(e.Frames)
			}
		}
		for _, listing := range pr.Listings {
			for i := range listing {
				listing[i].InputLine = p.lines.Position(listing[i].InputLine)
			}
		}
	}
	slices.SortStableFunc(crash.Processes, func(a, b *backtrace.Process) int { return starts[a] - starts[b] })
}

// withInner appends an exception and all its inner ones.
func withInner(all []*backtrace.Exception, e *backtrace.Exception) []*backtrace.Exception {
	for ; e != nil; e = e.Inner {
		all = append(all, e)
		for _, other := range e.Others {
			all = withInner(all, other)
		}
	}
	return all
}
