package quality

import (
	"encoding/binary"
	"slices"

	"github.com/taplake/taplake/stages/merge/keyindex"
)

const (
	// spanSeconds is the length of a span. One that no row waits for is passed in a single step.
	spanSeconds = 1 << 10
	// horizonSeconds is how far ahead the next change is looked for.
	horizonSeconds = 24 * 60 * 60
)

func timeKey(s space, count int, n int64) keyindex.Digest {
	var key [8]byte
	binary.LittleEndian.PutUint64(key[:], uint64(n))
	return digestOf(s, count, key[:])
}

// schedule adds rows that fail until a second, or takes them back, and gives the change in their count.
func (t *tally) schedule(count int, second, rows int64) int64 {
	if second <= t.Now {
		return 0
	}
	t.add(timeKey(rowsOfSecond, count, second), counters{rows: rows})
	t.add(timeKey(rowsOfSpan, count, second/spanSeconds), counters{rows: rows})
	if t.DueAt == 0 || second < t.DueAt {
		t.DueAt = second
	}
	return rows
}

// passTime takes the rows whose second has come off their counts, and finds when that is next needed.
func (t *tally) passTime(now int64) {
	if t.DueAt == 0 || t.DueAt > now {
		t.Now = max(t.Now, now)
		return
	}
	var due []int64
	for i := range t.Counts {
		c := &t.Counts[i]
		if c.Failing == 0 || c.Check != FutureTime && c.Check != TimeOutOfRange {
			continue
		}
		second, rows := t.nextWaiting(i, t.DueAt, now+horizonSeconds)
		for ; second <= now; second, rows = t.nextWaiting(i, second+1, now+horizonSeconds) {
			c.Failing += t.schedule(i, second, -rows)
		}
		if c.Failing > 0 {
			due = append(due, second)
		}
	}
	if t.Now, t.DueAt = now, 0; len(due) > 0 {
		t.DueAt = slices.Min(due)
	}
}

// nextWaiting is the first second from one on that rows wait for, or else limit.
func (t *tally) nextWaiting(count int, second, limit int64) (_, rows int64) {
	for second < limit {
		end := min(limit, (second/spanSeconds+1)*spanSeconds)
		if span, _ := t.counters(timeKey(rowsOfSpan, count, second/spanSeconds)); span.rows == 0 {
			second = end
		}
		for ; second < end; second++ {
			if waiting, _ := t.counters(timeKey(rowsOfSecond, count, second)); waiting.rows > 0 {
				return second, waiting.rows
			}
		}
	}
	return limit, 0
}
