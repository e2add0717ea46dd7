package logline

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// Some libraries can be told to log a failed assertion and go on.
const aborts, mayGoOn = true, false

var nativeForms = []form{
	{
		kind: backtrace.RuntimeAssertion, fatal: true, words: words("Assert failure"),
		match: lazyregexp.New(`Assert failure.*?\): Assertion failed '(.*)' in '(.*?)' (?:during|\(IL)`),
		fill:  func(e *backtrace.Event, m []string) bool { e.Detail, e.Subject = m[1], m[2]; return true },
	},
	{
		kind: backtrace.RuntimeAssertion, fatal: true, words: words("Assert failure", "ASSERT FAILED", "Consistency check failed"),
		match: lazyregexp.New(`()(?:(?:^.*FAILED: |^.*check failed: |\]\): )(.*)|$)`),
	},
	// glibc: prog: file.c:12: function: Assertion `condition' failed.
	assertion(aborts, words("Assertion `", "Assertion '", `Assertion "`, "Assertion ‘"), "(?P<file>[^\\s:]+):(?P<line>\\d+): (?:(?P<function>\\w+): |.*)Assertion [`'\"‘](?P<condition>.*)['\"’] failed"),
	// systemd's libraries: Assertion 'condition' failed at file.c:12, function f().
	assertion(mayGoOn, words("Assertion `", "Assertion '", `Assertion "`), "Assertion [`'\"](?P<condition>.*)['\"] failed(?: at (?P<file>[^\\s:]+):(?P<line>\\d+))?"),
	// musl: Assertion failed: condition (file.c: function: 12)
	assertion(aborts, words("Assertion failed: "), `Assertion failed: (?P<condition>.*) \((?P<file>\S+?)(?:: (?P<function>.*): |:)(?P<line>\d+)\)$`),
	// Mono: * Assertion at file.c:12, condition `condition' not met
	assertion(mayGoOn, words("Assertion at "), "Assertion at (?P<file>\\S+):(?P<line>\\d+), condition [`'](?P<condition>.*)' not met(?:, function:(?P<function>\\w+))?"),
	assertion(mayGoOn, words("* Assertion", "Assertion: should not"), `(?:\* |^)Assertion:? (?:(?P<condition>should not be reached) at (?P<file>\S+):(?P<line>\d+))?`),
	// librdkafka: *** file.c:12:function: assert: condition ***
	assertion(aborts, words(": assert: "), `(?P<file>[^\s:]+\.\w+):(?P<line>\d+):(?P<function>\w+): assert: (?P<condition>.*?)(?: \*+)?$`),
	// GLib, and gRPC without the function: ERROR:file.c:12:function: assertion failed: (condition)
	assertion(mayGoOn, words("assertion failed"), `(?P<file>[^\s:]+\.\w+):(?P<line>\d+)(?::(?P<function>\w+):|[:\]]) +assertion failed:? (?P<condition>.*)`),
	// A library's own macro: file.cpp:57: LIB_ASSERT(condition) failed
	assertion(mayGoOn, words("ASSERT(", "Assert(", "assert(", "CHECK("), `(?P<file>[^\s:]+\.\w+):(?P<line>\d+): \w*(?:ASSERT|[Aa]ssert|CHECK)\((?P<condition>.*)\) failed`),
	assertion(mayGoOn, words("_ASSERT: "), `[A-Z]_ASSERT: (?P<file>\S+\.\w+):(?P<line>\d+): (?P<condition>.*)`),
	// glog and Abseil: F0101 12:00:00.000000 7 file.cc:12] Check failed: condition
	assertion(aborts, words("Check failed: "), `(?P<file>[^\s:\[]+\.\w+)[:(](?P<line>\d+)\)?\] Check failed: (?P<condition>.*)`),
	assertion(aborts, words("Assertion failed", "Assertion Failed"), `(?:^|Process terminated\. |FailFast: )Assertion [fF]ailed[.:!]*(?: (?P<condition>.*?)\.?)?$`),

	{
		kind: backtrace.TerminateWithoutException, fatal: true, words: words("terminate called without", "pure virtual method called"),
		match: lazyregexp.New(`()(pure virtual method called)|terminate`),
	},
	{
		kind: backtrace.Terminate, fatal: true, words: words("terminate called after", "terminate called recursively", "terminating with uncaught", "terminating due to uncaught"),
		match: lazyregexp.New(`terminat(?:.*(?:instance of|exception of type) ['‘]?(.+?)['’]?(?:: (.*))?$)?`),
	},
	{kind: backtrace.HeapMisuse, fatal: true, fill: wholeLine, words: words(
		"free(): ", "malloc(): ", "realloc(): ", "munmap_chunk(): ", "malloc_consolidate(): ", "double free or corruption", "corrupted size vs. prev_size",
		"corrupted double-linked list", "*** glibc detected", "tcache_thread_shutdown(): ", "Sanitizer: heap-", "Sanitizer: attempting", "Sanitizer: alloc-dealloc")},
	{kind: backtrace.BufferOverrun, fatal: true, words: words("stack smashing detected", "buffer overflow detected", "Sanitizer: stack-buffer", "Sanitizer: global-buffer")},
	{kind: backtrace.GoSignalStack, fatal: true, words: words("non-Go code set up signal handler")},
	{kind: backtrace.NativeFailure, fatal: true, words: words("Fatal glibc error", "Abort message: "), match: lazyregexp.New(`()(?:Fatal glibc error:|Abort message:) '?(.*?)'?$`)},
	{kind: backtrace.NativeFailure, fatal: true, words: words("fatal error: "), match: lazyregexp.New(`()^fatal error: (.*)`)},
	// GLib's g_error aborts. GDK and Xlib exit when the display refuses a request or goes away.
	{kind: backtrace.NativeFailure, fatal: true, words: words("-ERROR **: "), match: lazyregexp.New(`()\w-ERROR \*\*: (?:[\d:.]+: )?(.*)`)},
	{
		kind: backtrace.NativeFailure, fatal: true, words: words("to Wayland display", "X Error of failed request", "received an X Window System error"),
		match: lazyregexp.New(`()(Error \d+ \(.*\) dispatching to Wayland display|X Error of failed request:.*|The program .* X Window System error)`),
	},
	{kind: backtrace.NativeFailure, words: words("CUDA error"), match: lazyregexp.New(`()(CUDA error(?: \d+)?(?: at \S+)?: .*)`)},
	// Mono's wrappers of system calls.
	{kind: backtrace.NativeFailure, words: words(` failed with "`), match: lazyregexp.New(`()\b(mono_\w+: \w+ failed with ".*)`)},
	// Rust: thread 'main' panicked at src/lib.rs:2:5:, and the message on the next line.
	{kind: backtrace.NativeFailure, words: words(" panicked at "), match: lazyregexp.New(`()thread .* panicked at (?:'(.*)', \S+|\S+:)$`)},
}

