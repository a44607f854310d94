package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
)

var (
	// ErrNoTopic says that a topic, or the partition of it that was asked for, does not exist.
	ErrNoTopic = errors.New("does not exist")
	// ErrOutOfRange says that a partition no longer has the offset, or never had it.
	ErrOutOfRange = errors.New("the offset is out of range")
	// ErrRecreated says that a topic is not the one that was read before. It is an ErrOutOfRange.
	ErrRecreated = fmt.Errorf("%w, as the topic was deleted and created again", ErrOutOfRange)
)

// linkError is a failure to reach a broker or to hear from it. The request may have taken effect.
type linkError struct{ error }

func (e linkError) Unwrap() error { return e.error }

// codeError turns a reply's error code into an error, or nil.
func codeError(code int16) error {
	if code == 0 {
		return nil
	}
	return kafka.Error(code)
}

// detailedError is codeError with the broker's own explanation.
func detailedError(code int16, message string) error {
	if code == 0 || message == "" {
		return codeError(code)
	}
	return fmt.Errorf("%s: %w", message, kafka.Error(code))
}

// transient reports whether the same request may well succeed in a moment.
func transient(err error) bool {
	var code kafka.Error
	if errors.As(err, &code) {
		return code.Temporary() || code == kafka.FencedLeaderEpoch || code == kafka.UnknownLeaderEpoch ||
			code == kafka.UnknownTopicID || code == kafka.InconsistentTopicID
	}
	return errors.As(err, new(linkError))
}

// retryFor is how long a call outlasts elections and dropped connections before its caller hears of them.
const retryFor = 10 * time.Second

// retry repeats attempt while it fails in a transient way.
func retry(ctx context.Context, attempt func() error) error {
	var giveUp time.Time
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := attempt()
		if err == nil || !transient(err) {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
		} else if time.Now().After(giveUp) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}
