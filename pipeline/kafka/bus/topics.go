package bus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createpartitions"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/limits"
)

// Use is what a topic is for, which decides how long it keeps messages.
type Use int

// The uses.
const (
	Source     Use = iota // until it is trimmed, which is some time after it was committed
	Quarantine            // the cluster's retention; on the embedded broker, limits.QuarantineTopicBytes
	Checked               // until it is committed; its messages need a key
	Signals               // briefly: its messages only wake their readers
)

// TopicSpec describes a topic to create.
type TopicSpec struct {
	Name       string
	Partitions int
	Use        Use
}

const (
	adminTimeoutMs = int32(20 * time.Second / time.Millisecond)
	// wrappedBytes has room for the largest source message and what check adds to it. Brokers hang up
	// on a request of 100 MiB.
	wrappedBytes = limits.MessageBytes * 3 / 2
)

// EnsureTopics creates the topics that are missing, adds partitions to those that have too few, and
// returns once all of them can be written. It leaves the settings of an existing topic alone.
func (b *Bus) EnsureTopics(ctx context.Context, specs ...TopicSpec) error {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	return retry(ctx, func() error {
		topics, err := b.describe(ctx, names)
		if err != nil {
			return err
		}
		var missing, narrow []TopicSpec
		for _, spec := range specs {
			switch t := topics[spec.Name]; {
			case errors.Is(t.Err, ErrNoTopic):
				missing = append(missing, spec)
			case t.Err != nil:
				return fmt.Errorf("topic %s: %w", spec.Name, t.Err)
			case t.Partitions < spec.Partitions:
				narrow = append(narrow, spec)
			}
		}
		if len(missing)+len(narrow) == 0 {
			return nil
		}
		if err := errors.Join(b.createTopics(ctx, missing), b.addPartitions(ctx, narrow)); err != nil {
			return err
		}
		return fmt.Errorf("new partitions are not listed yet: %w", kafka.LeaderNotAvailable) // so look again
	})
}

// createTopics gives each topic the best settings that the cluster takes. If it takes none, the error is that
// of a topic without any, which names the real cause, such as a quota.
func (b *Bus) createTopics(ctx context.Context, specs []TopicSpec) error {
	for offer := 0; len(specs) > 0; offer++ {
		request := &createtopics.Request{TimeoutMs: adminTimeoutMs}
		for _, spec := range specs {
			request.Topics = append(request.Topics, createtopics.RequestTopic{
				Name: spec.Name, NumPartitions: int32(max(spec.Partitions, 1)),
				ReplicationFactor: int16(cmp.Or(b.config.Replication, -1)), Configs: b.offers(spec.Use)[offer],
			})
		}
		refusals := map[string]error{}
		err := b.onController(ctx, func(c *conn) error {
			reply, err := call[*createtopics.Response](c, request)
			if err != nil {
				return err
			}
			for _, t := range reply.Topics {
				if kafka.Error(t.ErrorCode) != kafka.TopicAlreadyExists {
					refusals[t.Name] = detailedError(t.ErrorCode, t.ErrorMessage)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		specs = slices.DeleteFunc(specs, func(spec TopicSpec) bool { return refusals[spec.Name] == nil })
		for _, spec := range specs {
			if err := refusals[spec.Name]; !mayRefuseSettings(err) || offer+1 == len(b.offers(spec.Use)) {
				return fmt.Errorf("create topic %s: %w", spec.Name, err)
			}
		}
	}
	return nil
}

// DefaultRecordGrace is the default of Config.RecordGrace.
const DefaultRecordGrace = 7 * 24 * time.Hour

// RecordGrace is how long a tap's own topic on a cluster keeps a record after it was committed.
func (b *Bus) RecordGrace() time.Duration { return cmp.Or(b.config.RecordGrace, DefaultRecordGrace) }

// EndRetention has an existing topic keep its messages until they are trimmed, as a new one of the use Source does.
func (b *Bus) EndRetention(ctx context.Context, topic string) error {
	return b.configure(ctx, topic, new(unlimited), retentions...)
}

func (b *Bus) addPartitions(ctx context.Context, specs []TopicSpec) error {
	if len(specs) == 0 {
		return nil
	}
	request := &createpartitions.Request{TimeoutMs: adminTimeoutMs}
	for _, spec := range specs {
		request.Topics = append(request.Topics, createpartitions.RequestTopic{Name: spec.Name, Count: int32(spec.Partitions)})
	}
	return b.onController(ctx, func(c *conn) error {
		reply, err := call[*createpartitions.Response](c, request)
		if err != nil {
			return err
		}
		for _, t := range reply.Results {
			// Kafka calls it invalid when someone else has just added them.
			if t.ErrorCode != 0 && kafka.Error(t.ErrorCode) != kafka.InvalidPartitionNumber {
				return fmt.Errorf("add partitions to topic %s: %w", t.Name, detailedError(t.ErrorCode, t.ErrorMessage))
			}
		}
		return nil
	})
}

func (b *Bus) onController(ctx context.Context, use func(*conn) error) error {
	b.mu.Lock()
	controller := b.controller
	b.mu.Unlock()
	address, err := b.address(controller)
	if err != nil {
		return err
	}
	return b.onBroker(ctx, address, requestTimeout, use)
}

// Trim deletes a partition's messages below an offset. On the embedded broker it leaves the last one,
// since a partition that is empty there starts again at offset 0.
func (b *Bus) Trim(ctx context.Context, topic string, partition int, below int64) error {
	spans, err := b.Offsets(ctx, topic)
	if err != nil || partition >= len(spans) {
		return err
	}
	span := spans[partition]
	if below > span.End {
		return nil // an offset of the topic that once had this name
	}
	if b.Embedded() {
		below = min(below, span.End-1)
	}
	if below <= span.Start {
		return nil
	}
	request := &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: adminTimeoutMs, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: int32(partition), Offset: below}},
	}}}
	return b.onLeader(ctx, topic, partition, requestTimeout, func(c *conn, _ Topic) error {
		reply, frame, err := exchange[*kmsg.DeleteRecordsResponse](c, request)
		if err != nil {
			return err
		}
		frame.release()
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				if kafka.Error(p.ErrorCode) != kafka.OffsetOutOfRange { // someone else has trimmed further
					return codeError(p.ErrorCode)
				}
			}
		}
		return nil
	})
}

