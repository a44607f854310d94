package derive

import (
	"context"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/internal/state"
)

// A row with no grants has its parent's access, even where grants would replace or narrow that. If syncs read the grants
// into a tap of their own, there are two times at which a row seems to have none and must still count as having some:
//
//   - It is new, and no sync of the grants that began after it came has read them all.
//   - It has lost a grant, and no sync of its own tap that began after that has had it. A source stops listing the
//     grants of a row that was deleted, long before an incremental sync learns that the row is gone.
//
// The tables cannot tell either, since a full sync gives every row a new time. So the memory has when each row first came
// and last lost a grant, and which rows each grant names. Where that is lost, a row counts as new from its present version.

// readFrom is when a tap's last sync began, if that has left the tap's tables with all that the source then had. Otherwise it is 0.
func readFrom(ctx context.Context, db *control.DB, t *scope.Tap) (int64, error) {
	read, err := db.Syncs.LastRead(ctx, t.ID)
	if err != nil || read.LoadID == 0 {
		return 0, err
	}
	syncs, err := db.Syncs.List(ctx, t.ID)
	at := slices.IndexFunc(syncs, func(s control.Sync) bool { return s.LoadID == read.LoadID })
	if err != nil || at < 0 || syncs[at].State != control.SyncDone || syncs[at].Skipped > 0 {
		return 0, err
	}
	loads, err := db.Loads.List(ctx, t.Tap, control.LoadFilter{ID: read.LoadID})
	if len(loads) == 0 || loads[0].State != control.LoadDone || loads[0].Quarantined > 0 || loads[0].CommitSeq > t.CommitSeq {
		return 0, err
	}
	return syncs[at].StartedAt, nil
}

// restrictions applies those two rules in one round.
type restrictions struct {
	*standings
	stored *state.Map
	// rows has the taps whose rows the rules are about, and named those of them that each tap of grants names. Both are by ID.
	rows  map[string]*restricted
	named map[string][]*restricted
	// lost has the rows that have lost a grant in this round. met has every entry that a first round has come to, and is nil in any other.
	lost  map[hashed.Key]bool
	met   *hashed.Map[bool]
	value state.Value
}

// restricted is a tap whose rows the grants of some polled taps restrict. Its times are Unix milliseconds.
type restricted struct {
	*scope.Tap
	grants []*scope.Tap
	seed   uint64
	// The grants have been read of the rows that came before read. As of the last round, that was wasRead.
	read, wasRead int64
	newest        int64 // when the latest of this round's rows first came
}

func newRestrictions(s *standings, stored *state.Map, first bool) *restrictions {
	x := &restrictions{standings: s, stored: stored, rows: map[string]*restricted{}, named: map[string][]*restricted{}, lost: map[hashed.Key]bool{}}
	if first {
		x.met = &hashed.Map[bool]{}
	}
	for _, t := range s.Followed() {
		r := &restricted{Tap: t, grants: s.Connection(t.Connection).PolledFor(t), seed: xxh3.HashString(t.ID), read: math.MaxInt64, wasRead: math.MaxInt64}
		for _, g := range r.grants {
			x.rows[t.ID], r.read, r.wasRead = r, min(r.read, s.next[g].ReadFrom), min(r.wasRead, g.Standing.ReadFrom)
			if t.Synced() { // nothing would read a produced row again, and its producer tells when it is deleted
				x.named[g.ID] = append(x.named[g.ID], r)
			}
		}
	}
	return x
}

func (t *restricted) idOf(key string) hashed.Key { return xxh3.HashString128Seed(key, t.seed) }

// put notes what a row says, and marks it as restricted if it may have grants that no tap shows.
func (x *restrictions) put(t *scope.Tap, r *facts.Row, gone bool) {
	if len(x.rows) == 0 {
		return
	}
	if named := x.named[t.ID]; named != nil {
		x.putGrant(xxh3.HashString128Seed(r.Source, ^xxh3.HashString(t.ID)), named, r.Given)
	}
	switch own := x.rows[t.ID]; {
	case own == nil:
	case gone:
		x.stored.Set(own.idOf(r.Key), nil)
	default:
		x.putRow(own, r)
	}
}

