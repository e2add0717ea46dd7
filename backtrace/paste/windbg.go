package paste

import (
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads the module!name rows of WinDbg and Visual Studio, which open Linux dumps too.

func init() {
	marks := []string{".so!", ".dll!", ".so.6!", ".so.1!", ".so.0!", "libcoreclr!", "libclrjit!", "libc_", "Call Site", " 00007f", " 0000ff"}
	register(dialect{rank: lenient, marks: marks, start: stateless(readWinDbg)})
}

const winDbgSource backtrace.Source = "windbg"

// signalRow is in Visual Studio's stacks when it drives gdb.
const signalRow = "<signal handler called>"

var (
	// The columns are the frame's number, its SP and the address that it returns to, and with "kv" four arguments.
	winDbgRow     = lazyregexp.New("^(?:[0-9a-f]{2,3} )?(?:([0-9a-f]{8}`[0-9a-f]{8}) +[0-9a-f`]{17} +(?::[0-9a-f` ]+: )?|(\\(Inline(?: Function)?\\)) +[-`]+ +)(\\S.*)$")
	bareSite      = lazyregexp.Guarded("!", `^[\w.+-]+![\w<~(]`)
	noSymbol      = lazyregexp.New("^([\\w.+-]+?)(?:\\+(0x[0-9a-f]+))$|^(0x[0-9a-f`]+)$")
	rowLabel      = lazyregexp.New(`^(?:[0-9a-f]{2,3} |\[Inline Frame\] )?`)
	studioNote    = lazyregexp.Guarded("[", `^\[(?:External Code|\w+ to \w+ Transition|Frames below )`)
	studioAddress = lazyregexp.Guarded("()", `^[0-9a-f]{16}\(\)`)
	studioEnd     = lazyregexp.New(`^(.*?)(?: Line (\d+))?(?:\t.*| (?:C\+\+|C#|C|Unknown)(?: .*\.)?)?$`)
)

func readWinDbg(p *parser, l line) bool {
	s := p.continued(winDbgSource)
	var columns []string
	if strings.Contains(l.body, "`") {
		columns = winDbgRow(l.body)
	}
	site := l.body
	if strings.Contains(site, "!") {
		site = site[len(rowLabel(site)[0]):]
	}
	switch {
	case columns != nil:
		site = columns[3]
	case s != nil && strings.HasPrefix(site, signalRow):
		p.add(s, backtrace.Frame{Kind: backtrace.Trampoline}, l)
		return true
	case s != nil && studioNote(site) != nil:
		l.body, _, _ = strings.Cut(site, "\t")
		p.note(s, l)
		return true
	case s != nil && studioAddress(site) != nil, site != l.body && bareSite(site) != nil:
	case bareSite(site) == nil && (s == nil || noSymbol(site) == nil):
		return false
	case s == nil && bareSite(p.peek().body) == nil && noSymbol(p.peek().body) == nil && !strings.HasPrefix(p.peek().body, signalRow):
		return false // one such word may be prose
	}
	end := studioEnd(site)
	var frame backtrace.Frame
	if m := noSymbol(end[1]); m != nil {
		frame = backtrace.Frame{Module: m[1], ModuleOffset: hexOffset(m[2]), PC: address(strings.ReplaceAll(m[3], "`", ""))}
	} else if frame = parseCallSite(end[1]); end[2] != "" {
		frame.Line = integer(end[2])
	}
	if frame.Inlined = strings.HasPrefix(l.body, "[Inline Frame]"); columns != nil {
		frame.SP, frame.Inlined = address(strings.ReplaceAll(columns[1], "`", "")), columns[2] != ""
	}
	if s == nil {
		s = p.newTrace(winDbgSource, nil, l)
	}
	frame.Interrupted = s.lastFrame() != nil && s.lastFrame().Kind == backtrace.Trampoline
	p.add(s, frame, l)
	return true
}
