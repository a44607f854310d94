package api

import (
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
)

// cells is a row with its fields.
type cells struct {
	row    []byte
	fields []row.Field
}

func (v cells) at(i int) []byte    { return row.At(v.row, v.fields, i) }
func (v cells) text(i int) string  { return string(row.BytesOf(v.at(i))) }
func (v cells) number(i int) int64 { return row.LongOf(v.at(i)) }

// eachRow visits the live rows of some files.
func (c *Call) eachRow(fields []row.Field, visit func(cells), files ...scan.File) error {
	rows := scan.Read(c, c.Lake.Objects, files, fields)
	defer rows.Close()
	for rows.Next() {
		visit(cells{rows.Row(), fields})
	}
	return rows.Err()
}
