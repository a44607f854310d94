package resources

import (
	"cmp"
	"slices"

	"github.com/taplake/taplake/pipeline/limits"
)

// ways is who a parent lets in, in terms of the rows whose own grants do. A number stands for such a row, and each list
// of them is sorted. No way is kept that needs all that another does, so equal conditions have equal ways.
// Values share their lists, and never change them.
type ways struct {
	// any has the rows of which each is enough alone.
	any []int32
	// all has the sets of two or more rows that are enough together.
	all [][]int32
	// tangled says that all would be beyond limits.NarrowedWays. The rest is then empty.
	tangled bool
}

func (w ways) equal(other ways) bool {
	return w.tangled == other.tangled && slices.Equal(w.any, other.any) && slices.EqualFunc(w.all, other.all, slices.Equal)
}

func (w ways) none() bool { return !w.tangled && len(w.any)+len(w.all) == 0 }

// or lets in those whom either does.
func (w ways) or(other ways) ways {
	switch {
	case w.tangled || other.none():
		return w
	case other.tangled || w.none():
		return other
	}
	return least(union(w.any, other.any), slices.Concat(w.all, other.all))
}

// and lets in those whom both do.
func (w ways) and(other ways) ways {
	if w.tangled || other.tangled {
		return ways{tangled: true}
	}
	common := slices.DeleteFunc(slices.Clone(w.any), func(row int32) bool { return !has(other.any, row) })
	left, right := w.besides(common), other.besides(common)
	if len(left)*sizeOf(right)+len(right)*sizeOf(left) > limits.NarrowedWays {
		return ways{tangled: true}
	}
	var all [][]int32
	for _, a := range left {
		for _, b := range right {
			all = append(all, union(a, b))
		}
	}
	return least(common, all)
}

// besides lists every way as a set, but for some of those in any.
func (w ways) besides(rows []int32) [][]int32 {
	sets := slices.Clone(w.all)
	for i, row := range w.any {
		if !has(rows, row) {
			sets = append(sets, w.any[i:i+1])
		}
	}
	return sets
}

// least drops the sets that need more than some other way does. It reorders them.
func least(alone []int32, sets [][]int32) ways {
	slices.SortFunc(sets, func(a, b []int32) int { return cmp.Or(len(a)-len(b), slices.Compare(a, b)) })
	w := ways{any: alone}
	for _, set := range sets {
		within := func(smaller []int32) bool {
			return !slices.ContainsFunc(smaller, func(row int32) bool { return !has(set, row) })
		}
		if !slices.ContainsFunc(set, func(row int32) bool { return has(alone, row) }) && !slices.ContainsFunc(w.all, within) {
			w.all = append(w.all, set)
		}
	}
	if sizeOf(w.all) > limits.NarrowedWays {
		return ways{tangled: true}
	}
	return w
}

func sizeOf(sets [][]int32) (size int) {
	for _, set := range sets {
		size += len(set)
	}
	return size
}

func has(sorted []int32, row int32) bool {
	_, found := slices.BinarySearch(sorted, row)
	return found
}

func union(a, b []int32) []int32 {
	both := slices.Concat(a, b)
	slices.Sort(both)
	return slices.Compact(both)
}
