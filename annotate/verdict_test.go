package annotate_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate"
	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/annotate/report"
)

func reportOf(t *testing.T, text string, inApp ...string) *report.Report {
	t.Helper()
	made, err := annotate.Run(t.Context(), []string{"-"}, annotate.Options{Stdin: strings.NewReader(text), InApp: inApp})
	require.NoError(t, err)
	return made
}

const (
	handledTrace = `fail: Mill.Worker[0]
      Grinding failed
      System.TimeoutException: slow
         at Mill.Stone.Turn() in /src/Stone.cs:line 5
info: Mill.Worker[0]
      Grinding again
`
	fatalTrace = `Unhandled exception. System.FormatException: no flour
   at System.Int32.Parse(String s)
   at Mill.Sack.Weigh() in /src/Sack.cs:line 8
   at Mill.Program.Main() in /src/Program.cs:line 3
`
	restarted = "info: Microsoft.Hosting.Lifetime[0]\n      Application started.\n"
	notLoaded = "Unhandled exception. System.DllNotFoundException: Unable to load shared library 'gears' or one of its dependencies.\n%s\n" +
		"/app/libgears: cannot open shared object file: No such file or directory\n   at Mill.Program.Main()\n"
)

func TestVerdicts(t *testing.T) {
	loading := func(complaint string) string { return fmt.Sprintf(notLoaded, complaint) }
	const dll = "Unhandled System.DllNotFoundException in Mill.Program.Main: "
	for text, want := range map[string]string{
		// A log is a timeline.
		handledTrace + "mill-1 exited with code 139\n":     "Ended by SIGSEGV (exit code 139): the input has no stack of it",
		handledTrace + "malloc(): invalid size\nAborted\n": "Native heap misuse: malloc(): invalid size",
		handledTrace + fatalTrace:                          "Unhandled System.FormatException in Mill.Sack.Weigh: no flour",
		fatalTrace + "mill-1 exited with code 139\n":       "Unhandled System.FormatException in Mill.Sack.Weigh: no flour",
		fatalTrace + restarted + fatalTrace:                "Unhandled System.FormatException in Mill.Sack.Weigh (the last of 2 crashes): no flour",
		fatalTrace + "Aborted\n" + restarted + "Killed\n":  "Unhandled System.FormatException in Mill.Sack.Weigh (number 1 of 2 crashes): no flour",
		handledTrace: "Logged System.TimeoutException in Mill.Stone.Turn: slow",
		fatalTrace + restarted + "Process terminated. Jam\n":                                                 "FailFast (the last of 2 crashes): Jam",
		"gears.c:4: GEARS_ASSERT(n) failed\n" + restarted + restarted + "Segmentation fault (core dumped)\n": "Ended by SIGSEGV: the input has no stack of it",

		"traps: dotnet[71] general protection ip:7f0000036532 sp:7f00514761e0 error:0 in libc-2.28.so[7f0000000000+1a1000]\nThe container had said:\n" +
			fatalTrace: "Unhandled System.FormatException in Mill.Sack.Weigh: no flour",

		// Whose a frame is.
		"free(): invalid pointer\nCaught fatal signal - signo:6 code:-6 errno:0 addr:0x3e8\nObtained 3 stack frames.\n#0  0x007f0000001000 in abort\n" +
			"#1  0x007f0000002000 in free\n#2  0x007f0000903000 in sieve_drop\n": "Native heap misuse in sieve_drop: free(): invalid pointer",
		"Unhandled exception. Grain.SiloException: empty\n   at Grain.Silo.Draw()\n   at Mill.Hopper.Fill() in /src/Hopper.cs:line 2\n": "Unhandled Grain.SiloException in Mill.Hopper.Fill: empty",
		"Unhandled exception. System.Exception: no\n   at Microsoft.Mill.Stone.Turn() in /src/Stone.cs:line 5\n   at Program.Main()\n":  "Unhandled System.Exception in Microsoft.Mill.Stone.Turn: no",
		"Unhandled exception. System.Exception: no\n   at Internal.Mill.Stone.Turn()\n   at Internal.Mill.Program.Main()\n":             "Unhandled System.Exception in Internal.Mill.Stone.Turn: no",
		"Unhandled exception. System.Exception: no\n   at System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw()\n" +
			"   at System.Threading.ThreadPoolWorkQueue.Dispatch()\n": "Unhandled System.Exception: no",
		"Unhandled exception. System.Exception: outer\n ---> System.IO.IOException: inner\n   at System.IO.File.Open()\n" +
			"   --- End of inner exception stack trace ---\n   at Mill.Sack.Load()\n": "Unhandled System.IO.IOException under Mill.Sack.Load: inner (wrapped in System.Exception)",

		// Causes that recur.
		loading("libcog.so.2: cannot open shared object file: No such file or directory"):                                                                              dll + "gears needs libcog.so.2, which is not installed",
		loading("libc.musl-x86_64.so.1: cannot open shared object file: No such file or directory"):                                                                    dll + "gears was built for musl, and this system has another C library",
		loading("Error loading shared library ld-linux-x86-64.so.2: No such file or directory (needed by /app/libgears.so)"):                                           dll + "libgears.so was built for glibc, and this system has another C library",
		loading("/lib/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by /app/libgears.so)"):                                                              dll + "libgears.so needs GLIBCXX_3.4.29, and this system's libstdc++ is older",
		loading("/app/libgears.so: wrong ELF class: ELFCLASS32"):                                                                                                       dll + "libgears.so was built for another processor",
		loading("/app/libgears.so: undefined symbol: cog_turn"):                                                                                                        dll + "libgears.so needs the symbol cog_turn, which no loaded library defines",
		loading("libgears.so: cannot open shared object file: No such file or directory"):                                                                              dll + "gears was not found",
		"Failed to create CoreCLR, HRESULT: 0x80004005\n":                                                                                                              "The runtime could not start (0x80004005): most likely it cannot write to the temporary folder",
		"You must install or update .NET to run this application.\nFramework: 'Microsoft.NETCore.App', version '8.0.0' (x64)\n":                                        "Microsoft.NETCore.App 8.0.0 is not installed",
		"Unhandled exception. System.IO.IOException: The configured user limit (8192) on the number of inotify watches has been reached.\n   at Mill.Program.Main()\n": "Unhandled System.IO.IOException in Mill.Program.Main: the host's fs.inotify.max_user_watches is used up",
		"gears.c:9: GEARS_ASSERT(teeth > 0) failed\n/app/libgears.so(gears_print_backtrace+0x3a)[0x7f88d2a1c11a]\n/app/libgears.so(gears_abort+0x10)[0x7f88d2a1c2f0]\n" +
			"/app/libgears.so(gears_mesh+0x6c)[0x7f88d2a2e84c]\n": "Assertion failed in gears_mesh (libgears.so): teeth > 0",
	} {
		made := reportOf(t, text)
		assert.Equal(t, want, made.Verdict, text)
		assert.True(t, slices.ContainsFunc(made.Findings, func(f report.Finding) bool { return f.Next != "" && !f.Minor }), "no next step for %s", text)
	}
}