func wholeLine(e *backtrace.Event, groups []string) bool {
	e.Detail = groups[0]
	return true
}

// assertion returns the form of an expression whose groups are named condition, function, file and line. It may lack any.
func assertion(fatal bool, marks []string, expression string) form {
	compiled := lazyregexp.Compile(expression)
	return form{kind: backtrace.Assertion, fatal: fatal, words: marks, fill: func(e *backtrace.Event, groups []string) bool {
		m := compiled().FindStringSubmatch(groups[0])
		group := func(name string) string {
			if i := compiled().SubexpIndex(name); i >= 0 && m != nil {
				return m[i]
			}
			return ""
		}
		e.Subject, e.Detail, e.File, e.FileLine = group("function"), group("condition"), group("file"), number(group("line"))
		return m != nil
	}}
}

// loaderForms are glibc's, musl's and .NET's. A program may print one and go on, unless the loader itself gave up.
var loaderForms = []form{
	{
		kind: backtrace.LibraryNotLoaded, words: words("Unable to load shared library", "Unable to load DLL", "DllNotFoundException"),
		match: lazyregexp.New(`(?:shared library|DLL) ['‘"]([^'’"]+)|DllNotFoundException: ([^\s']+)(?: assembly:|$)`),
		fill:  func(e *backtrace.Event, m []string) bool { e.Subject = m[1] + m[2]; return true },
	},
	{
		kind: backtrace.LibraryNotFound, words: words("cannot open shared object file"), match: lazyregexp.New(`(error while loading shared libraries: )?([^\s:]+): cannot open shared object file`),
		fill: func(e *backtrace.Event, m []string) bool { e.Fatal, e.Subject = m[1] != "", m[2]; return true },
	},
	{
		kind: backtrace.LibraryNotFound, words: words("Error loading shared library"),
		match: lazyregexp.New(`Error loading shared library ([^\s:]+): No such file or directory(?: \(needed by ([^\s)]+))?`),
	},
	{
		kind: backtrace.VersionNotFound, words: words("not found (required by"), match: lazyregexp.New("version [`'‘]?([\\w.]+)['’]? not found \\(required by ([^\\s)]+)"),
		fill: func(e *backtrace.Event, m []string) bool { e.Detail, e.Subject = m[1], m[2]; return true },
	},
	{kind: backtrace.UndefinedSymbol, fatal: true, words: words("symbol lookup error"), match: lazyregexp.New(`symbol lookup error: (.+?): undefined symbol: ([^\s,]+)`)},
	{kind: backtrace.UndefinedSymbol, words: words("undefined symbol: "), match: lazyregexp.New(`([^\s:]+\.so[.\d]*): undefined symbol: ([^\s,]+)`)},
	{kind: backtrace.UndefinedSymbol, words: words("Error relocating"), match: lazyregexp.New(`Error relocating (.+?): (\S+): symbol not found`)},
	{
		kind: backtrace.UnusableLibrary, words: words("wrong ELF class", "invalid ELF header", "file too short", "unsupported relocation type", "Exec format error", "ELF load command"),
		match: lazyregexp.New(`([^\s:]+\.so[.\d]*): (wrong ELF class: \w+|invalid ELF header|file too short|unsupported relocation type|Exec format error|ELF load command [\w /-]+)`),
	},
}
