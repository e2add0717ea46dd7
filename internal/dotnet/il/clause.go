package il

import "github.com/stackstitch/stackstitch/internal/dotnet/metadata"

// HandlerKind says when a clause's handler runs.
type HandlerKind string

// The kinds of handler.
const (
	Catch   HandlerKind = "catch"
	Filter  HandlerKind = "filter"
	Finally HandlerKind = "finally"
	Fault   HandlerKind = "fault"
)

// Clause is an EH clause of compiled code. Its offsets count from the start of the method, and its ends are exclusive.
type Clause struct {
	Kind HandlerKind
	// Duplicated marks a clause that the compiler repeated to cover a funclet or a call to a finally.
	Duplicated               bool
	TryStart, TryEnd         uint32
	HandlerStart, HandlerEnd uint32
	FilterStart              uint32         // of a Filter, whose code ends at HandlerStart
	Class                    metadata.Token // that a Catch takes, or 0
}

// NewClause takes the fields that ECMA-335 gives a clause, in their order.
func NewClause(flags, tryStart, tryEnd, handlerStart, handlerEnd, classOrFilter uint32) Clause {
	const isFilter, isFinally, isFault, isDuplicated = 1, 2, 4, 8
	c := Clause{Duplicated: flags&isDuplicated != 0, TryStart: tryStart, TryEnd: tryEnd, HandlerStart: handlerStart, HandlerEnd: handlerEnd}
	switch {
	case flags&isFilter != 0:
		c.Kind, c.FilterStart = Filter, classOrFilter
	case flags&isFinally != 0:
		c.Kind = Finally
	case flags&isFault != 0:
		c.Kind = Fault
	default:
		c.Kind, c.Class = Catch, metadata.Token(classOrFilter)
	}
	return c
}
