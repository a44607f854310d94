package control

import (
	"context"
	"time"
)

// DerivedStore keeps the annotations that derive last worked under, and what it found of each tap.
type DerivedStore struct{ conn }

// Stamps has, by connection, the hash of the annotations that a workspace was last derived under.
func (s DerivedStore) Stamps(ctx context.Context, workspace string) (map[string]string, error) {
	rows, err := list(ctx, s.conn, func(r *[2]string) []any { return []any{&r[0], &r[1]} },
		`SELECT connection, stamp FROM derived_stamps WHERE workspace = $1`, workspace)
	stamps := make(map[string]string, len(rows))
	for _, r := range rows {
		stamps[r[0]] = r[1]
	}
	return stamps, err
}

// SetStamps replaces all the stamps of a workspace.
func (s DerivedStore) SetStamps(ctx context.Context, workspace string, stamps map[string]string) error {
	err := s.exec(ctx, `DELETE FROM derived_stamps WHERE workspace = $1`, workspace)
	for connection, stamp := range stamps {
		if err == nil {
			err = s.exec(ctx, `INSERT INTO derived_stamps VALUES ($1, $2, $3)`, workspace, connection, stamp)
		}
	}
	return err
}

// Closure is why nothing that a tap says about access counts.
type Closure string

// The closures.
const (
	Stale      Closure = "stale"      // it was last read longer ago than its access.maxStaleness
	Unfilled   Closure = "unfilled"   // see Tap.AwaitsAccess
	Unreadable Closure = "unreadable" // derive cannot read its tables
)

// Standing is what derive last found of a tap. It commits with the derived tables. Its times are Unix
// milliseconds, or 0 for none.
type Standing struct {
	// Stamp is that of the annotations and generations which it was derived under.
	Stamp string `json:"stamp"`
	// FreshAt is when its tables were last known to agree with its source. What they say about access counts until ExpiresAt.
	FreshAt   int64   `json:"freshAt"`
	ExpiresAt int64   `json:"expiresAt"`
	Closed    Closure `json:"closed,omitempty"`
	// ValidUntil is when its own rows close for readers, unless derive has been back by then.
	ValidUntil int64 `json:"validUntil"`

	// Withheld counts the keys that are closed one by one, by the withheld table's metadata WithheldAt, as of commit WithheldSeq.
	Withheld    int64  `json:"withheld"`
	WithheldAt  string `json:"withheldAt"`
	WithheldSeq int64  `json:"withheldSeq"`
	// UnreadSince is the oldest last read among the parents that fail, and UnreadExpiry when the next of them goes stale.
	UnreadSince  int64 `json:"unreadSince"`
	UnreadExpiry int64 `json:"unreadExpiry"`

	// On a synced tap of grants that restrict rows, ReadFrom is the start of the last sync that read them all, and
	// NewestRow when the latest of those rows first came.
	ReadFrom  int64 `json:"readFrom,omitempty"`
	NewestRow int64 `json:"newestRow,omitempty"`
}

// RowsWait reports whether some rows may be closed until another sync of the tap has read their grants.
func (s Standing) RowsWait() bool { return s.NewestRow != 0 && s.NewestRow >= s.ReadFrom }

// ClosedAt is Closed, or Stale if the tap has expired and derive has yet to say so.
func (s Standing) ClosedAt(now time.Time) Closure {
	if s.Closed == "" && s.ExpiresAt != 0 && now.UnixMilli() >= s.ExpiresAt {
		return Stale
	}
	return s.Closed
}

// Overdue reports whether the tap or one of its parents has expired, and derive has yet to act on that.
func (s Standing) Overdue(now time.Time) bool {
	return s.ClosedAt(now) != s.Closed || s.Closed == "" && s.UnreadExpiry != 0 && now.UnixMilli() >= s.UnreadExpiry
}

// Staleness is the age of the tap's access, or of its oldest parent's, as a share of the age at which it expires.
func (s Standing) Staleness(now time.Time) float64 {
	if s.ExpiresAt == 0 {
		return 0
	}
	since := s.FreshAt
	if s.UnreadSince != 0 {
		since = min(since, s.UnreadSince)
	}
	return float64(now.UnixMilli()-since) / float64(max(1, s.ExpiresAt-s.FreshAt))
}

// Standings has those of a workspace, by tap ID.
func (s DerivedStore) Standings(ctx context.Context, workspace string) (map[string]Standing, error) {
	type stored struct {
		tapID string
		Standing
	}
	rows, err := list(ctx, s.conn, func(r *stored) []any { return []any{&r.tapID, asJSON{&r.Standing}} },
		`SELECT tap_id, standing FROM standings WHERE workspace = $1`, workspace)
	all := make(map[string]Standing, len(rows))
	for _, r := range rows {
		all[r.tapID] = r.Standing
	}
	return all, err
}

// SetStanding stores a tap's standing.
func (s DerivedStore) SetStanding(ctx context.Context, workspace, tapID string, standing Standing) error {
	return s.exec(ctx, `INSERT INTO standings VALUES ($1, $2, $3) ON CONFLICT (workspace, tap_id) DO UPDATE SET standing = excluded.standing`,
		workspace, tapID, asJSON{standing})
}

// DropStanding forgets a tap.
func (s DerivedStore) DropStanding(ctx context.Context, workspace, tapID string) error {
	return s.exec(ctx, `DELETE FROM standings WHERE workspace = $1 AND tap_id = $2`, workspace, tapID)
}

// Forget closes a workspace until it is derived again. How fresh its taps are is kept.
func (s DerivedStore) Forget(ctx context.Context, workspace string) error {
	all, err := s.Standings(ctx, workspace)
	for tapID, standing := range all {
		if standing.Stamp = ""; err == nil {
			err = s.SetStanding(ctx, workspace, tapID, standing)
		}
	}
	if err != nil {
		return err
	}
	return s.SetStamps(ctx, workspace, nil)
}
