package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/logline"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// unhandledException finds a managed exception that nothing caught, or else one that was logged.
func unhandledException(fail *triage.Failure) []finding {
	switch {
	case fail.Kind != triage.Unhandled:
		return nil
	case !fail.Thrown:
		return cause(fail, report.UnhandledException, certainIf(fail.Proved),
			"Nothing caught a managed exception, so the runtime ended the process on purpose. The input does not say which exception it was.").
			next(`Read the program's standard error, where the runtime printed it after "Unhandled exception".`).titled(ending, "Unhandled exception", "").alone()
	}
	e := fail.Stack.Exception
	f := cause(fail, report.UnhandledException, report.Certain, "Nothing caught %s, so the runtime ended the process on purpose.", typeOf(e))
	switch {
	case fail.LoggedAsFatal():
		f = cause(fail, report.LoggedException, report.Likely, "The program logged %s at its highest level, which mostly means that it then gave up.", typeOf(e))
	case fail.Survived:
		f = cause(fail, report.LoggedException, report.Likely, "The program caught and logged %s. The input does not show that the process died.", typeOf(e))
	case !fail.Proved:
		f = cause(fail, report.UnhandledException, report.Likely, "This is the trace of %s. The text does not say whether it ended the process.", typeOf(e))
	}
	if root := e.Root(); root != e {
		f = f.adding("Its root cause is " + typeOf(root) + ".")
	}
	for within := range e.All() {
		if others := len(within.Others) + within.Omitted; others > 0 && within.Inner != nil {
			count := english.Number(others + 1)
			if fail.Said.Has(backtrace.PostedFinding) {
				count = "several" // a report shows only the first few
			}
			f = f.adding("That is the first of " + count + " exceptions in " + typeOf(within) + ".")
			break
		}
	}
	if e.Inner != nil && e.Type != "" {
		f.aside = "wrapped in " + typeOf(e)
	}
	return f.next(exceptionAdvice(fail)).titled(ending, exceptionHeadline(fail), e.Root().Message).namingNull(fail).withoutPlace().alone()
}

func typeOf(e *callstack.Exception) string { return cmp.Or(shortened(e.Type), "an exception") }

// exceptionHeadline names the root cause where it was thrown.
func exceptionHeadline(fail *triage.Failure) string {
	e := fail.Stack.Exception
	headline := cmp.Or(shortened(e.Root().Type), "exception")
	switch {
	case fail.LoggedAsFatal():
		headline = "Logged as fatal: " + headline
	case fail.Survived:
		headline = "Logged " + headline
	case fail.Proved || e.Root().Type == "":
		headline = "Unhandled " + headline
	}
	switch {
	case fail.Guard != nil:
		headline += " in " + nameOf(fail.Guard.Place) + ", called from " + nameOf(fail.Thrower.Place)
	case fail.Thrower != nil:
		headline += " in " + nameOf(fail.Thrower.Place)
	case fail.Blame != none && fail.Frames[fail.Blame].Function+fail.Frames[fail.Blame].Module != "":
		headline += " under " + nameAt(fail, fail.Blame)
	}
	return headline
}

// remedies say what is usually behind an exception, by the last word of its type.
var remedies = map[string]string{
	"NullReferenceException":      "See which reference on that line can be null, and what should have set it.",
	"ArgumentNullException":       "See why the caller passes null for the parameter that the message names.",
	"ArgumentException":           "Compare the arguments of that call with what the message asks for.",
	"ArgumentOutOfRangeException": "Compare the index or size in that call with the collection's length.",
	"IndexOutOfRangeException":    "Compare the index on that line with the array's length. If a collection threw it, see whether two threads change that collection.",
	"KeyNotFoundException":        "Find out why the key was never added, or look it up with TryGetValue.",
	"FormatException":             "Find where that text comes from, and check its culture. If it can be malformed, parse it with TryParse.",
	"InvalidCastException":        "Compare the two types that the message names. If they look alike, one assembly was loaded twice.",
	"ObjectDisposedException":     "Find what disposed of the object first: often a using block or a scope that ended before a task was awaited.",
	"DivideByZeroException":       "See why the divisor on that line is zero.",
	"FileNotFoundException":       "Check that the file or assembly is deployed where the message says, in the same case, and what the working directory is.",
	"DirectoryNotFoundException":  "Check that the folder exists or is mounted, in the same case, and what the working directory is.",
	"UnauthorizedAccessException": "Check the path's owner and mode against the user that the process runs as, and whether its file system is read-only.",
	"FileLoadException":           versionsRemedy, "TypeLoadException": versionsRemedy, "MissingMethodException": versionsRemedy, "MissingFieldException": versionsRemedy,
	"BadImageFormatException":       "Check that the assembly is whole, is not a reference assembly, and was published for this processor.",
	"EntryPointNotFoundException":   "List the library's exports with nm -D: it may be another version, or the function may lack extern \"C\".",
	"PlatformNotSupportedException": "That API does not work on this system or in this kind of deployment. Test for the platform first, or use another API.",
	"SocketException":               "Check the address and port from where the process runs: that the name resolves, and that the port is open, or free if the program listens on it.",
	"TypeInitializationException":   wrapperRemedy, "TargetInvocationException": wrapperRemedy,
	"TimeoutException": cancelledRemedy, "TaskCanceledException": cancelledRemedy, "OperationCanceledException": cancelledRemedy,
}

