package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// LoadState is how far a load has come.
type LoadState string

// The states of a load.
const (
	LoadOpen  LoadState = "open"  // it has not ended
	LoadHeld  LoadState = "held"  // full, but it deletes nothing until it is confirmed
	LoadShort LoadState = "short" // it ended with fewer records than its count, and deletes nothing
	LoadDone  LoadState = "done"
	// LoadDismissed was held, and can never delete.
	LoadDismissed LoadState = "dismissed"
)

// Counts says what became of records.
type Counts struct {
	New         int64 `json:"new"`
	Changed     int64 `json:"changed"`
	Unchanged   int64 `json:"unchanged"`
	Stale       int64 `json:"stale"`
	Deleted     int64 `json:"deleted"`
	Quarantined int64 `json:"quarantined"`
	Erased      int64 `json:"erased,omitempty" doc:"Dropped, since their keys were erased"`
}

// Add adds o to c.
func (c *Counts) Add(o Counts) {
	c.New += o.New
	c.Changed += o.Changed
	c.Unchanged += o.Unchanged
	c.Stale += o.Stale
	c.Deleted += o.Deleted
	c.Quarantined += o.Quarantined
	c.Erased += o.Erased
}

// Load is one load of a tap, or one shard's view of it. Load 0 has the records that came without a
// load before any had one.
type Load struct {
	ID    int64
	State LoadState
	Full  bool
	// Received counts the messages that named the load, and Keyless those of them with no readable
	// key. Every shard counts them for the whole tap.
	Received, Keyless int64
	// EndedAt, ConfirmedAt and DismissedAt are places in the order of arrival, or 0. A rebuild repeats them there.
	EndedAt, ConfirmedAt, DismissedAt int64
	CommitSeq                         int64 // the commit that last changed it
	// FirstTime and LastTime are the load times of the first and the latest message that named it, in Unix microseconds, or 0.
	FirstTime, LastTime int64
	// HeldBecause says why it is or was held, and WouldDelete how many keys a confirmation would delete now.
	HeldBecause string
	WouldDelete int64
	// Ending is what its end said, and Census how its records were spread over parents, as the shard encodes them.
	Ending, Census string
	Counts
}

// NoteTime widens the load's times to one more, unless that is 0.
func (l *Load) NoteTime(loadedAt int64) {
	if l.LastTime = max(l.LastTime, loadedAt); loadedAt != 0 && (l.FirstTime == 0 || loadedAt < l.FirstTime) {
		l.FirstTime = loadedAt
	}
}

const loadColumns = `load_id, state, is_full, received, keyless, ended_at, confirmed_at, commit_seq,
	n_new, changed, unchanged, stale, deleted, quarantined, dismissed_at, held_because, would_delete, ending, census, erased, first_time, last_time`

func (l *Load) targets() []any {
	return []any{&l.ID, &l.State, &l.Full, &l.Received, &l.Keyless, &l.EndedAt, &l.ConfirmedAt, &l.CommitSeq,
		&l.New, &l.Changed, &l.Unchanged, &l.Stale, &l.Deleted, &l.Quarantined, &l.DismissedAt, &l.HeldBecause, &l.WouldDelete, &l.Ending, &l.Census, &l.Erased,
		&l.FirstTime, &l.LastTime}
}

// LoadStore keeps loads, their numbers and their rulings.
type LoadStore struct{ conn }

// OfShard reads one shard's view of a load.
func (s LoadStore) OfShard(ctx context.Context, tapID string, generation int64, shard int, id int64) (Load, error) {
	return one(ctx, s.conn, "load", (*Load).targets, `SELECT `+loadColumns+` FROM shard_loads
		WHERE tap_id = $1 AND generation = $2 AND shard = $3 AND load_id = $4`, tapID, generation, shard, id)
}

// HeldBy lists the loads that one shard holds, earliest first.
func (s LoadStore) HeldBy(ctx context.Context, tapID string, generation int64, shard int) ([]Load, error) {
	return list(ctx, s.conn, (*Load).targets, `SELECT `+loadColumns+` FROM shard_loads
		WHERE tap_id = $1 AND generation = $2 AND shard = $3 AND state = 'held' ORDER BY load_id`, tapID, generation, shard)
}

// SetOfShard stores one shard's view of a load.
func (s LoadStore) SetOfShard(ctx context.Context, tapID string, generation int64, shard int, l Load) error {
	return s.exec(ctx, `INSERT INTO shard_loads (tap_id, generation, shard, `+loadColumns+`)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25)
		ON CONFLICT (tap_id, generation, load_id, shard) DO UPDATE SET (`+loadColumns+`) =
		($4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25)`,
		append([]any{tapID, generation, shard}, l.targets()...)...)
}

