package shard

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects/objectstest"
	"github.com/taplake/taplake/stages/check/checker"
	"github.com/taplake/taplake/stages/merge/keyindex"
	"github.com/taplake/taplake/stages/plan/planner"
)

// rig is a tap with its tables, and check without Kafka in front of its shards.
type rig struct {
	t       testing.TB
	lake    *iceberg.Lake
	indexes *keyindex.Pool
	tap     control.Tap
	plan    *tableplan.Tap
	checker *checker.Checker
	shards  []*Shard
	ends    map[int]int64 // of the source partitions
}

const tapSchema = `{"type": "object", "required": ["id"], "properties": {
	"id": {"type": "string", "x-transformDedupKey": true},
	"v": {"type": "integer", "x-transformOrdering": true},
	"s": {"type": "string"},
	"at": {"type": "string", "format": "date-time", "x-semantic-role": "event_time"},
	"kids": {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer"}}}}}}`

// newRig takes the tap's declarations as members of a JSON object.
func newRig(t testing.TB, declarations string, shards int, indexBytes int64) *rig {
	db, err := control.Open(t.Context(), filepath.Join(t.TempDir(), "control.db"))
	must(t, err)
	r := &rig{
		t: t, lake: &iceberg.Lake{DB: db, Objects: objectstest.Folder(t), Patience: time.Second},
		indexes: keyindex.NewPool(t.TempDir(), indexBytes), shards: make([]*Shard, shards), ends: map[int]int64{},
		tap: control.Tap{ID: "t1", Workspace: "w", Connection: "c", Name: "t", Topic: "in", QuarantineTable: "c__t", Shards: shards, Generation: 1},
	}
	t.Cleanup(func() {
		for _, s := range r.shards {
			if s != nil {
				must(t, s.Close())
			}
		}
		r.indexes.Close()
		must(t, db.Close())
	})
	r.replan(declarations, tapSchema)
	must(t, db.CreateTap(t.Context(), r.tap))
	for i := range r.shards {
		r.shards[i] = r.open(i)
	}
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// replan makes a schema the serving one, for the batches from now on.
func (r *rig) replan(declarations, schema string) {
	p, err := planner.Parse(fmt.Appendf(nil, `{"slug": "c", "taps": [{"name": "t", %s, "schema": %s}]}`, declarations, schema))
	must(r.t, err)
	options := planner.Options{}
	if r.plan != nil {
		options.Serving = map[string]*tableplan.Tap{"t": r.plan}
	}
	planned, err := planner.Plan(p, options)
	must(r.t, err)
	r.plan = planned.Taps[0]
	r.tap.PlanVersion, err = r.lake.DB.AddPlan(r.t.Context(), r.tap.ID, r.plan)
	must(r.t, err)
	must(r.t, r.lake.Ensure(r.t.Context(), Tables(r.tap, r.plan)...))
	program, err := checker.Compile(r.plan, checker.Options{})
	must(r.t, err)
	r.checker = program.NewChecker()
}

func (r *rig) open(number int) *Shard {
	s, err := Open(r.t.Context(), Config{Lake: r.lake, Indexes: r.indexes, Tap: r.tap, Number: number})
	must(r.t, err)
	return s
}

// crash loses what a shard has not committed.
func (r *rig) crash(number int) {
	must(r.t, r.shards[number].Close())
	r.shards[number] = nil
	r.shards[number] = r.open(number)
}

// sent is a message in its place on the source topic.
type sent struct {
	record.Message
	partition int
	barrier   map[int]int64
}

// message makes a message of a load, or of none if that is 0. Further headers come as name=value.
func message(load int64, value string, headers ...string) record.Message {
	m := record.Message{Value: []byte(value)}
	if load > 0 {
		headers = append(headers, "load="+strconv.FormatInt(load, 10))
	}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, "=")
		m.Headers = append(m.Headers, record.Header{Key: name, Value: []byte(value)})
	}
	return m
}