// A tap's topic is <prefix>.<workspace>.<connection>.<tap>, and every internal name is <prefix>-<name>.
// Kafka never takes - for . or _, so the two cannot collide.

const (
	maxTopicName     = 249
	quarantineSuffix = ".quarantine"
	hashDigits       = 8
)

var (
	refusedInName = regexp.MustCompile(`[^a-zA-Z0-9._-]+`)
	validPrefix   = regexp.MustCompile(`^[a-zA-Z0-9-]{1,64}$`)
)

func checkPrefix(prefix string) error {
	if !validPrefix.MatchString(prefix) {
		return fmt.Errorf("the Kafka prefix %q must be at most 64 ASCII letters, digits and hyphens", prefix)
	}
	return nil
}

// CheckTopicName says why Kafka would refuse a name, or nil.
func CheckTopicName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > maxTopicName || refusedInName.MatchString(name) {
		return fmt.Errorf("%q cannot name a Kafka topic: use up to %d ASCII letters, digits, dots, underscores and hyphens", name, maxTopicName)
	}
	return nil
}

// Internal is the full name of an internal topic or of a consumer group.
func (b *Bus) Internal(name string) string { return b.config.Prefix + "-" + name }

// CheckedTopic names the topic that carries a tap's batches from check to merge.
func (b *Bus) CheckedTopic(tapID string) string { return b.Internal("checked." + tapID) }

// TapTopics names a new tap's own topic and its quarantine topic. If Kafka would refuse either name,
// or confuse it with one that other taps have taken, both get a suffix from a hash.
func (b *Bus) TapTopics(workspace, connection, tap string, taken []string) (source, quarantine string) {
	free := func(name string) bool {
		return CheckTopicName(name+quarantineSuffix) == nil && !slices.ContainsFunc(taken, func(other string) bool {
			return confusable(name, other) || confusable(name+quarantineSuffix, other)
		})
	}
	parts := []string{b.config.Prefix, workspace, connection, tap}
	source = strings.Join(parts, ".")
	stem := refusedInName.ReplaceAllString(source, "-")
	stem = stem[:min(len(stem), maxTopicName-len(quarantineSuffix)-hashDigits-1)]
	for hash := sha256.Sum256([]byte(strings.Join(parts, "\x00"))); !free(source); hash = sha256.Sum256(hash[:]) {
		source = stem + "-" + hex.EncodeToString(hash[:hashDigits/2])
	}
	return source, source + quarantineSuffix
}

// confusable also ignores case, as a broker's file system may.
func confusable(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, ".", "_"), strings.ReplaceAll(b, ".", "_"))
}
