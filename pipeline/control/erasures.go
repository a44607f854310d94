package control

import (
	"context"
	"errors"
	"time"
)

// Erasure is one tap's part of a request to erase keys. It holds no key.
//
// It has three phases. From RequestedAt on, its keys are listed, and records for them are dropped. At RemovedAt
// every shard has committed their rows' deletion. The rows' bytes go after that.
type Erasure struct {
	ID                         string // of the request, which may span taps
	TapID                      string
	Workspace, Connection, Tap string
	Number                     int64 // among the tap's erasures, from 1
	RequestedAt, RemovedAt     int64 // Unix milliseconds, or 0
	// Keys is how many it erased, and Messages how many of theirs it found in raw.
	Keys, Messages int64
	// Listed is how many of its keys are still kept out, and Dropped how many later messages that has cost.
	Listed, Dropped int64
	// Failure says why a shard could not do their part.
	Failure string
}

const erasureColumns = `id, tap_id, workspace, connection, tap, number, requested_at, removed_at, n_keys, messages, listed, dropped, failure`

func (e *Erasure) targets() []any {
	return []any{&e.ID, &e.TapID, &e.Workspace, &e.Connection, &e.Tap, &e.Number, &e.RequestedAt, &e.RemovedAt,
		&e.Keys, &e.Messages, &e.Listed, &e.Dropped, &e.Failure}
}

// ErasedKeys is what workers need to carry out an erasure, and to keep its keys out. Package erasure has the encodings.
type ErasedKeys struct {
	Number int64
	// PlanVersion is the plan whose key they are values of.
	PlanVersion int64
	Digests     []byte
	// Places has the messages that were found. It is nil once every shard has done its part.
	Places []byte
}

// ErasureStore keeps erasures, and each tap's list of erased keys.
type ErasureStore struct{ conn }

// Secret is the location of the secret that a tap's digests are keyed with.
func (s ErasureStore) Secret(ctx context.Context, tapID string) (string, error) {
	return one(ctx, s.conn, "list of erased keys", itself[string], `SELECT secret FROM erasure_lists WHERE tap_id = $1`, tapID)
}

// OfferSecret gives a tap a secret unless it has one.
func (s ErasureStore) OfferSecret(ctx context.Context, tapID, location string) error {
	return s.exec(ctx, `INSERT INTO erasure_lists (tap_id, secret) VALUES ($1, $2) ON CONFLICT DO NOTHING`, tapID, location)
}

