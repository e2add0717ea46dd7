package clean

import (
	"strings"

	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

const escape = 0x1b

// class is a set of kinds of byte. A line's classes tell which kinds of damage it cannot have.
type class uint8

const (
	control class = 1 << iota
	nonASCII
	ampersand
	backslash
	numberSign
	angle
	parenthesis
)

var byteClasses = func() (classes [256]class) {
	for b := range classes {
		switch {
		case b < ' ' && b != '\t':
			classes[b] = control
		case b >= 0x80:
			classes[b] = nonASCII
		}
	}
	classes['&'], classes['\\'], classes['#'], classes['<'], classes['('] = ampersand, backslash, numberSign, angle, parenthesis
	return classes
}()

func classesOf(text string) (classes class) {
	for i := range len(text) {
		classes |= byteClasses[text[i]]
	}
	return classes
}

var pattern = lazyregexp.Compile

func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
func isLetter(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' }
func isHex(b byte) bool    { return isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'f' }
func isSpace(b byte) bool  { return b == ' ' || b == '\t' }
func isWord(b byte) bool   { return isLetter(b) || isDigit(b) || b == '_' }
func isName(b byte) bool   { return isWord(b) || b == '-' || b == '.' }

// span returns how many leading bytes of text are of a kind.
func span(text string, is func(byte) bool) int {
	n := 0
	for n < len(text) && is(text[n]) {
		n++
	}
	return n
}

func unindent(text string) string { return text[span(text, isSpace):] }

// byteAt returns 0 past either end of text.
func byteAt(text string, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

// hasShape reports whether text starts like shape, where any digit stands for any other.
func hasShape(text, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if text[i] != shape[i] && (!isDigit(text[i]) || !isDigit(shape[i])) {
			return false
		}
	}
	return true
}

func unbalanced(text string) bool { return strings.Count(text, "(") > strings.Count(text, ")") }
