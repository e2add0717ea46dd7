package nativeaot

import (
	"errors"
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeformat"
)

// ErrNotManaged is the failure to find a method in code that the C++ compiler wrote.
var ErrNotManaged = errors.New("not managed code")

// maxClauses bounds the EH clauses of one method.
const maxClauses = 1 << 16

// The first byte of a managed LSDA. That of C++ is a pointer encoding, in practice always 0xff.
const (
	partMask          = 0x03
	hasEHInfo         = 0x04
	hasAssociatedData = 0x10
	knownFlags        = 0x1f
)

// Part says which part of a method an unwind entry covers.
type Part uint8

// The parts. Clauses tell a catch handler from a finally.
const (
	Root Part = iota
	Handler
	Filter
)

// Method is a managed method, seen from one of its unwind entries.
type Method struct {
	Part Part
	// Start is the first instruction of the root.
	Start backtrace.Offset
	// GCInfo is where the GC info starts in Image.Bytes.
	GCInfo backtrace.Offset

	clauses backtrace.Offset // 0 if it has none
}

// Method decodes the LSDA of the unwind entry whose code begins at start.
func (i *Image) Method(start, lsda backtrace.Offset) (Method, error) {
	start = i.withoutThumbBit(start)
	if lsda == 0 || !i.mayBeManaged(start) {
		return Method{}, ErrNotManaged
	}
	c := i.at(lsda)
	flags := c.U8()
	if flags > knownFlags && i.code == nil {
		return Method{}, ErrNotManaged
	}
	method := Method{Part: Part(flags & partMask), Start: start}
	if flags > knownFlags || method.Part > Filter {
		c.Fail(fmt.Errorf("the flags %#x are not known", flags))
	}
	if method.Part != Root {
		root := readRelative(c)
		method.Start = i.withoutThumbBit(start - backtrace.Offset(int32(c.U32())))
		c.MoveTo(int64(root))
		if flags = c.U8(); flags > knownFlags || Part(flags&partMask) != Root || !i.mayBeManaged(method.Start) {
			c.Fail(errors.New("a funclet does not lead to its method"))
		}
	}
	if flags&hasAssociatedData != 0 {
		c.Skip(4)
	}
	if flags&hasEHInfo != 0 {
		method.clauses = readRelative(c)
	}
	method.GCInfo = backtrace.Offset(c.Offset())
	if c.Err() != nil {
		return Method{}, fmt.Errorf("LSDA of the managed code at %v: %w", start, c.Err())
	}
	return method, nil
}

func (i *Image) mayBeManaged(offset backtrace.Offset) bool {
	if i.code == nil {
		_, inImage := i.file.SegmentAt(offset)
		return inImage
	}
	return i.code.Start <= offset && offset < i.code.End
}

// Clause is an EH clause. Its offsets count from Method.Start.
type Clause struct {
	// Kind is Finally for a fault clause too.
	Kind             il.HandlerKind
	TryStart, TryEnd uint32
	// Handler and Filter are where those funclets start; their unwind entries give their ends.
	Handler, Filter uint32
	// Type is the MethodTable that a Catch takes, for Image.TypeName.
	Type backtrace.Offset
}

// Clauses returns a method's EH clauses, innermost first.
func (i *Image) Clauses(method Method) ([]Clause, error) {
	if method.clauses == 0 {
		return nil, nil
	}
	c := i.at(method.clauses)
	count := cursor.AtMost(c, nativeformat.Unsigned(c), maxClauses, "the number of clauses")
	var clauses []Clause
	for ; count > 0 && c.Err() == nil; count-- {
		start, lengthAndKind := nativeformat.Unsigned(c), nativeformat.Unsigned(c)
		clause := Clause{TryStart: start, TryEnd: start + lengthAndKind>>2, Handler: nativeformat.Unsigned(c)}
		const catch, finally, filter = 0, 1, 2
		switch kind := lengthAndKind & 3; kind {
		case catch:
			clause.Kind, clause.Type = il.Catch, readRelative(c)
		case finally:
			clause.Kind = il.Finally
		case filter:
			clause.Kind, clause.Filter = il.Filter, nativeformat.Unsigned(c)
		default:
			c.Fail(fmt.Errorf("the kind %d is not known", kind))
		}
		// An empty clause only parts two try regions that cover the same code.
		if clause.TryEnd != clause.TryStart {
			clauses = append(clauses, clause)
		}
	}
	if c.Err() != nil {
		return nil, fmt.Errorf("EH clauses of the method at %v: %w", method.Start, c.Err())
	}
	return clauses, nil
}
