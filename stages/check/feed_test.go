package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/test/rig"
)

// beside adds a tap on the same topic.
func (r *fixture) beside(name string) *fixture {
	other := plan(1)
	other.Name = name
	return &fixture{Rig: r.Rig, progress: make([]control.Progress, 1), tap: rig.AddTap(r, r.DB, r.Env, other, 0, attached)}
}

// awaitSeats waits until the feeds of the first partition have so many taps each.
func (r *fixture) awaitSeats(s *stage, want ...int) {
	r.Helper()
	rig.Eventually(r, fmt.Sprint("the feeds have ", want, " seats"), func() bool {
		s.feeds.mu.Lock()
		defer s.feeds.mu.Unlock()
		var got []int
		for _, f := range s.feeds.of[sourcePartition{r.tap.Topic, 0}] {
			got = append(got, len(f.seats))
		}
		return slices.Equal(got, want)
	})
}

func TestATapThatWaitsHoldsUpNoOtherAndJoinsThemAgain(t *testing.T) {
	r := newFixture(t, 2, 0, attached)
	r.createSource(1)
	paused, s := r.beside("paused"), newStage(r.Env, nil)
	rig.Go(t, s.run)
	r.awaitSeats(s, 2)
	r.send(0, 2)
	paused.takeUntil(map[int]int64{0: 2})

	pause := func(until time.Time) {
		r.Must(r.DB.Taps.Pause(t.Context(), paused.tap.ID, until))
		r.Env.Announce(t.Context(), paused.tap.ID)
	}
	pause(time.Now().Add(time.Hour))
	r.awaitSeats(s, 1)
	r.send(0, 2)
	r.takeUntil(map[int]int64{0: 4})

	pause(time.Now())
	late := r.beside("late")
	r.Env.Announce(t.Context(), late.tap.ID)
	r.Must(r.Env.AskForRewind(t.Context(), r.tap))
	r.awaitSeats(s, 3)
	r.send(0, 1)
	for _, each := range []*fixture{r, paused, late} {
		each.takeUntil(map[int]int64{0: 5})
		each.took("0:0 0:1 0:2 0:3 0:4")
	}
}

func TestAStuckTapLosesItsSeatAndKeepsItsMessages(t *testing.T) {
	r := newFixture(t, 1, 0, attached)
	r.createSource(1)
	s := newStage(r.Env, nil)
	s.tuning.linger = 50 * time.Millisecond
	rig.Go(t, s.run)
	r.awaitSeats(s, 1)
	source, err := r.DB.Sources.Get(t.Context(), r.tap)
	r.Must(err)
	stuck := s.feeds.newSeat("stuck", sourcePartition{r.tap.Topic, 0})
	defer stuck.leave()
	stuck.sit(source.TopicID, 0)
	r.awaitSeats(s, 2)

	const first = `{"id": "first"}`
	r.Produce(tapName, 0, record.Message{Value: []byte(first)})
	held := <-stuck.shares
	defer held.finish()
	r.send(0, 20)
	r.takeUntil(map[int]int64{0: 21})
	r.awaitSeats(s, 1)
	if got := string(held.Messages[0].Value); got != first {
		t.Errorf("its message has become %.40q", got)
	}
}

func TestATapWithAFilterMakesOneBatchOfSeveralFetches(t *testing.T) {
	r := newFixture(t, 1, 0, attached)
	r.tune = func(tuning *tuning) { tuning.linger = time.Minute }
	filtered := plan(1)
	filtered.Where = &tableplan.Where{Path: []string{"id"}, In: []json.RawMessage{[]byte(`"0-1"`), []byte(`"0-99"`)}}
	r.Replan(r.tap.ID, filtered)
	r.createSource(1)
	r.send(0, 100) // more than a first fetch asks for
	r.start()
	r.takeUntil(map[int]int64{0: 100})
	if r.took("0:1 0:99"); len(r.headers) != 1 {
		t.Errorf("got %+v", r.headers)
	}
}

func TestAPanicEndsOnlyTheWorkThatItIsIn(t *testing.T) {
	r := newFixture(t, 1, 1)
	p := &reading{stage: newStage(r.Env, nil), tap: r.tap}
	p.programs.keep(nil)
	r.Must(p.adopt(t.Context(), r.tap))
	messages := []record.Message{rig.Message(`{"id": "a"}`), rig.Message(`{"id": "b"}`)}
	broken := &work{reading: p, messages: messages, checker: p.newChecker()}
	sound := &work{reading: p, messages: messages, checker: p.newChecker(), builder: batch.NewBuilder(1)}
	if checkTogether(broken, sound); broken.err == nil || sound.err != nil || sound.records != 2 {
		t.Errorf("got %v, and %d records with %v", broken.err, sound.records, sound.err)
	}
}

func TestTheQuarantineTopicKeepsTheProducersHeaders(t *testing.T) {
	r := newFixture(t, 1, 1)
	r.start()
	r.Produce(tapName, 0, rig.Message("{}", "trace=1", "trace=2", "offset=theirs", "original.offset=older", "original.trace=3"))
	r.takeUntil(map[int]int64{0: 1})
	var got []string
	r.drain(r.tap.QuarantineTopic, 0, 0, func(m record.Message) {
		for _, h := range m.Headers {
			got = append(got, h.Key+"="+string(h.Value))
		}
	})
	rig.SameLines(t, "the headers", got, "trace=1", "trace=2", "original.offset=theirs", "original.original.offset=older", "original.trace=3",
		"reason=missing_key", "topic="+r.tap.Topic, "partition=0", "offset=0", "message=the key /id is missing")
}
