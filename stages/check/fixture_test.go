package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/test/rig"
)

const tapName = "test.items"

func plan(shards int) *tableplan.Tap {
	return &tableplan.Tap{
		Name: "items", DataKind: tableplan.Changelog, Deletion: tableplan.Tombstone, Shards: shards,
		Schema: []byte(`{"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}, "text": {"type": "string"}}}`),
		Tables: []tableplan.Table{{Name: "items", MergeKey: []string{"id"}, Columns: []tableplan.Column{
			{ID: 1, Name: "id", Kind: row.String, Path: []string{"id"}},
			{ID: 2, Name: tableplan.ValidationColumn, Kind: row.List, Origin: tableplan.FromCheck},
		}}},
	}
}

// fixture runs check for one tap, with the test in the place of merge.
type fixture struct {
	*rig.Rig
	tap  control.Tap
	tune func(*tuning)

	// progress is what the stand-in for merge has taken, and taken lists it as partition:offset.
	progress []control.Progress
	taken    []string
	headers  []batch.Header
	ends     []batch.End
}

func newFixture(t *testing.T, shards, partitions int, adjust ...func(*control.Tap)) *fixture {
	r := &fixture{Rig: rig.New(t), tune: func(*tuning) {}, progress: make([]control.Progress, shards)}
	r.tap = rig.AddTap(t, r.DB, r.Env, plan(shards), partitions, adjust...)
	return r
}

func attached(tap *control.Tap) { tap.Topic, tap.Attached = "theirs", true }

func (r *fixture) start() (stop func()) {
	s := newStage(r.Env, nil)
	r.tune(&s.tuning)
	stop = rig.Go(r, s.run)
	r.Must(WaitPlan(r.Context(), r.Env, r.tap.ID))
	return stop
}

func (r *fixture) createSource(partitions int) {
	r.Must(r.Bus.EnsureTopics(r.Context(), bus.TopicSpec{Name: r.tap.Topic, Partitions: partitions}))
}

func (r *fixture) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.Broker.Address()), kgo.DefaultProduceTopic(r.tap.Topic))...)
	r.Must(err)
	r.Cleanup(client.Close)
	return client
}

func (r *fixture) deleteTopic(name string) {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	_, err := request.RequestWith(r.Context(), r.client())
	r.Must(err)
}

// send writes so many records to a partition, each in a Kafka batch of its own.
func (r *fixture) send(partition, count int) {
	r.Helper()
	for i := range count {
		value := fmt.Appendf(nil, `{"id": "%d-%d", "text": "%s"}`, partition, i, strings.Repeat("x", 1000))
		r.Produce(tapName, partition, record.Message{Value: value})
	}
}

// drain visits a partition's messages from an offset to its present end, which it returns.
func (r *fixture) drain(topic string, partition int, from int64, visit func(record.Message)) int64 {
	spans, err := r.Bus.Offsets(r.Context(), topic)
	if err != nil {
		return 0
	}
	reader := r.Bus.Reader(topic, partition, from)
	defer reader.Close()
	for from < spans[partition].End {
		fetched, err := reader.Fetch(r.Context())
		r.Must(err)
		for _, m := range fetched.Messages {
			visit(m)
		}
		from = fetched.To
	}
	return from
}

// take applies what the checked topic has, by merge's rule, and fails the test on a gap.
func (r *fixture) take() {
	for shard := range r.progress {
		p := &r.progress[shard]
		p.CheckedOffset = r.drain(r.tap.CheckedTopic, shard, p.CheckedOffset, func(m record.Message) {
			var b batch.Batch
			r.Must(b.Decode(slices.Clone(m.Value)))
			if p.Offsets == nil || b.Incarnation > p.Incarnation {
				p.Offsets, p.Incarnation = map[int]int64{}, b.Incarnation
			}
			from := max(p.Offsets[b.Partition], b.Origin)
			if b.From > from {
				r.Fatalf("shard %d is at offset %d and got %+v", shard, from, b.Header)
			}
			for _, rec := range b.Records {
				if rec.Offset >= from {
					r.taken = append(r.taken, fmt.Sprintf("%d:%d", b.Partition, rec.Offset))
				}
			}
			p.Offsets[b.Partition] = max(from, b.To)
			r.headers, r.ends = append(r.headers, b.Header), append(r.ends, b.Ends...)
		})
	}
}

// takeUntil takes batches until every shard has reached exactly these offsets.
func (r *fixture) takeUntil(offsets map[int]int64) {
	r.Helper()
	rig.Eventually(r, fmt.Sprint("every shard is at ", offsets), func() bool {
		r.take()
		return !slices.ContainsFunc(r.progress, func(p control.Progress) bool { return !maps.Equal(p.Offsets, offsets) })
	})
}

func (r *fixture) commit() {
	for shard, p := range r.progress {
		r.Must(r.DB.Progress.Set(r.Context(), r.tap.ID, r.tap.Generation, shard, p))
	}
	r.Env.Notices.Send(r.Context(), worker.Notice{Kind: worker.Committed, TapID: r.tap.ID})
}

func (r *fixture) took(want string) {
	r.Helper()
	if got := strings.Join(slices.Sorted(slices.Values(r.taken)), " "); got != want {
		r.Fatalf("merge got %q, want %q", got, want)
	}
	r.taken = nil
}

func (r *fixture) awaitStop(words ...string) {
	r.Helper()
	rig.Eventually(r, "the tap stops", func() bool { return r.Tap(tapName).Stopped != "" })
	for _, want := range words {
		if got := r.Tap(tapName).Stopped; !strings.Contains(got, want) {
			r.Errorf("the tap stopped with %q, which lacks %q", got, want)
		}
	}
}

func (r *fixture) awaitError(words string) {
	r.Helper()
	rig.Eventually(r, "the last error has "+words, func() bool { return strings.Contains(r.Tap(tapName).LastError, words) })
}

func (r *fixture) span(topic string) bus.Span {
	spans, err := r.Bus.Offsets(r.Context(), topic)
	r.Must(err)
	return spans[0]
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
