package rules

import (
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// finding is a finding of the report, with what it adds to the verdict.
type finding struct {
	report.Finding
	// headline starts the verdict, and detail ends it.
	headline, detail string
	// leads is set when the finding must be read before the cause.
	leads bool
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

func (f finding) titled(headline, detail string) finding {
	f.headline, f.detail = headline, detail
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

// rank puts causes before the walk, and guesses at the cause after the rest of them.
func (f finding) rank() int {
	switch {
	case f.leads:
		return 0
	case !f.Code.IsCause():
		return 3
	case f.Certainty == report.Possible:
		return 2
	default:
		return 1
	}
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
