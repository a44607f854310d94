package purge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
)

// Kafka cannot delete one message, so a purge cuts off all that a topic had. That takes three steps:
//
//  1. The tap reads what had arrived. Every copy that check makes of those messages is then in its topics too.
//  2. Once a segment that was open then is too old to take another message, a filler ends it.
//  3. A grace period later the topic is trimmed to the filler. Any backup that may still be restored has read that far.

func (s *step) topics(ctx context.Context) (waiting string, err error) {
	switch {
	case s.dropped:
		if _, err := s.Bus.Topic(ctx, s.Bus.CheckedTopic(s.TapID)); !errors.Is(err, bus.ErrNoTopic) {
			return "the topics of the dropped tap have yet to be deleted", err
		}
		s.GoneAt = s.now.UnixMilli()
		return "", nil
	case s.State.ReadAt == 0:
		return s.awaitReading(ctx)
	case s.DeadAt == 0:
		return "", s.endSegments(ctx)
	}
	return s.trim(ctx)
}

// topic is one of the tap's topics.
type topic struct {
	name, id string
	spans    []bus.Span
	// read has, for the topic of the tap's records, the offsets before which it has committed them. It is nil for the others.
	read []int64
}

// ownTopics leaves out those that do not exist.
func (s *step) ownTopics(ctx context.Context) (all []topic, err error) {
	for _, name := range []string{s.tap.OwnTopic(), s.tap.CheckedTopic, s.tap.QuarantineTopic} {
		t := topic{name: name}
		found, err := s.Bus.Topic(ctx, name)
		if t.id = found.ID; err == nil {
			t.spans, err = s.Bus.Offsets(ctx, name)
		}
		if err == nil && name == s.tap.OwnTopic() {
			err = s.noteRead(ctx, &t)
		}
		if err == nil {
			all = append(all, t)
		} else if !errors.Is(err, bus.ErrNoTopic) {
			return nil, err
		}
	}
	return all, nil
}

func (s *step) noteRead(ctx context.Context, t *topic) error {
	source, err := s.DB.Sources.ReadOfOwnTopic(ctx, s.tap, t.id)
	for partition, span := range t.spans {
		t.read = append(t.read, max(source.Origin(partition), span.Start))
	}
	return err
}

// ended reports whether a partition that the tap no longer reads has nothing left but the filler of an earlier purge.
// Nobody would pass that, and nothing has come since.
func (s *step) ended(ctx context.Context, t topic, partition int) (bool, error) {
	if t.read == nil || s.reads() || t.read[partition] != t.spans[partition].End-1 {
		return false, nil
	}
	return s.Bus.Hollow(ctx, t.name, partition, t.read[partition])
}

func (s *step) reads() bool { return s.tap.Running() && !s.retired && !s.tap.Attached }

// unread says why a topic keeps records: they are those of other keys too, and the tap must not lose them.
func (s *step) unread(t topic) string {
	if s.reads() {
		return fmt.Sprintf("the tap has yet to commit some records of topic %s", t.name)
	}
	return fmt.Sprintf("topic %s has records that the tap has not read, and it is not reading them; let it, or delete the topic", t.name)
}

func (s *step) awaitReading(ctx context.Context) (waiting string, err error) {
	all, err := s.ownTopics(ctx)
	if err != nil {
		return "", err
	}
	if len(all) > 0 && all[0].read != nil {
		behind, err := s.behind(ctx, all[0])
		if len(behind) > 0 && s.reads() {
			s.AskForCommit(ctx, s.TapID, behind)
		}
		if len(behind) > 0 || err != nil {
			return s.unread(all[0]), err
		}
	}
	age := max(s.Sweeper.Grace/segmentsPerGrace, time.Second)
	for _, t := range all {
		if err := s.Bus.LimitSegments(ctx, t.name, age); errors.Is(err, bus.ErrRefused) {
			s.beyond("the last segment of each partition of topic %s, which stays on the brokers' disks until they begin another (%v)", t.name, err)
		} else if err != nil {
			return "", err
		}
	}
	if s.State.ReadAt = s.now.UnixMilli(); !s.Bus.Embedded() {
		s.due = time.Now().Add(age + age/segmentsPerGrace) // the margin is for the producers' clocks
	}
	return "", nil
}

// behind has the offsets, of those that had arrived at the first look, which the tap has yet to reach.
func (s *step) behind(ctx context.Context, t topic) (map[int]int64, error) {
	behind := map[int]int64{}
	for partition, span := range t.spans {
		if partition == len(s.State.Arrived) {
			s.State.Arrived = append(s.State.Arrived, span.End)
		}
		ended, err := s.ended(ctx, t, partition)
		if err != nil {
			return nil, err
		}
		if arrived := min(s.State.Arrived[partition], span.End); t.read[partition] < arrived && !ended {
			behind[partition] = arrived
		}
	}
	return behind, nil
}

func (s *step) beyond(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.State.Beyond, text) {
		s.State.Beyond = append(s.State.Beyond, text)
	}
}

func (s *step) endSegments(ctx context.Context) error {
	all, err := s.ownTopics(ctx)
	if err != nil {
		return err
	}
	for _, t := range all {
		if _, done := s.State.Cuts[t.name]; done {
			continue
		}
		for partition, span := range t.spans {
			ended, err := s.ended(ctx, t, partition)
			if err == nil && !ended && span.End > 0 {
				err = s.Bus.EndSegment(ctx, t.name, partition)
			}
			if err != nil {
				return err
			}
		}
		cuts, err := s.Bus.HighWatermarks(ctx, t.name)
		if err != nil {
			return err
		}
		for partition := range cuts {
			cuts[partition]-- // the filler is no later than that
		}
		if s.State.Cuts == nil {
			s.State.Cuts = map[string]control.Source{}
		}
		s.State.Cuts[t.name] = control.Source{TopicID: t.id, Origins: cuts}
	}
	s.die()
	return nil
}

// trim spares what the tap has yet to read of its records. The checked topic is only a buffer, so it spares nothing there.
func (s *step) trim(ctx context.Context) (waiting string, err error) {
	all, err := s.ownTopics(ctx)
	if err != nil {
		return "", err
	}
	for _, t := range all {
		cuts := s.State.Cuts[t.name]
		for partition := 0; partition < len(t.spans) && cuts.TopicID == t.id; partition++ {
			cut := min(cuts.Origin(partition), t.spans[partition].End)
			if t.read != nil && t.read[partition] < cut {
				waiting, cut = s.unread(t), t.read[partition]
			}
			if err := s.Bus.Trim(ctx, t.name, partition, cut); errors.Is(err, errors.ErrUnsupported) {
				s.beyond("topic %s, as this cluster cannot trim a topic", t.name)
			} else if err != nil {
				return "", fmt.Errorf("trim topic %s: %w", t.name, err)
			}
		}
	}
	if waiting == "" {
		s.GoneAt = time.Now().UnixMilli()
	}
	return waiting, nil
}
