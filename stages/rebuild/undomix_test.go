package rebuild_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/verify"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// mixer makes a random history happen both to the tap c.t and to its chronicle.
type mixer struct {
	*fixture
	chronicle
	rng   *rand.Rand
	shape shape
	keeps bool // the tap has a history table

	loads int
	ends  [2]int64
	job   job
	// moments has the end of each load. Messages before the place final may have had others dropped.
	moments []moment
	final   int
}

type moment struct {
	place int
	at    time.Time
}

func TestUndosRevertsErasuresAndRetentionKeepToAModel(t *testing.T) {
	for seed := range seedCount() / 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := &mixer{fixture: newFixture(t), rng: rand.New(rand.NewPCG(seed, 20)), keeps: seed%4 == 2}
			m.shape = []shape{plain, absence, plain.with(func(s *shape) { s.dataKind = "event" })}[seed%3]
			m.chronicle = chronicle{event: m.shape.dataKind == "event", takings: map[string]taking{}, erased: map[string]bool{}}
			if seed%2 == 1 {
				m.RebuildOptions.TakeAllForLarge()
			}
			m.Start(rebuild.Name)
			m.Lake.Patience = time.Minute // or shards that race for a table give up on a busy machine
			m.shape.shards = 1 + m.rng.IntN(3)
			m.declare()
			m.arrive(3)
			steps := []func(){m.undoLoad, m.undoOffsets, m.undoOffsets, m.undoKey, m.revertOne, m.revertOne, m.eraseKey, m.dropSuperseded, m.dropSuperseded, m.rescale}
			for _, step := range m.rng.Perm(len(steps)) {
				m.arrive(1)
				m.ruleOnHeld()
				steps[step]()
				m.verify()
			}
			m.wantNoAlarm()
			for len(m.takings) > 0 {
				m.revertOne()
				m.verify()
			}
			m.wantNoAlarm()
		})
	}
}

// wantNoAlarm checks that the command verify takes none of this for damage.
func (m *mixer) wantNoAlarm() {
	m.Helper()
	report, err := verify.Run(m.Context(), m.Lake, control.Extent{Workspace: rig.Workspace, Connection: "c"})
	m.Must(err)
	if len(report.Faults) > 0 || report.Files == 0 {
		m.Fatalf("verify says %+v", report)
	}
}

func (m *mixer) declare() {
	m.Apply("c", declaring(m.shape.plugin(), fmt.Sprintf(`"history": %t, %s`, m.keeps, keepRaw)))
}

func (m *mixer) anyKey() string { return fmt.Sprint("k", m.rng.IntN(9)) }

// arrive sends loads, and among them messages that name none. Some have ordering values from the far future.
func (m *mixer) arrive(loads int) {
	for range loads {
		m.loads++
		from, partition := len(m.history), m.rng.IntN(2)
		add := func(h happening) {
			if m.event {
				h.v = h.v*1000 + len(m.history)
			}
			h.partition, h.offset = partition, m.ends[partition]
			m.history, m.ends[partition] = append(m.history, h), m.ends[partition]+1
		}
		for i := range m.rng.IntN(12) {
			h := happening{id: m.anyKey(), v: m.loads + 1 + m.rng.IntN(4), load: m.loads}
			switch dice := m.rng.IntN(40); {
			case dice == 0:
				h.kind, h.id = noKey, ""
			case dice < 3:
				h.v += 1000
			case dice < 7 && i > 0:
				h.load = 0
			case dice < 14 && m.shape.deletion == "tombstone":
				if h.kind = aTombstone; dice < 10 && !m.event {
					h.v = 0
				}
			}
			add(h)
		}
		add(happening{kind: anEnd, load: m.loads, full: m.shape.deletion == "by_absence" && m.rng.IntN(3) > 0})
		if m.rng.IntN(3) == 0 {
			add(happening{id: m.anyKey(), v: 1 + m.rng.IntN(m.loads+4)})
		}
		var texts []string
		for place := from; place < len(m.history); place++ {
			texts = append(texts, m.text(place))
		}
		m.Logf("%d: partition %d from offset %d:\n%s", from, partition, m.history[from].offset, strings.Join(texts, "\n"))
		m.Produce("c.t", partition, lines(texts...)...)
		m.Settle("c.t")
		m.moments = append(m.moments, moment{len(m.history), time.Now()})
	}
}

func (m *mixer) ruleOnHeld() {
	for _, load := range m.outcome().held {
		if kind := aConfirmation + happeningKind(m.rng.IntN(4)); kind <= aDismissal && slices.Contains(m.outcome().held, load) {
			ruling := []control.Ruling{control.RuledConfirmed, control.RuledDismissed}[kind-aConfirmation]
			m.Logf("load %d is %s", load, ruling)
			m.rule("c.t", int64(load), ruling)
			m.history = append(m.history, happening{kind: kind, load: load})
		}
	}
}

// disturb does to a rebuild that has been asked for what may happen to any: records come, a worker ends, a write fails.
func (m *mixer) disturb() {
	switch m.rng.IntN(5) {
	case 0:
		m.arrive(1)
	case 1:
		m.Start(merge.Name)
	case 2:
		m.arrive(1)
		m.Start(rebuild.Name)
	case 3:
		var writes atomic.Int64
		failing := 1 + m.rng.Int64N(20)
		m.Files.SetRule(func(call rig.Call) rig.Fault {
			if call.Op == rig.Put && writes.Add(1) == failing {
				return rig.Before
			}
			return rig.None
		})
	}
}