func TestOnlyAnAbortIsBlamedOnProcess1(t *testing.T) {
	isFound := func(text string) bool {
		return slices.ContainsFunc(reportOf(t, text+"exited with code 139\n").Findings, func(f report.Finding) bool { return f.Code == report.AbortAsInit })
	}
	assert.True(t, isFound(fatalTrace))
	assert.False(t, isFound(handledTrace))
}

func TestTheDumpThatALogNamesIsOneArgument(t *testing.T) {
	made := reportOf(t, "[createdump] Crashing thread 07 signal 11 (000b)\n[createdump] Writing minidump to file /dumps/a b;rm $x\n")
	assert.Equal(t, []string{"stackstitch '/dumps/a b;rm $x'"}, made.Findings[0].Commands)
}

func TestInAppOverrules(t *testing.T) {
	const text = "Unhandled exception. System.Exception: no\n   at Npgsql.Reader.Next()\n   at Mill.Core.Sack.Weigh()\n   at Mill.Web.Page.Show()\n"
	for pattern, want := range map[string]string{"Npgsql": "Npgsql.Reader.Next", "Mill.Web": "Mill.Web.Page.Show", "*.Core": "Mill.Core.Sack.Weigh"} {
		assert.Contains(t, reportOf(t, text, pattern).Verdict, " in "+want+":")
	}
	_, err := annotate.Run(t.Context(), []string{"-"}, annotate.Options{Stdin: strings.NewReader(text), InApp: []string{"["}})
	assert.ErrorContains(t, err, "in-app")
}

