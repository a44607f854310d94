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

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/pipeline/worker/workertest"
)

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

// rig runs check for one tap, with the test in the place of merge.
type rig struct {
	*testing.T
	env     *worker.Env
	address string
	tap     control.Tap
	tune    func(*tuning)

	// progress is what the stand-in for merge has taken, and taken lists it as partition:offset.
	progress []control.Progress
	taken    []string
	headers  []batch.Header
	ends     []batch.End
}

func newRig(t *testing.T, shards, partitions int, adjust ...func(*control.Tap)) *rig {
	broker := workertest.Broker(t)
	env := workertest.Start(t, workertest.DB(t), workertest.Connect(t, broker.BusConfig()))
	r := &rig{T: t, env: env, address: broker.Address(), tune: func(*tuning) {}, progress: make([]control.Progress, shards)}
	r.tap = workertest.AddTap(t, env, plan(shards), partitions, adjust...)
	return r
}

func attached(tap *control.Tap) { tap.Topic, tap.Attached = "theirs", true }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) start() (stop func()) {
	s := newStage(r.env)
	r.tune(&s.tuning)
	stop = workertest.Go(r, s.run)
	r.must(WaitPlan(r.Context(), r.env, r.tap.ID))
	return stop
}

func (r *rig) createSource(partitions int) {
	r.must(r.env.Bus.EnsureTopics(r.Context(), bus.TopicSpec{Name: r.tap.Topic, Partitions: partitions}))
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.address), kgo.DefaultProduceTopic(r.tap.Topic))...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) deleteTopic(name string) {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	_, err := request.RequestWith(r.Context(), r.client())
	r.must(err)
}

// send writes so many records to a partition, each in a Kafka batch of its own.
func (r *rig) send(partition, count int) {
	r.Helper()
	for i := range count {
		value := fmt.Appendf(nil, `{"id": "%d-%d", "text": "%s"}`, partition, i, strings.Repeat("x", 1000))
		r.must(r.env.Bus.Produce(r.Context(), r.tap.Topic, partition, record.Message{Value: value}))
	}
}

// drain visits a partition's messages from an offset to its present end, which it returns.
func (r *rig) drain(topic string, partition int, from int64, visit func(record.Message)) int64 {
	spans, err := r.env.Bus.Offsets(r.Context(), topic)
	if err != nil {
		return 0
	}
	reader := r.env.Bus.Reader(topic, partition, from)
	defer reader.Close()
	for from < spans[partition].End {
		fetched, err := reader.Fetch(r.Context())
		r.must(err)
		for _, m := range fetched.Messages {
			visit(m)
		}
		from = fetched.To
	}
	return from
}

// take applies what the checked topic has, by merge's rule, and fails the test on a gap.
func (r *rig) take() {
	for shard := range r.progress {
		p := &r.progress[shard]
		p.CheckedOffset = r.drain(r.tap.CheckedTopic, shard, p.CheckedOffset, func(m record.Message) {
			var b batch.Batch
			r.must(b.Decode(slices.Clone(m.Value)))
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
func (r *rig) takeUntil(offsets map[int]int64) {
	r.Helper()
	workertest.Eventually(r, fmt.Sprint("every shard is at ", offsets), func() bool {
		r.take()
		return !slices.ContainsFunc(r.progress, func(p control.Progress) bool { return !maps.Equal(p.Offsets, offsets) })
	})
}

func (r *rig) commit() {
	for shard, p := range r.progress {
		r.must(r.env.DB.SetProgress(r.Context(), r.tap.ID, r.tap.Generation, shard, p))
	}
	r.env.Notices.Send(r.Context(), worker.Notice{Kind: worker.Committed, TapID: r.tap.ID})
}

func (r *rig) took(want string) {
	r.Helper()
	if got := strings.Join(slices.Sorted(slices.Values(r.taken)), " "); got != want {
		r.Fatalf("merge got %q, want %q", got, want)
	}
	r.taken = nil
}

func (r *rig) stored() control.Tap {
	tap, err := r.env.DB.Tap(r.Context(), r.tap.ID)
	r.must(err)
	return tap
}

func (r *rig) awaitStop(words ...string) {
	r.Helper()
	workertest.Eventually(r, "the tap stops", func() bool { return r.stored().Stopped != "" })
	for _, want := range words {
		if got := r.stored().Stopped; !strings.Contains(got, want) {
			r.Errorf("the tap stopped with %q, which lacks %q", got, want)
		}
	}
}

func (r *rig) awaitError(words string) {
	r.Helper()
	workertest.Eventually(r, "the last error has "+words, func() bool { return strings.Contains(r.stored().LastError, words) })
}

func (r *rig) span(topic string) bus.Span {
	spans, err := r.env.Bus.Offsets(r.Context(), topic)
	r.must(err)
	return spans[0]
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
