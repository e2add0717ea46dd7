package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stackstitch/stackstitch/annotate"
	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/audit"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/group"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/inspect"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/subject"
	"github.com/stackstitch/stackstitch/internal/source/debugger"
	"github.com/stackstitch/stackstitch/internal/version"
)

// newRoot returns the command line: the report, which has no name, and the other commands under it.
func newRoot() *cobra.Command {
	var s settings
	root := &cobra.Command{
		Use: "stackstitch [flags] [INPUT...]", Args: cobra.ArbitraryArgs, Version: strings.TrimPrefix(version.Tool, "stackstitch "),
		Short: "Say why a .NET process on Linux crashed, in one annotated stack",
		Long: `Say why a .NET process on Linux crashed, in one annotated stack.

An input is a core file (compressed or not), a pack, or text: a debugger's backtrace, a register
dump, a log or an earlier report. Inputs given together describe one crash. With none, or with -,
standard input is read. A file that is named like a command is reached as ./name.

Exit status: 0 a report was written, even of a broken stack; 1 nothing could be read or written;
2 a mistake on the command line; 3 audit found a mismatch; 130 interrupted.`,
		Example: `  stackstitch core.1234                            # on the machine that crashed
  stackstitch core.1234 --sysroot docker://IMAGE   # elsewhere, with its container's files
  stackstitch --pid 1234                           # why a running process is stuck
  pbpaste | stackstitch                            # a backtrace from the clipboard
  stackstitch core.1234 --symbol-server microsoft  # name the runtime's own frames too
  stackstitch core.1234 --format markdown          # for a GitHub issue`,
		PersistentPreRunE: s.complete, SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
		RunE: func(c *cobra.Command, arguments []string) error {
			made, err := annotate.Run(c.Context(), s.inputs(arguments), s.options)
			if err != nil {
				return err
			}
			s.style.Colour, s.style.Width = describeTerminal(os.Stdout)
			return render.Write(os.Stdout, made, s.style)
		},
	}
	s.addFlags(root, slices.Concat([]string{"format", "pid", "perf-map", "source", "all-threads", "verbose", "thread", "gc", "heap", "values", "no-redact"}, readingFlags)...)
	root.Flags().Bool("version", false, "print the version")
	root.SetVersionTemplate(version.Tool + "\n")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.AddCommand(inspectCommand(&s), auditCommand(&s), packCommand(&s), groupCommand(&s), initCommand(), completionCommand(), manualCommand())
	return root
}

func inspectCommand(s *settings) *cobra.Command {
	return s.addFlags(&cobra.Command{
		Use: "inspect [flags] IMAGE [METHOD|ADDRESS]", Args: operands(cobra.RangeArgs(1, 2)),
		Short: "Show the unwind info, GC info and EH clauses of a method",
		Long: `With only an image, say what it is. A method is a name, a pattern or a token. For an ELF image,
show the function's CFI rows or EHABI opcodes. No core is needed.`,
		Example: `  stackstitch inspect Shop.dll                # what the image is
  stackstitch inspect Shop.dll Ledger.Settle  # one method
  stackstitch inspect libcoreclr.so 0x49ff27  # the function at an offset`,
		RunE: func(_ *cobra.Command, arguments []string) error {
			request := subject.Request{Image: arguments[0], Format: s.style.Format, Images: s.options.Images}
			if err := inspect.Run(os.Stdout, request, strings.Join(arguments[1:], "")); err != nil {
				return multilineError{err}
			}
			return nil
		},
	}, "format", "images")
}

func auditCommand(s *settings) *cobra.Command {
	return s.addFlags(&cobra.Command{
		Use: "audit [flags] IMAGE", Args: operands(cobra.ExactArgs(1)),
		Short:   "Find unwind tables that are missing or disagree with their code",
		Long:    "The image is an ELF or ReadyToRun file. A mismatch gives exit status 3, so that it can gate a build.",
		Example: "  stackstitch audit libcoreclr.so  # check every function",
		RunE: func(_ *cobra.Command, arguments []string) error {
			mismatches, err := audit.Run(os.Stdout, subject.Request{Image: arguments[0], Format: s.style.Format, Images: s.options.Images})
			if err == nil && mismatches > 0 {
				return errMismatch
			}
			return err
		},
	}, "format", "images")
}

func groupCommand(s *settings) *cobra.Command {
	return s.addFlags(&cobra.Command{
		Use: "group [flags] INPUT...", Args: operands(cobra.MinimumNArgs(1)),
		Short: "Sort many crashes into buckets by signature",
		Long: `Each file is one crash: a core, a pack or a log. Folders are searched recursively. Files that
cannot be read are listed, and do not stop the others.`,
		Example: `  stackstitch group /var/lib/systemd/coredump  # all that systemd has kept
  stackstitch group dumps --sysroot rootfs     # cores from one container image`,
		RunE: func(c *cobra.Command, arguments []string) error {
			return group.Run(c.Context(), os.Stdout, group.Request{Inputs: inputsOf(arguments), Options: s.options, Format: s.style.Format})
		},
	}, slices.Concat([]string{"format", "no-redact"}, readingFlags)...)
}

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init gdb|lldb", Args: oneWord, ValidArgs: []string{"gdb", "lldb"},
		Short: "Print a script that adds a stitch command to the debugger",
		Long:  "The stitch command shows the current thread's annotated stack, for a live process, a core or a gdbserver.",
		Example: `  stackstitch init gdb > stitch.py   # then in gdb: source stitch.py
  stackstitch init lldb > stitch.py  # then in lldb: command script import stitch.py`,
		RunE: func(_ *cobra.Command, arguments []string) error {
			script, err := debugger.Script(arguments[0])
			if err == nil {
				_, err = os.Stdout.WriteString(script)
			}
			return err
		},
	}
}

// operands makes the wrong number of them a mistake on the command line.
func operands(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(c *cobra.Command, arguments []string) error {
		if check(c, arguments) != nil {
			return misuse("usage: %s", c.UseLine())
		}
		return nil
	}
}

func oneWord(c *cobra.Command, arguments []string) error {
	if len(arguments) == 1 && !slices.Contains(c.ValidArgs, arguments[0]) {
		return misuse("%s takes one of %s, not %q", c.CommandPath(), strings.Join(c.ValidArgs, ", "), arguments[0])
	}
	return operands(cobra.ExactArgs(1))(c, arguments)
}
