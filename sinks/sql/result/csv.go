package result

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
)

// csv prints RFC 4180. Unlike encoding/csv it keeps null, an empty cell, apart from empty text, "".
type csv struct{ out *bufio.Writer }

func newCSV(w io.Writer) *csv { return &csv{bufio.NewWriter(w)} }

func (c *csv) Begin(columns []string) error {
	cells := make([]string, len(columns))
	for i, name := range columns {
		cells[i] = quoted(inert(name))
	}
	return c.line(cells)
}

func (c *csv) Row(values []json.RawMessage) error {
	cells := make([]string, len(values))
	for i, value := range values {
		if cell, isText := plain(value); isText {
			cells[i] = quoted(inert(cell))
		} else if cell != null {
			cells[i] = quoted(cell)
		}
	}
	return c.line(cells)
}

func (c *csv) End() error { return c.out.Flush() }

func (c *csv) line(cells []string) error {
	_, err := c.out.WriteString(strings.Join(cells, ",") + "\n")
	return err
}

// inert puts an apostrophe before text that a spreadsheet would run as a formula.
func inert(text string) string {
	if start := strings.TrimLeft(text, " "); start != "" && strings.ContainsRune("=+-@\t\r\n", rune(start[0])) {
		return "'" + text
	}
	return text
}

func quoted(cell string) string {
	if cell == "" || strings.ContainsAny(cell, ",;\t\"\r\n") || strings.TrimSpace(cell) != cell {
		return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return cell
}
