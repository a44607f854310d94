// Package pacer sets how far the heap may grow between collections, and what pages it is made of.
//
// Go lets it double. That suits a heap of pointers, but most of ours is buffers and indexes that cost
// the collector nothing, and doubling those wastes hundreds of megabytes. A small heap has the opposite
// trouble: each Iceberg commit makes enough garbage to start a collection.
package pacer

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	leastRoomBytes = 32 << 20
	// The heap may always grow by this part of what is live.
	leastRoomShare = 10
	// Go scales the size of its first heap by the percentage too, so that is bounded.
	mostPercent = 400
)

// percent is the GOGC for a heap with so many live bytes, of which the collector reads the scanned ones.
func percent(live, scanned uint64) int {
	room := max(leastRoomBytes, min(scanned, live), live/leastRoomShare)
	return int(min(100*room/max(live, 1), mostPercent))
}

var started sync.Once

// Start paces every later collection of the process, and asks for huge pages, unless GOGC is set.
func Start() {
	if os.Getenv("GOGC") == "" {
		started.Do(func() {
			askForHugePages()
			pace(struct{}{})
		})
	}
}

// pace runs again after the next collection, which finds its bait unreachable.
func pace(struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	debug.SetGCPercent(percent(heap[0].Value.Uint64(), heap[1].Value.Uint64()))
	bait := new([32]byte) // large enough not to share a block with live objects
	runtime.AddCleanup(bait, pace, struct{}{})
}
