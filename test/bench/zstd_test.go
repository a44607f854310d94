//go:build bench

package bench

import (
	"encoding/binary"
	"syscall"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/harness"
)

// BenchmarkZstd weighs each quicker search of package compress against plain libzstd at level 1. It gives
// what the search saves as a share of the CPU that taplake spends on a record in the same run.
func BenchmarkZstd(b *testing.B) {
	const columnPageBytes = 480 << 10
	records, w := size(2_000_000), newIssues(usualMix)
	raw, text := column{pageBytes: limits.BatchBytes}, make([]column, 4)
	sample := min(records, 100_000)
	for range sample {
		v := w.nextIssue()
		raw.add(string(encode(v)))
		for i, value := range []string{v.ID, v.Title, v.Body, v.URL} { // the other columns fit a dictionary
			text[i].pageBytes = columnPageBytes
			text[i].add(value)
		}
	}

	pipeline := pipelineCPU(b, records)
	report(b, "taplake takes %.2f µs a record", pipeline)
	for _, c := range []struct {
		name    string
		series  compress.Series
		columns []column
		// readBack says that the pipeline also decompresses every page, as merge does those of raw.
		readBack bool
	}{
		{"raw values, at quotes", compress.Series{JSON: true}, []column{raw}, true},
		{"raw values, as if they were text", compress.Series{}, []column{raw}, true},
		{"text columns, at words", compress.Series{}, text, false},
	} {
		ours, library := compareZstd(b, c.series, c.columns, sample, c.readBack)
		report(b, "%s: %.2f µs and %.0f bytes a record, against %.2f and %.0f; saves %.1f%% of taplake's CPU",
			c.name, ours.micros, ours.bytes, library.micros, library.bytes, 100*(library.micros-ours.micros)/pipeline)
	}
}

// pipelineCPU is the microseconds that one process with every stage spends on each of so many issues.
func pipelineCPU(b *testing.B, records int) float64 {
	s := services(b)
	t, c := fill(b, s, newIssues(usualMix), records), s.Cluster(b)
	process := up(c)
	before := cpuSeconds(b, process)
	t.drain(c, 1)
	return (cpuSeconds(b, process) - before) * 1e6 / float64(records)
}

// column is values as Parquet's PLAIN pages hold them.
type column struct {
	pageBytes int
	pages     [][]byte
}

func (c *column) add(value string) {
	if len(c.pages) == 0 || len(c.pages[len(c.pages)-1]) >= c.pageBytes {
		c.pages = append(c.pages, nil)
	}
	page := &c.pages[len(c.pages)-1]
	*page = append(binary.LittleEndian.AppendUint32(*page, uint32(len(value))), value...)
}

// cost is what zstd takes for each record.
type cost struct{ micros, bytes float64 }

// compareZstd takes turns between a series and plain zstd, so that a change in the machine's load hits both.
// The series goes on from round to round, and so pays for its trials about as often as in the pipeline.
func compareZstd(b *testing.B, fresh compress.Series, columns []column, records int, readBack bool) (ours, library cost) {
	const rounds = 10
	var frame, plain []byte
	measure := func(total *cost, pages [][]byte, zstd func(dst, page []byte) []byte) {
		before := ownCPU(b)
		for _, page := range pages {
			frame = zstd(frame[:0], page)
			if readBack {
				plain = harness.Must(compress.Unzstd(plain[:0], frame)).Get(b)
			}
			total.bytes += float64(len(frame)) / float64(rounds*records)
		}
		total.micros += (ownCPU(b) - before).Seconds() * 1e6 / float64(rounds*records)
	}
	for _, c := range columns {
		series := fresh
		for range rounds {
			measure(&ours, c.pages, series.Zstd)
			measure(&library, c.pages, compress.Zstd)
		}
	}
	return ours, library
}

// ownCPU is the user and system time of this process.
func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	harness.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
