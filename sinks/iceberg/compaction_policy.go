package iceberg

import (
	"math"

	"github.com/taplake/taplake/pipeline/limits"
)

// What makes files worth rewriting.
const (
	// runFiles small files in a row are merged, if the largest is no larger than the rest together.
	// A row is then rewritten about once for each doubling of the file that holds it.
	runFiles    = 8
	longestRun  = 32
	alwaysSmall = 256 << 10 // bytes below which files count as equal

	// A file is rewritten when this share of its rows is deleted; a writer that is behind waits for more.
	deadShare     = 0.4
	deadShareBusy = 0.75
)

// weight is about the size that the file would have without its deleted rows.
func (f *dataFile) weight() int64 {
	return int64(float64(f.size) * float64(f.live()) / float64(f.rows))
}

// chooseRuns picks runs of neighbours among the files of one partition, each to become one file.
// Only neighbours are merged, so that files stay in the order of their serials.
func chooseRuns(files []*dataFile, busy bool) (runs [][]*dataFile) {
	share := deadShare
	if busy {
		share = deadShareBusy
	}
	for taken, i := 0, 0; i < len(files); i++ {
		from, to := i, i+smallRun(files[i:])
		if f := files[i]; from == to && float64(f.rows-f.live()) >= share*float64(f.rows) {
			from, to = widen(files, taken, i)
		}
		if from < to {
			runs, taken, i = append(runs, files[from:to:to]), to, to-1
		}
	}
	return runs
}

// smallRun is the length of the longest run at the start of files that is worth merging, or 0.
func smallRun(files []*dataFile) (length int) {
	var total, largest int64
	for i, f := range files[:min(len(files), longestRun)] {
		weight := f.weight()
		if total += weight; total > limits.FileBytes || !spannable(files[0], f) {
			break
		}
		largest = max(largest, weight)
		if i+1 >= runFiles && (largest <= total-largest || largest <= alwaysSmall) {
			length = i + 1
		}
	}
	return length
}

// widen grows the file at i into a run, with neighbours from floor on that are not much larger.
func widen(files []*dataFile, floor, i int) (from, to int) {
	from, to = i, i+1
	total := files[i].weight()
	takes := func(f, first, last *dataFile) bool {
		weight := f.weight()
		if to-from >= longestRun || weight > max(2*total, alwaysSmall) || total+weight > limits.FileBytes || !spannable(first, last) {
			return false
		}
		total += weight
		return true
	}
	for from > floor && takes(files[from-1], files[from-1], files[to-1]) {
		from--
	}
	for to < len(files) && takes(files[to], files[from], files[to]) {
		to++
	}
	return from, to
}

// spannable reports whether one file can hold the serials from first's to last's.
func spannable(first, last *dataFile) bool {
	return int64(last.first-first.first)+last.span <= math.MaxUint32
}
