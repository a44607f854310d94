package planner

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/taplake/taplake/pipeline/row"
)

var trailingSpace = regexp.MustCompile(`(?m) +$`)

// WriteText prints the tables for a person, without the warnings or the columns that every table has.
func (r Report) WriteText(w io.Writer) error {
	var text bytes.Buffer
	for _, tap := range r.Taps {
		for i, table := range tap.Tables {
			if text.Len() > 0 {
				text.WriteByte('\n')
			}
			about := "child table"
			if i == 0 {
				about = fmt.Sprintf("%s, deletions: %s", tap.DataKind, tap.Deletion)
			}
			table.writeText(&text, about)
		}
	}
	_, err := w.Write(trailingSpace.ReplaceAll(text.Bytes(), nil))
	return err
}

// writeText takes a buffer, to which writing cannot fail.
func (t TableReport) writeText(text *bytes.Buffer, about string) {
	if t.PartitionedBy != nil {
		about += ", partitioned by " + *t.PartitionedBy
	}
	fmt.Fprintf(text, "%s (%s)  %s\n", t.Name, about, t.Class)
	for _, reason := range t.Reasons {
		fmt.Fprintf(text, "  * %s\n", printable(reason))
	}
	grid := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	for _, c := range t.Columns {
		if !slices.Contains(systemNames, c.Name) {
			c.writeText(grid, "  ", t.parts(c.Name))
		}
	}
	_ = grid.Flush()
}

// parts says what a column does in its table.
func (t TableReport) parts(name string) (parts []string) {
	if slices.Contains(t.MergeKey, name) {
		parts = append(parts, "key")
	}
	for i, column := range []*string{t.Ordering, t.PartitionDate, t.EventTime} {
		if column != nil && *column == name {
			parts = append(parts, [...]string{"ordering", "partition date", "event time"}[i])
		}
	}
	for _, key := range t.ForeignKeys {
		if key.Column == name {
			parts = append(parts, "-> "+key.Table+"."+key.References)
		}
	}
	return parts
}

func (c ColumnReport) writeText(grid io.Writer, indent string, parts []string) {
	innermost, lists := c, 0
	for ; innermost.Type == row.List; lists++ {
		innermost = *innermost.Element
	}
	kind := strings.Repeat("list<", lists) + innermost.Type.String() + strings.Repeat(">", lists)
	fmt.Fprintf(grid, "%s%s\t%s\t%s\t%s\n", indent, printable(c.Name), kind, printable(c.Source), strings.Join(parts, ", "))
	for _, f := range innermost.Fields {
		f.writeText(grid, indent+"  ", nil)
	}
}

// printable keeps a name from breaking the grid, or speaking to the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
