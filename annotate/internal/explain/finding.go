package explain

import (
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// finding is a finding of the report, with how it ranks among the others.
type finding struct {
	report.Finding
	// headline starts the verdict. detail follows the place, and aside ends the line in parentheses.
	headline, detail, aside string
	level                   level
	// placed is set when the headline needs no frame after it.
	placed bool
	// supersedes has the codes that are wrong, or say nothing more, where this finding holds.
	supersedes []report.Code
	// otherwise is what becomes of the finding when another gives the verdict.
	otherwise fate
	// leads is set when the finding must be read even before the one that gives the verdict, which is first.
	leads, first bool
}

// level is how much a headline tells the reader. The highest gives the verdict.
type level uint8

const (
	// bareSignal is only that a signal ended the process.
	bareSignal level = iota
	// circumstance is what was going on.
	circumstance
	// signalLevel is the signal that ended the process, and what it means.
	signalLevel
	// shortage is something that the process lacked, which it may have survived.
	shortage
	// ending is the way in which the runtime ended the process.
	ending
	// location is a cause that is inferred from where the failure was.
	location
	// reason is why the process gave up.
	reason
	// knownProblem is a reason that has a name and a remedy.
	knownProblem
)

type fate uint8

const (
	isKept fate = iota
	isDropped
	isPossible
	// isRedundant is dropped if another finding has its code.
	isRedundant
)

// outranks is a total order, so that the verdict does not depend on that of the rules.
func (f *finding) outranks(other *finding) bool {
	switch {
	case f.level != other.level:
		return f.level > other.level
	case f.Certainty != other.Certainty:
		return f.Certainty == report.Certain
	default:
		return f.Code < other.Code
	}
}

// find returns a finding about no frame in particular.
func find(code report.Code, certainty report.Certainty, format string, args ...any) finding {
	return finding{Finding: report.Finding{Code: code, Certainty: certainty, Message: fmt.Sprintf(format, args...)}}
}

// at places the finding. Either index may be none.
func (f finding) at(thread, frame int) finding {
	if thread != none {
		f.Thread = &thread
		if frame != none {
			f.Frame = &frame
		}
	}
	return f
}

func (f finding) next(advice string, commands ...string) finding {
	f.Next, f.Commands = advice, commands
	return f
}

func (f finding) titled(level level, headline, detail string) finding {
	f.level, f.headline, f.detail = level, headline, detail
	return f
}

func (f finding) withoutPlace() finding {
	f.placed = true
	return f
}

func (f finding) minorIf(minor bool) finding {
	f.Minor = minor
	return f
}

func (f finding) superseding(codes ...report.Code) finding {
	f.supersedes = codes
	return f
}

func (f finding) unlessVerdict(otherwise fate) finding {
	f.otherwise = otherwise
	return f
}

// adding appends sentences to the message, but for empty ones.
func (f finding) adding(sentences ...string) finding {
	for _, sentence := range sentences {
		if sentence != "" {
			f.Message += " " + sentence
		}
	}
	return f
}

func (f finding) alone() []finding { return []finding{f} }

// place puts causes before the walk, guesses at the cause after the rest of them, and what is minor last.
func (f finding) place() int {
	return slices.Index([]bool{f.leads, f.first, f.Code.IsCause() && !f.Minor && f.Certainty != report.Possible, f.Code.IsCause() && !f.Minor, !f.Minor, true}, true)
}

// cause returns a finding at the frame that is blamed.
func cause(fail *triage.Failure, code report.Code, certainty report.Certainty, format string, args ...any) finding {
	return find(code, certainty, format, args...).at(fail.Thread, fail.Blame)
}

func certainIf(proved bool) report.Certainty {
	if proved {
		return report.Certain
	}
	return report.Likely
}

func likelyIf(supported bool) report.Certainty {
	if supported {
		return report.Likely
	}
	return report.Possible
}

// sayOnce lets the first of some like findings, each about another stack, speak for the rest.
func sayOnce(found []finding) []finding {
	if len(found) < 2 {
		return found
	}
	for i := range found {
		found[0].Threads, found[i].Minor = append(found[0].Threads, *found[i].Thread), found[i].Minor || i > 0
	}
	found[0] = found[0].adding("The same holds for " + english.Count(len(found)-1, "other stack") + ".")
	return found
}
