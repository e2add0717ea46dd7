package perfmap

import (
	"strings"

	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// parseName reads the name of a row, which is one of:
//
//	stub<12> AllocateTemporaryEntryPoints<PRECODE_FIXUP>
//	instance void [Crasher] Shop.Ledger`1[System.__Canon]::Add(!0)[QuickJitted]
//
// Any other is kept whole as the function.
func parseName(name string) Entry {
	head, member, isMethod := strings.Cut(name, "::")
	if word, rest, _ := strings.Cut(name, " "); word == "stub" || strings.HasPrefix(word, "stub<") {
		return Entry{Stub: stubKind(rest)}
	}
	if !isMethod {
		return Entry{Function: name}
	}

	var entry Entry
	head = withoutInstantiation(head)
	// Only the method's own assembly has a space after it; those in the return type do not.
	if end := strings.LastIndex(head, "] "); end >= 0 {
		if start := strings.LastIndex(head[:end], "["); start >= 0 && (start == 0 || head[start-1] == ' ') {
			entry.Assembly = head[start+1 : end]
		}
	}
	owner := head[strings.LastIndexByte(head, ' ')+1:]

	if end := strings.LastIndexByte(member, ')'); end >= 0 {
		if start := opening(member[:end+1], '(', ')'); start >= 0 {
			member, entry.Parameters = member[:start], plainParameters(member[start:end+1])
		}
	}
	entry.Function = withoutInstantiation(member)
	if owner != "dynamicClass" {
		entry.Function = owner + "." + entry.Function
	}
	return entry
}

// stubKind takes the kind from "Maker<Kind>".
func stubKind(text string) string {
	_, rest, _ := strings.Cut(text, "<")
	if kind, _, closed := strings.Cut(rest, ">"); closed && kind != "" {
		return kind
	}
	return "Unknown"
}

func withoutInstantiation(name string) string {
	if start := opening(name, '[', ']'); start > 0 {
		return name[:start]
	}
	return name
}

// opening returns the index of the bracket that matches the one at the end of text, or -1.
func opening(text string, left, right byte) int {
	depth := 0
	for i := len(text) - 1; i >= 0 && text[len(text)-1] == right; i-- {
		switch text[i] {
		case right:
			depth++
		case left:
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

var typeClutter = lazyregexp.Compile(`\b(?:class|valuetype) (?:\[[^\]]*\])?| /\* MT: \w+ \*/`)

func plainParameters(parameters string) string {
	if strings.Contains(parameters, " ") {
		parameters = typeClutter().ReplaceAllString(parameters, "")
	}
	return strings.ReplaceAll(parameters, ",", ", ")
}
