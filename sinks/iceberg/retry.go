package iceberg

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/objects"
)

const (
	defaultPatience = 15 * time.Second
	firstPause      = 4 * time.Millisecond
	longestPause    = time.Second
)

// persist tries again, with backoff, until try succeeds, fails for good, or the lake's patience ends.
func (l *Lake) persist(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(cmp.Or(l.Patience, defaultPatience))
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := try()
		if err == nil || final(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

// giveUp marks an error that persist must not try again after.
type giveUp struct{ error }

func (g giveUp) Unwrap() error { return g.error }

func final(err error) bool {
	return errors.Is(err, control.ErrFenced) || errors.Is(err, control.ErrNotFound) || errors.Is(err, objects.ErrNotFound) ||
		errors.Is(err, ErrForeignSnapshot) || errors.As(err, new(giveUp))
}
