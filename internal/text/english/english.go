// Package english puts numbers and lists into words.
package english

import (
	"fmt"
	"strings"
)

// Count returns "1 frame", "17,000 frames" or "2 crashes".
func Count[N int | int64](n N, noun string) string {
	if n != 1 && strings.HasSuffix(noun, "sh") {
		noun += "e"
	}
	return Number(n) + " " + Agreeing(n, noun, noun+"s")
}

// Agreeing returns the form of a word that goes with a number.
func Agreeing[N int | int64](n N, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}

// Number returns "17,000".
func Number[N int | int64](n N) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), n%1000)
}

// List returns "a, b and c".
func List(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}
