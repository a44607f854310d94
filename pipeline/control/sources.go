package control

import (
	"context"
	"errors"
	"slices"
)

// Source is what a tap found when it first looked at its topic, in one incarnation.
type Source struct {
	// TopicID tells the topic from a later one of the same name. It is empty if Kafka gave none.
	TopicID string
	// Origins has the offset at which the tap begins each partition. It is empty while the topic has not
	// been seen. A partition that was added later begins at 0.
	Origins []int64
}

// Origin is the offset at which the tap begins a partition.
func (s Source) Origin(partition int) int64 {
	if partition < len(s.Origins) {
		return s.Origins[partition]
	}
	return 0
}

// SourceStore keeps where each tap began to read its topic.
type SourceStore struct{ conn }

// Get reads the source of the tap's incarnation. It is ErrNotFound until check has looked for the topic.
func (s SourceStore) Get(ctx context.Context, t Tap) (Source, error) {
	return one(ctx, s.conn, "source of "+t.Label(), func(r *Source) []any { return []any{&r.TopicID, asJSON{&r.Origins}} },
		`SELECT topic_id, origins FROM sources WHERE tap_id = $1 AND incarnation = $2`, t.ID, t.Incarnation)
}

// Pin stores the source of the tap's incarnation, unless one with origins is stored already.
func (s SourceStore) Pin(ctx context.Context, t Tap, source Source) error {
	return s.put(ctx, t, source, `WHERE sources.origins = '[]'`)
}

// Move replaces the source of the tap's incarnation.
func (s SourceStore) Move(ctx context.Context, t Tap, source Source) error {
	return s.put(ctx, t, source, "")
}

func (s SourceStore) put(ctx context.Context, t Tap, source Source, condition string) error {
	return s.exec(ctx, `INSERT INTO sources VALUES ($1, $2, $3, $4) ON CONFLICT (tap_id, incarnation)
		DO UPDATE SET topic_id = excluded.topic_id, origins = excluded.origins `+condition,
		t.ID, t.Incarnation, source.TopicID, asJSON{append([]int64{}, source.Origins...)})
}

// Before lists the sources of a tap's earlier incarnations, the latest first. Each that was left for
// another topic has as its origins the offsets at which it was left.
func (s SourceStore) Before(ctx context.Context, t Tap) ([]Source, error) {
	return list(ctx, s.conn, func(r *Source) []any { return []any{&r.TopicID, asJSON{&r.Origins}} },
		`SELECT topic_id, origins FROM sources WHERE tap_id = $1 AND incarnation < $2 ORDER BY incarnation DESC`, t.ID, t.Incarnation)
}

// Committed is a tap's source with the offsets at which it would resume as its origins. It has none
// before the tap has seen its topic.
func (s SourceStore) Committed(ctx context.Context, tap Tap) (Source, error) {
	source, err := s.Get(ctx, tap)
	if errors.Is(err, ErrNotFound) {
		return Source{}, nil
	} else if err != nil {
		return source, err
	}
	shards, err := ProgressStore(s).Get(ctx, tap)
	if err != nil {
		return source, err
	}
	for partition := range shards[0].Offsets {
		source.Origins = append(source.Origins, make([]int64, max(0, partition+1-len(source.Origins)))...)
	}
	for partition, origin := range source.Origins {
		source.Origins[partition] = max(origin, Committed(tap, shards, partition))
	}
	return source, nil
}

// ReadOfOwnTopic has, as its origins, the offsets before which a tap has committed its own topic. It has none
// if the tap has never read the topic with that ID.
func (s SourceStore) ReadOfOwnTopic(ctx context.Context, tap Tap, topicID string) (Source, error) {
	if !tap.Attached {
		source, err := s.Committed(ctx, tap)
		if err != nil || source.TopicID != topicID {
			return Source{}, err
		}
		return source, nil
	}
	before, err := s.Before(ctx, tap)
	if i := slices.IndexFunc(before, func(left Source) bool { return left.TopicID == topicID }); i >= 0 && topicID != "" {
		return before[i], err
	}
	return Source{}, err
}

// NextSource is the topic that a tap moves to once it has drained the one that it reads.
type NextSource struct {
	TapID         string `json:"tap"`
	Topic         string `json:"topic"`
	Attached      bool   `json:"attached"`
	StartAtLatest bool   `json:"startAtLatest"`
	// Start is where the topic ended when the move was asked for, if the tap is to start at the latest record.
	Start *Source `json:"start,omitempty"`
	// Until is the topic that the tap leaves, with its ends at that time, if it is someone else's. The tap's own is read to its end.
	Until *Source `json:"until,omitempty"`
}

// Next lists the moves that wait.
func (s SourceStore) Next(ctx context.Context) ([]NextSource, error) {
	return list(ctx, s.conn, func(n *NextSource) []any { return []any{asJSON{n}} }, `SELECT body FROM next_sources ORDER BY tap_id`)
}

// SetNext stores the move that a tap waits for.
func (s SourceStore) SetNext(ctx context.Context, next NextSource) error {
	return s.exec(ctx, `INSERT INTO next_sources VALUES ($1, $2) ON CONFLICT (tap_id) DO UPDATE SET body = excluded.body`, next.TapID, asJSON{next})
}

// DropNext forgets the move that a tap waits for, if there is one.
func (s SourceStore) DropNext(ctx context.Context, tapID string) error {
	return s.exec(ctx, `DELETE FROM next_sources WHERE tap_id = $1`, tapID)
}

// TakeNext is DropNext for one move. It returns ErrConflict if the tap no longer waits for that.
func (s SourceStore) TakeNext(ctx context.Context, next NextSource) error {
	return s.execOr(ctx, ErrConflict, `DELETE FROM next_sources WHERE tap_id = $1 AND body = $2`, next.TapID, asJSON{next})
}

// CommitMark is how far a tap had committed each partition of its own topic at some time.
type CommitMark struct {
	At      int64 // Unix milliseconds
	TopicID string
	Offsets []int64
}

// Marks lists a tap's marks, the oldest first.
func (s SourceStore) Marks(ctx context.Context, tapID string) ([]CommitMark, error) {
	return list(ctx, s.conn, func(m *CommitMark) []any { return []any{&m.At, &m.TopicID, asJSON{&m.Offsets}} },
		`SELECT marked_at, topic_id, offsets FROM commit_marks WHERE tap_id = $1 ORDER BY marked_at`, tapID)
}

// Mark stores a mark.
func (s SourceStore) Mark(ctx context.Context, tapID string, m CommitMark) error {
	return s.exec(ctx, `INSERT INTO commit_marks VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, tapID, m.At, m.TopicID, asJSON{m.Offsets})
}

// DropMarks forgets a tap's marks up to a time.
func (s SourceStore) DropMarks(ctx context.Context, tapID string, through int64) error {
	return s.exec(ctx, `DELETE FROM commit_marks WHERE tap_id = $1 AND marked_at <= $2`, tapID, through)
}
