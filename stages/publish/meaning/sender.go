package meaning

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/search/embedding"
	"github.com/taplake/taplake/sinks/search/vectors"
)

const (
	// requestsAtOnce is how many a wave has at most.
	requestsAtOnce = 4
	// waveTime is how long a wave should take, and so about how long a question may queue behind one at a busy endpoint.
	waveTime = 2 * time.Second

	firstRest, lastRest = 250 * time.Millisecond, 15 * time.Second
)

// Sender sends passages in waves, whose size follows what the endpoint can take, and leaves one that fails alone for a
// while. Only one goroutine may use it.
type Sender struct {
	client *embedding.Client
	wave   int // passages

	rests   backoff.ExponentialBackOff
	failure error // which stands for any call until restEnd
	restEnd time.Time
}

// NewSender gives nil for no client.
func NewSender(client *embedding.Client) *Sender {
	if client == nil {
		return nil
	}
	rests := backoff.ExponentialBackOff{InitialInterval: firstRest, MaxInterval: lastRest, Multiplier: 2}
	return &Sender{client: client, wave: limits.EmbedBatch / 2, rests: rests}
}

// Model is the name of the model to embed with. It is empty for a nil sender.
func (s *Sender) Model() string {
	if s == nil {
		return ""
	}
	return s.client.Model
}

// RestsUntil is when the endpoint is tried again after its last failure. It is zero for a nil sender.
func (s *Sender) RestsUntil() time.Time {
	if s == nil {
		return time.Time{}
	}
	return s.restEnd
}

func (s *Sender) identify(ctx context.Context) (vectors.Model, error) {
	if time.Now().Before(s.restEnd) {
		return vectors.Model{}, s.failure
	}
	model, err := s.client.Identify(ctx, s.client.Model)
	if err != nil {
		s.rest(err)
	}
	return model, err
}

// send gives a vector for each text that was embedded, even if others failed. Without a failure, those that lack one were refused.
func (s *Sender) send(ctx context.Context, model vectors.Model, texts []string) ([]vectors.Vector, error) {
	began, found := time.Now(), make([]vectors.Vector, len(texts))
	var group errgroup.Group
	for from := 0; from < len(texts); from += limits.EmbedBatch {
		group.Go(func() error {
			batch, err := s.client.Passages(ctx, model, texts[from:min(from+limits.EmbedBatch, len(texts))])
			copy(found[from:], batch)
			return err
		})
	}
	err := group.Wait()
	if slices.ContainsFunc(found, func(v vectors.Vector) bool { return v != nil }) {
		s.rests.Reset()
	}
	switch took := time.Since(began); {
	case err != nil:
		s.wave = max(1, len(texts)/4)
		s.rest(err)
	case took > 2*waveTime:
		s.wave = max(1, s.wave/2)
	case took < waveTime && len(texts) >= s.wave:
		s.wave = min(2*s.wave, requestsAtOnce*limits.EmbedBatch)
	}
	return found, err
}

func (s *Sender) rest(err error) {
	rest := s.rests.NextBackOff()
	if f := (*embedding.Failure)(nil); errors.As(err, &f) {
		rest = max(rest, f.RetryAfter)
	}
	s.failure, s.restEnd = err, time.Now().Add(rest)
}
