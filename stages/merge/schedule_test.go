package merge

import (
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/runtime/worker"
)

type fakeBacklog struct {
	dirty, urgent bool
	offset        int64
}

func (b fakeBacklog) Dirty() bool                       { return b.dirty }
func (b fakeBacklog) Urgent() bool                      { return b.urgent }
func (b fakeBacklog) Passed(offsets map[int]int64) bool { return b.offset >= offsets[0] }

func TestWhenAShardCommits(t *testing.T) {
	s := schedule{every: 5 * time.Second, calendar: new(calendar)}
	for _, step := range []struct {
		why     string
		second  int64
		flush   int64
		backlog fakeBacklog
		due     urgency
	}{
		{why: "nothing waits", second: 100},
		{why: "a record has just come", second: 101, backlog: fakeBacklog{dirty: true}},
		{why: "it has waited four seconds", second: 105, backlog: fakeBacklog{dirty: true}},
		{why: "it has waited five", second: 106, backlog: fakeBacklog{dirty: true}, due: inTurn},
		{why: "its turn has not come", second: 106, backlog: fakeBacklog{dirty: true}, due: inTurn},
		{why: "its turn has come", second: 106},
		{why: "someone waits for a later offset", second: 107, flush: 9, backlog: fakeBacklog{dirty: true, offset: 8}},
		{why: "that offset is reached", second: 107, backlog: fakeBacklog{dirty: true, offset: 9}, due: atOnce},
		{why: "nobody waits any more", second: 108, backlog: fakeBacklog{dirty: true, offset: 10}},
		{why: "a load has ended", second: 108, backlog: fakeBacklog{dirty: true, urgent: true}, due: atOnce},
		{why: "someone waits for what is committed", second: 109, flush: 3, backlog: fakeBacklog{offset: 10}},
	} {
		if step.flush > 0 {
			s.flushAt(map[int]int64{0: step.flush})
		}
		got := s.due(time.Unix(step.second, 0), step.backlog)
		if got == atOnce {
			s.committed(step.backlog)
		}
		if got != step.due {
			t.Errorf("%s: due is %d", step.why, got)
		}
	}
}

func TestShardsThatGetRecordsTogetherAreDueOneAfterAnother(t *testing.T) {
	const slots = 40
	var c calendar
	now, interval := time.Unix(100, 0), slots*slotLength
	for n := range 2 * slots {
		want := interval - time.Duration(n)*slotLength
		if n >= slots { // every slot is taken
			want = interval
		}
		if got := c.book(now, interval).Sub(now); got != want {
			t.Errorf("shard %d is due in %s, not in %s", n, got, want)
		}
	}
	c.cancel(now.Add(interval / 2))
	if got := c.book(now, interval).Sub(now); got != interval/2 {
		t.Errorf("with one slot free again, a shard is due in %s", got)
	}
	now = now.Add(interval)
	if got := c.book(now, interval).Sub(now); got != interval || len(c.booked) != 1 {
		t.Errorf("an interval later, a shard is due in %s, and %d slots are booked", got, len(c.booked))
	}
}

func TestACompactionWaitsForRecordsOnlyWhileSomeCome(t *testing.T) {
	s := schedule{every: time.Second}
	for _, dirty := range []bool{true, false, false, true} {
		if s.committed(fakeBacklog{dirty: dirty}); (s.compactionWait(false) == time.Second) != dirty {
			t.Errorf("after a commit with records %t, it waits %s", dirty, s.compactionWait(false))
		}
		if wait := s.compactionWait(true); wait != 0 {
			t.Errorf("a purge waits %s", wait)
		}
	}
}

func TestAShardThatLeavesTheQueueKeepsNoTurn(t *testing.T) {
	turns := worker.NewTurns(1, time.Hour)
	var first, second, third place
	first.join(t.Context(), turns)
	<-first.reached
	second.join(t.Context(), turns)
	third.join(t.Context(), turns)
	select {
	case <-second.reached:
		t.Fatal("two shards have the one turn")
	case <-time.After(10 * time.Millisecond):
	}
	second.leave()
	first.leave()
	select {
	case <-third.reached:
	case <-time.After(time.Minute):
		t.Fatal("the turn did not pass on")
	}
	third.leave()
}
