package metadata

import (
	"fmt"
	"math/bits"
	"sort"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
)

// Bits of the table stream's header.
const (
	wideStrings = 0x01
	wideGUIDs   = 0x02
	wideBlobs   = 0x04
	extraWord   = 0x40
)

// layout says where a table's rows are.
type layout struct {
	offset  int64
	rows    uint32
	rowSize uint8
	widths  [maxColumns]uint8
}

// Row holds the columns of a row, in the order of the specification, with coded indexes still coded.
type Row [maxColumns]uint32

func (a *Assembly) readLayouts(c *cursor.Cursor, tables stream, wide bool) {
	// A PDB's indexes are as wide as its assembly's tables require.
	var counts [tableCount]uint32
	if a.pdb.size > 0 {
		c.MoveTo(a.pdb.offset + 24)
		readCounts(c, c.U64(), &counts)
	}
	if major := cursor.At(a.source, tables.offset+4).U8(); major > 2 {
		c.Fail(formats.Unknown("metadata table", int(major)))
	}
	c.MoveTo(tables.offset + 6)
	heaps := c.U8()
	c.Skip(1)
	present := c.U64()
	a.sorted = c.U64()
	readCounts(c, present, &counts)
	if heaps&extraWord != 0 {
		c.Skip(4)
	}
	widths := columnWidths(&counts, heaps, wide)
	offset := c.Offset()
	for t := range a.tables {
		if present>>t&1 == 0 {
			continue
		}
		if schema[t] == nil {
			c.Fail(fmt.Errorf("unknown table %#x", t))
		}
		l := layout{offset: offset, rows: counts[t]}
		for i, kind := range schema[t] {
			l.widths[i] = widths[kind]
			l.rowSize += widths[kind]
		}
		a.tables[t] = l
		offset += int64(l.rows) * int64(l.rowSize)
	}
	if offset > tables.offset+tables.size {
		c.Fail(fmt.Errorf("the tables overrun their stream by %d bytes", offset-tables.offset-tables.size))
	}
}

func readCounts(c *cursor.Cursor, present uint64, counts *[tableCount]uint32) {
	for t := range counts {
		if present>>t&1 != 0 {
			counts[t] = cursor.AtMost(c, c.U32(), maxRow, "the number of rows of a table")
		}
	}
}

func columnWidths(counts *[tableCount]uint32, heaps uint8, allWide bool) (widths [columnTypes]uint8) {
	for kind := range columnTypes {
		wide := allWide
		switch {
		case kind < tableCount:
			wide = wide || counts[kind] >= 1<<16
		case kind == u16 || kind == u32:
			wide = kind == u32
		case kind == str:
			wide = heaps&wideStrings != 0
		case kind == guid:
			wide = heaps&wideGUIDs != 0
		case kind == blob:
			wide = heaps&wideBlobs != 0
		default:
			for _, t := range codedIndexes[kind] {
				wide = wide || counts[t] >= 1<<(16-tagBits(kind))
			}
		}
		widths[kind] = 2
		if wide {
			widths[kind] = 4
		}
	}
	return widths
}

func tagBits(kind column) int { return bits.Len(uint(len(codedIndexes[kind]) - 1)) }

// decode turns a coded index into a token, which is of no table if the tag is unknown.
func decode(kind column, value uint32) Token {
	table, width := noTable, tagBits(kind)
	if tag := int(value & (1<<width - 1)); tag < len(codedIndexes[kind]) {
		table = codedIndexes[kind][tag]
	}
	return table.Token(value >> width)
}

// Rows returns the number of rows in a table.
func (a *Assembly) Rows(t Table) uint32 {
	if t >= tableCount {
		return 0
	}
	return a.tables[t].rows
}

// Row reads the row that a token names.
func (a *Assembly) Row(token Token) (Row, error) {
	r := a.reader()
	return r.row(token), r.failure("row")
}

func (r reader) row(token Token) (row Row) {
	if token.Row() == 0 || token.Row() > r.Rows(token.Table()) {
		r.Fail(fmt.Errorf("token %v names no row", token))
		return row
	}
	l := &r.tables[token.Table()]
	r.MoveTo(l.offset + int64(token.Row()-1)*int64(l.rowSize))
	for i := range schema[token.Table()] {
		if l.widths[i] == 2 {
			row[i] = uint32(r.U16())
		} else {
			row[i] = r.U32()
		}
	}
	return row
}

// firstAtLeast searches a column in ascending order. It returns the row after the last if no value is enough.
func (r reader) firstAtLeast(t Table, column int, value uint32) uint32 {
	return 1 + uint32(sort.Search(int(r.Rows(t)), func(i int) bool {
		return r.row(t.Token(uint32(i) + 1))[column] >= value
	}))
}

// find returns the rows, up to limit, that have a value in a column. If the table is sorted, it is by that column.
func (r reader) find(t Table, column int, value uint32, limit int) (found []Row) {
	first, sorted := uint32(1), r.sorted>>t&1 != 0
	if sorted {
		first = r.firstAtLeast(t, column, value)
	}
	for i := first; i <= r.Rows(t) && len(found) < limit && r.Err() == nil; i++ {
		if row := r.row(t.Token(i)); row[column] == value {
			found = append(found, row)
		} else if sorted {
			break
		}
	}
	return found
}
