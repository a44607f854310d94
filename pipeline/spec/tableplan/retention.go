package tableplan

import "time"

// Retention says how long a tap keeps what it has taken. Zero keeps for good.
type Retention struct {
	// Raw is how long a message stays in raw after it was superseded.
	Raw time.Duration `json:"raw,omitempty"`
	// Events is how long a day of events stays after it has ended.
	Events time.Duration `json:"events,omitempty"`
}

// FirstDay is the start of the first day whose events are kept at some time, in Unix microseconds. It is 0 if all are.
func (r Retention) FirstDay(now time.Time) int64 {
	if r.Events == 0 {
		return 0
	}
	return max(0, now.Add(-r.Events).Truncate(24*time.Hour).UnixMicro())
}
