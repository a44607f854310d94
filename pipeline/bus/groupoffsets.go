package bus

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/offsetcommit"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"
)

// GroupOffsets has offsets by topic and partition. A group's offsets only show its lag: no stage
// resumes from them.
type GroupOffsets map[string]map[int]int64

// Set stores one offset.
func (g GroupOffsets) Set(topic string, partition int, offset int64) {
	if g[topic] == nil {
		g[topic] = map[int]int64{}
	}
	g[topic][partition] = offset
}

// Commit stores offsets for the member's group. It passes over topics that are gone.
func (m *Member) Commit(ctx context.Context, offsets GroupOffsets) error {
	request := &offsetcommit.Request{GroupID: m.group, GenerationID: m.generation, MemberID: m.id, RetentionTimeMs: -1}
	for topic, partitions := range offsets {
		t := offsetcommit.RequestTopic{Name: topic}
		for p, offset := range partitions {
			t.Partitions = append(t.Partitions, offsetcommit.RequestPartition{PartitionIndex: int32(p), CommittedOffset: offset, CommittedLeaderEpoch: -1})
		}
		request.Topics = append(request.Topics, t)
	}
	return m.onCoordinator(ctx, m.session/2, func(c *conn) error {
		reply, err := call[*offsetcommit.Response](c, request)
		if err != nil {
			return err
		}
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode != 0 && kafka.Error(p.ErrorCode) != kafka.UnknownTopicOrPartition {
					return codeError(p.ErrorCode)
				}
			}
		}
		return nil
	})
}

// GroupOffsets reads what a group last committed for the first so many partitions of a topic. A
// partition without a commit has -1.
func (b *Bus) GroupOffsets(ctx context.Context, group, topic string, partitions int) ([]int64, error) {
	offsets, wanted := make([]int64, partitions), offsetfetch.RequestTopic{Name: topic}
	for p := range offsets {
		offsets[p], wanted.PartitionIndexes = -1, append(wanted.PartitionIndexes, int32(p))
	}
	read := func(c *conn) error {
		reply, err := call[*offsetfetch.Response](c, &offsetfetch.Request{GroupID: group, Topics: []offsetfetch.RequestTopic{wanted}})
		if err != nil {
			return err
		}
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				offsets[p.PartitionIndex] = p.CommittedOffset
			}
		}
		return codeError(reply.ErrorCode)
	}
	outsider := b.Member(group, requestTimeout)
	err := retry(ctx, func() error { return outsider.onCoordinator(ctx, requestTimeout, read) })
	if errors.Is(err, kafka.GroupIdNotFound) {
		err = nil
	}
	return offsets, err
}
