package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/cxxname"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// This file has the words for a frame. backtrace/paste reads some of them back.

func nameOf(f *report.Frame) string { return cmp.Or(f.Display, f.Function) }

// kindOf says how a managed frame was compiled, and of any other whose code it is.
func kindOf(f *report.Frame) string {
	if f.Kind == backtrace.Managed && f.Code != "" {
		return f.Code
	}
	return string(cmp.Or(f.Kind, backtrace.Unknown))
}

// title returns what to call a frame, and the parameters, which may be left out for want of room.
func (p *page) title(f *report.Frame) (name, parameters string) {
	switch {
	case f.Unreadable != "":
		return p.name(f.Unreadable), ""
	case f.Display != "":
		if at := cxxname.ParametersAt(f.Display); at > 0 {
			return p.name(f.Display[:at]), p.name(f.Display[at:])
		}
		return p.name(f.Display), ""
	case f.Kind == backtrace.Trampoline:
		return "<signal handler called>", ""
	case f.Function != "":
		return p.name(f.Function), p.name(f.Parameters)
	case f.Module != "" && f.ModuleOffset != nil:
		return p.name(f.Module) + "+" + f.ModuleOffset.String(), ""
	case f.PC != nil:
		return f.PC.String(), ""
	}
	return "??", ""
}

// where returns a frame's source line, or else its module if the title does not give it.
func (p *page) where(f *report.Frame) string {
	switch file := backtrace.FileName(f.File); {
	case file != "" && f.Line > 0:
		return p.name(file) + ":" + strconv.Itoa(f.Line)
	case f.Kind == backtrace.Trampoline || f.Unreadable != "":
		return ""
	case nameOf(f) != "" || f.Module != "" && f.ModuleOffset == nil:
		return p.name(cmp.Or(f.Module, file))
	case f.Module == "" && f.PC != nil:
		return "(no module)"
	}
	return ""
}

// phrase is a few words in one style.
type phrase struct {
	Style style
	Text  string
}

var doubts = map[report.FoundBy]string{
	report.ByPrologue:     "inferred from its callee's instructions",
	report.ByFramePointer: "inferred from the frame pointer",
	report.ByScan:         "guess, from scanning the stack",
}

// remarks returns the short notes that follow a frame on its row: its marks, and the findings to see.
func (p *page) remarks(f *report.Frame, at report.Place) []phrase {
	var numbers []string
	for _, finding := range p.concerns[at] {
		numbers = append(numbers, "["+strconv.Itoa(finding+1)+"]")
	}
	if len(numbers) == 0 {
		return p.marks(f, at)
	}
	return append(p.marks(f, at), phrase{bold, "see " + strings.Join(numbers, " ")})
}

func (p *page) marks(f *report.Frame, at report.Place) []phrase {
	var remarks []phrase
	add := func(applies bool, s style, text string) {
		if applies {
			remarks = append(remarks, phrase{s, text})
		}
	}
	add(f.Unreadable != "", caution, "could not be read")
	add(f.Inlined && f.FoundBy != report.ByIL, faint, "inlined")
	add(f.FoundBy == report.ByIL, faint, "inlined, inferred")
	add(f.Stub != "", plain, p.name(f.Stub))
	add(f.NoCFI, caution, "no CFI")
	add(f.FoundBy.Inferred(), caution, doubts[f.FoundBy])
	add(f.Funclet != "", plain, p.name(f.Funclet)+" funclet")
	add(f.Function == "" && f.Token != 0, faint, fmt.Sprintf("token 0x%08x", uint32(f.Token)))
	if f.Line == 0 && f.ILOffset != nil {
		add(p.isBlamed(at) || f.Function == "", faint, fmt.Sprintf("IL_%04x", *f.ILOffset))
	} else if f.Line == 0 && f.Function != "" && f.FunctionOffset != nil {
		add(p.isBlamed(at), faint, "at +"+f.FunctionOffset.String())
	}
	var handlers []string
	for _, region := range f.TryRegions {
		if handler := "try/" + p.name(region.Handler); !slices.Contains(handlers, handler) && len(handlers) < p.limits.items {
			handlers = append(handlers, handler)
		}
	}
	add(len(handlers) > 0 && (p.verbose || p.finds(report.ExceptionCrossedNative)), faint, "in "+english.List(handlers))
	return remarks
}