func loadEnd(load int64, full bool, count int) record.Message {
	return message(load, fmt.Sprintf(`{"full": %t, "count": %d}`, full, count), "op=load_end")
}

// produce gives messages their offsets.
func (r *rig) produce(partition int, messages ...record.Message) []sent {
	all := make([]sent, len(messages))
	for i, m := range messages {
		m.Offset = r.ends[partition]
		r.ends[partition]++
		all[i] = sent{m, partition, map[int]int64{}}
		for p, end := range r.ends {
			all[i].barrier[p] = end
		}
	}
	return all
}

// check makes each shard's batch of consecutive messages of one partition.
func (r *rig) check(messages []sent) []*batch.Batch {
	builder := batch.NewBuilder(len(r.shards))
	for i := range messages {
		m := &messages[i]
		if v := r.checker.Check(&m.Message); v.Kind == record.End {
			builder.AddEnd(&m.Message, v, m.barrier)
		} else {
			builder.Add(&m.Message, v)
		}
	}
	var batches []*batch.Batch
	for _, encoded := range builder.Finish(batch.Header{
		Generation: r.tap.Generation, PlanVersion: r.tap.PlanVersion, Incarnation: r.tap.Incarnation,
		Partition: messages[0].partition, From: messages[0].Offset, To: messages[len(messages)-1].Offset + 1,
	}) {
		b := new(batch.Batch)
		must(r.t, b.Decode(encoded))
		batches = append(batches, b)
	}
	return batches
}

func (r *rig) deliver(messages []sent) {
	r.t.Helper()
	for i, b := range r.check(messages) {
		must(r.t, r.shards[i].Apply(r.t.Context(), b))
	}
}

func (r *rig) commit() {
	r.t.Helper()
	for _, s := range r.shards {
		must(r.t, s.Commit(r.t.Context()))
	}
}

// send merges and commits messages of partition 0.
func (r *rig) send(messages ...record.Message) {
	r.t.Helper()
	r.deliver(r.produce(0, messages...))
	r.commit()
}

// rows reads columns of a table as sorted lines.
func (r *rig) rows(name control.TableName, columns ...string) []string {
	r.t.Helper()
	table, err := r.lake.Current(r.t.Context(), name)
	must(r.t, err)
	fields, err := table.Fields(columns...)
	must(r.t, err)
	cursor := table.Rows(r.t.Context(), fields)
	defer cursor.Close()
	var lines []string
	for cursor.Next() {
		lines = append(lines, line(row.Decode(cursor.Row(), fields)...))
	}
	must(r.t, cursor.Err())
	slices.Sort(lines)
	return lines
}

func line(values ...any) string {
	words := make([]string, len(values))
	for i, v := range values {
		if data, ok := v.([]byte); ok {
			v = string(data)
		}
		text, _ := json.Marshal(v)
		words[i] = strings.Trim(string(text), `"`)
	}
	return strings.Join(words, " ")
}

// want compares columns of the main table with lines.
func (r *rig) want(columns string, lines ...string) {
	r.t.Helper()
	same(r.t, "main table", r.rows(r.tap.Table("t"), strings.Fields(columns)...), lines)
}

func same(t testing.TB, what string, got, want []string) {
	t.Helper()
	if slices.Sort(want); slices.Equal(got, want) {
		return
	}
	i := 0
	for i < len(got) && i < len(want) && got[i] == want[i] {
		i++
	}
	t.Fatalf("%s has %d rows, want %d; from row %d on it has %.60q, want %.60q",
		what, len(got), len(want), i, got[i:min(len(got), i+3)], want[i:min(len(want), i+3)])
}

func (r *rig) load(id int64) control.Load {
	r.t.Helper()
	loads, err := r.lake.DB.Loads(r.t.Context(), r.tap, control.LoadFilter{ID: id})
	if err != nil || len(loads) != 1 {
		r.t.Fatalf("load %d: %v, %v", id, loads, err)
	}
	return loads[0]
}
