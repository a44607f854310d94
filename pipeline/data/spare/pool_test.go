package spare

import (
	"runtime"
	"testing"
	"time"
	"weak"
)

type buffer [64]byte

func TestAPoolKeepsWhatIsUsedAndDropsTheRest(t *testing.T) {
	var p Pool[buffer]
	idle, busy := p.Get(), p.Get()
	if idle == busy {
		t.Fatal("one value was given out twice")
	}
	p.Put(idle)
	p.Put(busy)
	watched := weak.Make(idle)
	for deadline := time.Now().Add(time.Minute); watched.Value() != nil; time.Sleep(time.Millisecond) {
		if p.Get() != busy {
			t.Fatal("the value that came back last was not given out first")
		}
		runtime.GC()
		if p.Put(busy); time.Now().After(deadline) {
			t.Fatal("the value that nobody needs is still held")
		}
	}
}
