package stamps

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/stages/rebuild/internal/ledger"
)

// The numbers that are kept of a version: the rows that share a key and a time. A content is the sum of their hashes.
const (
	loadedAt = iota
	arrivedAt
	builtContent
	servingContent
	part
	// needed is 1 for a serving version that is not excused.
	needed
)

// spelledKeyBytes is the longest key that a ledger holds. The rows of a longer one are never taken for excused.
const spelledKeyBytes = 256

// compare finds the moves of some tables. It also reports whether each needed version is among the built ones, at any time.
func (c *Comparison) compare(ctx context.Context, name string, built, serving []projection) (_ shard.Moves, kept bool, err error) {
	pair := ledger.NewPair(c.Dir)
	defer func() { err = errors.Join(err, pair.Close()) }()
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error { return c.enter(reading, c.Built, built, pair.After) })
	group.Go(func() error {
		err := c.enter(reading, c.Serving, serving, pair.Before)
		kept = err == nil
		return c.passOver(err)
	})
	if err := group.Wait(); err != nil {
		return nil, false, err
	}
	moves := &moves{store: c.open(name + ".moves")}
	err = pair.Differences(ctx, func(serving, built ledger.Entries) (err error) {
		m := &matching{Comparison: c, versions: &store{index: c.Open(name)}, spare: &store{index: c.Open(name + ".spare")}, moves: moves}
		defer func() { err = errors.Join(err, m.versions.index.Close(), m.spare.index.Close()) }()
		if err := errors.Join(m.gather(built, builtContent), m.gather(serving, servingContent)); err != nil {
			return err
		}
		left, err := m.match()
		kept = kept && left == 0
		return err
	})
	return moves.lookup(), kept && err == nil, err
}

// run is rows of one version that are read one after another, as those of a child table are. It makes one entry in a
// ledger: the version's digest, the rows' content, its two times and, if spelled is set, its key.
type run struct {
	spelled             bool
	key                 []byte
	loadedAt, arrivedAt int64
	content             uint64
	entry               []byte
}

func (r *run) end(l *ledger.Ledger) error {
	if r.content == 0 {
		return nil
	}
	id := digestOf(r.key, r.loadedAt)
	r.entry = append(r.entry[:0], id[:]...)
	for _, n := range [...]uint64{r.content, uint64(r.loadedAt), uint64(r.arrivedAt)} {
		r.entry = binary.LittleEndian.AppendUint64(r.entry, n)
	}
	if r.content = 0; r.spelled && len(r.key) <= spelledKeyBytes {
		r.entry = append(r.entry, r.key...)
	}
	return l.Add(ledger.PartOf(r.key), r.entry)
}

// enter reads one generation's tables into its ledger.
func (c *Comparison) enter(ctx context.Context, side Side, tables []projection, l *ledger.Ledger) error {
	open := run{spelled: c.Excused != nil}
	for i := range tables {
		err := c.read(ctx, side, tables[i:i+1], func(r *stored) (err error) {
			if r.loadedAt != open.loadedAt || !slices.Equal(r.key, open.key) {
				err = open.end(l)
				open.key, open.loadedAt = append(open.key[:0], r.key...), r.loadedAt
			}
			open.arrivedAt, open.content = r.arrivedAt, open.content+xxh3.HashSeed(r.content, r.table)
			return err
		})
		if err := errors.Join(err, open.end(l)); err != nil {
			return err
		}
	}
	return nil
}

// matching is the versions of some parts that differ. The content of a row has its key, so none matches one of another part.
type matching struct {
	*Comparison
	// spare has, by their content, the serving versions that the built tables lack at their time.
	versions, spare *store
	moves           *moves
}

func (m *matching) gather(entries ledger.Entries, content int) error {
	return entries(func(in ledger.Part, entry []byte) error {
		m.markDifferent(in)
		id := keyindex.Digest(entry)
		v, rest := m.versions.get(id), entry[len(id):]
		v[content] += binary.LittleEndian.Uint64(rest)
		v[loadedAt], v[arrivedAt], v[part] = binary.LittleEndian.Uint64(rest[8:]), binary.LittleEndian.Uint64(rest[16:]), uint64(in)
		if key := rest[24:]; content == servingContent && (len(key) == 0 || !m.Excused(key, int64(v[loadedAt]))) {
			v[needed] = 1
		}
		return m.versions.put(id, v)
	})
}

// match gives each built version that the serving tables lack at its time the times of one that they have with the
// same content, or else a new one. Events may be alike in everything, so each serving version is taken only once.
// It counts the needed ones that are left.
func (m *matching) match() (left uint64, err error) {
	nth := func(content, n uint64) keyindex.Digest { return digestOf(nil, int64(content), int64(n)) }
	err = m.versions.each(func(_ keyindex.Digest, v numbers) error {
		content := v[servingContent]
		if content == 0 || content == v[builtContent] {
			return nil
		}
		left += v[needed]
		counter := nth(content, 0)
		count := m.spare.get(counter)[0] + 1
		return errors.Join(m.spare.put(counter, numbers{count}), m.spare.put(nth(content, count), numbers{loadedAt: v[loadedAt], arrivedAt: v[arrivedAt], needed: v[needed]}))
	})
	if err != nil {
		return 0, err
	}
	err = m.versions.each(func(id keyindex.Digest, v numbers) error {
		content, in := v[builtContent], ledger.Part(v[part])
		if content == 0 || content == v[servingContent] {
			return nil
		}
		counter := nth(content, 0)
		if count := m.spare.get(counter)[0]; count > 0 {
			taken := m.spare.get(nth(content, count))
			left -= taken[needed]
			return errors.Join(m.moves.add(in, id, taken), m.spare.put(counter, numbers{count - 1}))
		}
		if int64(v[loadedAt]) > m.CompleteUntil {
			return nil
		}
		return m.moves.add(in, id, numbers{uint64(m.newTime(in))})
	})
	return left, errors.Join(err, m.spare.err)
}
