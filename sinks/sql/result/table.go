package result

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

const (
	// measuredRows is how many rows are held back to find the columns' widths.
	measuredRows = 1000
	// widestColumn keeps one long value from padding every row. Such a value is still printed whole.
	widestColumn = 80
)

type cell struct {
	text   string
	number bool
}

// table prints aligned columns for a person to read.
type table struct {
	out    *bufio.Writer
	held   [][]cell // the header first
	widths []int    // nil while rows are held back
	rows   int
}

func newTable(w io.Writer) *table { return &table{out: bufio.NewWriter(w)} }

func (t *table) Begin(columns []string) error {
	header := make([]cell, len(columns))
	for i, name := range columns {
		header[i].text = printable(name)
	}
	t.held = append(t.held, header)
	return nil
}

func (t *table) Row(values []json.RawMessage) error {
	cells := make([]cell, len(values))
	for i, value := range values {
		text, isText := plain(value)
		if !isText && text == null {
			text = "NULL"
		}
		cells[i] = cell{printable(text), value[0] == '-' || unicode.IsDigit(rune(value[0]))}
	}
	t.rows++
	if t.widths != nil {
		return t.print(cells)
	}
	t.held = append(t.held, cells)
	if t.rows == measuredRows {
		return t.release()
	}
	return nil
}

func (t *table) End() error {
	if t.widths == nil {
		if err := t.release(); err != nil {
			return err
		}
	}
	if t.rows == 1 {
		fmt.Fprintln(t.out, "(1 row)")
	} else {
		fmt.Fprintf(t.out, "(%d rows)\n", t.rows)
	}
	return t.out.Flush()
}

// release settles the widths and prints what was held back.
func (t *table) release() error {
	t.widths = make([]int, len(t.held[0]))
	rule := make([]cell, len(t.widths))
	for i := range t.widths {
		for _, cells := range t.held {
			t.widths[i] = max(t.widths[i], min(displayWidth(cells[i].text), widestColumn))
		}
		rule[i].text = strings.Repeat("-", t.widths[i])
	}
	for _, cells := range append([][]cell{t.held[0], rule}, t.held[1:]...) {
		if err := t.print(cells); err != nil {
			return err
		}
	}
	t.held = nil
	return nil
}

func (t *table) print(cells []cell) error {
	padded := make([]string, len(cells))
	for i, c := range cells {
		padding := strings.Repeat(" ", max(0, t.widths[i]-displayWidth(c.text)))
		if c.number {
			padded[i] = padding + c.text
		} else {
			padded[i] = c.text + padding
		}
	}
	_, err := t.out.WriteString(strings.TrimRight(strings.Join(padded, "  "), " ") + "\n")
	return err
}

// printable escapes what a terminal would obey rather than show.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func displayWidth(text string) int {
	columns := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}
