package render

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

func variableLines(values bool, variables ...backtrace.Variable) (lines []string) {
	for _, line := range newPage(&report.Report{Values: values}, generous, false).variables(&report.Frame{Variables: variables}) {
		lines = append(lines, line.Text)
	}
	return lines
}

func anOrder(name string, fields ...backtrace.Variable) backtrace.Variable {
	return backtrace.Variable{Name: name, Type: "Shop.Order", Value: new("0x1000"), Object: true, Fields: fields}
}

func TestOperandsShareALineWithTheNullsFirst(t *testing.T) {
	assert.Equal(t, []string{"order.Note = null, count = 3"}, variableLines(false,
		backtrace.Variable{Name: "count", Value: new("3")}, anOrder("order", backtrace.Variable{Name: "Note", Value: new("null")})))
}

func TestVariablesHaveALineEach(t *testing.T) {
	text := func(value string) backtrace.Variable {
		return backtrace.Variable{Name: "Note", Value: &value, Text: true}
	}
	assert.Equal(t, []string{
		`first = Order {Note = "null\n\x1b[2J"}`,
		"numbers = int[] of length 9 {5, …}",
		"long = Order {Next = Order}",
		"unknown: lost",
	}, variableLines(true,
		anOrder("first", text("null\n\x1b[2J")),
		backtrace.Variable{Name: "lost", Type: "int"},
		backtrace.Variable{Name: "numbers", Type: "int[]", Length: new(int64(9)), Partial: true, Fields: []backtrace.Variable{{Name: "[0]", Value: new("5")}}},
		anOrder("long", anOrder("Next", text(strings.Repeat("x", 250)))),
	))
}