// before returns what lies between a frame and the one above it.
func (p *page) before(frames []report.Frame, i int) []phrase {
	f := &frames[i]
	var rules []phrase
	if f.AfterGap {
		rules = append(rules, phrase{caution, "frames may be missing here"})
	}
	if f.AfterMissing {
		rules = append(rules, phrase{caution, "inlined or tail-called methods are missing here"})
	}
	rules = append(rules, each(p, f.Notes, "note", func(note string) phrase {
		return phrase{faint, strings.Trim(p.name(note), "-─ ")}
	})...)
	transitions := slices.DeleteFunc(slices.Clone(transitionsBefore(frames, i)), func(t report.Transition) bool {
		return !p.verbose && (purposes[t.Type] == "" || purposes[t.Type] == "throw") && t.Method == ""
	})
	rules = append(rules, each(p, transitions, "transition", p.transition)...)
	if i > 0 && f.FoundBy == report.BySignal && len(transitionsBefore(frames, i)) == 0 && !frames[i-1].Inlined && frames[i-1].Kind != backtrace.Trampoline {
		rules = append(rules, phrase{faint, "a signal interrupted the frame below"})
	}
	if f.Repeats > 0 && (i == 0 || frames[i-1].Repeats != f.Repeats) {
		last := i
		for last+1 < len(frames) && frames[last+1].Repeats == f.Repeats {
			last++
		}
		rules = append(rules, phrase{caution, repeats(i, last) + " " + english.Count(f.Repeats, "time")})
	}
	return rules
}

func repeats(first, last int) string {
	if first == last {
		return fmt.Sprintf("frame %d repeats", first)
	}
	return fmt.Sprintf("frames %d to %d repeat", first, last)
}

// each describes the items of a short list.
func each[T any](p *page, items []T, noun string, describe func(T) phrase) []phrase {
	var phrases []phrase
	items, rest := first(p, items, p.limits.items, noun)
	for _, item := range items {
		phrases = append(phrases, describe(item))
	}
	if rest != "" {
		phrases = append(phrases, phrase{faint, rest})
	}
	return phrases
}

// purposes say what the runtime's explicit Frames are for.
var purposes = map[string]string{
	"InlinedCallFrame":       "P/Invoke",
	"PInvokeTransitionFrame": "P/Invoke",
	"PrestubMethodFrame":     "first call",
	"ExternalMethodFrame":    "first call",
	"StubDispatchFrame":      "interface call",
	"FaultingExceptionFrame": "hardware exception",
	"SoftwareExceptionFrame": "throw",
}

func (p *page) transition(t report.Transition) phrase {
	record := p.name(t.Type) + " at " + t.Address.String()
	purpose := cmp.Or(purposes[t.Type], "call into the runtime")
	if t.Method != "" {
		purpose += ": " + p.name(t.Method)
	}
	if p.verbose || p.finds(report.CFIMismatch) {
		purpose += " (" + record + ")"
	}
	return phrase{accent, purpose}
}

// breaks are the findings that are drawn across the table, below their frame.
var breaks = map[report.Code]string{
	report.IdenticalFrame: `gdb stops here: "previous frame identical to this frame"`,
	report.InnerFrame:     `gdb stops here: "previous frame inner to this frame"`,
	report.DebuggerBreak:  "debuggers may stop here",
	report.GarbageFrames:  "the debugger's further rows are stack words, not frames",
}

func (p *page) after(at report.Place) []phrase {
	var rules []phrase
	for _, words := range p.breaks[at] {
		rules = append(rules, phrase{caution, words})
	}
	return rules
}

// details returns the lines under a frame: the arguments that matter, and its live references.
func (p *page) details(f *report.Frame, at report.Place) []phrase {
	var all []string
	var explained []report.Argument
	for _, argument := range f.Arguments {
		if argument.Meaning != "" {
			explained = append(explained, argument)
		} else if p.isBlamed(at) && argument.Value != "<optimized out>" {
			all = append(all, p.argument(argument))
		}
	}
	details := p.sourceText(f)
	if len(all) > 0 {
		details = append(details, phrase{faint, p.name(strings.Join(all, ", "))})
	}
	details = append(details, each(p, explained, "argument", func(argument report.Argument) phrase {
		return phrase{plain, p.argument(argument) + " is " + p.name(argument.Meaning)}
	})...)
	details = append(details, p.variables(f)...)
	return append(details, each(p, f.GCRefs, "reference", p.reference)...)
}

