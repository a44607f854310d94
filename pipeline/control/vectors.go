package control

import (
	"context"
	"time"
)

// VectorIndex is the embeddings of the text in a tap's SearchIndex.
type VectorIndex struct {
	TapID string
	// Model is the name of the model that publish embeds with.
	Model string
	// Stamp is that of the SearchIndex whose text it has. It is empty once a file is lost.
	Stamp string
	// Seq is the last commit whose text is all embedded or refused, or -1.
	Seq int64
	// Waiting counts the documents that are yet to be looked at, and Refused the passages that the endpoint did not take.
	Waiting, Refused int64
	// Problem is why the endpoint fails, as it has since FailingSince. It never quotes a row.
	Problem string
	// These are Unix milliseconds, or 0. At RetryAt, publish looks at the index whether or not there is new text.
	FailingSince, ProgressAt, RetryAt int64
	// Sets has the files of each model, as JSON.
	Sets string
}

const vectorColumns = `tap_id, model, stamp, seq, waiting, refused, problem, failing_since, progress_at, retry_at, sets`

func (x *VectorIndex) targets() []any {
	return []any{&x.TapID, &x.Model, &x.Stamp, &x.Seq, &x.Waiting, &x.Refused, &x.Problem, &x.FailingSince, &x.ProgressAt, &x.RetryAt, &x.Sets}
}

// VectorWriter is the ID of the Writer of a tap's vector index.
func VectorWriter(tapID string) string { return "search.vectors." + tapID }

// VectorIndexStore keeps where each tap's vectors are, and how far they have come.
type VectorIndexStore struct{ conn }

// Get reads the index of a tap, which may have left its plugin.
func (s VectorIndexStore) Get(ctx context.Context, tapID string) (VectorIndex, error) {
	return one(ctx, s.conn, "vector index", (*VectorIndex).targets, `SELECT `+vectorColumns+` FROM vector_indexes WHERE tap_id = $1`, tapID)
}

// List has the indexes of a workspace's taps, by tap ID.
func (s VectorIndexStore) List(ctx context.Context, workspace string) (map[string]VectorIndex, error) {
	rows, err := list(ctx, s.conn, (*VectorIndex).targets,
		`SELECT `+vectorColumns+` FROM vector_indexes WHERE tap_id IN (SELECT id FROM taps WHERE workspace = $1)`, workspace)
	all := make(map[string]VectorIndex, len(rows))
	for _, x := range rows {
		all[x.TapID] = x
	}
	return all, err
}

// ProgressAt is when any index of a workspace last came further with a model, in Unix milliseconds.
func (s VectorIndexStore) ProgressAt(ctx context.Context, workspace, model string) (int64, error) {
	return one(ctx, s.conn, "vector indexes", itself[int64], `SELECT coalesce(max(progress_at), 0) FROM vector_indexes
		WHERE model = $2 AND tap_id IN (SELECT id FROM taps WHERE workspace = $1)`, workspace, model)
}

// Set stores an index.
func (s VectorIndexStore) Set(ctx context.Context, x VectorIndex) error {
	const values = `($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`
	return s.exec(ctx, `INSERT INTO vector_indexes (`+vectorColumns+`) VALUES `+values+`
		ON CONFLICT (tap_id) DO UPDATE SET (`+vectorColumns+`) = `+values, x.targets()...)
}

// Lose has an index written again from the files that are left, unless it has changed since it was read.
func (s VectorIndexStore) Lose(ctx context.Context, x VectorIndex) error {
	return s.exec(ctx, `UPDATE vector_indexes SET stamp = '' WHERE tap_id = $1 AND sets = $2`, x.TapID, x.Sets)
}

// Doubt has publish ask the endpoint which model it serves now.
func (s VectorIndexStore) Doubt(ctx context.Context, tapID string) error {
	return s.exec(ctx, `UPDATE vector_indexes SET retry_at = 1 WHERE tap_id = $1 AND problem = ''`, tapID)
}

// Drop forgets a tap's index.
func (s VectorIndexStore) Drop(ctx context.Context, tapID string) error {
	return s.exec(ctx, `DELETE FROM vector_indexes WHERE tap_id = $1`, tapID)
}

// Due lists the IDs of a workspace's taps whose vectors need work. With no model, that is only to rid them of text that
// the plan no longer has indexed.
func (s VectorIndexStore) Due(ctx context.Context, workspace, model string, now time.Time) ([]string, error) {
	return list(ctx, s.conn, itself[string], `SELECT t.id FROM taps t JOIN publications p ON p.tap_id = t.id
		LEFT JOIN search_indexes x ON x.tap_id = t.id LEFT JOIN vector_indexes v ON v.tap_id = t.id
		WHERE t.workspace = $1 AND CASE WHEN p.index_stamp = '' THEN v.tap_id IS NOT NULL
		ELSE x.stamp = p.index_stamp AND (v.stamp <> x.stamp OR CAST($2 AS TEXT) <> '' AND (v.tap_id IS NULL OR v.model <> $2
			OR v.retry_at BETWEEN 1 AND $3 OR v.problem = '' AND (v.seq < x.seq OR v.waiting > 0))) END`, workspace, model, now.UnixMilli())
}
