package iceberg

import (
	"context"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
)

// Revise is Scan for an owner that writes some of its rows again. It shows picks the given fields of every row, and
// then gives each the whole of those that were picked, so a file with none is not read whole. each may add rows.
func (t *Table) Revise(ctx context.Context, by []row.Field, picks func(row []byte) (bool, error), each func(Serial, []byte) error) error {
	if err := t.flush(); err != nil {
		return err
	}
	if err := t.session.uploads.wait(); err != nil {
		return err
	}
	picked := positions{}
	err := t.eachAhead(ctx, nil, by, func(f *dataFile, position uint32, _ Serial, data []byte) error {
		if f.dead.Contains(position) {
			return nil
		}
		wanted, err := picks(data)
		if wanted {
			picked.of(f).Add(position)
		}
		return err
	})
	if err != nil {
		return err
	}
	return t.eachAhead(ctx, picked, t.fields, func(_ *dataFile, _ uint32, s Serial, data []byte) error { return each(s, data) })
}

// eachAhead visits, in order, some rows of the files that the table has now, or all if only is nil. The files must be stored.
func (t *Table) eachAhead(ctx context.Context, only positions, fields []row.Field, visit func(*dataFile, uint32, Serial, []byte) error) error {
	var files []*dataFile
	var serialsAt []func(int64) Serial
	var selections []scan.Selection
	for _, f := range t.files {
		if only == nil || only[f] != nil {
			files, serialsAt = append(files, f), append(serialsAt, f.serials())
			selections = append(selections, scan.Selection{File: scan.File{Location: f.path, Size: f.size}, Positions: only[f]})
		}
	}
	return scan.EachAhead(ctx, t.session.lake.Objects, selections, fields, func(i int, position int64, data []byte) error {
		return visit(files[i], uint32(position), serialsAt[i](position), data)
	})
}