func (p *page) argument(argument report.Argument) string {
	value := p.name(argument.Value)
	if argument.Name == "" {
		return value
	}
	return p.name(argument.Name) + "=" + value
}

func (p *page) reference(ref report.GCRef) phrase {
	const locationWidth = len("rbp-0x100")
	location := p.name(ref.Location)
	described := phrase{faint, "ref " + location + spaces(locationWidth-widthOf(location)) + " = "}
	if ref.Value == nil {
		described.Text += "unknown"
	} else {
		described.Text += ref.Value.String()
	}
	if ref.Type != "" {
		described.Text += " " + p.name(ref.Type)
	}
	if ref.Interior {
		described.Text += " (interior)"
	}
	if ref.Pinned {
		described.Text += " (pinned)"
	}
	if ref.Bad {
		described = phrase{alarm, described.Text + " (not a valid object)"}
	}
	return described
}

// summary says what a folded row stands for.
func (p *page) summary(t *report.Thread, s span) string {
	frames := t.Frames[s.start:s.end]
	words := english.Count(len(frames), "frame")
	switch s.fold {
	case recursion:
		total := " (" + words + ")"
		if words = repeats(s.start-s.period, s.start-1) + " " + english.Count(len(frames)/s.period, "more time"); s.period > 1 {
			words += total
		}
	case tooMany:
		words += " left out; --format json has them"
	case plumbing:
		// Under a blamed frame of .NET's, the last is the method that the application called.
		last := &frames[len(frames)-1]
		if words += p.modulesOf(frames); p.Blame != nil && p.Blame.Thread < len(p.Threads) && t == &p.Threads[p.Blame.Thread] && s.start == p.Blame.Frame+1 && s.end < len(t.Frames) &&
			t.Frames[p.Blame.Frame].Owner == report.Framework && last.Role == "" && nameOf(last) != "" {
			name, _ := p.title(last)
			words += ", ending in " + name
		}
	case startUp:
		if t.End == report.Complete {
			words += " of start-up in the runtime and its host"
		} else {
			words += " of the runtime and its host"
		}
	default:
		words += p.modulesOf(frames)
		if first := &frames[0]; first.Kind == backtrace.Managed && nameOf(first) != "" && first.Role == "" {
			name, _ := p.title(first)
			words += ", from " + name
		} else if last := &frames[len(frames)-1]; nameOf(last) != "" {
			name, _ := p.title(last)
			words += ", ending in " + name
		} else if last.Kind == backtrace.Trampoline {
			words += ", handling the signal"
		}
	}
	var inferred, guessed int
	for i := range frames {
		if frames[i].FoundBy == report.ByScan {
			guessed++
		} else if frames[i].FoundBy.Inferred() {
			inferred++
		}
	}
	if inferred > 0 {
		words += "; " + english.Number(inferred) + " inferred"
	}
	if guessed > 0 {
		words += "; " + english.Number(guessed) + " guessed"
	}
	return "… " + words
}

func (p *page) modulesOf(frames []report.Frame) string {
	const mostNamed = 3
	var modules []string
	for i := range frames {
		if module := originOf(&frames[i]); module != "" && !slices.Contains(modules, module) {
			if modules = append(modules, module); len(modules) > mostNamed {
				modules = append(modules[:mostNamed-1], "others")
				break
			}
		}
	}
	if len(modules) == 0 {
		return ""
	}
	return " of " + p.name(english.List(modules))
}

// originOf says in a word or two whose code a folded frame is.
func originOf(f *report.Frame) string {
	name := cmp.Or(f.Function, f.Module)
	switch {
	case f.Kind != backtrace.Managed:
		return f.Module
	case f.Role == report.Async || f.Role == report.Hidden:
		return "async plumbing"
	case strings.HasPrefix(name, "Microsoft.AspNetCore."):
		return "ASP.NET Core"
	case f.Owner == report.Framework:
		return ".NET"
	case f.Owner == report.Application && f.Module != "":
		return f.Module
	default:
		first, _, _ := strings.Cut(name, ".")
		return first
	}
}
