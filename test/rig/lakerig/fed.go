package lakerig

import (
	"maps"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/plan/planner"
	"github.com/taplake/taplake/test/rig"
)

// FedTap is a tap with the real planner, checker and shards, and with the test in the place of Kafka and the workers.
type FedTap struct {
	control.Tap
	// Open has the shards, by number.
	Open []*shard.Shard
	// Ends has the next offset of each source partition.
	Ends map[int]int64

	r       *Rig
	plan    *tableplan.Tap
	checker *checker.Checker
	indexes *keyindex.Pool
}

// Placed is a message in its place on the source topic.
type Placed struct {
	record.Message
	Partition int
	barrier   map[int]int64
}

// Define adds the taps of a plugin as hand-fed ones, or gives them new plans for the batches from now on.
// The connection has the plugin's name.
func (r *Rig) Define(plugin string) {
	r.Helper()
	p, err := planner.Parse([]byte(plugin))
	r.Must(err)
	serving := map[string]*tableplan.Tap{}
	for _, f := range r.fed {
		if f.Connection == p.Slug {
			serving[f.Name] = f.plan
		}
	}
	planned, err := planner.Plan(p, planner.Options{Serving: serving})
	r.Must(err)
	for _, plan := range planned.Taps {
		f := r.fed[p.Slug+"."+plan.Name]
		if f == nil {
			f = r.addFed(p.Slug, plan)
		} else {
			f.PlanVersion = r.Replan(f.ID, plan)
		}
		r.Must(r.Lake.Ensure(r.Context(), tables.OfTap(f.Tap, plan)...))
		program, err := checker.Compile(plan, checker.Options{IgnoreHeaders: plan.Where != nil})
		r.Must(err)
		f.plan, f.checker = plan, program.NewChecker()
		for len(f.Open) < f.Shards {
			f.Open = append(f.Open, f.OpenShard(len(f.Open)))
		}
	}
}

func (r *Rig) addFed(connection string, plan *tableplan.Tap) *FedTap {
	f := &FedTap{r: r, Ends: map[int]int64{}, indexes: keyindex.NewPool(r.TempDir(), r.IndexBytes)}
	f.indexes.TailBytes = 150 // a key or two, so that every test has entries both in files and in the database
	f.Tap = rig.AddTap(r, r.DB, r.Env, plan, 0, func(t *control.Tap) { t.Connection, t.QuarantineTable = connection, connection+"__"+plan.Name })
	r.Cleanup(func() {
		defer f.indexes.Close()
		for _, s := range f.Open {
			if s != nil {
				r.Must(s.Close())
			}
		}
	})
	r.fed[connection+"."+plan.Name] = f
	return f
}

// Fed is the hand-fed tap CONN.TAP.
func (r *Rig) Fed(name string) *FedTap { return r.fed[name] }

// Commit commits those shards of all hand-fed taps that have something to commit.
func (r *Rig) Commit() {
	r.Helper()
	for _, f := range r.fed {
		for _, s := range f.Open {
			if s.Dirty() {
				r.Must(s.Commit(r.Context()))
			}
		}
	}
}

// Put merges one message into the hand-fed tap CONN.TAP. With a nil value, it is a tombstone.
func (r *Rig) Put(tap, key string, value []byte) {
	r.Helper()
	f := r.fed[tap]
	f.Deliver(f.Place(0, record.Message{Key: []byte(key), Value: value}))
}

// Write puts records and commits them. What is not a JSON object is the key of a row to delete.
func (r *Rig) Write(tap string, records ...string) {
	r.Helper()
	for _, text := range records {
		if text[0] == '{' {
			r.Put(tap, "", []byte(text))
		} else {
			r.Put(tap, text, nil)
		}
	}
	r.Commit()
}

// OpenShard opens a shard as another worker would, which fences off the one in Open.
func (f *FedTap) OpenShard(number int) *shard.Shard {
	f.r.Helper()
	s, err := shard.Open(f.r.Context(), shard.Config{Lake: f.r.Lake, Indexes: f.indexes, Tap: f.Tap, Number: number})
	f.r.Must(err)
	return s
}

// Reopen ends a shard with end, such as its Close, which loses what it has not committed, and opens it again.
func (f *FedTap) Reopen(number int, end func(*shard.Shard) error) {
	f.r.Helper()
	s := f.Open[number]
	f.Open[number] = nil
	f.r.Must(end(s))
	f.Open[number] = f.OpenShard(number)
}

// Place gives messages their offsets.
func (f *FedTap) Place(partition int, messages ...record.Message) []Placed {
	all := make([]Placed, len(messages))
	for i, m := range messages {
		m.Partition, m.Offset = partition, f.Ends[partition]
		f.Ends[partition]++
		all[i] = Placed{m, partition, maps.Clone(f.Ends)}
	}
	return all
}

// Check makes each shard's batch of consecutive messages of one partition.
func (f *FedTap) Check(messages []Placed) (batches []*batch.Batch) {
	builder := batch.NewBuilder(f.Shards)
	for i := range messages {
		m := &messages[i]
		if v := f.checker.Check(&m.Message); v.Kind == record.End {
			builder.AddEnd(&m.Message, v, m.barrier)
		} else {
			builder.Add(&m.Message, v)
		}
	}
	for _, encoded := range builder.Finish(batch.Header{
		Generation: f.Generation, PlanVersion: f.PlanVersion, Incarnation: f.Incarnation,
		Partition: messages[0].Partition, From: messages[0].Offset, To: messages[len(messages)-1].Offset + 1,
	}) {
		b := new(batch.Batch)
		f.r.Must(b.Decode(encoded))
		batches = append(batches, b)
	}
	return batches
}

// Deliver checks messages and applies their batches.
func (f *FedTap) Deliver(messages []Placed) {
	f.r.Helper()
	for i, b := range f.Check(messages) {
		f.r.Must(f.Open[i].Apply(f.r.Context(), b))
	}
}
