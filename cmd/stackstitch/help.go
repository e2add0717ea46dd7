package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/stackstitch/stackstitch/internal/version"
)

// option is a flag as help, the manual and the completions need it.
type option struct {
	long, short string
	// value names what the flag takes, if anything; words are its choices, if it has few.
	value, usage string
	words        []string
}

func (c *command) options() []option {
	var options []option
	new(invocation).flags().VisitAll(func(flag *pflag.Flag) {
		if !c.takes(flag) {
			return
		}
		o := option{long: flag.Name, short: flag.Shorthand}
		o.value, o.usage = pflag.UnquoteUsage(flag)
		if few, ok := flag.Value.(interface{ Words() []string }); ok {
			o.words = few.Words()
		}
		options = append(options, o)
	})
	return options
}

func (o option) spellings() []string {
	if o.short == "" {
		return []string{"--" + o.long}
	}
	return []string{"-" + o.short, "--" + o.long}
}

func (o option) synopsis() string {
	return strings.TrimSpace(strings.Join(o.spellings(), ", ") + " " + o.value)
}

const exitStatuses = "0 a report was written, even of a broken stack; 1 nothing could be read or written;\n" +
	"2 a mistake on the command line; 3 audit found a mismatch; 130 interrupted."

func help(c *command) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s: %s\n\nUsage:\n  %s\n", c.title(), c.summary, c.synopsis())
	if c.description != "" {
		fmt.Fprintf(w, "\n%s\n", c.description)
	}
	fmt.Fprint(w, "\nExamples:\n")
	for _, e := range c.examples {
		fmt.Fprintf(w, "  %s\t# %s\n", e.line, e.purpose)
	}
	fmt.Fprint(w, "\nFlags:\n")
	for _, o := range c.options() {
		fmt.Fprintf(w, "  %s\t%s\n", o.synopsis(), o.usage)
	}
	if c.name == "" {
		fmt.Fprint(w, "\nCommands, each with its own --help:\n")
		for _, sub := range commands()[1:] {
			fmt.Fprintf(w, "  %s %s\t%s\n", sub.name, sub.operands, sub.summary)
		}
		fmt.Fprintf(w, "\nExit status: %s\n", exitStatuses)
	}
	w.Flush()
	return out.String()
}

func manual() string {
	roff := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "~", `\(ti`, "\n", "\n\\&").Replace
	var out strings.Builder
	item := func(tag, body string) { fmt.Fprintf(&out, ".TP\n\\fB%s\\fR\n\\&%s\n", roff(tag), roff(body)) }
	all := commands()
	fmt.Fprintf(&out, ".TH STACKSTITCH 1 \"\" \"%s\" \"User Commands\"\n.SH NAME\nstackstitch \\- %s\n.SH SYNOPSIS\n.nf\n", version.Tool, roff(all[0].summary))
	for _, c := range all {
		fmt.Fprintln(&out, roff(c.synopsis()))
	}
	fmt.Fprintf(&out, ".fi\n.SH DESCRIPTION\n%s\n.SH OPTIONS\n", roff(all[0].description))
	for _, o := range all[0].options() {
		item(o.synopsis(), o.usage)
	}
	out.WriteString(".SH COMMANDS\n")
	for _, c := range all[1:] {
		var flags []string
		for _, o := range c.options() {
			flags = append(flags, o.synopsis())
		}
		summary := strings.TrimSpace(strings.ToUpper(c.summary[:1]) + c.summary[1:] + ".\n" + c.description)
		item(c.synopsis(), summary+"\nFlags: "+strings.Join(flags, ", ")+".")
	}
	out.WriteString(".SH ENVIRONMENT\n")
	item("NO_COLOR", "Turns colour off, as TERM=dumb does.")
	item("DEBUGINFOD_URLS", "The servers for --debuginfod, parted by spaces.")
	fmt.Fprintf(&out, ".SH EXIT STATUS\n%s\n.SH EXAMPLES\n", roff(exitStatuses))
	for _, c := range all {
		for _, e := range c.examples {
			item(e.line, e.purpose)
		}
	}
	return out.String()
}
