package publish

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/taplake/taplake/pipeline/runtime/worker"
)

// Every commit of a tap moves its watermark, so a catalog that followed each would store half as many files again as
// the tap does. A round therefore starts at once after a quiet time, or when someone waits for it. While commits come
// steadily, rounds are steadyInterval apart, and each takes all that there are.
const (
	steadyAtOnce   = 3
	steadyInterval = 5 * time.Second
	// Even those who wait get no more rounds than this.
	roundsAtOnce  = 30
	roundInterval = 500 * time.Millisecond
)

// pace decides when the next round of a catalog may start.
type pace struct {
	all, steady *rate.Limiter
	interval    time.Duration
}

// newPace is quicker for a process that polls more often than is usual.
func newPace(poll time.Duration) *pace {
	interval := min(steadyInterval, 2*poll)
	return &pace{rate.NewLimiter(rate.Every(roundInterval), roundsAtOnce), rate.NewLimiter(rate.Every(interval), steadyAtOnce), interval}
}

// committed notes a round that has cost a commit.
func (p *pace) committed(now time.Time) { p.steady.AllowN(now, 1) }

// rest is how long a round that nobody waits for is put off.
func (p *pace) rest(now time.Time) time.Duration {
	return time.Duration(max(0, 1-p.steady.TokensAt(now)) * float64(p.interval))
}

// await returns when the next round is to start. The notices in urgent end its rest, and those in news only say that there is work.
func (c *cataloger) await(ctx context.Context, p *pace, news, urgent <-chan worker.Notice, poll <-chan time.Time) {
	worker.Await(ctx, news, c.matters, poll, c.session.Compacted())
	worker.Await(ctx, urgent, c.matters, time.After(p.rest(time.Now())), nil)
}