// troubleRemedies go before those by type, since IOException and a database's exception say little.
var troubleRemedies = map[logline.Trouble]string{
	logline.DiskFull:        "Free space on the file system that the program writes to. df -h and df -i show which is full.",
	logline.DiskFailed:      "Check the file system that holds the file: whether it is full, whether it is a network share, and what dmesg says of its disk.",
	logline.ReadOnlyDisk:    "Mount a writable volume at that path, or have the program write elsewhere. Check the file's owner too.",
	logline.TooManyFiles:    "List /proc/PID/fd while the program runs, to see what it leaves open. If it needs them all, raise ulimit -n.",
	logline.AddressInUse:    "Another process listens on that port, often an earlier run of this one. ss -ltnp names it.",
	logline.DamagedDatabase: "The SQLite file is damaged. Restore it from a backup, or try .recover in sqlite3 on a copy.",
	logline.NoDisplay:       "The process cannot reach an X server. Check DISPLAY and XAUTHORITY in its own environment. Without a screen, run it under xvfb-run.",
	logline.LockedDatabase:  "Another connection holds the SQLite file. Look for a second instance or a long transaction, and keep the file off network shares.",
}

// bugs are the exceptions that mean a mistake in the code that threw them, or in its caller.
var bugs = []string{"NullReferenceException", "ArgumentOutOfRangeException", "IndexOutOfRangeException", "InvalidCastException"}

const (
	wrapperRemedy   = "The cause is its inner exception, which the input lacks. Have the program log the exception's ToString(), and not only its Message."
	versionsRemedy  = "The program was built against another version of an assembly than the one deployed. Compare them with dotnet list package --include-transitive."
	cancelledRemedy = "Find what the call was waiting for and which limit or token ended it, and handle that outcome where it is awaited."
)

func exceptionAdvice(fail *triage.Failure) string {
	root := fail.Stack.Exception.Root()
	start := "Start from the message"
	if f := fail.Thrower; f != nil && f.Owner != callstack.Application {
		start = "No method of the application is in the trace, so start from where the program uses that library"
	} else if f != nil && f.File != "" && f.Line > 0 {
		start = "Start at " + sourceOf(f.Place)
	} else if f != nil {
		start = "Start in " + nameOf(f.Place)
	}
	word := root.Type[strings.LastIndexByte(root.Type, '.')+1:]
	if remedy := troubleRemedies[logline.TroubleIn(root.Message)]; remedy != "" {
		return remedy
	}
	allInDotnet := len(fail.Frames) > 0 && !slices.ContainsFunc(fail.Frames, func(f callstack.Frame) bool {
		return f.Owner != callstack.Framework && f.Owner != callstack.Runtime && f.Owner != callstack.System && f.Unreadable == ""
	})
	if allInDotnet && slices.Contains(bugs, word) && fail.Frames.Named("ThreadPoolWorkQueue.Dispatch") != none {
		return "All these frames are .NET's own. See whether the program uses that object from two threads, or after disposing of it. " +
			"If not, try the runtime's latest patch, and then report it with a dump."
	}
	advice := start + ". " + cmp.Or(remedies[word],
		"If the condition that the message describes can arise in normal use, catch the exception where the program can recover or exit cleanly.")
	if fail.Frames.Named("Task.ThrowAsync", "<ThrowAsync>") != none {
		advice += " It left an async void method, whose caller cannot catch it: return a Task, or catch it inside."
	}
	return advice
}
