package control

import (
	"context"
	"errors"
)

// Sighting is what a schema's ID meant to one incarnation of a tap.
type Sighting struct {
	Incarnation int64
	SchemaID    string
	// Generation is that of the rebuild which looked the ID up. It is 0 if check did, and the sighting then holds
	// in Partition From an offset on.
	Generation int64
	Partition  int
	From       int64
	// Hash names the schema. It is empty if a rebuild found none.
	Hash string
	// Registry is the address that gave the schema.
	Registry string
}

// SchemaStore keeps the schemas that Avro and Protobuf messages were written with.
type SchemaStore struct{ conn }

// Get reads a schema's definition.
func (s SchemaStore) Get(ctx context.Context, hash string) (string, error) {
	return one(ctx, s.conn, "writer's schema "+hash, itself[string], `SELECT body FROM writer_schemas WHERE hash = $1`, hash)
}

// Put stores a schema's definition under its hash. It locks one that is there, which a drop would otherwise take for unused.
func (s SchemaStore) Put(ctx context.Context, hash, body string) error {
	return s.exec(ctx, `INSERT INTO writer_schemas VALUES ($1, $2) ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash`, hash, body)
}

// Sightings lists those of a tap: check's by offset, and then the rebuilds' by generation.
func (s SchemaStore) Sightings(ctx context.Context, tapID string) ([]Sighting, error) {
	return list(ctx, s.conn, func(r *Sighting) []any {
		return []any{&r.Incarnation, &r.SchemaID, &r.Generation, &r.Partition, &r.From, &r.Hash, &r.Registry}
	}, `SELECT incarnation, schema_id, generation, source_partition, from_offset, hash, registry FROM schema_sightings
		WHERE tap_id = $1 ORDER BY generation, from_offset, source_partition`, tapID)
}

// Sight stores a sighting. It returns ErrConflict if another worker has stored one for the same place.
func (s SchemaStore) Sight(ctx context.Context, tapID string, r Sighting) error {
	return s.execOr(ctx, ErrConflict, `INSERT INTO schema_sightings VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		tapID, r.Incarnation, r.SchemaID, r.Generation, r.Partition, r.From, r.Hash, r.Registry)
}

// Settled is the offset before which a partition's sightings are final.
func (s SchemaStore) Settled(ctx context.Context, t Tap, partition int) (int64, error) {
	before, err := one(ctx, s.conn, "offset", itself[int64], `SELECT before_offset FROM schemas_settled
		WHERE tap_id = $1 AND incarnation = $2 AND source_partition = $3`, t.ID, t.Incarnation, partition)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	return before, err
}

// Settle moves that offset. It returns ErrConflict if another worker has moved it.
func (s SchemaStore) Settle(ctx context.Context, t Tap, partition int, from, to int64) error {
	return s.execOr(ctx, ErrConflict, `INSERT INTO schemas_settled VALUES ($1, $2, $3, $4) ON CONFLICT (tap_id, incarnation, source_partition)
		DO UPDATE SET before_offset = excluded.before_offset WHERE schemas_settled.before_offset = $5`, t.ID, t.Incarnation, partition, to, from)
}
