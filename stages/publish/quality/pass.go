package quality

import (
	"context"
	"errors"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg/feed"
	"github.com/taplake/taplake/stages/merge/keyindex"
)

// memoryRows is how often a pass looks whether its index has grown too large.
const memoryRows = 1 << 12

// pass takes the rows of some commits.
type pass struct {
	tally
	judge *judge
	files keyindex.Files
	rows  int
	marks []byte
}

func (p *pass) take(ctx context.Context, number int, s *source, commit feed.Commit) error {
	main := s.Tables[0]
	err := commit.Removed(ctx, main.Name, main.Fields[:1], func(key []byte) error {
		p.replace(digestOf(marksOfKey, number, key), nil)
		return p.counted(ctx)
	})
	for _, t := range s.Tables {
		if err == nil {
			err = p.takeAdded(ctx, number, t, t == main && !s.Appends, commit)
		}
	}
	return err
}

// takeAdded takes the rows of one table. Those of a key that follow each other cost one write.
func (p *pass) takeAdded(ctx context.Context, number int, t *table, replaces bool, commit feed.Commit) error {
	if len(t.Rules) == 0 && (!replaces || p.Log.Keys == 0) {
		if found, err := anyReasons(ctx, t, commit); !found {
			return err
		}
	}
	var last keyindex.Digest
	p.marks = p.marks[:0]
	err := commit.Added(ctx, t.Name, t.Fields, func(data []byte) error {
		key, _ := row.Cut(data, &t.Fields[0])
		digest := digestOf(marksOfKey, number, key)
		if digest != last {
			p.extend(last, p.marks)
			last, p.marks = digest, p.marks[:0]
		}
		if p.marks = p.judge.appendMarks(p.marks, t, data); replaces {
			p.replace(digest, p.marks)
			p.marks = p.marks[:0]
		}
		return p.counted(ctx)
	})
	p.extend(last, p.marks)
	return err
}

var errFound = errors.New("found")

// anyReasons reads the reasons alone, which costs little while they are null.
func anyReasons(ctx context.Context, t *table, commit feed.Commit) (bool, error) {
	err := commit.Added(ctx, t.Name, t.Fields[t.Reasons.Field:][:1], func(list []byte) error {
		if row.IsNull(list) {
			return nil
		}
		return errFound
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// counted notes a row. If memory is short, it stores the index's changes so that they can go to disk.
func (p *pass) counted(ctx context.Context) error {
	if p.rows++; p.rows%memoryRows != 0 || !p.index.Crowded() {
		return p.err
	}
	if err := p.save(ctx); err != nil {
		return err
	}
	return p.index.Shrink()
}

func (p *pass) save(ctx context.Context) error {
	if p.err == nil {
		p.Log, p.err = p.index.Save(ctx, p.files, p.Log, wanted)
	}
	return p.err
}
