//go:build bench

// Package bench measures the binary on real Kafka, MinIO and PostgreSQL, alone and beside its peers.
// Run one with `make bench BENCH=<name> FLAGS='-size <n>'`; docs/development.md lists them.
package bench

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/taplake/taplake/test/harness"
)

var (
	sizeFlag     = flag.Int("size", 0, "records, commits or taps, in place of the benchmark's full size")
	durationFlag = flag.Duration("duration", 0, "how long Freshness and Taps feed, in place of the full time")
	seed         = flag.Uint64("seed", 1, "seed of the records")
)

// fullSpeedTrino has the optimising compiler that tests do without.
const fullSpeedTrino = "TRINO_JAVA_OPTIONS=-Xmx8g"

func size(full int) int { return cmp.Or(*sizeFlag, full) }

// services builds the binary and starts services that nothing else uses.
func services(b *testing.B) *harness.Services {
	harness.Binary(b)
	return harness.Own(b)
}

// report prints a line of figures under the benchmark's name. The time that `go test` prints for a
// benchmark includes its setting up, and means nothing.
func report(b *testing.B, format string, args ...any) {
	fmt.Printf("%-32s %s\n", b.Name()[len("Benchmark"):], fmt.Sprintf(format, args...))
	b.ReportMetric(0, "ns/op")
}

// peakMiB adds up the most that a process and each of its descendants have held.
func peakMiB(b *testing.B, pid int) uint64 {
	var peak uint64
	for _, process := range harness.Must(procfs.AllProcs()).Get(b) {
		stat, err := process.Stat()
		if err != nil || stat.PGRP != pid {
			continue // a process that ended meanwhile was another's
		}
		peak += harness.Must(process.NewStatus()).Get(b).VmHWM
	}
	return peak >> 20
}

// cpuSeconds adds up the user and system time of running processes.
func cpuSeconds(b *testing.B, processes ...*harness.Process) (seconds float64) {
	for _, p := range processes {
		process := harness.Must(procfs.NewProc(p.PID())).Get(b)
		seconds += harness.Must(process.Stat()).Get(b).CPUTime()
	}
	return seconds
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

// quantile is the value that the given share of values do not exceed.
func quantile[T cmp.Ordered](values []T, share float64) T {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[min(len(sorted)-1, int(share*float64(len(sorted))))]
}
