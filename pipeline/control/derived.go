package control

import "context"

// DerivedStamps has, by connection, the hash of the annotations that a workspace was last derived under.
func (s Store) DerivedStamps(ctx context.Context, workspace string) (map[string]string, error) {
	rows, err := list(ctx, s, func(r *[2]string) []any { return []any{&r[0], &r[1]} },
		`SELECT connection, stamp FROM derived_stamps WHERE workspace = $1`, workspace)
	stamps := make(map[string]string, len(rows))
	for _, r := range rows {
		stamps[r[0]] = r[1]
	}
	return stamps, err
}

// SetDerivedStamps replaces all the stamps of a workspace.
func (s Store) SetDerivedStamps(ctx context.Context, workspace string, stamps map[string]string) error {
	err := s.exec(ctx, `DELETE FROM derived_stamps WHERE workspace = $1`, workspace)
	for connection, stamp := range stamps {
		if err == nil {
			err = s.exec(ctx, `INSERT INTO derived_stamps VALUES ($1, $2, $3)`, workspace, connection, stamp)
		}
	}
	return err
}

// WorkspaceCursors has a follower's cursors in the taps of a workspace, by tap ID.
func (s Store) WorkspaceCursors(ctx context.Context, follower, workspace string) (map[string]Cursor, error) {
	rows, err := list(ctx, s, (*Cursor).targets, `SELECT `+cursorColumns+` FROM log_cursors
		WHERE follower = $1 AND tap_id IN (SELECT id FROM taps WHERE workspace = $2)`, follower, workspace)
	cursors := make(map[string]Cursor, len(rows))
	for _, c := range rows {
		cursors[c.TapID] = c
	}
	return cursors, err
}
