package access

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/hashed"
)

// RowList is some versions of a tap's rows, such as those in a segment of an index. It remembers what it takes to decide
// them, so keep it for as long as they are asked about. It holds no key, and is safe for concurrent use.
type RowList struct {
	connection, tap string
	hashes          []hashed.Key
	versions        []int64

	mu               sync.Mutex
	numbering, graph uint64   // that the rest is of
	numbers          []uint32 // of the rows
	answers          map[hashed.Key]answer
}

// answer is the rows that open to any reader with the same subjects, until a grant expires.
type answer struct {
	open  *roaring.Bitmap
	until int64
}

// keptAnswers is how many a list remembers. Each takes at most a bit for a row.
const keptAnswers = 64

// NewRowList makes a RowList. Each row needs its LoadedAt.
func NewRowList(connection, tap string, rows []Version) *RowList {
	l := &RowList{connection: connection, tap: tap, hashes: make([]hashed.Key, len(rows)), versions: make([]int64, len(rows))}
	for i, version := range rows {
		l.hashes[i], l.versions[i] = hashOf(connection, tap, version.Key), version.LoadedAt
	}
	return l
}

// OpenAmong gives the places in a list of the rows that the reader can open, in a bitmap that must not be changed.
//
// It reads only the derived tables, so it also gives a version that the tap has replaced or deleted since. Use it to pick
// and weigh rows, and let CanOpen decide each that is shown.
func (r *Reader) OpenAmong(ctx context.Context, list *RowList) (*roaring.Bitmap, error) {
	q, err := r.deciderFor(ctx, list.connection, list.tap)
	if errors.Is(err, control.ErrNotFound) {
		return roaring.New(), nil
	}
	switch {
	case err != nil:
		return nil, err
	case q.invalid, q.visibility == toNobody, q.visibility == toSubjects && !slices.ContainsFunc(q.audiences[list.tap], q.holds):
		return roaring.New(), nil
	case q.visibility != rowByRow && q.withheld == nil:
		return roaring.Flip(roaring.New(), 0, uint64(len(list.hashes))), nil
	}
	s, numbers, err := r.sweepFor(ctx, q, list)
	if err != nil {
		return nil, err
	}
	who := q.signature()
	if open := list.recall(s, who); open != nil {
		return open, nil
	}
	open := s.among(numbers, list.versions)
	list.remember(s, who, open)
	return open, nil
}

// sweepFor gives a decider's sweep, and the numbers that a list's rows have in it.
func (r *Reader) sweepFor(ctx context.Context, q *decider, list *RowList) (*sweep, []uint32, error) {
	if r.numbering == nil {
		r.numbering = r.indexer.numberingOf(r.workspace.Name)
	}
	n := r.numbering
	n.mu.Lock()
	defer n.mu.Unlock()
	if q.sweep == nil || q.sweep.numbering != n.id {
		// Reading goes on when its caller gives up, or that of large tables might never end.
		g, err := n.graphOf(context.WithoutCancel(ctx), r.indexer, r.workspace)
		if err != nil {
			return nil, nil, err
		}
		q.sweep = &sweep{
			graph: g, numbering: n.id, byAudience: q.visibility != rowByRow,
			held: make([]bool, len(n.names)+1), now: q.now.UnixMicro(), until: math.MaxInt64,
		}
		for name := range q.heldNames {
			q.sweep.held[n.names[name]] = n.names[name] != 0
		}
	}
	list.mu.Lock()
	defer list.mu.Unlock()
	if list.numbering != n.id {
		list.numbering, list.numbers = n.id, make([]uint32, len(list.hashes))
		for i, hash := range list.hashes {
			list.numbers[i] = n.row(hash)
		}
	}
	return q.sweep, list.numbers, nil
}

// heldNames gives the reader's subjects, and the taps of which they open every row.
func (q *decider) heldNames(yield func(string) bool) {
	if q.visibility != rowByRow {
		return
	}
	for subject := range q.principals.holders {
		if !yield(subject) {
			return
		}
	}
	for tap, subjects := range q.audiences {
		if slices.ContainsFunc(subjects, q.holds) && !yield(tapName(tap)) {
			return
		}
	}
}

// signature is the same for two deciders whose sweeps of one graph agree.
func (q *decider) signature() hashed.Key {
	sum := hashed.Key{Lo: uint64(q.visibility)}
	for name := range q.heldNames {
		hash := xxh3.HashString128(name)
		sum.Hi, sum.Lo = sum.Hi+hash.Hi, sum.Lo+hash.Lo
	}
	return sum
}

func (l *RowList) recall(s *sweep, who hashed.Key) *roaring.Bitmap {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.answers[who]; l.graph == s.id && s.now < a.until {
		return a.open
	}
	return nil
}

func (l *RowList) remember(s *sweep, who hashed.Key, open *roaring.Bitmap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.graph != s.id || len(l.answers) == keptAnswers {
		l.graph, l.answers = s.id, map[hashed.Key]answer{}
	}
	l.answers[who] = answer{open, s.until}
}
