// Package perfmap reads the perf-PID.map in which .NET lists the code that it generates.
package perfmap

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/memo"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

const (
	maxLineLength = 1 << 20
	maxFileSize   = 1 << 30
	maxRows       = 1 << 23
	// maxLeadingLines is how many lines may come before the first row.
	maxLeadingLines = 100
)

var errNotPerfMap = errors.New(`not a perf map: expected lines of "ADDRESS SIZE NAME", with the numbers in hex`)

// Map is a perf map. It is safe for concurrent use.
type Map struct {
	rows  []row
	found memo.Map[backtrace.Address, *Entry]
}

type row struct {
	backtrace.Range
	name string
}

// Entry is a method's code or a stub.
type Entry struct {
	Start, End backtrace.Address
	// Assembly has no file extension.
	Assembly string
	// Function is spelled as in metadata, "Shop.Ledger`1.Settle". A dynamic method has only its own name.
	Function string
	// Parameters has the parameter types with their parentheses, as the runtime wrote them but without keywords
	// such as "class" and without assemblies.
	Parameters string
	// Stub is the kind of a stub, such as "VSD_DispatchStub". A stub has no Function.
	Stub string
}

// Read reads a perf map. It passes over lines that are not rows, such as a last one that the crash cut short.
func Read(r io.Reader) (*Map, error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineLength)
	m := new(Map)
	for number, size := 1, 0; lines.Scan(); number++ {
		m.addLine(lines.Text())
		switch size += len(lines.Bytes()) + 1; {
		case m.rows == nil && number > maxLeadingLines:
			return nil, errNotPerfMap
		case size > maxFileSize:
			return nil, fmt.Errorf("the perf map is longer than the limit of %d bytes", maxFileSize)
		case len(m.rows) > maxRows:
			return nil, fmt.Errorf("the perf map has more than the limit of %d rows", maxRows)
		}
	}
	switch err := lines.Err(); {
	case err != nil && !errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("reading the perf map: %w", err)
	case m.rows == nil:
		return nil, errNotPerfMap
	case err != nil:
		return nil, fmt.Errorf("a line of the perf map is longer than the limit of %d bytes", maxLineLength)
	}
	return m, nil
}

// rowStart matches an address and a size, as .NET 8 and later write them, and as earlier versions do.
var rowStart = lazyregexp.Compile(`(?:0x[0-9a-f]{1,16}|[0-9A-F]{16}|[0-9A-F]{8}) [0-9a-f]{1,8} `)

// addLine adds a line's rows. The runtime counts the characters of a row and writes that many bytes, so one that is
// not all ASCII loses its end, and the next follows on the same line. From .NET 5 its address is junk too.
func (m *Map) addLine(line string) {
	for line != "" {
		text, rest, whole := line, "", true
		if first := strings.IndexFunc(line, func(r rune) bool { return r >= utf8.RuneSelf }); first >= 0 {
			if next := rowStart().FindStringIndex(line[first:]); next != nil {
				text, rest = line[:first+next[0]], line[first+next[0]:]
			}
			// A method's name is whole if its parameters follow.
			whole = utf8.ValidString(text) && (strings.Contains(text, ")") || rest == "" && !strings.Contains(text, "] "))
		}
		if row, ok := parseRow(text); ok && whole {
			m.rows = append(m.rows, row)
		}
		line = rest
	}
}

func parseRow(line string) (row, bool) {
	address, rest, _ := strings.Cut(line, " ")
	length, name, _ := strings.Cut(rest, " ")
	start, startErr := strconv.ParseUint(strings.TrimPrefix(address, "0x"), 16, 64)
	size, sizeErr := strconv.ParseUint(strings.TrimPrefix(length, "0x"), 16, 32)
	if start>>32 == 0 {
		start &^= 1 // ARM32's rows have the Thumb bit
	}
	name = strings.TrimSpace(name)
	return row{backtrace.Range{Start: backtrace.Address(start), End: backtrace.Address(start + size)}, name},
		startErr == nil && sizeErr == nil && name != ""
}

// At returns the entry that holds an address. Memory is reused, so a later row overrides an earlier one.
func (m *Map) At(a backtrace.Address) (Entry, bool) {
	entry := m.found.Get(a, func() *Entry {
		for _, row := range slices.Backward(m.rows) {
			if row.Contains(a) {
				entry := parseName(row.name)
				entry.Start, entry.End = row.Start, row.End
				return &entry
			}
		}
		return nil
	})
	if entry == nil {
		return Entry{}, false
	}
	return *entry, true
}
