package bus

import (
	"testing"
	"time"
)

func TestOnlySmallFetchesBeyondTheBudgetWait(t *testing.T) {
	pace, now := NewPace(100, time.Second), time.Unix(1000, 0)
	trickle := &fetchReply{batches: make([]byte, 100), next: 7, end: 7}
	for range 1000 {
		if now = now.Add(20 * time.Millisecond); pace.restAfter(trickle, now) > 0 {
			t.Fatal("a reader had to wait within the budget")
		}
	}
	var longest time.Duration
	for range 1000 {
		longest = max(longest, pace.restAfter(trickle, now))
	}
	if longest != time.Second {
		t.Errorf("of a thousand readers at once, the last waits for %s", longest)
	}
	if gathered := (&fetchReply{batches: make([]byte, 30<<10), next: 7, end: 7}); pace.restAfter(gathered, now) == 0 {
		t.Error("a reader left the budget for what had gathered during its rest")
	}
	behind, large := &fetchReply{batches: trickle.batches, next: 7, end: 8}, &fetchReply{batches: make([]byte, smallFetch), next: 7, end: 7}
	if pace.restAfter(behind, now)+pace.restAfter(large, now) > 0 {
		t.Error("a reader with much to read had to wait")
	}
	if pace.restAfter(trickle, now.Add(2*time.Second)) > 0 {
		t.Error("the budget did not recover after the crowd")
	}
}
