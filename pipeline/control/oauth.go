package control

import (
	"context"
	"encoding/base64"
	"errors"
	"time"
)

// LeaseGrant gives the encrypted OAuth tokens that are stored under id, or nil, and the sole right to renew
// them until a time. It is not ok while another lease runs. The grant stays until every connection that has asked is dropped.
func (s SyncStore) LeaseGrant(ctx context.Context, id, connectionID string, now, until time.Time) (sealed []byte, ok bool, err error) {
	if err := s.exec(ctx, `INSERT INTO grant_users VALUES ($1, $2) ON CONFLICT DO NOTHING`, connectionID, id); err != nil {
		return nil, false, err
	}
	text, err := one(ctx, s.conn, "grant", itself[string], `INSERT INTO oauth_grants VALUES ($1, '', $3)
		ON CONFLICT (id) DO UPDATE SET leased_until = $3 WHERE oauth_grants.leased_until <= $2
		RETURNING sealed`, id, now.UnixMilli(), until.UnixMilli())
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, false, nil
	case err != nil || text == "":
		return nil, err == nil, err
	}
	sealed, err = base64.StdEncoding.DecodeString(text)
	return sealed, err == nil, err
}

// ReleaseGrant ends a lease and, unless sealed is nil, replaces what is stored.
func (s SyncStore) ReleaseGrant(ctx context.Context, id string, sealed []byte) error {
	return s.exec(ctx, `UPDATE oauth_grants SET leased_until = 0, sealed = COALESCE(NULLIF($2, ''), sealed) WHERE id = $1`,
		id, base64.StdEncoding.EncodeToString(sealed))
}
