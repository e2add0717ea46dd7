package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// severalCrashes says what the other crashes of a log were. It is no rule, since it applies them all.
func severalCrashes(fail *triage.Failure, rules []rule) (found []finding) {
	const maxVerdicts = 3
	if deathsOf(fail) < 2 {
		return nil
	}
	var verdicts []string
	for _, other := range slices.Backward(fail.Others) {
		_, chief := apply(other, rules)
		if chief != nil && chief.Code.IsCause() && !slices.ContainsFunc(found, func(f finding) bool { return f.Code == chief.Code }) {
			found = append(found, finding{Finding: chief.Finding}.adding("This is a separate crash.").minorIf(true))
		}
		if len(verdicts) < maxVerdicts {
			verdicts = appendNew(verdicts, verdict(other, chief))
		}
	}
	f := find(report.SeveralCrashes, report.Likely, "The input tells of %d crashes, and this report is about %s.", deathsOf(fail), whichCrash(fail))
	if first := fail.Crash.First; fail.Crash.Times > 1 && !first.IsZero() {
		f = f.adding("It was first seen at " + first.Format(time.RFC3339) + ".")
	}
	for i, other := range verdicts {
		f = f.adding([]string{"Another", "And"}[min(i, 1)] + ": " + other + ".")
	}
	if len(verdicts) > 0 {
		f = f.next("To see another in full, give stackstitch only that part of the log.")
	}
	return append(found, f)
}

func deathsOf(fail *triage.Failure) int {
	if len(fail.Crashes) == 0 {
		return 0
	}
	return fail.Deaths() + fail.Input.OmittedCrashes
}

func whichCrash(fail *triage.Failure) string {
	later := triage.Timeline{Crashes: fail.Crashes[slices.Index(fail.Crashes, fail.Crash)+1:]}
	switch {
	case fail.Crash.Times == deathsOf(fail):
		return "the last, as all are alike"
	case len(later.Crashes) == 0:
		return "the last"
	default:
		return fmt.Sprintf("number %d", deathsOf(fail)-later.Deaths())
	}
}

// earlierExceptions keeps what a log shows of exceptions that were handled from being taken for the cause.
func earlierExceptions(fail *triage.Failure) []finding {
	count, last := fail.Input.OmittedExceptions, none
	for _, i := range fail.Logged {
		if i != fail.Thread && fail.Stacks[i].Exception != nil {
			count, last = count+max(fail.Stacks[i].Pasted.Occurrences, 1), i
		}
	}
	if last == none {
		return nil
	}
	f := find(report.EarlierExceptions, report.Likely, "The log also has %s that the process survived.", english.Count(count, "exception"))
	if e := fail.Stacks[last].Exception; e != nil && e.Type != "" {
		f = f.adding("The last was " + shortened(e.Type) + ".")
	}
	return f.alone()
}
