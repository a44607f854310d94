// Package producer writes loads to a tap's topic, in the same messages that any other producer sends.
package producer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/limits"
)

// MaxRecordBytes is the largest record that fits a message, on a cluster that allows all that taplake asks for.
// Those above limits.RecordBytes are sent like any other, for check to quarantine.
const MaxRecordBytes = limits.MessageBytes - 1<<10

const (
	// chunkBytes is how much goes to a partition before the next one has its turn.
	chunkBytes = 900 << 10
	// maxInFlight is how many chunks may wait for their acknowledgement.
	maxInFlight = 4
)

// ErrTooLarge is returned for a record above Load.RecordBytes. The load can go on without it.
var ErrTooLarge = errors.New("a record is larger than the messages of its topic")

// Load is one load on its way to a topic. One goroutine uses it. A load that is never ended stays open,
// and deletes nothing.
type Load struct {
	bus        *bus.Bus
	topic      string
	topicID    string
	partitions int
	valueBytes int
	id         []byte
	// parent and version are the headers of the records from now on, or empty.
	parent, version []byte

	cuts     bool
	count    int64
	chunks   int
	filling  *chunk
	inFlight []*chunk // oldest first
	err      error
}

// Begin starts the load with the given positive number.
func Begin(ctx context.Context, b *bus.Bus, topic string, id int64) (*Load, error) {
	if id <= 0 {
		return nil, fmt.Errorf("a load must be a positive number, not %d", id)
	}
	t, err := b.Topic(ctx, topic)
	if err != nil {
		return nil, err
	}
	return &Load{
		bus: b, topic: topic, topicID: t.ID, partitions: t.Partitions, valueBytes: min(cmp.Or(b.ValueBytes(ctx, topic), MaxRecordBytes), MaxRecordBytes),
		id: strconv.AppendInt(nil, id, 10), filling: new(chunk),
	}, nil
}

// RecordBytes is the largest record that the topic takes.
func (l *Load) RecordBytes() int { return l.valueBytes - len(l.parent) }

// CutLarge has a record above RecordBytes cut short and marked, for check to quarantine, instead of refused.
func (l *Load) CutLarge() { l.cuts = true }

// Send adds a copy of a record to the load. Its error may be that of an earlier record.
func (l *Load) Send(ctx context.Context, value []byte) error { return l.add(ctx, value, "") }

// Delete adds a tombstone, which is a record that needs only its key.
func (l *Load) Delete(ctx context.Context, value []byte) error {
	return l.add(ctx, value, record.OpDelete)
}

// SetParent names the parent of the records from now on. An empty one is none.
func (l *Load) SetParent(parent string) {
	if parent != string(l.parent) {
		l.parent = []byte(parent)
	}
}

// SetVersion gives the table version of the records from now on. One below 1 is none.
func (l *Load) SetVersion(version int64) {
	if l.version = l.version[:0]; version > 0 {
		l.version = strconv.AppendInt(l.version, version, 10)
	}
}

// Resume goes on with a load that has count records already, which another Load sent.
func (l *Load) Resume(count int64) { l.count = count }

// Count is how many records the load has so far.
func (l *Load) Count() int64 { return l.count }

func (l *Load) add(ctx context.Context, value []byte, op string) error {
	whole := len(value)
	if whole > l.RecordBytes() {
		if !l.cuts {
			return ErrTooLarge
		}
		value = Shorten(value, l.RecordBytes())
	}
	if l.filling.size+len(value) > chunkBytes {
		l.dispatch(ctx)
	}
	if l.err == nil {
		l.count++
		l.filling.add(value, whole, l, op)
	}
	return l.err
}

// dispatch sends the chunk that was filling. Partitions take turns, and none has two chunks in flight,
// so each has its records in order.
func (l *Load) dispatch(ctx context.Context) {
	full, next := l.filling, new(chunk)
	if len(full.messages) == 0 || l.err != nil {
		return
	}
	if len(l.inFlight) >= min(maxInFlight, l.partitions) {
		if next = l.awaitOldest(); l.err != nil {
			return
		}
	}
	partition := l.chunks % l.partitions
	full.acknowledged = make(chan error, 1)
	go func() { full.acknowledged <- l.produce(ctx, partition, full.messages...) }()
	l.chunks, l.inFlight, l.filling = l.chunks+1, append(l.inFlight, full), next
}

func (l *Load) awaitOldest() *chunk {
	oldest := l.inFlight[0]
	if err := <-oldest.acknowledged; l.err == nil {
		l.err = err
	}
	l.inFlight = l.inFlight[1:]
	oldest.reset()
	return oldest
}

// Flush returns once Kafka has acknowledged every record so far.
func (l *Load) Flush(ctx context.Context) error {
	l.dispatch(ctx)
	for len(l.inFlight) > 0 {
		l.awaitOldest()
	}
	return l.err
}

// EndAs flushes the load, and then sends its load_end, in which it fills in the count.
func (l *Load) EndAs(ctx context.Context, end record.LoadEnd) error {
	if err := l.Flush(ctx); err != nil {
		return err
	}
	end.Count = &l.count
	value, _ := json.Marshal(end) // it has only flags, numbers and text
	l.err = errors.New("the load has ended")
	return l.produce(ctx, 0, record.Message{Value: value, Headers: []record.Header{
		{Key: record.HeaderLoad, Value: l.id}, {Key: record.HeaderOp, Value: []byte(record.OpLoadEnd)},
	}})
}

// messageOverhead is about what Kafka adds to a value, with our headers.
const messageOverhead = 64

// chunk is messages that go to one partition together. They point into its own memory, which is reused.
type chunk struct {
	messages     []record.Message
	headers      []record.Header
	text         []byte
	size         int
	acknowledged chan error
}

// add takes the size that the value had before it was cut, if it was.
func (c *chunk) add(value []byte, whole int, l *Load, op string) {
	first := len(c.headers)
	var digits [20]byte
	c.headers = append(c.headers,
		record.Header{Key: record.HeaderLoad, Value: l.id},
		record.Header{Key: record.HeaderSeq, Value: c.keep(strconv.AppendInt(digits[:0], l.count, 10))})
	if op != "" {
		c.headers = append(c.headers, record.Header{Key: record.HeaderOp, Value: c.keep([]byte(op))})
	}
	if whole > len(value) {
		c.headers = append(c.headers, record.Header{Key: record.HeaderCut, Value: c.keep(strconv.AppendInt(digits[:0], int64(whole), 10))})
	}
	if len(l.parent) > 0 {
		c.headers = append(c.headers, record.Header{Key: record.HeaderParent, Value: l.parent})
	}
	if len(l.version) > 0 {
		c.headers = append(c.headers, record.Header{Key: record.HeaderVersion, Value: c.keep(l.version)})
	}
	c.messages = append(c.messages, record.Message{Value: c.keep(value), Headers: c.headers[first:]})
	c.size += len(value) + len(l.parent) + len(l.version) + messageOverhead
}

// keep copies text. The copy of an empty value is not nil, which would be a tombstone: a seq is kept first.
func (c *chunk) keep(text []byte) []byte {
	c.text = append(c.text, text...)
	return c.text[len(c.text)-len(text):]
}

func (c *chunk) reset() {
	if cap(c.text) > 2*chunkBytes {
		*c = chunk{}
	}
	c.messages, c.headers, c.text, c.size = c.messages[:0], c.headers[:0], c.text[:0], 0
}
