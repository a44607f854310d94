package control

import (
	"context"
	"encoding/json"
	"fmt"
)

// Progress is how far one shard of merge has committed.
type Progress struct {
	Incarnation int64 `json:"incarnation"`
	// Offsets has the next offset of each source partition that the shard has heard of.
	Offsets map[int]int64 `json:"offsets"`
	// CheckedOffset is the next offset of the shard's partition of the checked topic.
	CheckedOffset int64 `json:"checkedOffset"`
	CommittedAt   int64 `json:"committedAt"` // Unix milliseconds
	Position      int64 `json:"position"`    // of the next message, in the order of arrival
	Rows          int64 `json:"rows"`        // now in the main table
	// Counts and the fields after it add up all that the shard has ever taken.
	Counts Counts `json:"counts"`
	// InvalidOrder counts updates that lost because their ordering value was invalid.
	InvalidOrder int64            `json:"invalidOrder"`
	Reasons      map[string]int64 `json:"reasons,omitempty"`    // quarantine rows by reason
	Undeclared   map[string]int64 `json:"undeclared,omitempty"` // records by undeclared path
}

// ShardWriter is the ID of the Writer of a shard.
func ShardWriter(tapID string, generation int64, shard int) string {
	return fmt.Sprintf("%s.g%d.s%d", tapID, generation, shard)
}

// Progress has an entry for each shard of the tap's generation. It is zero until a shard commits.
func (s Store) Progress(ctx context.Context, t Tap) ([]Progress, error) {
	type stored struct {
		shard int
		body  []byte
	}
	rows, err := list(ctx, s, func(r *stored) []any { return []any{&r.shard, &r.body} },
		`SELECT shard, progress FROM shards WHERE tap_id = $1 AND generation = $2 AND shard < $3`, t.ID, t.Generation, t.Shards)
	if err != nil {
		return nil, err
	}
	all := make([]Progress, t.Shards)
	for _, r := range rows {
		if err := json.Unmarshal(r.body, &all[r.shard]); err != nil {
			return nil, fmt.Errorf("progress of %s: %w", t.Label(), err)
		}
	}
	return all, nil
}

// SetProgress stores a shard's progress.
func (s Store) SetProgress(ctx context.Context, tapID string, generation int64, shard int, p Progress) error {
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.exec(ctx, `INSERT INTO shards VALUES ($1, $2, $3, $4)
		ON CONFLICT (tap_id, generation, shard) DO UPDATE SET progress = excluded.progress`, tapID, generation, shard, string(body))
}

// Committed is the offset of a source partition below which every shard has committed, or 0.
func Committed(t Tap, shards []Progress, partition int) int64 {
	var least int64
	for i, p := range shards {
		if p.Incarnation != t.Incarnation {
			return 0
		}
		if i == 0 || p.Offsets[partition] < least {
			least = p.Offsets[partition]
		}
	}
	return least
}
