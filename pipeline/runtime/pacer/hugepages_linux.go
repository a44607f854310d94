package pacer

import (
	"math"
	"os"
	"runtime/debug"
	"strings"
	"syscall"
)

const (
	// hugeBytes is about the heap of a busy process.
	hugeBytes = 384 << 20
	// pieceBytes is small because Go clears, and so takes up, all of a piece that overlaps memory which it used before.
	pieceBytes = 4 << 20
)

// askForHugePages has the next part of the heap made of huge pages, on a system that gives those only when asked.
// Batches stream through more memory than the processor can keep small pages' addresses for.
//
// Go has no setting for this, and the request must come before the memory is first touched. So this has Go map that
// memory now, marks it, and gives it back untouched. The mark stays, and Go uses the lowest free addresses first.
func askForHugePages() {
	if !hugePagesWanted() {
		return
	}
	defer debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for range hugeBytes / pieceBytes {
		if syscall.Madvise(make([]byte, pieceBytes), syscall.MADV_HUGEPAGE) != nil {
			return
		}
	}
}

// hugePagesWanted is false too where memory counts against a limit although it was never touched.
func hugePagesWanted() bool {
	for _, resource := range []int{syscall.RLIMIT_AS, syscall.RLIMIT_DATA} {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) != nil || limit.Cur != math.MaxUint64 {
			return false
		}
	}
	const strictOvercommit = "2"
	return fileHas("/sys/kernel/mm/transparent_hugepage/enabled", "[madvise]") && !fileHas("/proc/sys/vm/overcommit_memory", strictOvercommit) &&
		debug.SetMemoryLimit(-1) > 2*hugeBytes && !strings.Contains(os.Getenv("GODEBUG"), "disablethp=1")
}

func fileHas(path, text string) bool {
	content, _ := os.ReadFile(path) // a missing file has nothing
	return strings.Contains(string(content), text)
}
