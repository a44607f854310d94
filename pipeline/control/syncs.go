package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/taplake/taplake/pipeline/limits"
)

// SyncState is how far a sync has come.
type SyncState string

// The states of a sync.
const (
	SyncQueued  SyncState = "queued"
	SyncRunning SyncState = "running"
	SyncDone    SyncState = "done"
	SyncFailed  SyncState = "failed"
)

// Sync is one reading of a tap's source. A tap's syncs are numbered from 1. Only its last can be
// queued, and at most one runs.
type Sync struct {
	TapID    string
	Number   int64
	State    SyncState
	WantFull bool // the watermark is to be ignored
	// SeenAt is the last sign of life from its worker, or its end. All three are Unix milliseconds.
	RequestedAt, StartedAt, SeenAt int64

	LoadID                              int64
	Full                                bool
	Records, Requests, Parents, Skipped int64
	Warning                             string // the latest
	Failure                             string
	// Ended says that it ended its load. One that failed has done so if only some of its parents failed.
	Ended bool
}

// Open reports whether the sync has yet to end.
func (s Sync) Open() bool { return s.State == SyncQueued || s.State == SyncRunning }

const syncColumns = `tap_id, number, state, want_full, requested_at, started_at, seen_at,
	load_id, is_full, records, requests, parents, skipped, warning, failure, ended`

func (s *Sync) targets() []any {
	return []any{&s.TapID, &s.Number, &s.State, &s.WantFull, &s.RequestedAt, &s.StartedAt, &s.SeenAt,
		&s.LoadID, &s.Full, &s.Records, &s.Requests, &s.Parents, &s.Skipped, &s.Warning, &s.Failure, &s.Ended}
}

// SyncStore keeps syncs, and how far each tap has been read.
type SyncStore struct{ conn }

// List lists a tap's syncs, the latest first.
func (s SyncStore) List(ctx context.Context, tapID string) ([]Sync, error) {
	return list(ctx, s.conn, (*Sync).targets, `SELECT `+syncColumns+` FROM syncs WHERE tap_id = $1 ORDER BY number DESC`, tapID)
}

// Get reads one sync.
func (s SyncStore) Get(ctx context.Context, tapID string, number int64) (Sync, error) {
	return one(ctx, s.conn, fmt.Sprint("sync ", number), (*Sync).targets,
		`SELECT `+syncColumns+` FROM syncs WHERE tap_id = $1 AND number = $2`, tapID, number)
}

// Last reads a tap's latest sync. It is zero before the first.
func (s SyncStore) Last(ctx context.Context, tapID string) (Sync, error) {
	last, err := one(ctx, s.conn, "sync", (*Sync).targets,
		`SELECT `+syncColumns+` FROM syncs WHERE tap_id = $1 ORDER BY number DESC LIMIT 1`, tapID)
	if errors.Is(err, ErrNotFound) {
		return Sync{}, nil
	}
	return last, err
}

// Open lists the syncs of every tap that are queued or running, the longest waiting first.
func (s SyncStore) Open(ctx context.Context) ([]Sync, error) {
	return list(ctx, s.conn, (*Sync).targets, `SELECT `+syncColumns+` FROM syncs WHERE state IN ('queued', 'running') ORDER BY requested_at`)
}

// Queue adds the sync after last, which must not be queued. It returns ErrExists if another
// caller has done so first.
func (s SyncStore) Queue(ctx context.Context, tapID string, last int64, full bool, now int64) error {
	return s.execOr(ctx, ErrExists, `INSERT INTO syncs (tap_id, number, state, want_full, requested_at)
		VALUES ($1, $2, 'queued', $3, $4) ON CONFLICT DO NOTHING`, tapID, last+1, full, now)
}

// Request gives a sync that starts no earlier than now: the one that is queued, or else a new one.
func (s SyncStore) Request(ctx context.Context, tapID string, full bool, now int64) (Sync, error) {
	for {
		last, err := s.Last(ctx, tapID)
		if err != nil {
			return last, err
		}
		if last.State == SyncQueued {
			err = s.execOr(ctx, ErrExists, `UPDATE syncs SET want_full = want_full OR $3
				WHERE tap_id = $1 AND number = $2 AND state = 'queued'`, tapID, last.Number, full)
		} else {
			err = s.Queue(ctx, tapID, last.Number, full, now)
			last.Number++
		}
		if err == nil {
			return s.Get(ctx, tapID, last.Number)
		} else if !errors.Is(err, ErrExists) {
			return last, err
		}
	}
}

