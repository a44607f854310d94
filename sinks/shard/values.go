package shard

import (
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// values says, in a Rehearsal, from which cues a row has its values. The first has all that no other has. They are
// never changed in place.
type values []supply

type supply struct {
	path []string
	cue  int
}

// stampPath stands for the time of a row that a late version has amended. No field has this name, which is not UTF-8.
var stampPath = []string{"\xff"}

// with is to values what a splicer is to rows: v, with some fields as another row has them.
func (v values) with(from values, paths [][]string) values {
	for _, path := range paths {
		v = slices.DeleteFunc(slices.Clone(v), func(s supply) bool { return tableplan.HasPrefix(s.path, path) })
		var around supply
		for _, s := range from {
			if tableplan.HasPrefix(path, s.path) && len(s.path) >= len(around.path) {
				around = s
			} else if tableplan.HasPrefix(s.path, path) {
				v = append(v, s)
			}
		}
		v = append(v, supply{path, around.cue})
		slices.SortFunc(v, func(a, b supply) int { return slices.Compare(a.path, b.path) })
	}
	return v
}

func (v values) stampedBy(cue int) values { return v.with(values{{cue: cue}}, [][]string{stampPath}) }

func (v values) append(b []byte) []byte {
	for _, s := range v {
		b = appendLongs(b, int64(s.cue), int64(len(s.path)))
		for _, name := range s.path {
			b = row.AppendBytes(b, name)
		}
	}
	return b
}

func (v values) cues(ids []int) []int {
	for _, s := range v {
		ids = append(ids, s.cue)
	}
	return ids
}
