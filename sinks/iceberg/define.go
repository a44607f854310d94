package iceberg

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
)

// Table properties.
const (
	formatVersion    = 2
	commentProperty  = "comment"
	snapshotProperty = "taplake.snapshot" // the last snapshot that taplake wrote
	// gcProperty, set to false, makes other engines refuse to expire snapshots or delete files.
	gcProperty = "gc.enabled"
	// layoutProperty versions what taplake adds to Iceberg: the names of files and the serials in them.
	layoutProperty = "taplake.layout"
	layout         = "1"
	bucketLayout   = "2" // has the bucket in each serial
)

// Definition is what a table should look like.
type Definition struct {
	Name    control.TableName
	Fields  []row.Field
	Comment string
	// EventTime, if set, names the timestamp column that each file is sorted by. The table is then
	// partitioned by its UTC day, in the column tableplan.EventDateColumn.
	EventTime string
	// Buckets, if set, partitions the table by a hash of one column. Like EventTime, it never changes.
	Buckets *tableplan.Buckets
	// Keep, if set, is how long snapshots are kept. Otherwise the table has only its latest few.
	Keep *time.Duration
	// Forget has Prepare drop all but the current snapshot, so that the table cannot be read as it was before.
	Forget bool
}

// describes reports whether a table needs no new metadata.
func (def Definition) describes(metadata table.Metadata) bool {
	properties := metadata.Properties()
	return metadata.CurrentSchema().Equals(schemaOf(def.Fields)) && properties[commentProperty] == def.Comment &&
		(def.Keep == nil || properties[keepProperty] == keepText(*def.Keep)) && !def.Forget
}

// Pending is a table's new metadata, written but not yet in the catalog.
type Pending struct {
	name     control.TableName
	from, to string
}

// Prepare writes the metadata that creates a table, or that gives it the definition's columns and settings.
func (l *Lake) Prepare(ctx context.Context, def Definition) (*Pending, error) {
	base, from, err := l.Load(ctx, def.Name)
	var builder *table.MetadataBuilder
	switch {
	case errors.Is(err, control.ErrNotFound) && from == "":
		builder, err = l.create(def)
	case err != nil:
		return nil, err
	case def.describes(base):
		return &Pending{def.Name, from, from}, nil
	default:
		builder, err = evolve(base, from, def)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", def.Name, err)
	}
	return l.writePending(ctx, def.Name, from, builder)
}

// Accept prepares metadata under which a table's current snapshot counts as taplake's own, whoever
// wrote it. That is safe only for writers that have no files in the table yet.
func (l *Lake) Accept(ctx context.Context, name control.TableName) (*Pending, error) {
	base, from, err := l.Load(ctx, name)
	if err != nil || currentSnapshot(base) == base.Properties()[snapshotProperty] {
		return &Pending{name, from, from}, err
	}
	builder, err := table.MetadataBuilderFromBase(base, from)
	if err == nil {
		err = builder.SetProperties(ice.Properties{snapshotProperty: currentSnapshot(base)})
	}
	if err != nil {
		return nil, err
	}
	return l.writePending(ctx, name, from, builder)
}

func (l *Lake) writePending(ctx context.Context, name control.TableName, from string, builder *table.MetadataBuilder) (*Pending, error) {
	metadata, err := builder.Build()
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	if from == "" {
		if err := l.retry(ctx, func() error { return l.DB.Sweeps.NoteUnborn(ctx, metadata.Location()) }); err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
	}
	to := nextMetadata(metadata.Location(), from)
	return &Pending{name, from, to}, l.writeMetadata(ctx, to, metadata)
}

// Apply puts the new metadata in the catalog. After control.ErrConflict, prepare it again.
func (p *Pending) Apply(ctx context.Context, tx control.Store) error {
	if p.from == p.to {
		return nil
	}
	return tx.Catalog.Move(ctx, p.name, p.from, p.to)
}