// Claim starts a queued sync for the caller. It returns ErrNotFound if another worker has, or
// if the tap has one running.
func (s SyncStore) Claim(ctx context.Context, queued Sync, now int64) (Sync, error) {
	return one(ctx, s.conn, "queued sync", (*Sync).targets, `UPDATE syncs SET state = 'running', started_at = $3, seen_at = $3
		WHERE tap_id = $1 AND number = $2 AND state = 'queued'
		AND NOT EXISTS (SELECT 1 FROM syncs WHERE tap_id = $1 AND state = 'running')
		RETURNING `+syncColumns, queued.TapID, queued.Number, now)
}

// Update stores the progress or the end of a running sync. It returns ErrFenced if the sync
// has been ended by someone else.
func (s SyncStore) Update(ctx context.Context, run Sync) error {
	return s.execOr(ctx, ErrFenced, `UPDATE syncs SET (`+syncColumns+`) =
		($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)
		WHERE tap_id = $1 AND number = $2 AND state = 'running'`, run.targets()...)
}

// Abort fails a sync from outside. It returns ErrNotFound if the sync has ended, or has shown
// life after seenBy.
func (s SyncStore) Abort(ctx context.Context, run Sync, seenBy int64, failure string, now int64) error {
	return s.execOr(ctx, fmt.Errorf("open sync: %w", ErrNotFound), `UPDATE syncs SET state = 'failed', failure = $4, seen_at = $5
		WHERE tap_id = $1 AND number = $2 AND state IN ('queued', 'running') AND seen_at <= $3`, run.TapID, run.Number, seenBy, failure, now)
}

// Prune drops the syncs that are limits.SyncRuns or more before run.
func (s SyncStore) Prune(ctx context.Context, run Sync) error {
	return s.exec(ctx, `DELETE FROM syncs WHERE tap_id = $1 AND number <= $2`, run.TapID, run.Number-limits.SyncRuns)
}

// SyncRead is a sync that read its source and ended its load, though some parents may have failed.
type SyncRead struct {
	LoadID  int64
	EndedAt int64 // Unix milliseconds
}

// LastRead gives a tap's latest SyncRead, which outlives the pruning of syncs. It is zero before the first.
func (s SyncStore) LastRead(ctx context.Context, tapID string) (SyncRead, error) {
	read, err := one(ctx, s.conn, "read", func(r *SyncRead) []any { return []any{&r.LoadID, &r.EndedAt} },
		`SELECT load_id, ended_at FROM sync_reads WHERE tap_id = $1`, tapID)
	if errors.Is(err, ErrNotFound) {
		return SyncRead{}, nil
	}
	return read, err
}

// SetLastRead stores what LastRead gives.
func (s SyncStore) SetLastRead(ctx context.Context, tapID string, read SyncRead) error {
	return s.exec(ctx, `INSERT INTO sync_reads VALUES ($1, $2, $3) ON CONFLICT (tap_id) DO UPDATE SET load_id = $2, ended_at = $3`,
		tapID, read.LoadID, read.EndedAt)
}

// Mark reads how far a tap has been read, in the sync stage's own form. It is nil at first.
func (s SyncStore) Mark(ctx context.Context, tapID string) ([]byte, error) {
	body, err := one(ctx, s.conn, "mark", itself[[]byte], `SELECT body FROM sync_marks WHERE tap_id = $1`, tapID)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return body, err
}

// SetMark stores how far a tap has been read, and what Unsettled gives.
func (s SyncStore) SetMark(ctx context.Context, tapID string, body []byte, unsettled []int64) error {
	offsets, _ := json.Marshal(unsettled) // they are only numbers
	return s.exec(ctx, `INSERT INTO sync_marks VALUES ($1, $2, $3) ON CONFLICT (tap_id) DO UPDATE SET body = $2, unsettled = $3`,
		tapID, string(body), string(offsets))
}

// ReplaceMark changes a mark's body. It returns ErrConflict if that is no longer old.
func (s SyncStore) ReplaceMark(ctx context.Context, tapID string, old, body []byte) error {
	return s.execOr(ctx, ErrConflict, `UPDATE sync_marks SET body = $3 WHERE tap_id = $1 AND body = $2`, tapID, string(old), string(body))
}

// Unsettled gives, by partition, the offset from which the next sync needs a tap's topic, to see which
// events are already sent. It is empty if it needs none.
func (s SyncStore) Unsettled(ctx context.Context, tapID string) (offsets []int64, err error) {
	text, err := one(ctx, s.conn, "mark", itself[[]byte], `SELECT unsettled FROM sync_marks WHERE tap_id = $1`, tapID)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &offsets)
	return offsets, err
}
