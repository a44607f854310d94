package merge

import (
	"maps"
	"sync"
	"time"
)

// slotLength is about how long a small commit keeps a small machine busy.
const slotLength = 25 * time.Millisecond

// calendar spreads the deadlines of a process's shards. Hundreds that get their first records together would otherwise
// idle for an interval, and then all be late. So each deadline has a slot to itself, and is brought forward to find one.
// Shards that commit again and again are spread already, and lose next to nothing of their interval.
type calendar struct {
	mu     sync.Mutex
	booked map[int64]bool // by slot, of those to come
}

func slotOf(t time.Time) int64 { return t.UnixNano() / int64(slotLength) }

// book gives the latest free deadline within an interval from now, or the interval's end if there is none.
func (c *calendar) book(now time.Time, interval time.Duration) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	end := now.Add(interval)
	present, last := slotOf(now), slotOf(end)
	if c.booked == nil {
		c.booked = map[int64]bool{}
	}
	maps.DeleteFunc(c.booked, func(slot int64, _ bool) bool { return slot <= present })
	for slot := last; slot > present; slot-- {
		if !c.booked[slot] {
			c.booked[slot] = true
			return end.Add(-time.Duration(last-slot) * slotLength)
		}
	}
	return end
}

// cancel frees the slot of a deadline that a commit has met.
func (c *calendar) cancel(deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.booked, slotOf(deadline))
}
