package merge

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/runtime/worker"
)

// waitingFlushes bounds the requests that a schedule remembers. Whoever waits asks again.
const waitingFlushes = 32

// schedule decides when a shard commits.
type schedule struct {
	every    time.Duration
	calendar *calendar
	// deadline is when the oldest uncommitted change must be committed. It is zero while there is none.
	deadline time.Time
	// flushes has the source offsets that someone waits for.
	flushes []map[int]int64
	// quiet says that the last commit had nothing but a compaction.
	quiet bool
}

// backlog is what a schedule asks of its shard.
type backlog interface {
	Dirty() bool
	Urgent() bool
	Passed(offsets map[int]int64) bool
}

// urgency is how soon a shard should commit.
type urgency int

const (
	notYet urgency = iota
	inTurn         // its interval is over
	atOnce         // someone waits, or the shard can take no more
)

func (s *schedule) flushAt(offsets map[int]int64) {
	s.flushes = append(s.flushes[max(0, len(s.flushes)+1-waitingFlushes):], offsets)
}

// due says when to commit. If that is atOnce, the caller must.
func (s *schedule) due(now time.Time, b backlog) urgency {
	waiting := len(s.flushes)
	s.flushes = slices.DeleteFunc(s.flushes, b.Passed)
	if !b.Dirty() {
		s.deadline = time.Time{}
		return notYet
	}
	if s.deadline.IsZero() {
		s.deadline = s.calendar.book(now, s.every)
	}
	switch {
	case len(s.flushes) < waiting || b.Urgent():
		return atOnce
	case now.Before(s.deadline):
		return notYet
	}
	return inTurn
}

// committed notes a commit that is about to be made.
func (s *schedule) committed(b backlog) {
	if !s.deadline.IsZero() {
		s.calendar.cancel(s.deadline)
	}
	s.deadline, s.quiet = time.Time{}, !b.Dirty()
}

// compactionWait is how long a finished compaction waits for records, whose commit publishes it at no further cost.
// If the last one waited in vain, a shard with many files to rewrite gets on with them, as does one that purges.
func (s *schedule) compactionWait(purging bool) time.Duration {
	const longest = 2 * time.Second
	if s.quiet || purging {
		return 0
	}
	return min(s.every, longest)
}

// newCommitTurns bounds the commits of a process that are under way because their interval is over. When hundreds are
// due together, each would otherwise take seconds, and hold up its shard for as long. A shard that waits for its turn goes
// on merging, so its commit is as fresh as can be, and a process that is short of processors makes fewer and larger ones.
// That is just when commits are slow, so a turn passes on by itself only after several seconds.
func newCommitTurns() *worker.Turns { return worker.NewTurns(8*runtime.GOMAXPROCS(0), 5*time.Second) }

// place is a shard's place in the queue for a turn. The zero place is outside the queue.
type place struct {
	// reached is closed when the turn has come, which lasts until leave.
	reached chan struct{}
	cancel  context.CancelFunc
}

func (p *place) join(ctx context.Context, turns *worker.Turns) {
	if p.reached != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	reached := make(chan struct{})
	p.reached, p.cancel = reached, cancel
	go func() {
		if end, err := turns.Take(ctx, 1); err == nil {
			context.AfterFunc(ctx, end)
		}
		close(reached)
	}()
}

func (p *place) leave() {
	if p.reached != nil {
		p.cancel()
		*p = place{}
	}
}
