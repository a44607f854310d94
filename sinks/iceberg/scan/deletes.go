package scan

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/objects"
)

// DeleteFields are the columns of a position delete file, with the IDs that Iceberg reserves.
var DeleteFields = []row.Field{
	{ID: 2147483546, Name: "file_path", Kind: row.String, Required: true},
	{ID: 2147483545, Name: "pos", Kind: row.Long, Required: true},
}

// ReadDeletes is the positions that a delete file names, by the location of their data file.
func ReadDeletes(ctx context.Context, store objects.Store, deletes File) (map[string]*roaring.Bitmap, error) {
	byFile := map[string]*roaring.Bitmap{}
	err := eachDelete(ctx, store, deletes, func(location []byte, position int64) {
		positions := byFile[string(location)]
		if positions == nil {
			positions = roaring.New()
			byFile[string(location)] = positions
		}
		positions.Add(uint32(position))
	})
	return byFile, err
}

func eachDelete(ctx context.Context, store objects.Store, deletes File, visit func(location []byte, position int64)) error {
	source, rows, err := open(ctx, store, deletes, DeleteFields)
	if err != nil {
		return err
	}
	defer source.Close()
	for rows.Next() {
		location, position := row.Cut(rows.Row(), &DeleteFields[0])
		visit(row.BytesOf(location), row.LongOf(position))
	}
	return inFile(deletes, rows.Err())
}
