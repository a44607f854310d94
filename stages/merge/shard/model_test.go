package shard

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/record"
)

// op is a message of a seeded workload, as the model understands it.
type op struct {
	id, text           string
	v, load, seq       int64 // v < 0, load 0 and seq record.NoSeq are missing
	kids               int
	tombstone, fullEnd bool
}

// model is the rules of merging, written as plainly as they can be.
type model struct {
	event, absence bool
	winners        map[string]op
	events         map[string][]op
	seen, floor    map[string]int64
	inLoad         map[string]bool
	latest, full   int64
	keyless        int
}

func (m *model) take(o op) {
	named := o.load
	m.latest = max(m.latest, o.load)
	if o.load == 0 {
		o.load = m.latest
	}
	switch {
	case o.fullEnd:
		m.endFull(o.load)
		return
	case o.id == "":
		m.keyless++
		return
	}
	if once := fmt.Sprint(o.id, " ", named); m.event && !o.tombstone && named > 0 {
		if m.inLoad[once] {
			return
		}
		m.inLoad[once] = true
	}
	if seen := max(m.seen[o.id], o.load); seen >= m.full {
		m.seen[o.id] = seen
		m.compete(o)
	}
}

func (m *model) compete(o op) {
	old, known := m.winners[o.id]
	allowed := o.load >= m.floor[o.id]
	if o.tombstone && o.v < 0 {
		m.floor[o.id] = max(m.floor[o.id], o.load)
		if known {
			o.v = old.v
		}
	}
	wins := allowed && (!known || slices.Compare([]int64{o.v, o.load, o.seq}, []int64{old.v, old.load, old.seq}) >= 0)
	if wins {
		m.winners[o.id] = o
	}
	if wins && o.tombstone {
		delete(m.events, o.id)
	} else if !o.tombstone && (wins || allowed && !old.tombstone) {
		m.events[o.id] = append(m.events[o.id], o)
	}
}

func (m *model) endFull(load int64) {
	if !m.absence || load <= m.full {
		return
	}
	m.full = load
	for id, seen := range m.seen {
		if seen < load {
			delete(m.winners, id)
			delete(m.events, id)
			delete(m.seen, id)
		}
	}
}

func (m *model) tables() (main, kids []string) {
	for id, winner := range m.winners {
		rows := []op{winner}
		if m.event {
			rows = m.events[id]
		}
		for _, o := range rows {
			if o.tombstone {
				continue
			}
			main = append(main, line(o.id, o.text, o.load))
			for n := range o.kids {
				kids = append(kids, line(o.id, n, n+len(o.text)))
			}
		}
	}
	return main, kids
}

// workload is loads in no order, of records, tombstones and keyless records, over few keys.
func workload(rng *rand.Rand, absence bool) (ops []op) {
	for range 12 {
		load, full := int64(rng.IntN(14)), rng.IntN(3) == 0
		for i := range 1 + rng.IntN(120) {
			o := op{
				id: fmt.Sprint("k", rng.IntN(150)), v: int64(rng.IntN(5) - 1), load: load, seq: record.NoSeq, kids: rng.IntN(4),
				text: fmt.Sprint(len(ops), strings.Repeat("x", rng.IntN(1500))), tombstone: !absence && rng.IntN(6) == 0,
			}
			if rng.IntN(3) > 0 {
				o.seq = int64(rng.IntN(4))
			}
			if i > 0 && rng.IntN(40) == 0 {
				o.id, o.load = "", 0
			}
			ops = append(ops, o)
		}
		if full && load > 0 {
			ops = append(ops, op{load: load, fullEnd: true})
		}
	}
	return ops
}

func (o op) message(rng *rand.Rand) record.Message {
	if o.fullEnd {
		return loadEnd(o.load, true, 1)
	}
	var headers []string
	if o.seq != record.NoSeq {
		headers = append(headers, fmt.Sprint("seq=", o.seq))
	}
	var kids []string
	for n := range o.kids {
		kids = append(kids, fmt.Sprintf(`{"n": %d}`, n+len(o.text)))
	}
	value := fmt.Sprintf(`{"id": %q, "s": %q, "at": "2026-01-0%dT%02d:00:00Z", "kids": [%s]`,
		o.id, o.text, 1+rng.IntN(2), rng.IntN(24), strings.Join(kids, ","))
	if o.v >= 0 {
		value += fmt.Sprint(`, "v": `, o.v)
	}
	if o.tombstone && o.v < 0 && o.id != "" {
		m := message(o.load, "", headers...)
		m.Key, m.Value = []byte(o.id), nil
		return m
	}
	if o.tombstone {
		headers = append(headers, "op=delete")
	}
	return message(o.load, value+"}", headers...)
}

