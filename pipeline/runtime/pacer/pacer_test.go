package pacer

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestRoomFollowsWhatACollectionCosts(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		heap          string
		live, scanned uint64
		want          int
	}{
		{"empty", 0, 0, mostPercent},
		{"small", 16 * mib, 12 * mib, 200},
		{"of buffers", 600 * mib, 30 * mib, 10},
		{"half pointers", 600 * mib, 300 * mib, 50},
		{"of pointers, with garbage since", 600 * mib, 900 * mib, 100},
	} {
		if got := percent(c.live, c.scanned); got != c.want {
			t.Errorf("%s: got %d%%, want %d%%", c.heap, got, c.want)
		}
	}
}

func TestThePaceChangesAsTheHeapGrows(t *testing.T) {
	t.Setenv("GOGC", "")
	Start()
	buffer := make([]byte, 600<<20)
	gogc := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		runtime.GC()
		if metrics.Read(gogc); gogc[0].Value.Uint64() == 100/leastRoomShare {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("GOGC is %d", gogc[0].Value.Uint64())
		}
	}
	runtime.KeepAlive(buffer)
}
