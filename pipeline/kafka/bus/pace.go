package bus

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// Pace is a budget of small fetches that some readers share. A reader that keeps up with a trickle gets each record
// alone, and so does whatever comes after it. With hundreds of such readers, those requests are most of the work of
// the process and of the broker. Within the budget nobody waits; beyond it, records gather in the topic for a moment.
type Pace struct {
	fetches *rate.Limiter
	longest time.Duration
}

// NewPace allows so many small fetches a second, but holds no reader back for more than longest.
func NewPace(perSecond int, longest time.Duration) *Pace {
	return &Pace{rate.NewLimiter(rate.Limit(perSecond), perSecond/4+1), longest}
}

// restAfter is how long to wait with the fetch that follows a reply. A nil Pace holds nothing back. What gathers during
// a rest must still count as small, or each rest would be followed by a fetch of next to nothing outside the budget.
func (p *Pace) restAfter(last *fetchReply, now time.Time) time.Duration {
	if p == nil || last.next < last.end || len(last.batches) >= smallFetch {
		return 0
	}
	turn := p.fetches.ReserveN(now, 1)
	if rest := turn.DelayFrom(now); rest <= p.longest {
		return rest
	}
	turn.CancelAt(now)
	return p.longest
}

// SetPace makes the reader keep to a budget while it has caught up.
func (r *Reader) SetPace(p *Pace) { r.pace = p }

func rest(ctx context.Context, length time.Duration) {
	if length > 0 {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
	}
}
