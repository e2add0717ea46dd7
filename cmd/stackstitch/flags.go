package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stackstitch/stackstitch/annotate"
	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/backtrace"
)

// settings are what the flags ask for.
type settings struct {
	options    annotate.Options
	style      render.Options
	output     string
	debuginfod bool
}

// readingFlags are those of every command that reads a crash.
var readingFlags = []string{"sysroot", "images", "symbol-server", "debuginfod", "arch", "in-app"}

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value *T
	words []string
}

func (c choice[T]) String() string  { return string(*c.value) }
func (c choice[T]) Type() string    { return "string" }
func (c choice[T]) Words() []string { return c.words }

func (c choice[T]) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("use one of %s", strings.Join(c.words, ", "))
	}
	*c.value = T(word)
	return nil
}

// addFlags gives a command the named flags. A word in back quotes names a flag's value.
func (s *settings) addFlags(c *cobra.Command, names ...string) *cobra.Command {
	var flags pflag.FlagSet
	formats := []string{"text", "markdown", "json"}
	if slices.Contains(names, "sysroot") { // only crashes have a page
		formats = append(formats, "html")
	}
	flags.Var(choice[render.Format]{&s.style.Format, formats}, "format", "`FORMAT` of the output: text (the default), "+strings.Join(formats[1:], ", "))
	flags.StringVar(&s.options.Sysroot, "sysroot", "", "`ROOT` of the machine that crashed: a folder, a tar, a saved image or docker://IMAGE")
	flags.IntVar(&s.options.PID, "pid", 0, "read the running process with this `PID`, which is stopped meanwhile")
	flags.StringArrayVar(&s.options.Images, "images", nil, "`PATH` of a binary, a symbol file, or a folder or archive of them; repeatable")
	flags.StringArrayVar(&s.options.Sources, "source", nil, "`DIR` of the source files, to show the blamed line; repeatable")
	flags.StringVar(&s.options.PerfMap, "perf-map", "", "`FILE` from DOTNET_PerfMapEnabled=1, to name JIT-compiled code")
	flags.StringArrayVar(&s.options.SymbolServers, "symbol-server", nil, "fetch missing files from this `URL`, \"microsoft\" or \"nuget\"; repeatable")
	flags.BoolVar(&s.debuginfod, "debuginfod", false, "fetch missing files from the servers in DEBUGINFOD_URLS")
	flags.Var(choice[backtrace.Arch]{&s.options.Arch, []string{"x64", "x86", "arm", "arm64", "riscv64", "loongarch64"}},
		"arch", "`ARCH` of pasted text: x64, x86, arm, arm64, riscv64, loongarch64")
	flags.BoolVar(&s.style.AllThreads, "all-threads", false, "show every thread, not only the one that crashed")
	flags.StringArrayVar(&s.options.InApp, "in-app", nil, "`PATTERN` of the assemblies, namespaces or libraries that are the application's; repeatable")
	flags.BoolVar(&s.style.Verbose, "verbose", false, "fold nothing, and show every finding")
	flags.IntVar(&s.options.Thread, "thread", 0, "show only the thread with this `ID`")
	flags.BoolVar(&s.options.GC, "gc", false, "list each managed frame's live object references")
	flags.BoolVar(&s.options.Heap, "heap", false, "count the heap's objects by type, whatever the failure")
	flags.BoolVar(&s.options.Values, "values", false, "show and keep all variables, with the contents of strings, arrays and fields")
	flags.BoolVar(&s.options.NoRedact, "no-redact", false, "keep credentials, and in Markdown, HTML and packs also hosts and arguments")
	flags.StringVarP(&s.output, "output", "o", "", "`FILE` to write")

	c.Flags().SortFlags = false
	for _, name := range names {
		flag := flags.Lookup(name)
		c.Flags().AddFlag(flag)
		if few, ok := flag.Value.(interface{ Words() []string }); ok {
			cobra.CheckErr(c.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(few.Words(), cobra.ShellCompDirectiveNoFileComp)))
		}
	}
	return c
}

// complete checks the flags, and adds what comes from the environment.
func (s *settings) complete(c *cobra.Command, _ []string) error {
	if c.Flags().Changed("thread") && s.options.Thread <= 0 {
		return misuse("--thread takes a thread's id, as --all-threads shows it")
	}
	if c.Flags().Changed("pid") && s.options.PID <= 0 {
		return misuse("--pid takes a process's id, as ps shows it")
	}
	s.options.Paused = s.statePause
	if s.debuginfod {
		if s.options.Debuginfod = strings.Fields(os.Getenv("DEBUGINFOD_URLS")); len(s.options.Debuginfod) == 0 {
			return misuse("--debuginfod needs the URL of a server in DEBUGINFOD_URLS")
		}
	}
	s.options.Stdin, s.style.NoRedact = os.Stdin, s.options.NoRedact
	if isTerminal(os.Stderr) {
		s.options.Progress = os.Stderr
	}
	return nil
}

// inputs returns the inputs to read. Beside a running process, standard input is read only when it is named.
func (s *settings) inputs(arguments []string) []string {
	if s.options.PID != 0 && len(arguments) == 0 {
		return nil
	}
	return inputsOf(arguments)
}

func (s *settings) statePause(pause time.Duration) {
	fmt.Fprintf(os.Stderr, "Process %d was stopped for %d ms.\n", s.options.PID, max(pause.Round(time.Millisecond).Milliseconds(), 1))
}
