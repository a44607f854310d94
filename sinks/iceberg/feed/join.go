package feed

import (
	"context"
	"errors"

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

	held heldRows
}

// mostShares ends the splitting, which cannot help a single row with very many child rows.
const mostShares = 1 << 10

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
	j.held = heldRows{}
	for table, child := range j.Children {
		err := j.Commit.Added(ctx, child.Table, child.Fields, func(data []byte) error {
			hash := xxh3.Hash(child.version(data))
			if hash%s.of != s.remainder {
				return nil
			}
			if j.held.add(hash, table, data); j.held.size > j.Budget && s.of < mostShares {
				return errOverBudget
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	j.held.link()
	return nil
}

func (j *Join) match(ctx context.Context, s share, each func(row []byte, children []Child) error) error {
	var children []Child
	return j.Commit.Added(ctx, j.Main.Table, j.Main.Fields, func(data []byte) error {
		version := j.Main.version(data)
		hash := xxh3.Hash(version)
		if hash%s.of != s.remainder {
			return nil
		}
		children = j.held.appendChildren(children[:0], hash, version)
		return each(data, children)
	})
}
