package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/data/record"
)

// Trimming hides messages, but a broker deletes only whole segments, and never the one that it appends to. It begins a new
// one only when a message comes. So the last messages of a quiet partition would stay on its disk for good. A filler is a
// message that ends their segment. Readers pass over it, as they do over the marker of a transaction.

// fillerName is the key of a filler and the name of its one header. It has no value.
const fillerName = "taplake-filler"

func isFiller(r *kmsg.Record) bool {
	return r.Value == nil && len(r.Headers) == 1 && r.Headers[0].Key == fillerName && string(r.Key) == fillerName
}

// ErrRefused says that a cluster does not take a setting, or not from this user.
var ErrRefused = errors.New("the cluster refuses that")

// LimitSegments has a topic's next message begin a new segment once the present one is of some age. On the embedded
// broker there is no need, and it does nothing.
func (b *Bus) LimitSegments(ctx context.Context, topic string, age time.Duration) error {
	if b.Embedded() {
		return nil
	}
	return b.configure(ctx, topic, new(strconv.FormatInt(age.Milliseconds(), 10)), "segment.ms")
}

// EndSegment writes a filler to a partition. Its segment then has no message from before the age that LimitSegments was given.
func (b *Bus) EndSegment(ctx context.Context, topic string, partition int) (err error) {
	if b.Embedded() { // which goes only by size
		if err := b.configure(ctx, topic, new("1"), "segment.bytes"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, b.configure(context.WithoutCancel(ctx), topic, nil, "segment.bytes")) }()
	}
	return b.Produce(ctx, topic, partition, record.Message{Key: []byte(fillerName), Headers: []record.Header{{Key: fillerName, Value: []byte{}}}})
}

// Hollow reports whether a partition has no message for its readers at an offset, which must be its last.
func (b *Bus) Hollow(ctx context.Context, topic string, partition int, offset int64) (bool, error) {
	reader := b.Reader(topic, partition, offset)
	defer reader.Close()
	fetched, err := reader.Fetch(ctx)
	return err == nil && len(fetched.Messages) == 0, err
}

// configure gives some settings of a topic a value, or with nil the cluster's.
func (b *Bus) configure(ctx context.Context, topic string, value *string, names ...string) error {
	resource, op := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}, kmsg.IncrementalAlterConfigOpSet
	if value == nil {
		op = kmsg.IncrementalAlterConfigOpDelete
	}
	for _, name := range names {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: value})
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	err := b.onController(ctx, func(c *conn) error {
		reply, frame, err := exchange[*kmsg.IncrementalAlterConfigsResponse](c, request)
		if err != nil {
			return err
		}
		defer frame.release()
		for _, r := range reply.Resources {
			if r.ErrorCode != 0 {
				return detailedError(r.ErrorCode, *cmp.Or(r.ErrorMessage, new("")))
			}
		}
		return nil
	})
	if mayRefuseSettings(err) || errors.Is(err, kafka.TopicAuthorizationFailed) || errors.Is(err, errors.ErrUnsupported) {
		err = refusal{err}
	}
	if err != nil {
		return fmt.Errorf("set %s of topic %s: %w", names[0], topic, err)
	}
	return nil
}

// refusal is an error that is ErrRefused too, and says no more than its cause.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, ErrRefused} }
