// Package version holds the version of stackstitch.
package version

const (
	// Number is the version.
	Number = "0.2.0"
	// Tool is how a report names the program that made it.
	Tool = "stackstitch " + Number
)
