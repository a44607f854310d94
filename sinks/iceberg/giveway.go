package iceberg

import (
	"sync/atomic"
	"time"
)

const (
	// hurryFor is how long one call of Hurry lasts.
	hurryFor = 250 * time.Millisecond
	// A hurried compaction works for a stint and then rests, so it still gets an eighth of the time.
	stint = 10 * time.Millisecond
	rest  = 7 * stint
	// lookRows is how many rows a compaction copies between two looks at the clock.
	lookRows = 128
)

// Hurry says that the rows which are being added are late. For a moment, compaction then leaves them
// most of its processor.
func (s *Session) Hurry() { s.hurriedUntil.Store(new(time.Now().Add(hurryFor))) }

// giveWay slows a compaction down while its session is hurried.
type giveWay struct {
	until  *atomic.Pointer[time.Time]
	rows   int
	rested time.Time
}

// row is called for each row that is read.
func (g *giveWay) row() {
	if g.rows++; g.rows%lookRows != 0 {
		return
	}
	if until := g.until.Load(); until != nil && time.Since(g.rested) >= stint && time.Now().Before(*until) {
		time.Sleep(rest)
		g.rested = time.Now()
	}
}
