package paste

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file builds the exceptions of a managed trace, and gives each its own frames. .NET prints the headings from the
// outside in and then the frames from the inside out. xUnit and NUnit print both from the outside in, and Unity both
// from the inside out.

const (
	// maxMessageLength is where the message of an exception stops growing.
	maxMessageLength = 64 << 10
	// maxExceptions are kept of one trace. The frames of any more are only in the stack.
	maxExceptions = 1000
)

const (
	typeName = "[\\pL_<][\\pL\\w`+.<>@$-]*(?:\\[\\S*\\])?"
	// Win32Exception and its kin put their code after the type.
	afterType = `(?: \((?:0x)?-?[0-9A-Fa-f]+(?:, [^()]*)?\))?(?: ?:(?: (.*))?)?$`
)

var (
	// anyType starts a text that must be an exception's heading.
	anyType = lazyregexp.New("^(" + typeName + ")" + afterType)
	// exceptionType may stand after a logger's words.
	exceptionType = lazyregexp.Guarded("Exception",
		"(?:^|[\\s:|\\]])((?:[\\pL_][\\pL\\w`+]*\\.)*(?:[\\pL_][\\pL\\w`+]*)?Exception(?:`\\d+(?:\\[\\S*\\])?)?)(?: \\((?:0x)?-?[0-9A-Fa-f]+(?:, [^()]*)?\\))?(?: ?: ?(.*))?$")
	// likelyType is a name that is more than a word such as "Error" or "StackTrace", and is not a host's or a file's.
	likelyType = lazyregexp.New("^\\p{Lu}.*(?:[.+]\\p{Lu}[^.]*|`\\d.*|\\w(?:Exception|Error|Fault|Failure))$")
	// furtherInner is "(Inner Exception #2) ", in any language.
	furtherInner = lazyregexp.New(`^\([^()\d]+(\d+)[^()\d]*\) ?(.*)$`)
	// innerTrace is the line with which xUnit or NUnit starts the frames of an inner exception.
	innerTrace = lazyregexp.Guarded("--", "^-+ Inner Stack Trace(?: #\\d+ \\((\\S+)\\))? -+$|^--([\\pL_][\\pL\\w`]*)$")
)

// parseHeading reads "Type: message" where nothing else can stand. A single word alone is a type only if it looks like one.
func parseHeading(text string) *backtrace.Exception {
	m := matchHeading(anyType, text)
	if m == nil || m[2] == "" && likelyType(m[1]) == nil || strings.HasSuffix(m[1], ".") || slices.Contains(consoleLevels, m[1]) {
		return nil
	}
	return &backtrace.Exception{Type: m[1], Message: m[2]}
}

// matchHeading spares the pattern the most of a long message, which is its last group.
func matchHeading(match lazyregexp.Matcher, text string) []string {
	const longestStart = 2048
	start := text[:min(len(text), longestStart)]
	m := match(start)
	if m != nil && m[2] != "" {
		m[2] = text[len(start)-len(m[2]):]
	}
	return m
}

var consoleLevels = []string{"trce", "dbug", "info", "warn", "fail", "crit"}

// guessHeading reads a line that stands just above a frame, and may be anything.
func guessHeading(text string) *backtrace.Exception {
	if e := parseHeading(text); e != nil && likelyType(e.Type) != nil && e.Type != "InnerException" && (e.Message != "" || !strings.HasSuffix(text, ":")) {
		return e
	}
	return nil
}

// findHeading looks in any line for a type that ends in Exception. It must have a namespace, or start the line.
func findHeading(text string) *backtrace.Exception {
	const labels = 3
	return findHeadingAfter(labels, text)
}

// findHeadingAfter passes over some words such as "InnerException:" that only look like the type.
func findHeadingAfter(labels int, text string) *backtrace.Exception {
	m := matchHeading(exceptionType, text)
	switch {
	case m == nil || labels < 0:
		return nil
	case m[1] == "Exception" || m[1] == "InnerException" || m[1] == "UnhandledException": // a label
		return findHeadingAfter(labels-1, m[2])
	case strings.HasPrefix(text, m[1]):
		if m[2] == "" && !strings.Contains(m[1], ".") {
			return nil
		}
	case m[2] == "": // a sentence that ends with a type
		return nil
	case !strings.Contains(m[1], "."):
		if qualified := findHeadingAfter(labels-1, m[2]); qualified != nil || !anyof.Contains(text, "] "+m[1], ": "+m[1]) {
			return qualified
		}
	}
	return &backtrace.Exception{Type: m[1], Message: m[2]}
}

// exceptions are those of one trace. The zero value has none.
type exceptions struct {
	outermost *backtrace.Exception
	// path leads to the exception whose message or frames are being read. It is empty among frames whose exception is unknown.
	path []link
	// printed has them all, in the order of their headings.
	printed []*backtrace.Exception
	// outsideIn is set for a test runner's trace. next is then the index in printed of the exception whose frames come next.
	outsideIn bool
	next      int
}

type link struct {
	*backtrace.Exception
	// further is set for an AggregateException's numbered inner exception, whose text ends with an arrow.
	further bool
}

func (x *exceptions) current() *backtrace.Exception {
	if len(x.path) == 0 {
		return nil
	}
	return x.path[len(x.path)-1].Exception
}

// open reads the heading of the outermost exception.
func (x *exceptions) open(e *backtrace.Exception) {
	x.outermost, x.path, x.printed = e, []link{{Exception: e}}, []*backtrace.Exception{e}
	x.splitChain()
}

