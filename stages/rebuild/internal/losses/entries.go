package losses

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/stages/rebuild/internal/ledger"
)

// entry is what a ledger gets of a row: the digest of its group, then the shares of the row and of each of its values.
// So a row whose values have only changed has the same entry on both sides.
type entry struct {
	ledger  *ledger.Ledger
	encoded []byte
	// totals are the counters whose Of it adds to. After has none.
	totals []counter
}

// enter reads one generation's tables into its ledger.
func (c *Comparison) enter(ctx context.Context, side Side, tables []*node, e *entry) error {
	for i, table := range tables {
		if err := c.scan(ctx, side, i, table, e); err != nil {
			return err
		}
	}
	return nil
}

func (c *Comparison) scan(ctx context.Context, side Side, index int, table *node, e *entry) error {
	planned := &side.Plan.Tables[index]
	fields := []row.Field{planned.Column(planned.MergeKey[0]).Field(), planned.Column(tableplan.LoadedAtColumn).Field()}
	// Where both sides have a child table, each of its elements is a group of its own.
	byElement := index > 0 && c.Before.Plan.TableAt(planned.Path) != nil && c.After.Plan.TableAt(planned.Path) != nil
	if byElement {
		fields = append(fields, planned.Column(planned.MergeKey[1]).Field())
	}
	var keyNode *node
	var others []*node
	for _, n := range table.children {
		if n.name == fields[0].Name {
			keyNode = n
		} else if slices.ContainsFunc(flatten([]*node{n}), func(n *node) bool { return len(n.counts) > 0 }) {
			fields, others = append(fields, n.field), append(others, n)
		}
	}
	var key, ofElement []byte
	return scan.Each(ctx, c.Store, side.Metadata(planned.Name), fields, func(data []byte) error {
		keyValue, data := row.Cut(data, &fields[0])
		loadedAt, data := row.Cut(data, &fields[1])
		key = row.AppendKey(key[:0], fields[0].Kind, keyValue)
		group, err := side.Group(key, row.LongOf(loadedAt))
		if err != nil || group == nil {
			return err
		}
		if byElement {
			var ordinal []byte
			ordinal, data = row.Cut(data, &fields[2])
			ofElement = append(append(append(ofElement[:0], group...), element...), ordinal...)
			group = ofElement
		}
		digest := keyindex.DigestOf(group)
		e.encoded = append(e.encoded[:0], digest[:]...)
		if e.add(table); keyNode != nil {
			e.add(keyNode)
		}
		for _, n := range others {
			data = e.walk(n, data)
		}
		return e.ledger.Add(ledger.PartOf(group), e.encoded)
	})
}

func (e *entry) add(n *node) {
	for _, s := range n.counts {
		if e.encoded = binary.AppendUvarint(e.encoded, uint64(s)); e.totals != nil {
			e.totals[s.counter()].Of++
		}
	}
}

// walk counts the value at the start of data, with those inside it, and returns the rest.
func (e *entry) walk(n *node, data []byte) []byte {
	value, rest := row.Cut(data, &n.field)
	// JSON that is only brackets has nothing to lose.
	if row.IsNull(value) || n.field.Kind == row.JSON && e.totals != nil && len(bytes.Trim(row.BytesOf(value), "[]{} \t\r\n")) == 0 {
		return rest
	}
	e.add(n)
	switch n.field.Kind {
	case row.Struct:
		value = value[1:]
		for _, inner := range n.children {
			value = e.walk(inner, value)
		}
	case row.List:
		for _, value = row.ElementsOf(value); len(value) > 0; {
			value = e.walk(n.children[0], value)
		}
	}
	return rest
}

// tally adds to the counters what some groups lose. It keeps each group's counts in an index that is empty at first.
func tally(index *keyindex.Index, counters []counter, before, after ledger.Entries) error {
	counts := make([]int64, len(counters))
	var encoded []byte
	apply := func(entries ledger.Entries, sign int64) error {
		return entries(func(_ ledger.Part, entry []byte) error {
			digest := keyindex.Digest(entry)
			stored, err := index.Get(digest)
			if err != nil || stored == nil && sign < 0 {
				return err
			}
			decode(counts, stored)
			for shares := entry[len(digest):]; len(shares) > 0; {
				n, width := binary.Uvarint(shares)
				s := share(n)
				counts[s.counter()], shares = max(0, counts[s.counter()]+sign*s.weight()), shares[width:]
			}
			encoded = encoded[:0]
			for _, count := range counts {
				encoded = binary.AppendUvarint(encoded, uint64(count))
			}
			index.Put(digest, encoded)
			return index.Shrink()
		})
	}
	if err := errors.Join(apply(before, 1), apply(after, -1)); err != nil {
		return err
	}
	return index.Each(func(_ keyindex.Digest, stored []byte) error {
		decode(counts, stored)
		for i := range counters {
			if c := &counters[i]; i == c.rows {
				c.Lost += counts[i]
			} else if counts[c.rows] == 0 || !c.repeated {
				c.Lost += max(0, counts[i]-counts[c.rows])
			}
		}
		return nil
	})
}

func decode(counts []int64, stored []byte) {
	for i := range counts {
		count, width := binary.Uvarint(stored)
		counts[i], stored = int64(count), stored[width:]
	}
}
