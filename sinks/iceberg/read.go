package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/parquet"
)

// EachRow calls each with the given fields of every row of a Parquet file, deleted or not.
func (l *Lake) EachRow(ctx context.Context, location string, size int64, fields []row.Field, each func(position int64, row []byte) error) error {
	reader, stored, err := l.openFile(ctx, location, size)
	if err != nil {
		return err
	}
	defer stored.Close()
	cursor := reader.Rows(ctx, fields)
	defer cursor.Close()
	for cursor.Next() {
		if err := each(cursor.Position(), cursor.Row()); err != nil {
			return err
		}
	}
	return cursor.Err()
}

func (l *Lake) openFile(ctx context.Context, location string, size int64) (*parquet.Reader, io.Closer, error) {
	stored, err := l.Objects.Open(ctx, location, size)
	if err != nil {
		return nil, nil, err
	}
	reader, err := parquet.Open(stored)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", location, err), stored.Close())
	}
	return reader, stored, nil
}
