package shard_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// pickModel is a tap that takes the messages whose s is "in", with the offsets that its raw table must have.
type pickModel struct {
	keys map[string]*pickedKey
	raw  []string
}

type pickedKey struct {
	v         int
	live, had bool
}

func (m *pickModel) take(offset int, id string, v int, s string) {
	if m.keys[id] == nil {
		m.keys[id] = new(pickedKey)
	}
	switch k := m.keys[id]; {
	case s == "":
		k.live = false
	case s == "in" && v >= k.v:
		*k = pickedKey{v, true, true}
	case s == "in", k.had && v < k.v:
	case k.had:
		k.v, k.live = v, false
	default:
		return
	}
	m.raw = append(m.raw, lakerig.Line(offset, map[string]any{"in": v}[s]))
}

func TestCrashesAndBatchesChangeNothingOfWhatAFilterDeletes(t *testing.T) {
	for seed := range uint64(3) {
		rng := rand.New(rand.NewPCG(seed, 11))
		r := newFixture(t, `"source": {"topic": "x", "where": {"field": "s", "equals": "in"}}`, 1+int(seed%3), []int64{16 << 20, 1 << 10}[seed%2])
		model, messages := pickModel{keys: map[string]*pickedKey{}}, make([]record.Message, 300)
		for offset := range messages {
			// Later keys come in as the earlier ones go, so that some batches have no skip that matters.
			id, v, s := fmt.Sprint(offset/4+rng.IntN(1+int(seed)*8)), offset/10+rng.IntN(8), []string{"", "in", "in", "in", "out", "out", "out"}[rng.IntN(7)]
			if messages[offset].Key = []byte(id); s != "" {
				messages[offset].Value = fmt.Appendf(nil, `{"v": %d, "id": %q, "s": %q, "pad": "%12000d"}`, v, id, s, 0)
			}
			model.take(offset, id, v, s)
		}
		placed := r.tap.Place(0, messages...)
		for from, committed := 0, 0; from < len(placed); {
			to := min(from+1+rng.IntN(20), len(placed))
			r.tap.Deliver(placed[from:to])
			switch from = to; rng.IntN(6) {
			case 0:
				r.crash(rng.IntN(r.tap.Shards))
				from = committed
			case 1, 2:
				r.Commit()
				committed = from
			}
		}
		r.Commit()
		var rows, raw []string
		for id, k := range model.keys {
			if k.live {
				rows = append(rows, lakerig.Line(id, k.v))
			}
		}
		r.want("id v", slices.Sorted(slices.Values(rows))...)
		for _, values := range r.Rows(r.tap.Raw(), "offset", "value") {
			var v any
			if value, _ := values[1].([]byte); value != nil {
				var n int
				_, err := fmt.Sscanf(string(value), `{"v": %d,`, &n)
				r.Must(err)
				v = n
			}
			raw = append(raw, lakerig.Line(values[0], v))
		}
		rig.SameLines(t, "raw", slices.Sorted(slices.Values(raw)), slices.Sorted(slices.Values(model.raw))...)
	}
}
