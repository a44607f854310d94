// Package result carries the rows that a query gives, and prints them. Every value travels as JSON
// text, so numbers stay exact and both engines print alike.
package result

import (
	"encoding/json"
	"fmt"
	"io"
)

// Writer takes an answer: Begin once, Row for each row, then End.
type Writer interface {
	Begin(columns []string) error
	// Row has a JSON value for each column. They are valid only during the call.
	Row(values []json.RawMessage) error
	End() error
}

// NewPrinter makes the Writer that prints to w in a format: table, json or csv.
func NewPrinter(format string, w io.Writer) (Writer, error) {
	switch format {
	case "table":
		return newTable(w), nil
	case "json":
		return newLines(w), nil
	case "csv":
		return newCSV(w), nil
	}
	return nil, fmt.Errorf("unknown format %q; use table, json or csv", format)
}

const null = "null"

// plain is a value as a cell shows it: text without its quotes, anything else as JSON.
func plain(value json.RawMessage) (cell string, isText bool) {
	if value[0] == '"' && json.Unmarshal(value, &cell) == nil {
		return cell, true
	}
	return string(value), false
}

// Buffer is a Writer that keeps a small answer in memory.
type Buffer struct {
	Columns []string
	Rows    [][]string // JSON values
}

// Begin keeps the columns.
func (b *Buffer) Begin(columns []string) error {
	b.Columns = columns
	return nil
}

// Row keeps a copy of the values.
func (b *Buffer) Row(values []json.RawMessage) error {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = string(value)
	}
	b.Rows = append(b.Rows, cells)
	return nil
}

// End does nothing.
func (b *Buffer) End() error { return nil }
