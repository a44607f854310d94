package stamps

import (
	"context"
	"errors"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/stages/rebuild/internal/ledger"
)

// Since is Rows for tables that were compared before, under the same watermark. It is given what the serving ones have
// committed since, and reads only keys of the built tables.
//
// Whatever came meanwhile is later than the watermark in both generations, and needs no other time. That leaves the
// rows which a commit took from the serving tables, and which the built ones still have.
func (c *Comparison) Since(ctx context.Context, commits []commitlog.Commit) (shard.Moves, error) {
	if len(commits) == 0 || c.Rekeyed {
		return nil, nil
	}
	const displaced, added = 0, 1
	events := c.Built.Plan.DataKind == tableplan.Event || c.Serving.Plan.DataKind == tableplan.Event
	rowOf := func(r *stored) keyindex.Digest {
		if events {
			return digestOf(r.key, r.loadedAt)
		}
		return digestOf(r.key)
	}
	touched, serving := c.open("touched"), keysOf(c.Serving.Plan)
	fleeting := keySet{store: c.open("fleeting")} // of the rows that came and went, which a job may have copied
	var lacking int64                             // rows that the serving tables have gained, and the built ones are not known to have
	note := func(gained uint64) func([]byte) error {
		return serving.decoder(func(r *stored) error {
			id := rowOf(r)
			had := touched.get(id)[added]
			if lacking += int64(gained) - int64(had); had > gained {
				if err := fleeting.set(r.key, true); err != nil {
					return err
				}
			}
			c.markDifferent(ledger.PartOf(r.key))
			if events { // an event that is listed as removed and then as added has stayed
				return touched.put(id, numbers{displaced: 1 - gained, added: gained})
			}
			return touched.put(id, numbers{displaced: 1, added: gained})
		})
	}
	for _, commit := range commits {
		if err := commit.Removed(ctx, serving.table, serving.fields, note(0)); err != nil {
			return nil, err
		}
		if err := commit.Added(ctx, serving.table, serving.fields, note(1)); err != nil {
			return nil, err
		}
	}
	moves := &moves{store: c.open("since")}
	err := c.read(ctx, c.Built, []projection{keysOf(c.Built.Plan)}, func(r *stored) error {
		in := ledger.PartOf(r.key)
		if c.differs == nil || !c.differs[in] {
			return nil
		}
		v := touched.get(rowOf(r))
		if lacking -= int64(v[added]); v[displaced] == 0 || r.loadedAt > c.CompleteUntil {
			return nil
		}
		return moves.add(in, digestOf(r.key, r.loadedAt), numbers{uint64(c.newTime(in))})
	})
	if err == nil && lacking == 0 {
		if err = c.strikeDeleted(ctx, &fleeting); fleeting.size == 0 {
			c.differs = nil // so Removals has nothing to look for
		}
	}
	return moves.lookup(), errors.Join(err, touched.err, fleeting.err)
}

// strikeDeleted takes the keys out of a set that the built history has a deletion of after the watermark.
func (c *Comparison) strikeDeleted(ctx context.Context, keys *keySet) error {
	history := c.Built.Plan.HistoryTable()
	if history == nil || keys.size == 0 {
		return nil
	}
	p := keysOf(c.Built.Plan)
	p.table, p.fields = history.Name, append(p.fields, fieldOf(history, tableplan.DeletedColumn))
	return c.read(ctx, c.Built, []projection{p}, func(r *stored) error {
		if r.loadedAt <= c.CompleteUntil || row.DecodeValue(row.At(r.content, p.fields[2:], 1), &p.fields[3]) != true {
			return nil
		}
		return keys.set(r.key, false)
	})
}

// keySet is a store of keys that knows how many it has.
type keySet struct {
	*store
	size int
}

func (s *keySet) set(key []byte, in bool) error {
	id := digestOf(key)
	switch was := s.get(id)[0] == 1; {
	case was == in:
		return nil
	case in:
		s.size++
		return s.put(id, numbers{1})
	}
	s.size--
	return s.put(id, numbers{})
}
