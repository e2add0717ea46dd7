package r2r

import (
	"fmt"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

const (
	clauseSize = 24
	maxClauses = 1 << 16

	clauseKindMask   = 7
	clauseDuplicated = 8
)

// ClauseKind is the kind of an exception handler.
type ClauseKind uint8

// The kinds of handler, numbered as the runtime does.
const (
	Catch   ClauseKind = 0
	Filter  ClauseKind = 1
	Finally ClauseKind = 2
	Fault   ClauseKind = 4
)

// Clause is an exception clause. Its offsets count as Part.Offset does, and its ends are exclusive.
type Clause struct {
	Kind ClauseKind
	// Duplicated marks a clause that the compiler repeated to cover a funclet or a call to a finally.
	Duplicated               bool
	TryStart, TryEnd         uint32
	HandlerStart, HandlerEnd uint32
	FilterStart              uint32         // of a Filter
	Class                    metadata.Token // that a Catch takes
}

// protectedBefore finds the last method with exception clauses that begins at or before rva. Its start is 0 if
// there is none.
func (im *Image) protectedBefore(rva pefile.RVA) (start pefile.RVA, clauses pefile.Range, err error) {
	methods := im.table(exceptionSection, 8)
	// The last row only marks the end of the clauses.
	if row, found := methods.lastAtMost(0, im.highest(rva)); found && row+1 < methods.rows {
		start = im.codeAddress(methods.word(row, 0))
		first := methods.word(row, 1)
		clauses = pefile.Range{RVA: pefile.RVA(first), Size: methods.word(row+1, 1) - first}
	}
	if err := methods.Err(); err != nil {
		return 0, pefile.Range{}, fmt.Errorf("exception table: %w", err)
	}
	return start, clauses, nil
}

func (im *Image) readClauses(at pefile.Range) ([]Clause, error) {
	var clauses []Clause
	c := im.File.At(at.RVA)
	for n := cursor.AtMost(c, at.Size/clauseSize, maxClauses, "the number of clauses"); n > 0 && c.Err() == nil; n-- {
		flags := c.U32()
		clause := Clause{
			Kind: ClauseKind(flags & clauseKindMask), Duplicated: flags&clauseDuplicated != 0,
			TryStart: c.U32(), TryEnd: c.U32(), HandlerStart: c.U32(), HandlerEnd: c.U32(),
		}
		switch extra := c.U32(); clause.Kind {
		case Filter:
			clause.FilterStart = extra
		case Catch:
			clause.Class = metadata.Token(extra)
		}
		clauses = append(clauses, clause)
	}
	return cursor.Result(c, "exception clauses", clauses)
}