var seed = flag.Uint64("seed", 0, "seed of the model test's workloads")

type tuning struct {
	batch, partitions, shards int
	indexBytes                int64
	restarts                  bool
}

func TestTuningsAndRestartsNeverChangeTheRows(t *testing.T) {
	tunings := []tuning{
		{batch: 1000, partitions: 1, shards: 1, indexBytes: math.MaxInt32},
		{batch: 9, partitions: 3, shards: 1, indexBytes: 1 << 10, restarts: true},
		{batch: 60, partitions: 4, shards: 3, indexBytes: math.MaxInt32, restarts: true},
	}
	for i, kind := range []string{"changelog tombstone", "snapshot by_absence", "event tombstone", "event by_absence"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			runModel(t, kind, *seed+10*uint64(i), tunings)
		})
	}
}

func runModel(t *testing.T, kind string, seed uint64, tunings []tuning) {
	dataKind, deletion, _ := strings.Cut(kind, " ")
	m := &model{
		event: dataKind == "event", absence: deletion == "by_absence", winners: map[string]op{}, events: map[string][]op{},
		seen: map[string]int64{}, floor: map[string]int64{}, inLoad: map[string]bool{},
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	var messages []record.Message
	var raw, firstLoads []string
	for _, o := range workload(rng, m.absence) {
		m.take(o)
		messages = append(messages, o.message(rng))
		var value any
		if data := messages[len(messages)-1].Value; data != nil {
			value = data
		}
		raw = append(raw, line(len(messages), value))
	}
	main, kids := m.tables()
	for _, tuned := range tunings {
		r := newRig(t, fmt.Sprintf(`"dataKind": %q, "deletionSemantics": %q`, dataKind, deletion), tuned.shards, tuned.indexBytes)
		r.play(rng, tuned, messages)
		r.want("id s _parable_load_id", main...)
		same(t, "child table", r.rows(r.tap.Table("t__kids"), "parent_pk", "ordinal", "n"), kids)
		same(t, "raw", r.rows(r.tap.Raw(), "arrival", "value"), raw)
		same(t, "quarantine", r.rows(r.tap.Quarantine(), "reason"), slices.Repeat([]string{"missing_key"}, m.keyless))
		var loads []string
		for _, id := range r.rows(r.tap.Raw(), "load") {
			if len(loads) == 0 || !strings.HasPrefix(loads[len(loads)-1], id+" ") {
				loads = append(loads, id+" "+r.counts(id))
			}
		}
		if firstLoads == nil {
			firstLoads = slices.Clone(loads)
		}
		same(t, "loads", loads, firstLoads)
	}
}

func (r *rig) counts(load string) string {
	var id int64
	if _, err := fmt.Sscan(load, &id); err != nil || id == 0 {
		return ""
	}
	l := r.load(id)
	return fmt.Sprint(l.State, l.Received, l.Counts)
}

// play sends messages in their order through partitions and batches of random sizes. Shards commit and
// crash at random, and after a crash check starts again from somewhere before the last commit.
func (r *rig) play(rng *rand.Rand, tuned tuning, messages []record.Message) {
	var log []sent
	for len(log) < len(messages) {
		n := min(1+rng.IntN(2*tuned.batch), len(messages)-len(log))
		log = append(log, r.produce(rng.IntN(tuned.partitions), messages[len(log):len(log)+n]...)...)
	}
	for next := 0; next < len(log); {
		end := next + 1
		for size := 1 + rng.IntN(tuned.batch); end < min(len(log), next+size) && log[end].partition == log[next].partition; {
			end++
		}
		r.deliver(log[next:end])
		next = end
		if number := rng.IntN(tuned.shards); tuned.restarts && r.disturb(rng, number) {
			next = min(next, max(0, int(r.shards[number].position())-1-rng.IntN(20)))
		}
	}
	r.commit()
}

// disturb commits, restarts or crashes a shard, or leaves it alone, and reports whether it lost anything.
func (r *rig) disturb(rng *rand.Rand, number int) bool {
	s, dice := r.shards[number], rng.IntN(24)
	if dice == 0 {
		r.crash(number)
		return true
	}
	if dice > 8 {
		return false
	}
	if done := s.Compacted(); done != nil && dice%2 == 0 {
		<-done
	}
	must(r.t, s.Commit(r.t.Context()))
	must(r.t, s.Tidy(false))
	if dice == 1 {
		must(r.t, s.Park())
		r.shards[number] = nil
		r.shards[number] = r.open(number)
	}
	return false
}
