// Package pack stores what one report needed of a crash, so that the report can be made again anywhere. A Recorder
// wraps the memory, images and symbols while the report is made, and Read gives others that repeat their answers.
// docs/packs.md describes the format.
package pack

import "github.com/stackstitch/stackstitch/internal/source/fetch"

// format is the version of the format that is written. Every earlier one is still read.
const format = 2

// Circumstances are what a report says of how its inputs were come by.
type Circumstances struct {
	// Redacted is set when the pack is redacted for posting, and so is its report.
	Redacted bool
	// CutShort names the compressed inputs that end too soon.
	CutShort []string
	// Fetched is set when the user named a symbol server; FetchFailures are what none of them had.
	Fetched       bool
	FetchFailures []fetch.Failure
}
