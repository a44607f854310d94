package rebuild_test

import (
	"slices"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/rig"
)

// removeRaw takes the messages with some offsets out of raw's files, while merge is stopped.
func (r *fixture) removeRaw(name string, offsets ...int64) {
	r.Helper()
	r.Stop(merge.Name)
	defer r.Start(merge.Name)
	tap, indexes := r.Tap(name), keyindex.NewPool(r.TempDir(), 1<<20)
	defer indexes.Close()
	fields := []row.Field{tables.RawFields[row.Index(tables.RawFields, "offset")]}
	var removed int64
	for number := range tap.Shards {
		s, err := shard.Open(r.Context(), shard.Config{Lake: r.Lake, Indexes: indexes, Tap: tap, Number: number})
		r.Must(err)
		n, err := s.RemoveRaw(r.Context(), fields, func(data []byte) (bool, error) { return slices.Contains(offsets, row.LongOf(data)), nil })
		r.Must(err)
		r.Must(s.Commit(r.Context()))
		r.Must(s.Tidy(false))
		if done := s.Compacted(); done != nil {
			<-done
			r.Must(s.Commit(r.Context()))
		}
		r.Must(s.Close())
		removed += n
	}
	rig.Same(r, "the messages removed", removed, int64(len(offsets)))
	rig.Same(r, "the rows in raw's files", r.storedRows(tap.Raw()), int64(len(r.Rows(tap.Raw(), "offset"))))
}

// storedRows counts the rows in a table's files, deleted or not.
func (r *fixture) storedRows(name control.TableName) (rows int64) {
	r.Helper()
	files, err := r.Table(name).Plan(r.Context())
	r.Must(err)
	for _, f := range files {
		rows += f.Rows
	}
	return rows
}

// Events show a message that is replayed twice, or never.
func TestARebuildGoesOnThoughRawLosesRows(t *testing.T) {
	events := plain.with(func(s *shape) { s.dataKind, s.shards = "event", 3 })
	r := running(t, events, numbered(8, `{"id": "e%d", "n": 1}`)...)
	events.shards = 2
	r.apply("c.t", events)
	r.reach(r.approve("c.t"), control.Cleaned)
	r.removeRaw("c.t", 0, 3) // which the generation before wrote
	r.Send("c.t", lines(`{"id": "f8", "n": 1}`, `{"id": "f9", "n": 1}`, `{"id": "f10", "n": 1}`)...)

	events.nType, events.shards = "string", 1
	r.apply("c.t", events)
	r.reach(r.approveAs("c.t", false), control.Halted)
	r.removeRaw("c.t", 1, 8, 9, 10) // all the files of the serving generation
	r.Send("c.t", lines(numbered(6, `{"id": "g%d"}`)...)...)
	r.removeRaw("c.t", 11)
	done := r.reach(r.approve("c.t"), control.Cleaned)

	all := numbered(8, "e%d")
	r.want("c.t", "id", slices.Concat(all[1:3], all[4:], []string{"f8", "f9", "f10"}, numbered(6, "g%d")[1:])...)
	rig.Same(t, "the progress", []int64{done.Replayed, done.Total}, []int64{14, 14})
	r.removeRaw("c.t", 2, 12)
}

func TestALoadThatRawLacksRecordsOfStillEndsWhole(t *testing.T) {
	snapshot := plain.with(func(s *shape) { s.dataKind, s.deletion, s.shards = "snapshot", "by_absence", 2 })
	r := running(t, snapshot, `{"id": "gone"} | load=1`, `{"id": "a"} | load=2`, `{"id": "a"} | load=2`, `{"id": "b"} | load=2`)
	r.removeRaw("c.t", 1)
	for range 2 { // the second has only what the first handed on
		_, err := rebuild.Request(t.Context(), r.Env, r.Tap("c.t").ID)
		r.Must(err)
		r.reach(r.approveAs("c.t", false), control.Cleaned)
	}
	r.Send("c.t", rig.Message(`{"full": true, "count": 3}`, "load=2", "op=load_end"))
	l := r.loads("c.t", control.LoadFilter{ID: 2})[0]
	rig.Same(t, "the load", []any{l.State, l.Received}, []any{control.LoadDone, int64(3)})
	r.want("c.t", "id", "a", "b")
}
