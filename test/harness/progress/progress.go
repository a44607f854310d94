//go:build integration || chaos || bench || browser

// Package progress reads how far a cluster has committed, without asking merge to commit as `status --wait` does.
package progress

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/test/harness"
)

// Watch is a connection to a cluster's database.
type Watch struct {
	// Connection, if set, leaves out the taps of all others.
	Connection string

	db *control.DB
}

// Open connects until the test ends.
func Open(t testing.TB, c *harness.Cluster) *Watch {
	t.Helper()
	db := harness.Must(control.Open(t.Context(), c.Database)).Get(t)
	t.Cleanup(func() { harness.Check(t, db.Close()) })
	return &Watch{db: db}
}

// Committed counts the messages, of all taps, that every shard has committed. It takes each
// partition's offsets to start at 0 and to have no gaps.
func (w *Watch) Committed(ctx context.Context) (int64, error) {
	var total int64
	err := w.Offsets(ctx, func(_ int, offset int64) { total += offset })
	return total, err
}

// ByTopic is Committed for the source topic of each tap of one shard. It makes one query, so it can watch hundreds.
func (w *Watch) ByTopic(ctx context.Context) (map[string]int64, error) {
	rows, err := w.db.QueryContext(ctx, `SELECT topic, progress FROM shards JOIN taps ON id = tap_id`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	committed := map[string]int64{}
	for rows.Next() {
		var topic, text string
		var progress control.Progress
		if err := rows.Scan(&topic, &text); err != nil {
			return nil, err
		}
		if err := json.Unmarshal([]byte(text), &progress); err != nil {
			return nil, err
		}
		for _, offset := range progress.Offsets {
			committed[topic] += offset
		}
	}
	return committed, rows.Err()
}

// Offsets visits each partition of each tap, with the offset below which every shard has committed.
func (w *Watch) Offsets(ctx context.Context, visit func(partition int, offset int64)) error {
	taps, err := w.db.Taps.All(ctx)
	if err != nil {
		return err
	}
	for _, tap := range taps {
		if w.Connection != "" && tap.Connection != w.Connection {
			continue
		}
		shards, err := w.db.Progress.Get(ctx, tap)
		if err != nil {
			return err
		}
		for partition := range shards[0].Offsets {
			visit(partition, control.Committed(tap, shards, partition))
		}
	}
	return nil
}
