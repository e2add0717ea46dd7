package r2r

import (
	"fmt"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

const (
	clauseSize = 24
	maxClauses = 1 << 16
)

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

func (im *Image) readClauses(at pefile.Range) ([]il.Clause, error) {
	var clauses []il.Clause
	c := im.File.At(at.RVA)
	for n := cursor.AtMost(c, at.Size/clauseSize, maxClauses, "the number of clauses"); n > 0 && c.Err() == nil; n-- {
		clauses = append(clauses, il.NewClause(c.U32(), c.U32(), c.U32(), c.U32(), c.U32(), c.U32()))
	}
	return cursor.Result(c, "exception clauses", clauses)
}
