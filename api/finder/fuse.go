package finder

import (
	"cmp"
	"iter"
	"slices"
)

const (
	// fusionOffset keeps the first place of one ranking from outweighing a row that all rank well. It is the usual value.
	fusionOffset = 60
	// fusionDepth is how many rows of each ranking are weighed at once.
	fusionDepth = 100
)

// fuse merges rankings by reciprocal rank, which needs no scores: those of words and of vectors have no common scale.
// It takes a block of fixed depth from each, so the order does not depend on how many hits are wanted. Places count
// only what the reader can open. A row has the snippet of the earliest ranking that has it.
func fuse(rankings ...ranking) ranking {
	if len(rankings) == 1 {
		return rankings[0]
	}
	return func(yield func(Hit, error) bool) {
		f := fusion{given: map[Hit]bool{}}
		for _, r := range rankings {
			next, stop := iter.Pull2(r)
			defer stop()
			f.nexts = append(f.nexts, next)
		}
		for {
			block, err := f.block()
			if err != nil {
				yield(Hit{}, err)
			}
			if len(block) == 0 {
				return
			}
			for _, hit := range block {
				if !yield(hit.Hit, nil) {
					return
				}
			}
		}
	}
}

type fusion struct {
	nexts []func() (Hit, error, bool)
	given map[Hit]bool // without their snippets
}

type fused struct {
	Hit
	score float64
}

// block gives the next rows of all the rankings, the best first.
func (f *fusion) block() (block []*fused, _ error) {
	rows := map[Hit]*fused{}
	for _, next := range f.nexts {
		for placed := map[Hit]bool{}; len(placed) < fusionDepth; {
			hit, err, more := next()
			if err != nil {
				return nil, err
			} else if !more {
				break
			}
			row := Hit{Table: hit.Table, Key: hit.Key}
			if f.given[row] || placed[row] {
				continue
			}
			if placed[row] = true; rows[row] == nil {
				rows[row] = &fused{Hit: hit}
				block = append(block, rows[row])
			}
			rows[row].score += 1 / float64(fusionOffset+len(placed))
		}
	}
	for row := range rows {
		f.given[row] = true
	}
	slices.SortStableFunc(block, func(a, b *fused) int { return cmp.Compare(b.score, a.score) })
	return block, nil
}
