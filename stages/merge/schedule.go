package merge

import (
	"slices"
	"time"
)

// waitingFlushes bounds the requests that a schedule remembers. Whoever waits asks again.
const waitingFlushes = 32

// schedule decides when a shard commits.
type schedule struct {
	every time.Duration
	// deadline is when the oldest uncommitted change must be committed. It is zero while there is none.
	deadline time.Time
	// flushes has the source offsets that someone waits for.
	flushes []map[int]int64
}

// backlog is what a schedule asks of its shard.
type backlog interface {
	Dirty() bool
	Urgent() bool
	Passed(offsets map[int]int64) bool
}

func (s *schedule) flushAt(offsets map[int]int64) {
	s.flushes = append(s.flushes[max(0, len(s.flushes)+1-waitingFlushes):], offsets)
}

// due reports whether to commit now. If it does, the caller must.
func (s *schedule) due(now time.Time, b backlog) bool {
	waiting := len(s.flushes)
	s.flushes = slices.DeleteFunc(s.flushes, b.Passed)
	if !b.Dirty() {
		s.deadline = time.Time{}
		return false
	}
	if s.deadline.IsZero() {
		s.deadline = now.Add(s.every)
	}
	if len(s.flushes) == waiting && now.Before(s.deadline) && !b.Urgent() {
		return false
	}
	s.deadline = time.Time{}
	return true
}
