// Package lazyregexp compiles a regular expression when it is first used, which keeps start-up short.
package lazyregexp

import (
	"regexp"
	"strings"
	"sync"
)

// Matcher returns the leftmost match in a text and its groups, or nil.
type Matcher = func(text string) []string

// Compile returns a function that gives the compiled expression.
func Compile(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// New returns the Matcher of an expression.
func New(expression string) Matcher {
	compiled := Compile(expression)
	return func(text string) []string { return compiled().FindStringSubmatch(text) }
}

// Guarded is New for an expression that can only match a text with word in it.
func Guarded(word, expression string) Matcher {
	match := New(expression)
	return func(text string) []string {
		if !strings.Contains(text, word) {
			return nil
		}
		return match(text)
	}
}
