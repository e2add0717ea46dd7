// Package rules says what went wrong, from walked stacks and the messages around them.
package rules

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/fetch"
	"github.com/stackstitch/stackstitch/internal/walk"
)

// Evidence is all that the rules may look at.
type Evidence struct {
	// Targets are the processes, a core's first.
	Targets []*walk.Target
	// Stacks become the report's threads, index for index, and their frames its frames.
	Stacks   []*walk.Stack
	Messages []backtrace.Message
	// CutShort names the compressed inputs that end too soon.
	CutShort []string
	// Fetched is set when the user named a symbol server; FetchFailures are what none of them had.
	Fetched       bool
	FetchFailures []fetch.Failure
}

// Explanation is what the rules add to a report.
type Explanation struct {
	Verdict   string
	Runtime   *report.Runtime
	Signal    *report.Signal
	Signature string
	Blame     *report.Place
	Findings  []report.Finding
}

// Explain applies every rule.
func Explain(Evidence) Explanation { return Explanation{} }