func TestOneBugHasOneSignature(t *testing.T) {
	of := func(rows ...string) string {
		return reportOf(t, "Unhandled exception. System.ArgumentException: no\n   at "+strings.Join(rows, "()\n   at ")+"()\n").Signature
	}
	assert.Equal(t, of("Mill.Sack.<>c.<Weigh>b__3_0", "Mill.Sack.Weigh"), of("Mill.Sack.<>c__DisplayClass7_0.<Weigh>b__1", "Mill.Sack.Weigh"))
	assert.Equal(t, of("Mill.Sack.<Weigh>g__Tare|3_0"), of("Mill.Sack.<Weigh>g__Tare|9_1"))
	assert.Equal(t, of("Mill.Sack.<Weigh>d__3.MoveNext"), of("Mill.Sack.Weigh"))
	assert.Equal(t, of("System.Int32.Parse", "lambda_method4"), of("System.Int32.Parse", "lambda_method17"))
	assert.Equal(t, of("Mill.Guard.Positive", "Mill.Sack.Weigh"), of("Mill.Sack.Weigh"), "the helper was inlined")
	assert.NotEqual(t, of("Mill.Guard.Positive", "Mill.Sack.Weigh"), of("Mill.Guard.Positive", "Mill.Sack.Fill"))
	assert.NotEqual(t, of("Mill.Sack.<>c.<Weigh>b__3_0"), of("Mill.Sack.<>c.<Fill>b__3_0"))
}

// Every example has a next step, fits a screen, and keeps its signature when it is posted and read back.
func TestReportsOfAllExamples(t *testing.T) {
	packs, err := filepath.Glob("../testdata/packs/*.zip")
	require.NoError(t, err)
	pastes, err := filepath.Glob("../testdata/pastes/*.txt")
	require.NoError(t, err)
	for _, path := range slices.Concat(packs, pastes) {
		made, err := annotate.Run(t.Context(), []string{path}, annotate.Options{})
		require.NoError(t, err)
		assert.True(t, slices.ContainsFunc(made.Findings, func(f report.Finding) bool { return f.Next != "" && !f.Minor }), "%s has no next step", path)
		for _, options := range []render.Options{{Width: 120}, {}, {Format: render.Markdown}} {
			var posted strings.Builder
			require.NoError(t, render.Write(&posted, made, options))
			if options.Width > 0 && len(made.Sources) > 0 && !made.Sources[0].Capabilities().Text {
				assert.LessOrEqual(t, strings.Count(posted.String(), "\n"), 40, "%s:\n%s", path, posted.String())
			}
			if made.Signature != "" && made.Blame != nil {
				assert.Equal(t, made.Signature, reportOf(t, posted.String()).Signature, path)
			}
		}
	}
}

func TestInnerExceptionsAreCountedThoughNotKept(t *testing.T) {
	aggregate := func(count int) string {
		var text strings.Builder
		text.WriteString("Unhandled exception. System.AggregateException: One or more errors occurred.\n ---> System.TimeoutException: slow\n" +
			"   at Mill.Stone.Turn()\n   --- End of inner exception stack trace ---\n   at Mill.Program.Main()\n")
		for i := 1; i < count; i++ {
			fmt.Fprintf(&text, " ---> (Inner Exception #%d) System.TimeoutException: slow\n   at Mill.Stone.Turn()<---\n\n", i)
		}
		return text.String()
	}
	textOf := func(made *report.Report) string {
		var text strings.Builder
		require.NoError(t, render.Write(&text, made, render.Options{}))
		return text.String()
	}
	few, many := reportOf(t, aggregate(10)), reportOf(t, aggregate(1500))
	assert.Contains(t, few.Findings[0].Message, "the first of 10 exceptions")
	assert.Contains(t, textOf(few), "7 more inner exceptions, which --verbose shows")
	assert.Contains(t, reportOf(t, textOf(few)).Findings[0].Message, "the first of several exceptions")
	assert.Contains(t, many.Findings[0].Message, "the first of 1,500 exceptions")
	assert.Contains(t, textOf(many), "which --format json shows")

	pack := filepath.Join(t.TempDir(), "many.zip")
	require.NoError(t, annotate.Pack(t.Context(), []string{"-"}, annotate.Options{Stdin: strings.NewReader(aggregate(1500))}, pack))
	packed, err := annotate.Run(t.Context(), []string{pack}, annotate.Options{})
	require.NoError(t, err)
	assert.Contains(t, packed.Findings[0].Message, "the first of 1,500 exceptions")
}
