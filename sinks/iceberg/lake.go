// Package iceberg creates taplake's Iceberg tables and commits rows to them.
package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/cenkalti/backoff/v5"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
)

// Lake is the catalog and the warehouse.
type Lake struct {
	DB      *control.DB
	Objects objects.Store
	// Patience is how long a commit keeps trying a store or a database that fails. Zero means 15 seconds.
	Patience time.Duration

	rowCounts sync.Map // a rowCount by control.TableName
}

// Load reads a table's current metadata, and says where it is.
func (l *Lake) Load(ctx context.Context, name control.TableName) (table.Metadata, string, error) {
	pointer, err := l.DB.Catalog.Get(ctx, name)
	if err != nil {
		return nil, "", err
	}
	metadata, err := l.readMetadata(ctx, pointer.Metadata)
	return metadata, pointer.Metadata, err
}

// Current is a table as it is now, for reading its rows.
func (l *Lake) Current(ctx context.Context, name control.TableName) (*scan.Table, error) {
	pointer, err := l.DB.Catalog.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return scan.Load(ctx, l.Objects, pointer.Metadata)
}

// EachRow calls each with the given fields of every row of a Parquet file, deleted or not.
func (l *Lake) EachRow(ctx context.Context, location string, size int64, fields []row.Field, each func(position int64, row []byte) error) error {
	return scan.EachRow(ctx, l.Objects, scan.File{Location: location, Size: size}, fields, each)
}

func (l *Lake) readMetadata(ctx context.Context, location string) (table.Metadata, error) {
	data, err := l.Objects.Get(ctx, location)
	if err != nil {
		return nil, err
	}
	metadata, err := table.ParseMetadataBytes(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return metadata, nil
}

// encodeMetadata spares json.Marshal a pass over what iceberg-go has encoded, which is a quarter of the work.
func encodeMetadata(metadata table.Metadata) ([]byte, error) {
	if own, ok := metadata.(json.Marshaler); ok {
		return own.MarshalJSON()
	}
	return json.Marshal(metadata)
}

func (l *Lake) writeMetadata(ctx context.Context, location string, metadata table.Metadata) error {
	data, err := encodeMetadata(metadata)
	if err != nil {
		return err
	}
	return l.put(ctx, location, data)
}

// put stores a file. A location is only ever given one content, so trying again is safe.
func (l *Lake) put(ctx context.Context, location string, parts ...[]byte) error {
	return l.retry(ctx, func() error { return l.Objects.Put(ctx, location, parts...) })
}

const (
	defaultPatience = 15 * time.Second
	firstPause      = 4 * time.Millisecond
	longestPause    = time.Second
)

// retry calls try until it succeeds, fails for good, or the lake's patience or ctx ends. It returns try's
// last error, which says more than the context's would.
func (l *Lake) retry(ctx context.Context, try func() error) (err error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: longestPause, Multiplier: 2, RandomizationFactor: 0.5}
	_, _ = backoff.Retry(ctx, func() (any, error) {
		if err = try(); final(err) {
			return nil, backoff.Permanent(err)
		}
		return nil, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(cmp.Or(l.Patience, defaultPatience)))
	return err
}

// permanent marks an error that retry must not try again after.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

func final(err error) bool {
	return errors.Is(err, control.ErrFenced) || errors.Is(err, control.ErrNotFound) || errors.Is(err, objects.ErrNotFound) ||
		errors.Is(err, ErrForeignSnapshot) || errors.As(err, new(permanent))
}
