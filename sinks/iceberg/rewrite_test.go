package iceberg

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCompactionGivesWayOnlyWhileHurried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Session
		g := throttle{until: &s.hurriedUntil}
		// work does so many stints, and reports how long it rested besides.
		work := func(stints time.Duration, hurried bool) time.Duration {
			began := time.Now()
			for range stints {
				if hurried {
					s.Hurry(time.Second)
				}
				time.Sleep(workFor)
				for range lookRows {
					g.row()
				}
			}
			return time.Since(began) - stints*workFor
		}
		calm, hurried := work(10, false), work(10, true)
		time.Sleep(time.Second)
		if after := work(10, false); calm != 0 || hurried != 10*restFor || after != 0 {
			t.Errorf("it rested %s before, %s during and %s after the hurry", calm, hurried, after)
		}
	})
}