// LoadFilter picks loads. Its zero value picks all.
type LoadFilter struct {
	ID           int64 // only this load, if positive
	Held         bool  // only loads that a shard holds
	ChangedAfter int64 // only loads that a commit after this one changed
	Before       int64 // only loads earlier than this one, if positive
	Newest       int   // only so many, if positive
}

// List lists loads of the tap's generation, the latest first, each summed over the shards. A load's
// state is that of the shard that is furthest behind.
func (s LoadStore) List(ctx context.Context, t Tap, f LoadFilter) ([]Load, error) {
	if f.Newest <= 0 {
		f.Newest = 1<<31 - 1
	}
	held := "" // as a parameter it would keep the planner from the index of held loads
	if f.Held {
		held = " AND state = 'held'"
	}
	parts, err := list(ctx, s.conn, (*Load).targets, `SELECT `+loadColumns+` FROM shard_loads
		WHERE tap_id = $1 AND generation = $2 AND load_id IN (
			SELECT DISTINCT load_id FROM shard_loads WHERE tap_id = $1 AND generation = $2`+held+`
			AND (load_id = $3 OR $3 <= 0) AND (commit_seq > $4 OR $4 = 0) AND (load_id < $5 OR $5 <= 0)
			ORDER BY load_id DESC LIMIT $6)
		ORDER BY load_id DESC`, t.ID, t.Generation, f.ID, f.ChangedAfter, f.Before, f.Newest)
	var loads []Load
	for len(parts) > 0 {
		n := 1
		for n < len(parts) && parts[n].ID == parts[0].ID {
			n++
		}
		loads, parts = append(loads, sumLoad(parts[:n], t.Shards)), parts[n:]
	}
	return loads, err
}

func sumLoad(parts []Load, shards int) Load {
	order := []LoadState{LoadOpen, LoadHeld, LoadShort, LoadDismissed, LoadDone}
	sum := parts[0]
	for _, p := range parts[1:] {
		sum.Add(p.Counts)
		sum.Full = sum.Full || p.Full
		sum.Received, sum.Keyless = max(sum.Received, p.Received), max(sum.Keyless, p.Keyless)
		sum.EndedAt, sum.ConfirmedAt = max(sum.EndedAt, p.EndedAt), max(sum.ConfirmedAt, p.ConfirmedAt)
		sum.CommitSeq, sum.DismissedAt = max(sum.CommitSeq, p.CommitSeq), max(sum.DismissedAt, p.DismissedAt)
		sum.HeldBecause, sum.Ending = cmp.Or(sum.HeldBecause, p.HeldBecause), cmp.Or(sum.Ending, p.Ending)
		sum.WouldDelete += p.WouldDelete
		sum.NoteTime(p.FirstTime)
		sum.NoteTime(p.LastTime)
		if slices.Index(order, p.State) < slices.Index(order, sum.State) {
			sum.State = p.State
		}
	}
	if len(parts) < shards {
		sum.State = LoadOpen
	}
	return sum
}

// Note makes every load that Next numbers from now on later than this one.
func (s LoadStore) Note(ctx context.Context, tapID string, id int64) error {
	return s.exec(ctx, `INSERT INTO load_numbers VALUES ($1, $2) ON CONFLICT (tap_id) DO UPDATE SET
		last = excluded.last WHERE excluded.last > load_numbers.last`, tapID, id)
}

// ErrLastLoad says that no number is left for a later load.
var ErrLastLoad = fmt.Errorf("the tap has had load %d, and no load can be later; give that number to this load too", math.MaxInt64)

// Next numbers a new load of a tap: by the time in Unix milliseconds, but always later than any that
// was given or noted, whatever the clocks do.
func (s LoadStore) Next(ctx context.Context, tapID string, now time.Time) (int64, error) {
	id, err := one(ctx, s.conn, "load", itself[int64], `INSERT INTO load_numbers VALUES ($1, $2) ON CONFLICT (tap_id) DO UPDATE SET
		last = CASE WHEN excluded.last > load_numbers.last THEN excluded.last ELSE load_numbers.last + 1 END
		WHERE load_numbers.last < $3 RETURNING last`, tapID, now.UnixMilli(), int64(math.MaxInt64))
	if errors.Is(err, ErrNotFound) {
		return 0, ErrLastLoad
	}
	return id, err
}

// Unnote lets Next go back to the loads that the tap's generation has, if the last number that it knows is this one.
func (s LoadStore) Unnote(ctx context.Context, t Tap, id int64) error {
	return s.exec(ctx, `UPDATE load_numbers SET last = (SELECT coalesce(max(load_id), 0) FROM shard_loads WHERE tap_id = $1 AND generation = $2)
		WHERE tap_id = $1 AND last = $3`, t.ID, t.Generation, id)
}
