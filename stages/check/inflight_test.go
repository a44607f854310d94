package check

import (
	"testing"
	"time"

	"github.com/taplake/taplake/test/rig"
)

func TestOnlyAFullTapKeepsReadingMergesCommit(t *testing.T) {
	began := time.Unix(1000, 0)
	s := &stage{tuning: tuning{aheadBytes: 100, review: 3 * time.Second, patience: 9 * time.Second, trimAfter: time.Minute}}
	for _, c := range []struct {
		why        string
		flight     inFlight
		last, want time.Duration
	}{
		{"batches are on their way", inFlight{pending: []sentRange{{1, 10}}, ahead: 10}, 0, 9 * time.Second},
		{"they are overdue, but it has just looked", inFlight{pending: []sentRange{{1, 10}}, ahead: 10}, 8 * time.Second, 11 * time.Second},
		{"it is full", inFlight{pending: []sentRange{{1, 100}}, ahead: 100}, 0, 3 * time.Second},
		{"only a trim is left", inFlight{untrimmed: 10}, 0, time.Minute},
	} {
		p := &reading{stage: s, inFlight: c.flight}
		p.movedAt, p.untrimmedAt = began, began
		if got := p.reviewAt(began.Add(c.last)).Sub(began); got != c.want {
			t.Errorf("%s: it reads the commit after %s, not %s", c.why, got, c.want)
		}
	}
}

func TestCheckTrimsNothingThatASyncHasYetToLookThrough(t *testing.T) {
	r := newFixture(t, 1, 1)
	r.tune = func(tuning *tuning) { tuning.trimBytes = 1 }
	r.Must(r.Env.DB.Syncs.SetMark(t.Context(), r.tap.ID, []byte("{}"), []int64{2}))
	r.start()
	r.send(0, 5)
	r.takeUntil(map[int]int64{0: 5})
	r.commit()
	rig.Eventually(t, "the topic is trimmed", func() bool { return r.span(r.tap.Topic).Start > 0 })
	if source := r.span(r.tap.Topic); source.Start != 2 {
		t.Errorf("the source has %v", source)
	}
}
