package plugin

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time, written as in 90s, 5m, 1h30m or 7d.
type Duration time.Duration

const day = 24 * time.Hour

// MarshalText spells the duration as UnmarshalText reads it.
func (d Duration) MarshalText() ([]byte, error) {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return []byte(text), nil
}

// UnmarshalText reads a duration that is not negative.
func (d *Duration) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(string(text))
	if count, ok := strings.CutSuffix(string(text), "d"); ok {
		if days, bad := strconv.ParseUint(count, 10, 64); bad == nil && days <= uint64(math.MaxInt64/day) {
			length, err = time.Duration(days)*day, nil
		}
	}
	if err != nil || length < 0 {
		return errors.New("is not a length of time; write one as in 90s, 5m, 1h30m or 7d")
	}
	*d = Duration(length)
	return nil
}
