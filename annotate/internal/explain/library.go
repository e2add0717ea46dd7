package explain

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
)

// loadProblem is why a library could not be loaded.
type loadProblem struct {
	// brief is a clause for the verdict, and why a sentence.
	brief, why, advice string
	commands           []string
	// stated is set when the loader said so itself.
	stated bool
}

// missingLibrary finds a native library that could not be loaded, and which of the loader's complaints matters.
func missingLibrary(fail *triage.Failure) []finding {
	if !fail.Said.Has(backtrace.LibraryNotLoaded, backtrace.LibraryNotFound, backtrace.VersionNotFound, backtrace.UndefinedSymbol, backtrace.UnusableLibrary) {
		return nil
	}
	p := loadProblemOf(fail.Said)
	f := cause(fail, report.MissingLibrary, certainIf(p.stated && fail.Thrown), "%s.", p.brief).adding(p.why).next(p.advice, p.commands...)
	switch {
	case fail.Thrown && fail.Kind == triage.Unhandled:
		return f.titled(knownProblem, exceptionHeadline(fail), p.brief).withoutPlace().alone()
	case fail.Faulted && len(fail.Frames) > 0:
		f.Certainty = report.Possible // a program may probe for a library, log the failure and die later of something else
	}
	return f.titled(shortage, "A native library could not be loaded", p.brief).withoutPlace().unlessVerdict(isPossible).alone()
}

func loadProblemOf(said triage.Events) loadProblem {
	wanted := ""
	if e := said.Of(backtrace.LibraryNotLoaded); e != nil {
		wanted = e.Subject
	}
	name := func(file string) string {
		return cmp.Or(shortened(backtrace.FileName(file)), "the library")
	}
	if e := said.Of(backtrace.VersionNotFound); e != nil {
		provider := "the library that it links to"
		if strings.HasPrefix(e.Detail, "GLIBC_") {
			provider = "glibc"
		} else if anyof.HasPrefix(e.Detail, "GLIBCXX_", "CXXABI_") {
			provider = "libstdc++"
		}
		return loadProblem{
			brief: fmt.Sprintf("%s needs %s, and this system's %s is older", name(e.Subject), shortened(e.Detail), strings.TrimPrefix(provider, "the ")), stated: true,
			advice: "Run on a newer distribution or base image, or use a build of it that was made for an older one. No setting helps.",
		}
	}
	if e := said.Of(backtrace.UnusableLibrary); e != nil {
		return unusableLibrary(e, cmp.Or(wanted, name(e.Subject)))
	}
	if e := absentDependency(said, wanted); e != nil {
		needer := name(cmp.Or(e.Detail, wanted))
		switch {
		case anyof.HasPrefix(e.Subject, "libc.musl", "ld-musl"):
			return otherCLibrary(needer, "musl")
		case anyof.HasPrefix(e.Subject, "ld-linux", "libc.so.6"):
			return otherCLibrary(needer, "glibc")
		}
		return loadProblem{
			brief: fmt.Sprintf("%s needs %s, which is not installed", strings.Replace(needer, "the library", "the program", 1), name(e.Subject)), stated: true,
			advice: "Install the package that provides " + name(e.Subject) + " on the machine, or in the image, that runs the program. Then ldd lists any others that are absent.",
		}
	}
	if e := said.Of(backtrace.UndefinedSymbol); e != nil {
		// Every glibc has its fortified functions, and musl has none.
		if strings.HasPrefix(e.Detail, "__") && strings.HasSuffix(e.Detail, "_chk") || e.Detail == "gnu_get_libc_version" {
			return otherCLibrary(name(e.Subject), "glibc")
		}
		return loadProblem{
			brief: fmt.Sprintf("%s needs the symbol %s, which no loaded library defines", name(e.Subject), shortened(e.Detail)), stated: true,
			why:    "One of its dependencies is another version than it was built with, or it was linked without one.",
			advice: "List all that is unresolved, on the machine that failed. Plain ldd does not show it:", commands: []string{onFile("ldd -r", e.Subject)},
		}
	}
	if e := said.Of(backtrace.LibraryNotFound); e != nil && wanted == "" {
		wanted = path.Base(e.Subject)
	}
	if slices.Contains([]string{"dl", "libdl", "libdl.so"}, wanted) {
		return loadProblem{
			brief: "there is no libdl.so", why: "Only glibc's development package had that name, and since glibc 2.34 none has.", stated: true,
			advice: "Import from libdl.so.2, or use NativeLibrary.Load. If the import is in a package, update the package.",
		}
	}
	if isOfWindows(wanted) {
		return loadProblem{
			brief: name(wanted) + " is a library of Windows", stated: true,
			advice: "Nothing can be installed for it. Use a build of the calling assembly that is for Linux, or make the call only if OperatingSystem.IsWindows().",
		}
	}
	why := "With glibc, the same is said of a file that is there, but was built for another processor."
	if stem, found := strings.CutSuffix(wanted, ".dll"); found {
		why = ".NET keeps the .dll of an import's name, so it does not look for " + name("lib"+stem+".so") + "."
	}
	return loadProblem{
		brief: name(wanted) + " was not found", why: why,
		advice: "Check that it is published for this runtime identifier, beside the program or under runtimes/, or installed by exactly that name. " +
			"If it is there, run file and ldd on it.",
	}
}

// absentDependency returns the complaint that is about a library's dependency. The others are about the names under
// which .NET tried the library itself.
func absentDependency(said triage.Events, wanted string) *backtrace.Event {
	stem := func(file string) string {
		name, _, _ := strings.Cut(path.Base(file), ".so")
		return strings.TrimPrefix(strings.TrimPrefix(name, "lib"), "lib")
	}
	for i, e := range said {
		if e.Kind == backtrace.LibraryNotFound && !strings.Contains(e.Subject, "/") && stem(e.Subject) != stem(wanted) {
			return &said[i]
		}
	}
	return nil
}

func otherCLibrary(library, builtFor string) loadProblem {
	return loadProblem{
		brief: library + " was built for " + builtFor + ", and this system has another C library", stated: true,
		advice: "Publish for linux-musl-* on Alpine and for linux-* elsewhere, or change the base image to one with " + builtFor + ".",
	}
}

func unusableLibrary(e *backtrace.Event, wanted string) loadProblem {
	file := shortened(path.Base(e.Subject))
	p := loadProblem{
		brief: file + " is not a library for this system", why: "The loader says " + quoted(e.Detail) + ".", stated: true,
		advice: "See what the file is, and publish for this machine's runtime identifier:", commands: []string{onFile("file", e.Subject)},
	}
	switch {
	case file == "libc.so": // musl's name for itself, which with glibc is a script for the linker
		return otherCLibrary(shortened(wanted), "musl")
	case anyof.HasPrefix(e.Detail, "wrong ELF class", "unsupported relocation"):
		p.brief = file + " was built for another processor"
	case e.Detail == "file too short":
		p.brief = file + " is cut short, or is a link that was saved as text"
	}
	return p
}

func isOfWindows(library string) bool {
	const known = "advapi32 bcrypt comctl32 comdlg32 crypt32 dbghelp dwmapi gdi32 iphlpapi kernel32 msvcrt netapi32 ntdll ole32 oleaut32 " +
		"psapi secur32 setupapi shell32 shlwapi user32 uxtheme winhttp wininet winmm winspool.drv ws2_32"
	name := strings.TrimSuffix(strings.ToLower(library), ".dll")
	return strings.HasPrefix(name, "api-ms-win-") || slices.Contains(strings.Fields(known), name)
}
