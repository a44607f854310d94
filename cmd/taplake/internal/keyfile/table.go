package keyfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/taplake/taplake/pipeline/limits"
)

// headerWithin is how many rows a table's title and notes may take.
const headerWithin = 20

// line is a row of a table.
type line struct {
	number int
	cells  []string
}

// spacedQuote is a quote with only spaces between it and an end of its line, which a reader of CSV would take for text.
var spacedQuote = regexp.MustCompile(`(?m)^[\p{Zs}\p{Cf}]+"|"[\p{Zs}\p{Cf}]+$`)

func (s Shape) fromTable(text string) ([]Key, error) {
	text = spacedQuote.ReplaceAllString(text, `"`)
	delimiters := "\t;,|"
	if first, rest, _ := strings.Cut(text, "\n"); len(first) == len("sep=;") && strings.HasPrefix(first, "sep=") { // Excel's own hint
		delimiters, text = first[len(first)-1:], "\n"+rest
	}
	for _, delimiter := range delimiters { // a header of several cells shows the delimiter
		rows, _ := readRows(text, delimiter, headerWithin) // another delimiter may make sense of its quotes
		if slices.ContainsFunc(rows, func(row line) bool { return len(row.cells) > 1 && s.columnsIn(row.cells) != nil }) {
			return s.fromRows(text, delimiter)
		}
	}
	for _, delimiter := range delimiters {
		if strings.ContainsRune(text, delimiter) && (delimiter != '|' || len(s.Fields) > 1) { // keys often have a bar, as in auth0|123
			return s.fromRows(text, delimiter)
		}
	}
	return s.fromRows(text, '\t')
}

func (s Shape) fromRows(text string, delimiter rune) (keys []Key, err error) {
	rows, err := readRows(text, delimiter, headerWithin+limits.ErasedKeys+1)
	if err != nil {
		return nil, err
	}
	for i, row := range rows[:min(len(rows), headerWithin)] {
		if columns := s.columnsIn(row.cells); columns != nil && (i == 0 || len(row.cells) > 1 || isTitle(rows[0])) {
			return keysUnder(row, columns, rows[i+1:])
		}
	}
	for _, row := range rows {
		switch {
		case len(row.cells) == 1:
			keys = append(keys, Key{row.cells[0], row.number})
		case len(row.cells) == len(s.Fields):
			keys = append(keys, Key{jsonText(row.cells), row.number})
		default:
			return nil, fmt.Errorf("line %d has %d cells, and no header names %s; add such a header, or put each key on a line of its own, in quotes if it has a %q",
				row.number, len(row.cells), s.wanted(), delimiter)
		}
	}
	return keys, nil
}

// isTitle reports whether the first row of one column is prose. If it is not, a later row that looks like a header is a key.
func isTitle(row line) bool { return strings.Contains(row.cells[0], " ") }

// columnsIn gives the places of the key's columns in a header, or nil if the cells are none.
func (s Shape) columnsIn(cells []string) []int {
	for _, names := range s.namings() {
		var columns []int
		for _, name := range names {
			at := slices.Index(cells, name)
			if at < 0 {
				at = slices.IndexFunc(cells, func(cell string) bool { return sameName(cell, name) })
			}
			columns = append(columns, at)
		}
		if !slices.Contains(columns, -1) {
			return columns
		}
	}
	return nil
}

func keysUnder(header line, columns []int, rows []line) (keys []Key, _ error) {
	for _, row := range rows {
		if slices.Equal(row.cells, header.cells) { // files were joined
			continue
		}
		if len(row.cells) > len(header.cells) {
			return nil, fmt.Errorf("line %d has more cells than the header on line %d, so its key cannot be told; put quotes around a cell that has the delimiter", row.number, header.number)
		}
		parts := make([]string, len(columns))
		for i, column := range columns {
			if column >= len(row.cells) || row.cells[column] == "" {
				return nil, fmt.Errorf("line %d has no %s; fill it in, or remove the line", row.number, header.cells[column])
			}
			parts[i] = row.cells[column]
		}
		if keys = append(keys, Key{parts[0], row.number}); len(parts) > 1 {
			keys[len(keys)-1].Text = jsonText(parts)
		}
	}
	return keys, nil
}

// readRows reads at most so many rows that are neither empty nor comments, each without the empty cells at its end.
func readRows(text string, delimiter rune, most int) (rows []line, _ error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = delimiter, -1, true, delimiter != '\t'
	for len(rows) < most {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return rows, err
		}
		number, _ := reader.FieldPos(0)
		if len(cells) == 1 && strings.Contains(cells[0], "\n") { // it would hide the keys of the lines after it
			return rows, fmt.Errorf("line %d opens a quote that it does not close", number)
		}
		for i := range cells {
			cells[i] = clean(cells[i])
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) > 0 && !strings.HasPrefix(cells[0], "# ") {
			rows = append(rows, line{number, cells})
		}
	}
	return rows, nil
}

// clean takes off what copying puts around a value: spaces, invisible marks, and the quotes of SQL and of Excel's formulas.
func clean(cell string) string {
	cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	for _, quotes := range [][2]string{{`="`, `"`}, {`'`, `'`}, {"“", "”"}} {
		if inner, opened := strings.CutPrefix(cell, quotes[0]); opened && strings.HasSuffix(inner, quotes[1]) {
			return strings.TrimSuffix(inner, quotes[1])
		}
	}
	return cell
}