// entry is what the memory has of a restricted row, or of a row of grants.
type entry struct {
	// cameAt is when the row first came. Only a load after lostAt has had it since it last lost a grant, if it ever did.
	cameAt, lostAt int64
	names          []hashed.Key
}

func entryOf(v state.Value) (e entry) {
	if len(v) > 0 {
		e.cameAt, e.lostAt = v.Number(), v.Number()
		e.names = state.List(&v, e.names, func() hashed.Key { return hashed.Key{Hi: uint64(v.Number()), Lo: uint64(v.Number())} })
	}
	return e
}

func (x *restrictions) set(id hashed.Key, e entry) {
	v := x.value[:0]
	if e.cameAt != 0 || len(e.names) > 0 {
		v.AddNumber(e.cameAt)
		v.AddNumber(e.lostAt)
		state.AddList(&v, e.names, func(name hashed.Key) {
			v.AddNumber(int64(name.Hi))
			v.AddNumber(int64(name.Lo))
		})
	}
	x.value = v
	if x.stored.Set(id, v); x.met != nil {
		x.met.Set(id, true)
	}
}

func (x *restrictions) putGrant(id hashed.Key, named []*restricted, given []facts.Given) {
	var now entry
	names := map[hashed.Key]bool{}
	for _, t := range named {
		for i := range given {
			if name := t.idOf(given[i].Key); given[i].Tap == t.Name && !names[name] {
				now.names, names[name] = append(now.names, name), true
			}
		}
	}
	for _, name := range entryOf(x.stored.Get(id)).names {
		if !names[name] {
			x.lost[name] = true
		}
	}
	x.set(id, now)
}

func (x *restrictions) putRow(t *restricted, r *facts.Row) {
	id := t.idOf(r.Key)
	e := entryOf(x.stored.Get(id))
	if e.cameAt == 0 {
		e.cameAt = r.Version / 1000
	}
	if x.lost[id] { // a sync's load is numbered by its start, unless a producer has used greater numbers
		e.lostAt = max(e.lostAt, x.now.UnixMilli(), r.Load)
	}
	x.set(id, e)
	t.newest = max(t.newest, e.cameAt)
	switch {
	case e.cameAt >= t.read:
		r.Restrict(t.Name, "there may be grants that have yet to be read: the row is new, and waits for a sync of its grants that skips and refuses nothing")
	case e.lostAt != 0 && r.Load <= e.lostAt && t.Synced():
		r.Restrict(t.Name, "a grant has gone, as it would if the row were deleted: the row counts as having grants until a sync has read it again")
	}
}

// again gives, once a round's updates are taken, one for each tap that has rows whose restriction has come or gone. The others are nil.
func (x *restrictions) again(updates []*update) []*update {
	if x.met != nil {
		x.forgetUnmet()
	}
	again := make([]*update, len(updates))
	for i, u := range updates {
		t := x.rows[u.tap.ID]
		if t == nil || len(x.lost) == 0 && (x.met != nil || !t.released()) {
			continue
		}
		again[i] = new(*u)
		again[i].commits, again[i].changed = []commitlog.Commit{u.whole}, &keySet{}
		again[i].only = func(r *facts.Row) bool {
			id := t.idOf(r.Key)
			cameAt := entryOf(x.stored.Get(id)).cameAt
			return x.lost[id] || t.wasRead <= cameAt && cameAt < t.read
		}
	}
	return again
}

// released reports whether a sync has ended that some rows may have waited for.
func (t *restricted) released() bool {
	return t.read > t.wasRead && slices.ContainsFunc(t.grants, func(g *scope.Tap) bool { return g.Standing.RowsWait() })
}

// forgetUnmet drops the entries of rows that reading the taps whole did not find.
func (x *restrictions) forgetUnmet() {
	var unmet []hashed.Key
	x.stored.Each(func(id hashed.Key, value []byte) {
		if !x.met.Get(id) {
			unmet = append(unmet, id)
			for _, name := range entryOf(value).names {
				x.lost[name] = true
			}
		}
	})
	for _, id := range unmet {
		x.stored.Set(id, nil)
	}
}

// noteNewest tells the standings of the taps of grants about the round's rows.
func (x *restrictions) noteNewest() {
	for _, t := range x.rows {
		for _, g := range t.grants {
			x.next[g].NewestRow = max(x.next[g].NewestRow, t.newest)
		}
	}
}
