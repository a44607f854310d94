package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DeleteTopics deletes topics as Topics has described them, and returns once no broker lists them. It goes by their IDs
// where the cluster takes those, so a later topic of the same name is safe from a request that comes late.
// It gives the cause for each that the cluster refuses to delete. After an error, any may still be deleted.
func (b *Bus) DeleteTopics(ctx context.Context, topics map[string]Topic) (refused map[string]error, err error) {
	topics, refused = maps.Clone(topics), map[string]error{}
	for name, t := range topics {
		if t.Err == nil {
			continue
		}
		if delete(topics, name); transient(t.Err) {
			return nil, fmt.Errorf("topic %s: %w", name, t.Err)
		} else if !errors.Is(t.Err, ErrNoTopic) {
			refused[name] = t.Err
		}
	}
	if len(topics) == 0 {
		return refused, nil
	}
	err = retry(ctx, func() error {
		if err := b.Ping(ctx); err != nil { // which finds the controller
			return err
		}
		return b.onController(ctx, func(c *conn) error { return c.deleteTopics(topics, refused) })
	})
	if err != nil {
		return nil, fmt.Errorf("delete topics: %w", err)
	}
	maps.DeleteFunc(topics, func(name string, _ Topic) bool { return refused[name] != nil })
	return refused, retry(ctx, func() error { return b.unlisted(ctx, topics) })
}

func (c *conn) deleteTopics(topics map[string]Topic, refused map[string]error) error {
	const byID = 6 // the first version that can name a topic by its ID
	request, names := &kmsg.DeleteTopicsRequest{Version: byID, TimeoutMillis: adminTimeoutMs}, map[[16]byte]string{}
	for name, t := range topics {
		named := kmsg.DeleteTopicsRequestTopic{TopicID: t.uuid}
		if names[t.uuid] = name; t.ID == "" {
			named.Topic = &name
		}
		request.TopicNames, request.Topics = append(request.TopicNames, name), append(request.Topics, named)
	}
	reply, frame, err := exchange[*kmsg.DeleteTopicsResponse](c, request)
	if errors.Is(err, errors.ErrUnsupported) {
		for name := range topics {
			refused[name] = err
		}
		return nil
	} else if err != nil {
		return err
	}
	defer frame.release()
	for _, t := range reply.Topics {
		switch code := kafka.Error(t.ErrorCode); {
		case code == 0, code == kafka.UnknownTopicOrPartition, code == kafka.UnknownTopicID:
		case transient(code):
			return code
		default:
			name := cmp.Or(*cmp.Or(t.Topic, new("")), names[t.TopicID])
			refused[name] = detailedError(t.ErrorCode, *cmp.Or(t.ErrorMessage, new("")))
		}
	}
	return nil
}

// unlisted fails in a transient way while a broker lists one of some topics. Each learns of a deletion in its own
// time, and whoever asked one that is behind would take the old topic for a new one.
func (b *Bus) unlisted(ctx context.Context, topics map[string]Topic) error {
	request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}
	for name := range topics {
		b.forget(name)
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	if err := b.Ping(ctx); err != nil { // which finds the brokers that are up
		return err
	}
	b.mu.Lock()
	addresses := slices.Collect(maps.Values(b.brokers))
	b.mu.Unlock()
	for _, address := range addresses {
		err := b.onBroker(ctx, address, requestTimeout, func(c *conn) error {
			reply, frame, err := exchange[*kmsg.MetadataResponse](c, request)
			if err != nil {
				return err
			}
			defer frame.release()
			for _, t := range reply.Topics {
				if t.ErrorCode == 0 && t.Topic != nil && t.TopicID == topics[*t.Topic].uuid {
					return fmt.Errorf("topic %s is still being deleted: %w", *t.Topic, kafka.LeaderNotAvailable)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ForgetOffsets deletes a group's offsets in a topic that it no longer reads, so that no tool shows it as lagging there.
// Kafka does that by itself for a topic that is deleted, and refuses it while a member still names the topic.
func (b *Bus) ForgetOffsets(ctx context.Context, group, topic string) error {
	t, err := b.Topic(ctx, topic)
	if errors.Is(err, ErrNoTopic) {
		return nil
	} else if err != nil {
		return err
	}
	forgotten := kmsg.OffsetDeleteRequestTopic{Topic: topic}
	for p := range t.Partitions {
		forgotten.Partitions = append(forgotten.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: int32(p)})
	}
	return b.Member(group, requestTimeout).onCoordinator(ctx, requestTimeout, func(c *conn) error {
		reply, frame, err := exchange[*kmsg.OffsetDeleteResponse](c, &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{forgotten}})
		if err != nil {
			return err
		}
		defer frame.release()
		code := reply.ErrorCode
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				code = cmp.Or(code, p.ErrorCode)
			}
		}
		if kafka.Error(code) == kafka.GroupIdNotFound {
			return nil
		}
		return codeError(code)
	})
}
