package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// Source reads the source of the tap's incarnation. It is ErrNotFound until check has looked for the topic.
func (s Store) Source(ctx context.Context, t Tap) (source Source, err error) {
	type stored struct{ topicID, origins string }
	row, err := one(ctx, s, "source of "+t.Label(), func(r *stored) []any { return []any{&r.topicID, &r.origins} },
		`SELECT topic_id, origins FROM sources WHERE tap_id = $1 AND incarnation = $2`, t.ID, t.Incarnation)
	if err != nil {
		return source, err
	}
	source.TopicID = row.topicID
	return source, json.Unmarshal([]byte(row.origins), &source.Origins)
}

// PinSource stores the source of the tap's incarnation, unless one with origins is stored already.
func (s Store) PinSource(ctx context.Context, t Tap, source Source) error {
	return s.putSource(ctx, t, source, `WHERE sources.origins = '[]'`)
}

// MoveSource replaces the source of the tap's incarnation.
func (s Store) MoveSource(ctx context.Context, t Tap, source Source) error {
	return s.putSource(ctx, t, source, "")
}

func (s Store) putSource(ctx context.Context, t Tap, source Source, condition string) error {
	origins, err := json.Marshal(append([]int64{}, source.Origins...))
	if err != nil {
		return err
	}
	return s.exec(ctx, `INSERT INTO sources VALUES ($1, $2, $3, $4) ON CONFLICT (tap_id, incarnation)
		DO UPDATE SET topic_id = excluded.topic_id, origins = excluded.origins `+condition,
		t.ID, t.Incarnation, source.TopicID, string(origins))
}

// RestartTap lets a stopped tap run again in the given incarnation, from what merge has committed. It
// fails if the tap was restarted or rewound since it was read.
func (s Store) RestartTap(ctx context.Context, t Tap, incarnation int64) error {
	return s.execOr(ctx, errors.New("the tap changed meanwhile; try again"),
		`UPDATE taps SET stopped = '', last_error = '', last_error_at = 0, incarnation = $2, rewinds = rewinds + 1
		WHERE id = $1 AND incarnation = $3 AND rewinds = $4`, t.ID, incarnation, t.Incarnation, t.Rewinds)
}

// ClearTapError forgets a tap's last error if it is the given one.
func (s Store) ClearTapError(ctx context.Context, id, message string) error {
	return s.exec(ctx, `UPDATE taps SET last_error = '', last_error_at = 0 WHERE id = $1 AND last_error = $2`, id, message)
}

// UsePlan records the plan with which check now reads a partition.
func (s Store) UsePlan(ctx context.Context, tapID string, partition int, version int64) error {
	err := s.exec(ctx, `INSERT INTO plans_in_use VALUES ($1, $2, $3) ON CONFLICT (tap_id, source_partition)
		DO UPDATE SET version = excluded.version WHERE plans_in_use.version <> excluded.version`, tapID, partition, version)
	if err != nil {
		return fmt.Errorf("record the plan in use: %w", err)
	}
	return nil
}

// UsingPlan counts how many of a tap's first so many partitions check reads with its serving plan.
func (s Store) UsingPlan(ctx context.Context, t Tap, partitions int) (int, error) {
	return one(ctx, s, "count", itself[int], `SELECT count(*) FROM plans_in_use
		WHERE tap_id = $1 AND source_partition < $2 AND version = $3`, t.ID, partitions, t.PlanVersion)
}