// splitChain reads the inner exceptions that old runtimes and Mono print on the line of the outer one.
func (x *exceptions) splitChain() {
	for e := x.current(); e != nil && len(x.printed) < maxExceptions; e = x.current() {
		message, rest, found := strings.Cut(e.Message, " ---> ")
		inner := parseHeading(strings.TrimSpace(rest))
		if !found || inner == nil {
			return
		}
		e.Message = strings.TrimSpace(message)
		x.push(inner, false)
	}
}

func (x *exceptions) push(e *backtrace.Exception, further bool) {
	if outer := x.current(); outer != nil && len(x.printed) < maxExceptions {
		if x.printed = append(x.printed, e); outer.Inner == nil {
			outer.Inner = e
		} else {
			outer.Others = append(outer.Others, e)
		}
	} else if outer != nil {
		outer.Omitted++
	}
	x.path = append(x.path[:min(len(x.path), maxExceptions)], link{e, further})
}

// cutArrow returns the dashes or the arrow that start the heading of an inner exception, and what follows them.
func cutArrow(text string) (arrow, rest string) {
	arrow, rest, _ = strings.Cut(text, " ")
	if arrow == "--->" || arrow == "---->" || arrow != "" && len(arrow)%len("----") == 0 && strings.Trim(arrow, "-") == "" {
		return arrow, rest
	}
	return "", text
}

// readInner reads the heading of an inner exception, and reports whether text is one. afterFrames is set past the first frame.
func (x *exceptions) readInner(text string, afterFrames bool) bool {
	arrow, rest := cutArrow(text)
	further := furtherInner(rest)
	if further != nil {
		rest = further[2]
	}
	e := cmp.Or(parseHeading(rest), findHeading(rest))
	switch {
	case arrow == "" || e == nil:
		return false
	case x.outermost == nil && !afterFrames: // the text starts in the middle
		x.open(e)
		return true
	case further != nil:
		// Old runtimes print the first inner exception a second time, as number 0.
		if outer := x.current(); outer != nil && further[1] == "0" {
			outer.Inner = nil
		}
	case afterFrames && x.current() != nil: // they were quoted in the message
		x.current().Frames = nil
	case arrow == "---->":
		x.outsideIn = true
	case arrow != "--->": // xUnit puts four dashes for each level
		x.outsideIn, x.path = true, x.path[:min(len(x.path), len(arrow)/len("----"))]
	}
	x.push(e, further != nil)
	x.splitChain()
	return true
}

// readRethrow reads Unity's heading of the exception that wraps those above it.
func (x *exceptions) readRethrow(text string) bool {
	rest, found := strings.CutPrefix(text, "Rethrow as ")
	if !found {
		return false
	}
	e := parseHeading(rest)
	if x.path = nil; e != nil && len(x.printed) < maxExceptions {
		e.Inner, x.outermost, x.path, x.printed = x.outermost, e, []link{{Exception: e}}, append(x.printed, e)
	}
	return true
}

// innerWords are in the separator that ends an inner exception's frames, and not in the one that an await leaves.
var innerWords = []string{"inner ", "intern", "wewnętrzn", "vnitřní", "İç ", "внутренн", "内部", "內部", "내부"}

// readSeparator follows a row that may end the frames of one exception.
func (x *exceptions) readSeparator(text string) {
	if m := innerTrace(text); m != nil {
		rest := x.printed[min(x.next+1, len(x.printed)):]
		i := slices.IndexFunc(rest, func(e *backtrace.Exception) bool { return strings.Contains(e.Type, m[1]+m[2]) })
		if x.path = nil; i >= 0 {
			x.next += 1 + i
			x.path = []link{{Exception: rest[i]}}
		}
	} else if text == "<---" {
		for done := false; !done && len(x.path) > 0; {
			done, x.path = x.path[len(x.path)-1].further, x.path[:len(x.path)-1]
		}
	} else if anyof.Contains(text, innerWords...) {
		for x.runsIntoOuter() {
			x.path = x.path[:len(x.path)-1]
		}
		x.path = x.path[:max(len(x.path)-1, 0)]
	}
}

// unparted are the types that print their frames straight under those of their inner exception.
var unparted = []string{
	"SqlException", "FileNotFoundException", "FileLoadException", "BadImageFormatException",
	"Win32Exception", "SocketException", "ExternalException", "COMException",
}

// runsIntoOuter reports whether nothing will show where the frames of the current exception end.
func (x *exceptions) runsIntoOuter() bool {
	if len(x.path) < 2 || x.outsideIn {
		return false
	}
	outer := x.path[len(x.path)-2].Type
	return slices.Contains(unparted, outer[strings.LastIndexByte(outer, '.')+1:])
}

// owner returns the exception of the next frame, or nil if that cannot be told.
func (x *exceptions) owner() *backtrace.Exception {
	if x.runsIntoOuter() {
		return nil
	}
	return x.current()
}

// startFrames is called above the first frame or separator.
func (x *exceptions) startFrames() {
	if x.outsideIn {
		x.path = x.path[:min(len(x.path), 1)]
	}
}

// addLine adds a line to the message of the current exception.
func (x *exceptions) addLine(text string) {
	if e := x.current(); e != nil && len(e.Message) < maxMessageLength {
		e.Message = strings.TrimLeft(e.Message+"\n"+text, "\n")
		if strings.Contains(text, " ---> ") {
			x.splitChain()
		}
	}
}
