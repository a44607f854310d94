package sync

import (
	"context"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/sync/internal/source"
)

// noteUndos tells a job of the tap's undos, since its watermark has passed records that the tables no longer have.
func (r *run) noteUndos(ctx context.Context, job *source.Job) error {
	undos, err := r.env.DB.Undos.OfTap(ctx, r.tap.ID)
	for _, u := range undos {
		if u.InForce && u.Cover.Messages.Len() > 0 {
			job.UndoneAt = max(job.UndoneAt, u.UndoneAt)
		}
	}
	job.Stored = func(visit func(value []byte, undone bool)) error {
		raw, err := r.env.DB.Catalog.Get(ctx, r.tap.Raw())
		if err != nil {
			return err
		}
		var fields []row.Field
		for _, name := range []string{"incarnation", "partition", "offset", "value"} {
			fields = append(fields, tables.RawFields[row.Index(tables.RawFields, name)])
		}
		out := undos.LeftOut()
		return scan.Each(ctx, r.options.Lake.Objects, raw.Metadata, fields, func(data []byte) error {
			long := func(i int) int64 { return row.LongOf(row.At(data, fields, i)) }
			visit(row.BytesOf(row.At(data, fields, 3)), out.Has(record.Source{Incarnation: long(0), Partition: int(long(1)), Offset: long(2)}))
			return nil
		})
	}
	return err
}