// Add stores an erasure of a tap that has a secret, and sets its Number. Call RebuildStore.Lock first.
func (s ErasureStore) Add(ctx context.Context, e *Erasure, keys ErasedKeys) (err error) {
	e.Number, err = one(ctx, s.conn, "list of erased keys", itself[int64], `UPDATE erasure_lists SET last = last + 1 WHERE tap_id = $1 RETURNING last`, e.TapID)
	if err != nil {
		return err
	}
	if err := s.exec(ctx, `INSERT INTO erasures (`+erasureColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`, e.targets()...); err != nil {
		return err
	}
	if err := s.exec(ctx, `INSERT INTO erased_keys VALUES ($1, $2, $3, $4, $5)`, e.TapID, e.Number, keys.PlanVersion, keys.Digests, keys.Places); err != nil {
		return err
	}
	return s.touch(ctx, e.TapID)
}

// touch raises the tap's ErasuresAt, by which the stages know to read its list again.
func (s ErasureStore) touch(ctx context.Context, tapID string) error {
	err := s.exec(ctx, `UPDATE erasure_lists SET changed_at = CASE WHEN changed_at < $2 THEN $2 ELSE changed_at + 1 END WHERE tap_id = $1`,
		tapID, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	return s.showOnTap(ctx, tapID)
}

func (s ErasureStore) showOnTap(ctx context.Context, tapID string) error {
	return s.exec(ctx, `UPDATE taps SET erasures_at = coalesce((SELECT changed_at FROM erasure_lists WHERE tap_id = $1), 0) WHERE id = $1`, tapID)
}

// ChangedAt is the ErasuresAt of a tap, retired or not.
func (s ErasureStore) ChangedAt(ctx context.Context, tapID string) (int64, error) {
	return one(ctx, s.conn, "list of erased keys", itself[int64], `SELECT coalesce(max(changed_at), 0) FROM erasure_lists WHERE tap_id = $1`, tapID)
}

// OfWorkspace lists a workspace's erasures, the latest first.
func (s ErasureStore) OfWorkspace(ctx context.Context, workspace string) ([]Erasure, error) {
	return list(ctx, s.conn, (*Erasure).targets, `SELECT `+erasureColumns+` FROM erasures WHERE workspace = $1
		ORDER BY requested_at DESC, id, connection, tap`, workspace)
}

// Get lists the parts of one request, which are none if the workspace has no such erasure.
func (s ErasureStore) Get(ctx context.Context, workspace, id string) ([]Erasure, error) {
	return list(ctx, s.conn, (*Erasure).targets, `SELECT `+erasureColumns+` FROM erasures WHERE workspace = $1 AND id = $2
		ORDER BY connection, tap`, workspace, id)
}

// Pending lists the erasures of a tap whose rows some shard has yet to delete, the oldest first.
func (s ErasureStore) Pending(ctx context.Context, tapID string) ([]Erasure, error) {
	return list(ctx, s.conn, (*Erasure).targets, `SELECT `+erasureColumns+` FROM erasures WHERE tap_id = $1 AND removed_at = 0 ORDER BY number`, tapID)
}

// Dropped is how many messages a tap has dropped for their erased keys.
func (s ErasureStore) Dropped(ctx context.Context, tapID string) (int64, error) {
	return one(ctx, s.conn, "erasures", itself[int64], `SELECT CAST(coalesce(sum(dropped), 0) AS BIGINT) FROM erasures WHERE tap_id = $1`, tapID)
}

// Keys lists a tap's erased keys, the oldest first.
func (s ErasureStore) Keys(ctx context.Context, tapID string) ([]ErasedKeys, error) {
	return list(ctx, s.conn, func(k *ErasedKeys) []any { return []any{&k.Number, &k.PlanVersion, &k.Digests, &k.Places} },
		`SELECT number, plan_version, digests, places FROM erased_keys WHERE tap_id = $1 ORDER BY number`, tapID)
}

// Lock keeps a tap's list from changing until the transaction ends. It takes the tap's row first, as a shard's commit does.
func (s ErasureStore) Lock(ctx context.Context, tapID string) error {
	if err := s.exec(ctx, `UPDATE taps SET erasures_at = erasures_at WHERE id = $1`, tapID); err != nil {
		return err
	}
	return s.exec(ctx, `UPDATE erasure_lists SET last = last WHERE tap_id = $1`, tapID)
}

// Relist leaves an erasure only some of its digests, which stand for so many keys. Call Lock before reading them.
func (s ErasureStore) Relist(ctx context.Context, tapID string, number int64, digests []byte, listed int64) (err error) {
	if listed == 0 {
		err = s.exec(ctx, `DELETE FROM erased_keys WHERE tap_id = $1 AND number = $2`, tapID, number)
	} else {
		err = s.exec(ctx, `UPDATE erased_keys SET digests = $3 WHERE tap_id = $1 AND number = $2`, tapID, number, digests)
	}
	if err != nil {
		return err
	}
	if err := s.exec(ctx, `UPDATE erasures SET listed = $3 WHERE tap_id = $1 AND number = $2`, tapID, number, listed); err != nil {
		return err
	}
	return s.touch(ctx, tapID)
}

// CountDropped adds to an erasure's Dropped, inside the commit of the shard that dropped the messages.
func (s ErasureStore) CountDropped(ctx context.Context, tapID string, number, messages int64) error {
	return s.exec(ctx, `UPDATE erasures SET dropped = dropped + $3 WHERE tap_id = $1 AND number = $2`, tapID, number, messages)
}

// NoteShard records, inside its commit, that one more shard of the serving generation has deleted an erasure's rows.
// The last one sets RemovedAt. The shards of a generation that takes over meanwhile are counted afresh.
func (s ErasureStore) NoteShard(ctx context.Context, t Tap, number int64) error {
	if err := s.Lock(ctx, t.ID); err != nil {
		return err
	}
	done, err := one(ctx, s.conn, "erasure", itself[int], `UPDATE erasures
		SET shards_done = CASE WHEN generation = $3 THEN shards_done + 1 ELSE 1 END, generation = $3
		WHERE tap_id = $1 AND number = $2 RETURNING shards_done`, t.ID, number, t.Generation)
	if err != nil || done < t.Shards {
		return err
	}
	if err := s.finish(ctx, t, number); err != nil {
		return err
	}
	return s.touch(ctx, t.ID)
}

// finishPending ends the erasures of taps that are being dropped, which takes the rows in their place.
func (s ErasureStore) finishPending(ctx context.Context, taps []Tap) error {
	for _, t := range taps {
		pending, err := s.Pending(ctx, t.ID)
		for i := 0; i < len(pending) && err == nil; i++ {
			err = s.finish(ctx, t, pending[i].Number)
		}
		if err == nil {
			err = s.exec(ctx, `UPDATE erasures SET listed = 0 WHERE tap_id = $1`, t.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s ErasureStore) finish(ctx context.Context, t Tap, number int64) error {
	id, err := one(ctx, s.conn, "erasure", itself[string], `UPDATE erasures SET removed_at = $3, failure = ''
		WHERE tap_id = $1 AND number = $2 RETURNING id`, t.ID, number, time.Now().UnixMilli())
	if err == nil {
		err = PurgeStore(s).Start(ctx, id, t)
	}
	if err != nil {
		return err
	}
	return s.exec(ctx, `UPDATE erased_keys SET places = NULL WHERE tap_id = $1 AND number = $2`, t.ID, number)
}

// NoteFailure sets the Failure of a tap's pending erasures.
func (s ErasureStore) NoteFailure(ctx context.Context, tapID, failure string) error {
	return s.exec(ctx, `UPDATE erasures SET failure = $2 WHERE tap_id = $1 AND removed_at = 0`, tapID, failure)
}

// Dormant lists the taps that have had an erasure, and whose shards no worker holds: they are disabled, stopped or retired.
func (s ErasureStore) Dormant(ctx context.Context) ([]string, error) {
	return list(ctx, s.conn, itself[string], `SELECT tap_id FROM erasure_lists
		WHERE tap_id NOT IN (SELECT id FROM taps WHERE enabled AND stopped = '') ORDER BY 1`)
}

// Lease moves the end of the sole right to open a dormant tap's shards, and reports whether it did. The caller
// gives the end that it had set, or else the present time.
func (s ErasureStore) Lease(ctx context.Context, tapID string, from, until time.Time) (bool, error) {
	err := s.execOr(ctx, ErrConflict, `UPDATE erasure_lists SET leased_until = $3 WHERE tap_id = $1 AND leased_until <= $2`,
		tapID, from.UnixMilli(), until.UnixMilli())
	if errors.Is(err, ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// StartOver throws away all that a tap's rebuilds have built, and fences off the worker of the one that runs, which
// then begins again. It takes what Lock listed, and the tap as it was read after that.
func (s RebuildStore) StartOver(ctx context.Context, t Tap, all Rebuilds) error {
	for i := range all {
		if r := &all[i]; r.State == Building || r.State == Ready {
			r.Attempt++
			if err := ClockStore(s).Thaw(ctx, r); err != nil {
				return err
			}
			if err := s.Move(ctx, r, Building, r.Message); err != nil {
				return err
			}
		}
	}
	return TapStore(s).DropOtherGenerations(ctx, t)
}
