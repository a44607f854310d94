package control

import "context"

// Ruling is how a held load is released. A load gets one, for all its shards and generations.
type Ruling string

// The rulings. Shards act on an operator's when they next look. RuledSuperseded only keeps those out: each
// shard releases the load by itself, when it comes to the end that took the load's place.
const (
	RuledConfirmed  Ruling = "confirmed"
	RuledDismissed  Ruling = "dismissed"
	RuledSuperseded Ruling = "superseded"
)

// Rule gives a load a ruling unless it has one, and returns the one that stands.
func (s LoadStore) Rule(ctx context.Context, tapID string, id int64, ruling Ruling) (Ruling, error) {
	return one(ctx, s.conn, "ruling", itself[Ruling], `INSERT INTO load_rulings VALUES ($1, $2, $3)
		ON CONFLICT (tap_id, load_id) DO UPDATE SET ruling = load_rulings.ruling RETURNING ruling`, tapID, id, ruling)
}

// Ruled lists the loads that have a ruling and that the shard still holds.
func (s LoadStore) Ruled(ctx context.Context, tapID string, generation int64, shard int) (map[int64]Ruling, error) {
	type ruled struct {
		id     int64
		ruling Ruling
	}
	rows, err := list(ctx, s.conn, func(r *ruled) []any { return []any{&r.id, &r.ruling} },
		`SELECT load_id, ruling FROM load_rulings JOIN shard_loads USING (tap_id, load_id)
		WHERE tap_id = $1 AND generation = $2 AND shard = $3 AND state = 'held'`, tapID, generation, shard)
	rulings := map[int64]Ruling{}
	for _, r := range rows {
		rulings[r.id] = r.ruling
	}
	return rulings, err
}

// Agree offers a shard's reason to hold a load at one of its end messages, which may be none, and returns
// that of the first shard to offer one. Shards that have heard of a confirmation or a new plan at
// different times could otherwise judge one load differently.
func (s LoadStore) Agree(ctx context.Context, tapID string, id int64, endMessage, heldBecause string) (string, error) {
	return one(ctx, s.conn, "finding", itself[string], `INSERT INTO load_findings VALUES ($1, $2, $3, $4)
		ON CONFLICT (tap_id, load_id, end_message) DO UPDATE SET held_because = load_findings.held_because
		RETURNING held_because`, tapID, id, endMessage, heldBecause)
}

// Rulings has the ruling of each of a tap's loads that has one.
func (s LoadStore) Rulings(ctx context.Context, tapID string) (map[int64]Ruling, error) {
	rows, err := list(ctx, s.conn, func(e *Ending) []any { return []any{&e.ID, &e.Ruling} }, `SELECT load_id, ruling FROM load_rulings WHERE tap_id = $1`, tapID)
	rulings := map[int64]Ruling{}
	for _, r := range rows {
		rulings[r.ID] = r.Ruling
	}
	return rulings, err
}

// Unrule lets a load get a ruling anew.
func (s LoadStore) Unrule(ctx context.Context, tapID string, id int64) error {
	return s.exec(ctx, `DELETE FROM load_rulings WHERE tap_id = $1 AND load_id = $2`, tapID, id)
}
