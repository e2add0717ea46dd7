package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

const (
	// maxQuoted is how many characters of the input a message repeats.
	maxQuoted = 200
	// maxListed is how many things a message names before it counts the rest.
	maxListed = 8
)

// nameOf returns what to call a frame in a sentence.
func nameOf(f *callstack.Place) string {
	switch {
	case f.Display != "":
		return shortened(inProse(f.Display))
	case f.Function != "":
		return shortened(f.Function)
	case f.Module != "" && f.Token != 0:
		return fmt.Sprintf("method 0x%08x of %s", uint32(f.Token), f.Module)
	case f.Module != "" && f.ModuleOffset != nil:
		return f.Module + "+" + f.ModuleOffset.String()
	case f.Module != "":
		return f.Module
	case f.PC != nil:
		return "the code at " + f.PC.String()
	default:
		return "code with no name"
	}
}

// inProse makes a managed method's display name fit a sentence: "A.B(int), lambda" becomes "A.B (lambda)".
func inProse(display string) string {
	// Ben.Demystifier puts a lambda, a local function or an iterator's body after the method that has it.
	if method, nested, found := strings.Cut(display, ")+"); found {
		switch local, _, _ := strings.Cut(nested, "("); local {
		case "":
			display = method + "), lambda"
		case "MoveNext":
			display = method + ")"
		default:
			display = method + "), local function " + local
		}
	}
	var name strings.Builder
	angles, parentheses, qualified := 0, 0, false
	for i, r := range display {
		switch {
		case r == '(' && angles == 0 && i > 0:
			parentheses++
		case parentheses > 0:
			if r == ')' {
				parentheses--
			}
		case r == ' ' && angles == 0 && !qualified && strings.HasSuffix(name.String(), ","):
			head := strings.TrimSuffix(name.String(), ",")
			name.Reset()
			name.WriteString(head + " (")
			qualified = true
		default:
			if name.WriteRune(r); r == '<' {
				angles++
			} else if r == '>' {
				angles--
			}
		}
	}
	if qualified {
		name.WriteByte(')')
	}
	return name.String()
}

// sourceOf returns "Orders.cs:44".
func sourceOf(f *callstack.Place) string {
	return fmt.Sprintf("%s:%d", shortened(backtrace.FileName(f.File)), f.Line)
}

// placeOf is nameOf for use after "at".
func placeOf(f *callstack.Place) string { return strings.TrimPrefix(nameOf(f), "the code at ") }

// nameAndModule adds the module to the name of a native frame.
func nameAndModule(f *callstack.Place) string {
	if f.Kind != backtrace.Managed && f.Function != "" && f.Module != "" {
		return nameOf(f) + " (" + f.Module + ")"
	}
	return nameOf(f)
}

// shortened returns text as one line of bounded length.
func shortened(text string) string {
	text, _, more := strings.Cut(strings.TrimSpace(text), "\n")
	count := 0
	for i := range text {
		if count++; count > maxQuoted {
			// Only between words, so that no secret loses the part by which it is known.
			return cutAt(text, i) + "…"
		}
	}
	if more {
		return strings.TrimSpace(text) + " …"
	}
	return text
}

func quoted(text string) string { return `"` + strings.TrimRight(shortened(text), ".") + `"` }

// listed joins things as a sentence would.
func listed(things []string) string {
	if len(things) > maxListed+1 {
		things = append(things[:maxListed:maxListed], fmt.Sprintf("%d more", len(things)-maxListed))
	}
	return english.List(things)
}

// after returns what follows a marker, or "".
func after(text, marker string) string {
	_, rest, _ := strings.Cut(text, marker)
	return strings.TrimSpace(rest)
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func number(value backtrace.Address) string {
	if value == 0 {
		return "0"
	}
	return value.String()
}

// nameAt returns what to call a frame of the thread that failed.
func nameAt(fail *triage.Failure, frame int) string {
	if frame == none || fail.Aborted && !fail.Faulted && frame == fail.Blame && fail.Frames[frame].Owner == callstack.System {
		return "the program"
	}
	return nameOf(fail.Frames[frame].Place)
}

// sentenceCase starts a sentence with a frame's name. Only our own words change case.
func sentenceCase(name string) string {
	if anyof.HasPrefix(name, "the code ", "method 0x", "the program", "code with ") {
		return strings.ToUpper(name[:1]) + name[1:]
	}
	return name
}

// cutAt returns the whole words before a position. Of a first word that is longer, it keeps a plain start.
func cutAt(text string, at int) string {
	if space := strings.LastIndexByte(text[:at], ' '); space >= 0 {
		return text[:space+1]
	}
	if mark := strings.IndexAny(text[:at], "=/@"); mark >= 0 {
		return text[:mark]
	}
	return text[:at]
}
