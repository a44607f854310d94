package feed

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/row"
)

// Projection is some columns of a main or child table. The first two are the root row's key and _parable_loaded_at.
type Projection struct {
	Table  string
	Fields []row.Field
}

// version is the first two columns of a row. A row and its child rows share them, and no other row has them.
func (p Projection) version(data []byte) []byte {
	key, rest := row.Cut(data, &p.Fields[0])
	loadedAt, _ := row.Cut(rest, &p.Fields[1])
	return data[:len(key)+len(loadedAt)]
}

// Child is a row of Join.Children[Table].
type Child struct {
	Table int
	Row   []byte
}

// Join brings a commit's rows together with their child rows, which come from other files in another
// order. It holds the child rows in memory. If they exceed Budget bytes it takes the rows in several
// passes, a share of the keys at a time.
type Join struct {
	Commit   Commit
	Main     Projection
	Children []Projection
	Budget   int

	held  []heldRow
	last  map[uint64]int32 // by the hash of a version, the last of its rows in held, counted from 1
	chunk []byte
	size  int
}

type heldRow struct {
	data     []byte
	table    int32
	previous int32 // of the same hash, counted from 1
}

const (
	chunkBytes = 256 << 10
	// heldOverhead is about what a child row costs besides its bytes.
	heldOverhead = 48
	// mostShares ends the splitting, which cannot help a single row with very many child rows.
	mostShares = 1 << 10
)

var errOverBudget = errors.New("too many child rows to hold")

// share is the rows whose hash leaves a remainder.
type share struct{ remainder, of uint64 }

// Run calls each for every new row of the main table.
func (j *Join) Run(ctx context.Context, each func(row []byte, children []Child) error) error {
	for shares := []share{{0, 1}}; len(shares) > 0; shares = shares[1:] {
		s := shares[0]
		err := j.hold(ctx, s)
		if errors.Is(err, errOverBudget) {
			shares = append(shares, share{s.remainder, 2 * s.of}, share{s.remainder + s.of, 2 * s.of})
			continue
		}
		if err == nil {
			err = j.match(ctx, s, each)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *Join) hold(ctx context.Context, s share) error {
	j.held, j.last, j.size = j.held[:0], map[uint64]int32{}, 0
	clear(j.held[:cap(j.held)])
	for table, child := range j.Children {
		err := j.Commit.Added(ctx, child.Table, child.Fields, func(data []byte) error {
			hash := xxh3.Hash(child.version(data))
			if hash%s.of != s.remainder {
				return nil
			}
			if j.size += len(data) + heldOverhead; j.size > j.Budget && s.of < mostShares {
				return errOverBudget
			}
			j.held = append(j.held, heldRow{j.copyOf(data), int32(table), j.last[hash]})
			j.last[hash] = int32(len(j.held))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *Join) copyOf(data []byte) []byte {
	if len(data) > cap(j.chunk)-len(j.chunk) {
		j.chunk = make([]byte, 0, max(len(data), min(j.size, chunkBytes)))
	}
	j.chunk = append(j.chunk, data...)
	return j.chunk[len(j.chunk)-len(data):]
}

func (j *Join) match(ctx context.Context, s share, each func(row []byte, children []Child) error) error {
	main := j.Main
	var children []Child
	return j.Commit.Added(ctx, main.Table, main.Fields, func(data []byte) error {
		version := main.version(data)
		hash := xxh3.Hash(version)
		if hash%s.of != s.remainder {
			return nil
		}
		children = children[:0]
		for place := j.last[hash]; place > 0; place = j.held[place-1].previous {
			if child := &j.held[place-1]; bytes.HasPrefix(child.data, version) {
				children = append(children, Child{Table: int(child.table), Row: child.data})
			}
		}
		slices.Reverse(children)
		return each(data, children)
	})
}
