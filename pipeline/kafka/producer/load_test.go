package producer_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/kafka/producer"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/rig"
)

func begin(t *testing.T, partitions int) (*bus.Bus, *producer.Load) {
	b := rig.Connect(t, rig.Broker(t).BusConfig())
	rig.Must(t, b.EnsureTopics(t.Context(), bus.TopicSpec{Name: "topic", Partitions: partitions}))
	load, err := producer.Begin(t.Context(), b, "topic", 42)
	rig.Must(t, err)
	return b, load
}

func each(t *testing.T, b *bus.Bus, visit func(partition int, m record.Message)) {
	spans, err := b.Offsets(t.Context(), "topic")
	rig.Must(t, err)
	for partition, span := range spans {
		reader := b.Reader("topic", partition, 0)
		for at := int64(0); at < span.End; {
			fetched, err := reader.Fetch(t.Context())
			rig.Must(t, err)
			for _, m := range fetched.Messages {
				visit(partition, m)
			}
			at = fetched.To
		}
		reader.Close()
	}
}

func TestTheMessagesOfALoad(t *testing.T) {
	b, load := begin(t, 1)
	rig.Must(t, load.Send(t.Context(), nil))
	rig.Must(t, load.Delete(t.Context(), []byte(`{"id":1}`)))
	rig.Must(t, load.Send(t.Context(), []byte(strings.Repeat("x", limits.RecordBytes+1))))
	if err := load.Send(t.Context(), make([]byte, limits.MessageBytes)); !errors.Is(err, producer.ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
	rig.Must(t, load.EndAs(t.Context(), record.LoadEnd{Full: true}))
	var got string
	each(t, b, func(_ int, m record.Message) { got += fmt.Sprintf("%.25s %t %s\n", m.Value, m.Value != nil, m.Headers) })
	want := ` true [{load 42} {seq 1}]
{"id":1} true [{load 42} {seq 2} {op delete}]
xxxxxxxxxxxxxxxxxxxxxxxxx true [{load 42} {seq 3}]
{"full":true,"count":3} true [{load 42} {op load_end}]
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestALargeLoadIsSpreadAndInOrder(t *testing.T) {
	const records = 10_000
	b, load := begin(t, 3)
	var line []byte
	for seq := 1; seq <= records; seq++ {
		line = fmt.Appendf(line[:0], "%-1000d", seq)
		rig.Must(t, load.Send(t.Context(), line))
	}
	rig.Must(t, load.Flush(t.Context()))
	last, seen := map[int]int{}, map[int]bool{}
	each(t, b, func(partition int, m record.Message) {
		seq, _ := strconv.Atoi(string(m.Headers[1].Value))
		if seq <= last[partition] || strings.TrimSpace(string(m.Value)) != strconv.Itoa(seq) {
			t.Fatalf("partition %d has %.9s as seq %d after %d", partition, m.Value, seq, last[partition])
		}
		last[partition], seen[seq] = seq, true
	})
	if len(last) != 3 || len(seen) != records {
		t.Errorf("%d records reached %d partitions", len(seen), len(last))
	}
}

func TestALoadKeepsOffALaterTopicOfTheSameName(t *testing.T) {
	b, load := begin(t, 1)
	rig.Must(t, errors.Join(load.Send(t.Context(), []byte("early")), load.Flush(t.Context())))
	old, err := b.Topics(t.Context(), "topic")
	rig.Must(t, err)
	_, err = b.DeleteTopics(t.Context(), old)
	rig.Must(t, errors.Join(err, b.EnsureTopics(t.Context(), bus.TopicSpec{Name: "topic", Partitions: 1})))
	if err := errors.Join(load.Send(t.Context(), []byte("late")), load.Flush(t.Context())); !errors.Is(err, bus.ErrNoTopic) {
		t.Errorf("got %v, want ErrNoTopic", err)
	}
	each(t, b, func(_ int, m record.Message) { t.Errorf("the new topic has %q", m.Value) })
}
