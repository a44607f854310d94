package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/stages/sync/feed"
)

// gate paces the requests that share a rate limit, however many parents are read at once.
type gate struct {
	limiter *rate.Limiter
	// heldUntil is when the source will take requests again, in Unix nanoseconds.
	heldUntil atomic.Int64
}

func (c *Client) gateFor(call *feed.Call) *gate {
	declared, limit := cmp.Or(call.Tap.Sync.RateLimit, &plugin.RateLimit{}), rate.Inf
	if declared.Requests > 0 {
		limit = rate.Every(cmp.Or(time.Duration(declared.Per), time.Second) / time.Duration(declared.Requests))
	}
	burst := max(declared.Burst, 1)
	key := [2]string{call.Connection, cmp.Or(declared.Bucket, call.Tap.Name)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.gates[key]; g == nil || g.limiter.Limit() != limit || g.limiter.Burst() != burst {
		c.gates[key] = &gate{limiter: rate.NewLimiter(limit, burst)}
	}
	return c.gates[key]
}

func (g *gate) wait(ctx context.Context) error {
	if err := sleep(ctx, time.Until(time.Unix(0, g.heldUntil.Load()))); err != nil {
		return err
	}
	if g.limiter.Wait(ctx) != nil {
		return cmp.Or(context.Cause(ctx), errors.New("sync.rateLimit allows no further request within sync.timeout"))
	}
	return nil
}

// hold keeps every request back for a while.
func (g *gate) hold(d time.Duration) {
	until := time.Now().Add(d).UnixNano()
	for held := g.heldUntil.Load(); held < until && !g.heldUntil.CompareAndSwap(held, until); {
		held = g.heldUntil.Load()
	}
}

func rateHeader(h http.Header, name string) string {
	return cmp.Or(h.Get("X-RateLimit-"+name), h.Get("RateLimit-"+name), h.Get("X-Rate-Limit-"+name))
}

// exhausted reports whether the headers say that the quota is used up. Some sources send them
// with every response, so their presence alone does not.
func exhausted(h http.Header) bool {
	remaining := rateHeader(h, "Remaining")
	return remaining == "0" || remaining == "" && rateHeader(h, "Reset") != ""
}

func rateLimited(got *response) bool {
	return got.status == http.StatusTooManyRequests ||
		got.status == http.StatusForbidden && (got.header.Get("Retry-After") != "" || exhausted(got.header))
}

// askedWait is how long a response says to wait, or 0.
func askedWait(got *response, now time.Time) time.Duration {
	if got == nil {
		return 0
	}
	text := got.header.Get("Retry-After")
	if at, err := http.ParseTime(text); err == nil {
		return at.Sub(now)
	}
	if text == "" && exhausted(got.header) {
		text = rateHeader(got.header, "Reset")
	}
	seconds, err := strconv.ParseFloat(text, 64)
	// A reset may be a length of time, or a moment in seconds or milliseconds since 1970.
	const moment, year = 1e9, 365 * 24 * 3600
	if seconds > moment*1000 {
		seconds /= 1000
	}
	if seconds > moment {
		seconds -= float64(now.UnixMilli()) / 1000
	}
	if err == nil && seconds > 0 {
		return time.Duration(min(seconds, year) * float64(time.Second))
	}
	return 0
}
