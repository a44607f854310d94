package vectors

import (
	"container/heap"
	"context"
	"fmt"
	"iter"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Match says that a document once had a passage which is like a question.
type Match struct {
	// Segment is the place of the entry's file among those that were ranked.
	Segment int
	ID      string
	Digest  Digest
}

// Rank compares a question with every vector of some segments, and gives those that are at all like it, the nearest
// first. Its caller can pass over as many as it must, since only those that it takes are sorted.
func (all Segments) Rank(ctx context.Context, q Query) (iter.Seq[Match], error) {
	starts := make([]int, len(all)+1)
	for i, s := range all {
		if s.width != len(q)*blockBytes {
			return nil, fmt.Errorf("a question of %d blocks cannot be compared with vectors of %d bytes", len(q), s.width)
		}
		starts[i+1] = starts[i] + s.count
	}
	scored := make(scores, starts[len(all)])
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range all {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			for at := range s.count {
				if s.Only == nil || s.Only[string(s.id(at))] {
					scored[starts[i]+at] = score{q.cosine(s.vector(at)), uint32(starts[i] + at)}
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	scored = slices.DeleteFunc(scored, func(s score) bool { return s.cosine <= 0 })
	heap.Init(&scored)
	return func(yield func(Match) bool) {
		for ; len(scored) > 0; heap.Pop(&scored) {
			place := int(scored[0].place)
			after, _ := slices.BinarySearch(starts, place+1)
			s, at := all[after-1], place-starts[after-1]
			if !yield(Match{after - 1, string(s.id(at)), s.digest(at)}) {
				return
			}
		}
	}, nil
}

type score struct {
	cosine float32
	place  uint32 // among the entries of all the segments
}

// scores is a heap.
type scores []score

func (s scores) Len() int      { return len(s) }
func (s scores) Swap(i, j int) { s[i], s[j] = s[j], s[i] }
func (s *scores) Push(x any)   { *s = append(*s, x.(score)) }

func (s scores) Less(i, j int) bool {
	return s[i].cosine > s[j].cosine || s[i].cosine == s[j].cosine && s[i].place < s[j].place
}

// Pop returns nothing, to spare an allocation: Rank has read the score already.
func (s *scores) Pop() any {
	*s = (*s)[:len(*s)-1]
	return nil
}
