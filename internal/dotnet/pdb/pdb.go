// Package pdb finds source lines in a Portable PDB.
package pdb

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/memo"
)

// ErrNoLine is the failure to find a line for code that has none, such as what the compiler added.
var ErrNoLine = errors.New("no source line is recorded for the code")

const (
	maxPath   = 32 << 10
	maxPoints = 1 << 20
	// maxLine is the format's own limit.
	maxLine = 0x20000000 - 1

	documentName                 = 0
	methodDocument, methodPoints = 0, 1
)

// File is an open Portable PDB. It is safe for concurrent use.
type File struct {
	// ID is spelt as the ID of the assembly's pefile.CodeView, which it must equal.
	ID string

	source    io.ReaderAt
	tables    *metadata.Assembly
	documents memo.Results[uint32, *Document]
}

// Position is a place in the source.
type Position struct {
	File     string // as the compiler was given it
	Line     int
	Document *Document
}

// Open reads the headers of a Portable PDB.
func Open(r io.ReaderAt) (*File, error) {
	tables, err := metadata.Open(r)
	if err != nil {
		return nil, fmt.Errorf("not a Portable PDB: %w", err)
	}
	id, err := tables.PDBID()
	if err != nil {
		return nil, fmt.Errorf("not a Portable PDB: %w", err)
	}
	if version, err := tables.Version(); err == nil && version != "PDB v1.0" {
		return nil, formats.Unknown("Portable PDB", strings.TrimPrefix(version, "PDB v"))
	}
	return &File{ID: id.String(), source: r, tables: tables}, nil
}

// Position returns the start of the statement that holds an IL offset of a MethodDef. As in the runtime's stack
// traces, hidden code counts as part of the statement before it.
func (f *File) Position(method metadata.Token, ilOffset uint32) (Position, error) {
	points, err := f.points(method, ilOffset)
	if err != nil {
		return Position{}, err
	}
	return f.position(points[len(points)-1])
}

// OnlyPosition serves code whose IL offset is not known. It succeeds if all the method's statements are on one line.
func (f *File) OnlyPosition(method metadata.Token) (Position, error) {
	points, err := f.points(method, math.MaxUint32)
	if err != nil {
		return Position{}, err
	}
	if len(slices.Compact(points)) > 1 {
		return Position{}, ErrNoLine
	}
	return f.position(points[0])
}

// Locals returns the names of a method's locals that are in scope at an IL offset, by their numbers.
// The compiler's own have none.
func (f *File) Locals(method metadata.Token, ilOffset uint32) map[int]string {
	return f.tables.LocalNames(method, ilOffset)
}

// point is where a visible sequence point starts.
type point struct {
	document uint32
	line     int
}

func (f *File) position(p point) (Position, error) {
	d, err := f.documents.Get(p.document, func() (*Document, error) { return f.document(p.document) })
	if err != nil {
		return Position{}, err
	}
	return Position{d.Path, p.line, d}, nil
}

// points returns a method's points as far as an IL offset, of which there is at least one.
func (f *File) points(method metadata.Token, ilOffset uint32) ([]point, error) {
	if method.Table() != metadata.MethodDef || f.tables.Rows(metadata.MethodDebugInformation) == 0 {
		return nil, ErrNoLine
	}
	row, err := f.tables.Row(metadata.MethodDebugInformation.Token(method.Row()))
	if err != nil {
		return nil, err
	}
	data, err := f.tables.Blob(row[methodPoints])
	if err != nil {
		return nil, err
	}
	return decodePoints(data, row[methodDocument], ilOffset)
}

func decodePoints(data []byte, document, ilOffset uint32) (points []point, err error) {
	if len(data) == 0 {
		return nil, ErrNoLine
	}
	c := cursor.Over(data)
	metadata.Uint(c)   // the signature of the locals
	if document == 0 { // the method spans several
		document = metadata.Uint(c)
	}
	var offset, line int64
	for first := true; c.Offset() < int64(len(data)) && c.Err() == nil; first = false {
		step := metadata.Uint(c)
		if step == 0 && !first {
			document = metadata.Uint(c)
			continue
		}
		if offset += int64(step); offset > int64(ilOffset) {
			break
		}
		// The extent is a count of lines and one of columns, whose sign does not matter here.
		if lines, columns := metadata.Uint(c), metadata.Uint(c); lines == 0 && columns == 0 {
			continue // hidden
		}
		if points == nil {
			line = int64(metadata.Uint(c))
		} else {
			line += int64(metadata.Int(c))
		}
		metadata.Uint(c) // the column
		if line < 1 || line > maxLine {
			c.Fail(fmt.Errorf("line %d is out of range", line))
		}
		points = append(points, point{document, int(line)})
		cursor.AtMost(c, len(points), maxPoints, "the number of points")
	}
	if err := c.Err(); err != nil {
		return nil, fmt.Errorf("sequence points: %w", err)
	}
	if points == nil {
		return nil, ErrNoLine
	}
	return points, nil
}

// readPath joins a document's name, which is a separator and the blobs of the parts between.
func (f *File) readPath(document uint32) (string, error) {
	row, err := f.tables.Row(metadata.Document.Token(document))
	if err != nil {
		return "", err
	}
	name, err := f.tables.Blob(row[documentName])
	if err != nil {
		return "", err
	}
	c := cursor.Over(name)
	separator := strings.TrimPrefix(string(c.Bytes(1)), "\x00")
	var parts []string
	for length := 0; c.Offset() < int64(len(name)) && c.Err() == nil; {
		part, err := f.tables.Blob(metadata.Uint(c))
		if err != nil {
			return "", err
		}
		if length += len(part) + 1; length > maxPath {
			return "", fmt.Errorf("a document's name is longer than the limit of %d bytes", maxPath)
		}
		parts = append(parts, string(part))
	}
	return cursor.Result(c, "document name", strings.Join(parts, separator))
}
