package replay

import (
	"cmp"
	"context"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/tables"
)

func rawField(name string) row.Field { return tables.RawFields[row.Index(tables.RawFields, name)] }

// kin finds the rows before a cursor that may be of a touched key, or concern all keys. With loads, it passes over the
// files that have none of those.
//
// Raw has the key that a message had in its day. So it is also given those that had none, or one of another kind.
func (s *Sifter) kin(ctx context.Context, limit batch.Cursor, loads *scan.Span) (iceberg.Rows, error) {
	table, err := scan.Load(ctx, s.Lake.Objects, s.view.metadata[s.view.Tap.Raw()])
	if err != nil {
		return nil, err
	}
	files, err := table.Plan(ctx, rawField("load"))
	if err != nil {
		return nil, err
	}
	j, wanted, sameKey := s.replay.judge, iceberg.Rows{}, map[int64]bool{}
	for generation := s.view.Tap.Generation; generation > s.replay.lineage.last; generation-- {
		sameKey[generation] = identityOf(j.identityPlan(generation)).sameKey(identityOf(j.target))
	}
	fields := []row.Field{rawField("merge_key"), rawField("generation")}
	for _, f := range files {
		origin, first, _ := originOf(f)
		if int64(first) >= limit[origin] || loads != nil && (f.Spans[0].Greatest < loads.Least || f.Spans[0].Least > loads.Greatest) {
			continue
		}
		serialAt, err := serialsOf(ctx, s.Lake.Objects, f)
		if err != nil {
			return nil, err
		}
		ofWriter := control.GenerationOf(origin)
		err = scan.EachRow(ctx, s.Lake.Objects, f, fields, func(position int64, data []byte) error {
			key, generation := row.Cut(data, &fields[0])
			serial, known := serialAt(position), !row.IsNull(key) && sameKey[cmp.Or(row.LongOf(generation), ofWriter)]
			if int64(serial) < limit[origin] && (!known || s.touches(row.BytesOf(key))) {
				wanted.Add(origin, serial)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	wanted.RemoveAll(s.Notes.Keyless)
	return wanted, nil
}