// Ensure prepares and applies definitions in one transaction of their own.
func (l *Lake) Ensure(ctx context.Context, defs ...Definition) error {
	return l.retry(ctx, func() error {
		all := make([]*Pending, len(defs))
		for i, def := range defs {
			var err error
			if all[i], err = l.Prepare(ctx, def); err != nil {
				return permanent{err}
			}
		}
		return l.DB.Update(ctx, func(tx control.Store) error {
			for _, pending := range all {
				if err := pending.Apply(ctx, tx); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// create starts from an empty builder, because iceberg-go's own constructors renumber the fields.
func (l *Lake) create(def Definition) (*table.MetadataBuilder, error) {
	builder, err := table.NewMetadataBuilder(formatVersion)
	if err != nil {
		return nil, err
	}
	spec, version := ice.NewPartitionSpec(), layout
	switch {
	case def.EventTime != "":
		spec = partitionBy(def.Fields, tableplan.EventDateColumn, tableplan.EventDateColumn, ice.IdentityTransform{})
	case def.Buckets != nil:
		spec, version = partitionBy(def.Fields, def.Buckets.Column, tableplan.BucketField, ice.BucketTransform{NumBuckets: def.Buckets.Count}), bucketLayout
	}
	const latest = -1
	return builder, errors.Join(
		builder.SetUUID(uuid.New()), builder.SetLoc(l.newLocation(def.Name)), describe(builder, def),
		builder.AddPartitionSpec(&spec, true), builder.SetDefaultSpecID(latest),
		builder.AddSortOrder(new(table.UnsortedSortOrder)), builder.SetDefaultSortOrderID(latest),
		builder.SetProperties(ice.Properties{
			layoutProperty: version, gcProperty: "false", table.ParquetCompressionKey: "zstd", table.MetadataPreviousVersionsMaxKey: "1",
			scan.SinceProperty: strconv.FormatInt(time.Now().UnixMilli(), 10),
		}),
	)
}

func partitionBy(fields []row.Field, column, name string, transform ice.Transform) ice.PartitionSpec {
	return ice.NewPartitionSpec(ice.PartitionField{
		SourceIDs: []int{fields[row.Index(fields, column)].ID}, FieldID: ice.PartitionDataIDStart, Name: name, Transform: transform,
	})
}

// evolve takes two steps, since which snapshots stay, and in which schema, depends on the first.
func evolve(base table.Metadata, location string, def Definition) (*table.MetadataBuilder, error) {
	builder, err := table.MetadataBuilderFromBase(base, location)
	if err != nil {
		return nil, err
	}
	if err := describe(builder, def); err != nil {
		return nil, err
	}
	now := time.Now()
	if def.Forget {
		if err := builder.SetProperties(ice.Properties{scan.SinceProperty: strconv.FormatInt(now.UnixMilli(), 10)}); err != nil {
			return nil, err
		}
	}
	described, err := builder.Build()
	if err != nil {
		return nil, err
	}
	if def.Forget {
		return forgotten(described, now).builder("")
	}
	return thinned(described, nil, now).builder("")
}

func describe(builder *table.MetadataBuilder, def Definition) error {
	const latest = -1
	if err := errors.Join(builder.AddSchema(schemaOf(def.Fields)), builder.SetCurrentSchemaID(latest)); err != nil {
		return err
	}
	if def.Keep != nil {
		if err := builder.SetProperties(ice.Properties{keepProperty: keepText(*def.Keep)}); err != nil {
			return err
		}
	}
	if def.Comment == "" {
		return builder.RemoveProperties([]string{commentProperty})
	}
	return builder.SetProperties(ice.Properties{commentProperty: def.Comment})
}

func schemaOf(fields []row.Field) *ice.Schema { return ice.NewSchema(0, nestedFields(fields)...) }

func nestedFields(fields []row.Field) []ice.NestedField {
	nested := make([]ice.NestedField, len(fields))
	for i, f := range fields {
		nested[i] = ice.NestedField{ID: f.ID, Name: f.Name, Type: typeOf(f), Doc: f.Doc, Required: f.Required}
	}
	return nested
}

var primitives = map[row.Kind]ice.Type{
	row.String: ice.PrimitiveTypes.String, row.JSON: ice.PrimitiveTypes.String, row.Binary: ice.PrimitiveTypes.Binary,
	row.Long: ice.PrimitiveTypes.Int64, row.Double: ice.PrimitiveTypes.Float64, row.Boolean: ice.PrimitiveTypes.Bool,
	row.Date: ice.PrimitiveTypes.Date, row.Timestamp: ice.PrimitiveTypes.TimestampTz,
	row.Decimal: ice.DecimalTypeOf(row.DecimalPrecision, row.DecimalScale),
}

func typeOf(f row.Field) ice.Type {
	switch f.Kind {
	case row.Struct:
		return &ice.StructType{FieldList: nestedFields(f.Fields)}
	case row.List:
		return &ice.ListType{ElementID: f.Elem.ID, Element: typeOf(*f.Elem)}
	default:
		return primitives[f.Kind]
	}
}
