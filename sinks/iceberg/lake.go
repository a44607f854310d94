// Package iceberg creates taplake's Iceberg tables and commits rows to them.
package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
)

// Lake is the catalog and the warehouse.
type Lake struct {
	DB      *control.DB
	Objects objects.Store
	// Patience is how long a commit keeps trying a store or a database that fails. Zero means 15 seconds.
	Patience time.Duration
}

// Load reads a table's current metadata, and says where it is.
func (l *Lake) Load(ctx context.Context, name control.TableName) (table.Metadata, string, error) {
	pointer, err := l.DB.Pointer(ctx, name)
	if err != nil {
		return nil, "", err
	}
	metadata, err := l.readMetadata(ctx, pointer.Metadata)
	return metadata, pointer.Metadata, err
}

// Current is a table as it is now, for reading its rows.
func (l *Lake) Current(ctx context.Context, name control.TableName) (*scan.Table, error) {
	pointer, err := l.DB.Pointer(ctx, name)
	if err != nil {
		return nil, err
	}
	return scan.Load(ctx, l.Objects, pointer.Metadata)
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

func (l *Lake) writeMetadata(ctx context.Context, location string, metadata table.Metadata) error {
	data, err := json.Marshal(metadata)
	if err != nil {
		return err
	}
	return l.put(ctx, location, data)
}

// put stores a file. A location is only ever given one content, so trying again is safe.
func (l *Lake) put(ctx context.Context, location string, parts ...[]byte) error {
	return l.persist(ctx, func() error { return l.Objects.Put(ctx, location, parts...) })
}
