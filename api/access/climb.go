package access

import (
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// rung is a step, with all that may open its row to the reader.
type rung struct {
	step
	// own is the reader's best grant on it, and everywhere a subject of theirs that opens its whole tap.
	own, everywhere *match
	parents         []*rung
	// gates has the parents in each narrowed_by_own_grants field. One of every gate must let the reader in, and if the
	// row is narrowed, its own grants too.
	gates    [][]*rung
	narrowed bool

	// rank is the highest level found so far, which takes the grant by, if any, and all the rungs in through.
	rank    int
	by      *match
	through []*rung
	traced  bool
}

// climb weighs the grants on one version of a row, and on every row that it inherits from. All start closed, and
// rise until none can, so a cycle opens nothing by itself.
func (q *decider) climb(v *finding, key string, version time.Time) {
	start := &rung{step: step{Resource: facts.Resource{Tap: q.tap.Name, Key: key}}}
	rungs, seen := []*rung{start}, map[facts.Resource]*rung{start.Resource: start}
	for i := 0; i < len(rungs); i, version = i+1, (time.Time{}) {
		at := rungs[i]
		q.look(v, at, version, func(token string) *rung {
			parent := facts.ParseResource(token)
			if seen[parent] == nil {
				seen[parent] = &rung{step: step{parent, &at.step}}
				rungs = append(rungs, seen[parent])
			}
			return seen[parent]
		})
	}
	for rose := true; rose; {
		rose = false
		for _, at := range slices.Backward(rungs) {
			rose = at.rise() || rose
		}
	}
	if start.rank > v.best.rank() {
		needed := start.trace(nil)
		slices.SortStableFunc(needed, func(a, b *match) int { return a.rank() - b.rank() })
		v.best = needed[0]
		v.best.also = needed[1:]
	}
	for _, at := range rungs {
		if start.rank == 0 && at.rank == 0 {
			v.passed = append(v.passed, &at.step)
			at.noteGates(v)
		}
	}
}

// look reads a rung's grants and parents. It has reach find the rung of a parent.
func (q *decider) look(v *finding, at *rung, version time.Time, reach func(token string) *rung) {
	resource := q.resource(v, &at.step, version)
	if resource == nil {
		return
	}
	// Of a parent's rows in access.ways, only the one that says they are too many has no tap.
	if at.below != nil && q.ways != nil && len(q.ways.find(q.tap.Connection, at.Token(), "")) > 0 {
		v.note("%s passes no access on, as it would take more than %d rows of access.ways to say who opens it", &at.step, limits.NarrowedWays)
		return
	}
	var given bool
	at.own, given = q.weigh(v, &at.step, version)
	at.everywhere = q.everywhere(v, at.Tap, &at.step)
	parents := resource[2].([]any)
	if !given {
		parents = append(parents, resource[3].([]any)...)
	}
	for _, token := range parents {
		at.parents = append(at.parents, reach(token.(string)))
	}
	if q.gates == nil {
		return
	}
	for _, values := range q.gates.find(q.tap.Connection, at.Tap, at.Key) {
		if !values[0].(time.Time).Equal(resource[0].(time.Time)) {
			continue
		}
		if at.gates == nil {
			at.gates, at.narrowed = make([][]*rung, values[2].(int64)), given || values[1] == true
		}
		if gate := values[3].(int64); gate > 0 && values[4] != nil {
			at.gates[gate-1] = append(at.gates[gate-1], reach(strings.TrimPrefix(textOf(values[4]), tables.ParentMark)))
		}
	}
}

// rise takes the best that the rung's grants and parents now give, and reports whether that is more than it had.
func (at *rung) rise() bool {
	before := at.rank
	offer := func(rank int, by *match, through ...*rung) {
		if rank > at.rank {
			at.rank, at.by, at.through = rank, by, slices.Clone(through)
		}
	}
	if !at.narrowed {
		offer(at.own.rank(), at.own)
	}
	offer(at.everywhere.rank(), at.everywhere)
	for _, parent := range at.parents {
		offer(parent.rank, nil, parent)
	}
	if len(at.gates) > 0 {
		rank, by, through := len(facts.Levels), (*match)(nil), []*rung(nil)
		if at.narrowed {
			rank, by = at.own.rank(), at.own
		}
		for _, gate := range at.gates {
			best := highest(gate)
			rank, through = min(rank, best.rank), append(through, best)
		}
		offer(rank, by, through...)
	}
	return at.rank > before
}

// highest is the rung of a gate that gives most. That of an empty gate gives nothing.
func highest(gate []*rung) *rung {
	if len(gate) == 0 {
		return &rung{}
	}
	return slices.MaxFunc(gate, func(a, b *rung) int { return a.rank - b.rank })
}

// trace appends the grants that open a rung, and leads the steps from each down the rungs that they open.
func (at *rung) trace(needed []*match) []*match {
	if at.traced = true; at.by != nil {
		needed = append(needed, at.by)
	}
	for _, parent := range at.through {
		if !parent.traced {
			parent.below = &at.step
			needed = parent.trace(needed)
		}
	}
	return needed
}

// noteGates says which of the things that a closed row needs at once the reader lacks.
func (at *rung) noteGates(v *finding) {
	if at.narrowed && at.own == nil {
		v.note("%s is narrowed by its own grants, and none of them lets the reader in", &at.step)
	}
	for _, gate := range at.gates {
		switch best := highest(gate); {
		case len(gate) == 0:
			v.note("a parent of %s must let the reader in, and the field that names it is inactive or failed the check", &at.step)
		case best.rank == 0 && len(gate) == 1:
			v.note("%s opens only to those whom its parent %s lets in", &at.step, &best.step)
		case best.rank == 0:
			v.note("%s opens only to those whom %s or another of its parents lets in", &at.step, &best.step)
		}
	}
}

// resource finds a row in access.resources, if it is active: the given version, or with none the latest.
func (q *decider) resource(v *finding, at *step, version time.Time) (found []any) {
	for _, values := range q.resources.find(q.tap.Connection, at.Tap, at.Key) {
		derived := values[0].(time.Time)
		if derived.Equal(version) || version.IsZero() && (found == nil || derived.After(found[0].(time.Time))) {
			found = values
		}
	}
	switch {
	case found == nil && at.below == nil:
		v.note("access is not derived yet for this version of %s", at)
	case found == nil:
		v.note("%s, the parent of %s, is missing", at, at.below)
	case found[4] != nil:
		v.note("%s is closed, as %s", at, whyWithheld[textOf(found[4])])
		return nil
	case found[1] != true:
		v.note("%s is inactive", at)
		return nil
	}
	return found
}

// weigh finds the reader's best grant on a row, and reports whether another tap holds any on it.
func (q *decider) weigh(v *finding, at *step, version time.Time) (best *match, given bool) {
	for _, values := range q.grants.find(q.tap.Connection, at.Tap, at.Key) {
		subject, level, discoverable := textOf(values[0]), textOf(values[1]), values[5] == true
		expiry, expires := values[2].(time.Time)
		of, own := values[3].(time.Time)
		switch given = given || !own; {
		case own && !version.IsZero() && !of.Equal(version):
		case !discoverable:
			v.note("the %s grant on %s is link-only", values[4], at)
		case !q.holds(subject):
			if at, expired := q.principals.expired[subject]; expired {
				v.note("the reader's membership of %s expired at %s", describe(subject), at.Format(time.RFC3339))
			}
		case expires && !expiry.After(q.now):
			v.note("the grant to %s on %s expired at %s", describe(subject), at, expiry.Format(time.RFC3339))
		case slices.Index(facts.Levels, level) > best.rank():
			best = &match{subject: subject, level: level, on: at}
		}
	}
	return best, given
}
