package rebuild

import (
	"context"
	"encoding/binary"
	"reflect"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/merge/keyindex"
	"github.com/taplake/taplake/stages/merge/shard"
)

// aliases has the new key of each record, by its source. After a change of key, a tombstone that
// carries only the old one still deletes the record that it deleted before. A nil *aliases does nothing.
type aliases struct {
	index *keyindex.Index
	key   []byte
}

// openAliases returns nil unless the tap takes tombstones and has had another key.
func openAliases(ctx context.Context, s *stage, tap control.Tap, plan *tableplan.Tap) (*aliases, error) {
	if plan.Deletion != tableplan.Tombstone {
		return nil, nil
	}
	latest, err := s.DB.LatestPlanVersion(ctx, tap.ID)
	for version := range latest {
		earlier, err := s.DB.Plan(ctx, tap.ID, version+1)
		if err != nil {
			return nil, err
		}
		if !reflect.DeepEqual(keyOf(earlier), keyOf(plan)) {
			index, _ := s.indexes.Open(tap.ID+".aliases", "")
			return &aliases{index: index}, nil
		}
	}
	return nil, err
}

// key is all that decides a record's key.
type key struct {
	path      []string
	kind      row.Kind
	unit      string
	synthetic *tableplan.SyntheticKey
}

func keyOf(plan *tableplan.Tap) key {
	column := plan.Main().Column(plan.Main().MergeKey[0])
	return key{column.Path, column.Kind, column.TemporalFormat, plan.SyntheticKey}
}

func digestOf(source shard.Source) keyindex.Digest {
	return keyindex.DigestOf(source.Append(make([]byte, 0, 3*binary.MaxVarintLen64)))
}

// apply notes a record's new key, or gives a tombstone that of its target.
func (a *aliases) apply(c *checked) error {
	if a == nil {
		return nil
	}
	if c.Kind == record.Upsert {
		a.index.Put(digestOf(c.Source), c.Key)
	}
	keyless := slices.ContainsFunc(c.Refusals, func(r record.Refusal) bool { return r.Reason == record.MissingKey })
	if c.target == nil || !c.keyOnly && !keyless {
		return nil
	}
	key, err := a.index.Get(digestOf(*c.target))
	if key != nil {
		a.key = append(a.key[:0], key...)
		c.Kind, c.Key, c.Refusals = record.Delete, a.key, nil
	}
	return err
}

func (a *aliases) shrink() error {
	if a == nil {
		return nil
	}
	return a.index.Shrink()
}

func (a *aliases) close() error {
	if a == nil {
		return nil
	}
	return a.index.Close()
}
