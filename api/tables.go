package api

import (
	"encoding/binary"
	"math"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
)

// table is a table as it is now.
func (c *Call) table(name control.TableName) (*scan.Table, error) {
	pointer, err := c.DB.Pointer(c, name)
	if err != nil {
		return nil, err
	}
	return scan.Load(c, c.Lake.Objects, pointer.Metadata)
}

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

// span is the least and the greatest value that a file may have in a column.
type span struct{ least, greatest int64 }

func (s span) has(value int64) bool { return s.least <= value && value <= s.greatest }

// spannedFile is a data file, with a span for each of some columns.
type spannedFile struct {
	scan.File
	spans []span
}

// spannedFiles lists a table's data files with what its manifests say of some columns, which must be
// longs that are never negative.
func (c *Call) spannedFiles(table *scan.Table, fields []row.Field) ([]spannedFile, error) {
	files, err := table.Plan(c)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	store := objects.IcebergIO(c, c.Lake.Objects)
	manifests, err := table.Metadata.CurrentSnapshot().Manifests(store)
	if err != nil {
		return nil, err
	}
	spans := make(map[string][]span, len(files))
	for _, manifest := range manifests {
		for entry, err := range manifest.Entries(store, true) {
			if err != nil {
				return nil, err
			}
			file := entry.DataFile()
			spans[file.FilePath()] = spansOf(fields, file.LowerBoundValues(), file.UpperBoundValues())
		}
	}
	spanned := make([]spannedFile, len(files))
	for i, file := range files {
		spanned[i] = spannedFile{file, spans[file.Location]}
	}
	return spanned, nil
}

// spansOf gives a column with no bounds the widest span.
func spansOf(fields []row.Field, lower, upper map[int][]byte) []span {
	spans := make([]span, len(fields))
	for i, f := range fields {
		if spans[i] = (span{0, math.MaxInt64}); len(lower[f.ID]) == 8 && len(upper[f.ID]) == 8 {
			spans[i] = span{int64(binary.LittleEndian.Uint64(lower[f.ID])), int64(binary.LittleEndian.Uint64(upper[f.ID]))}
		}
	}
	return spans
}