// takeBack undoes the messages that a selector picks, unless retention stands in the way.
func (m *mixer) takeBack(selector control.Selector, keys []string, picks func(happening) bool) {
	t := taking{places: map[int]bool{}, ofKey: keys != nil}
	for place, h := range m.history {
		if h.isMessage() && picks(h) {
			t.places[place] = true
		}
	}
	u, err := m.askUndo(selector, keys...)
	m.Logf("undo %s of %+v %v: %v", u.ID, selector, keys, err)
	if errors.Is(err, rebuild.ErrPastRetention) && keys == nil && slices.Min(slices.Collect(maps.Keys(t.places))) < m.final {
		return
	}
	m.Must(err)
	if earlier, repeated := m.takings[u.ID]; repeated {
		t = earlier
	}
	m.takings[u.ID] = t
	m.disturb()
	m.settled(u)
}

func (m *mixer) undoLoad() {
	load := max(1, m.loads-m.rng.IntN(4))
	m.takeBack(ofLoads(int64(load)), nil, func(h happening) bool { return h.load == load })
}

func (m *mixer) undoOffsets() {
	last := m.history[max(0, len(m.history)-1-m.rng.IntN(25))]
	picked := control.OffsetRange{Partition: last.partition, From: max(0, last.offset-m.rng.Int64N(8)), To: last.offset}
	inRaw := m.Lines(m.Tap("c.t").Raw(), "partition", "offset")
	m.takeBack(control.Selector{Offsets: []control.OffsetRange{picked}}, nil, func(h happening) bool {
		return h.partition == picked.Partition && picked.From <= h.offset && h.offset <= picked.To && slices.Contains(inRaw, lakerig.Line(h.partition, h.offset))
	})
}

func (m *mixer) undoKey() {
	key := m.anyKey()
	m.takeBack(control.Selector{}, []string{key}, func(h happening) bool { return h.id == key })
}

func (m *mixer) revertOne() {
	all, err := m.DB.Undos.OfTap(m.Context(), m.Tap("c.t").ID)
	m.Must(err)
	if all = slices.DeleteFunc(all, func(u control.Undo) bool { return !u.InForce }); len(all) == 0 {
		rig.SameLines(m, "the undos in force", nil, slices.Collect(maps.Keys(m.takings))...)
		return
	}
	u := m.beginRevert(all[m.rng.IntN(len(all))])
	m.Logf("revert %s", u.ID)
	delete(m.takings, u.ID)
	m.disturb()
	m.settled(u)
}

func (m *mixer) eraseKey() {
	key, tap := m.anyKey(), m.Tap("c.t")
	m.Logf("erase %s", key)
	found, err := erasure.Find(m.Context(), m.Lake, erasure.Request{TapID: tap.ID, Keys: []string{key}})
	m.Must(err)
	_, err = erasure.Store(m.Context(), m.Lake, []*erasure.Findings{found}, func(control.Store, string) error { return nil })
	m.Must(err)
	m.Env.Announce(m.Context(), tap.ID)
	m.disturb()
	rig.Eventually(m, "the key is erased", func() bool {
		pending, err := m.DB.Erasures.Pending(m.Context(), tap.ID)
		return err == nil && len(pending) == 0
	})
	m.erased[key] = true
	m.job.rows = slices.DeleteFunc(m.job.rows, func(line string) bool { return strings.HasPrefix(line, key+" ") }) // no deletion names it
}

// dropSuperseded runs retention as if an hour had passed since one of the latest loads.
func (m *mixer) dropSuperseded() {
	by := m.moments[len(m.moments)-1-m.rng.IntN(3)]
	m.final = max(m.final, by.place)
	m.retain("c.t", by.at)
	m.Logf("retention up to place %d has dropped %+v", by.place, m.dropped("c.t"))
}

func (m *mixer) rescale() {
	m.shape.shards = 1 + m.shape.shards%3
	m.Logf("%d shards", m.shape.shards)
	m.declare()
	id := m.approveAs("c.t", false)
	m.disturb()
	m.loses(m.reach(id, control.Cleaned))
}

func (m *mixer) verify() {
	m.Helper()
	m.Files.SetRule(nil)
	tap, want := m.Tap("c.t"), m.outcome()
	m.want("c.t", "id n", want.rows...)
	rig.SameLines(m, "child rows", m.Lines(tap.Table("t__kids"), "parent_pk", "k"), want.kids...)
	rig.SameLines(m, "quarantine", m.Lines(tap.Quarantine(), "source_partition", "source_offset"), want.refused...)
	var held []int
	for _, l := range slices.Backward(m.fixture.loads("c.t", control.LoadFilter{Held: true})) {
		held = append(held, int(l.ID))
	}
	rig.Same(m, "held loads", fmt.Sprint(held), fmt.Sprint(want.held))
	for _, key := range m.Lines(tap.Raw(), "merge_key") {
		if m.erased[key] {
			m.Fatalf("raw has the erased key %s", key)
		}
	}
	if m.keeps {
		m.job.keepUp(m.fixture)
	}
}
