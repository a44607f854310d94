package access

import (
	"fmt"
	"slices"
	"time"

	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/scope"
)

// inquiry decides the rows of one tap for one reader.
type inquiry struct {
	tap                     *scope.Tap
	opening                 opening
	now                     time.Time
	standing                *standing
	rows, resources, grants *index
}

// verdict is what was found for one row.
type verdict struct {
	best *match // nil if the row does not open
	// obstacles says what was found that might have opened it, and did not.
	obstacles []string
}

// match is a grant that the reader holds.
type match struct {
	subject, level string
	on             *step // nil for the audience of a tap
}

// step is a row on the way up from the one asked about.
type step struct {
	facts.Resource
	below *step
}

func (s *step) String() string { return fmt.Sprintf("%s %q", s.Tap, s.Key) }

func (v *verdict) note(format string, args ...any) {
	v.obstacles = append(v.obstacles, fmt.Sprintf(format, args...))
}

func (q *inquiry) decide(asked Version) (v verdict) {
	versions := q.rows.find(asked.Key)
	if asked.LoadedAt != 0 {
		versions = slices.DeleteFunc(versions, func(values []any) bool { return values[0].(time.Time).UnixMicro() != asked.LoadedAt })
	}
	switch {
	case len(versions) == 0:
		v.note("%s has no row with the key %q", q.tap.Name, asked.Key)
	case q.opening == toEveryReader:
		v.best = &match{subject: facts.Anyone, level: facts.Read}
	case q.opening == toNobody:
		v.note("%s opens to nobody: it has no audience that any reader is in, and no access that is derived row by row", q.tap.Name)
	case !q.standing.current:
		v.note("the annotations of %s have changed, and its access is not derived again yet", q.tap.Connection)
	case q.opening == rowByRow:
		for _, values := range versions {
			q.climb(&v, asked.Key, values[0].(time.Time))
		}
	case q.holds(facts.SourceUsers):
		v.best = &match{subject: facts.SourceUsers, level: facts.Read}
	default:
		v.note("%s opens only to the active users of %s who are not guests", q.tap.Name, q.tap.Connection)
	}
	return v
}

func (q *inquiry) holds(subject string) bool {
	_, held := q.standing.holders[subject]
	return held
}

// climb weighs the grants on one version of a row, and on every row that it inherits from.
func (q *inquiry) climb(v *verdict, key string, version time.Time) {
	start := &step{Resource: facts.Resource{Tap: q.tap.Name, Key: key}}
	seen := map[facts.Resource]bool{start.Resource: true}
	for queue := []*step{start}; len(queue) > 0; queue, version = queue[1:], (time.Time{}) {
		at := queue[0]
		resource := q.resource(v, at, version)
		if resource == nil {
			continue
		}
		parents := resource[2].([]any)
		if given := q.weigh(v, at, version); !given {
			parents = append(parents, resource[3].([]any)...)
		}
		for _, token := range parents {
			if parent := facts.ParseResource(token.(string)); !seen[parent] {
				seen[parent], queue = true, append(queue, &step{parent, at})
			}
		}
	}
}

// resource finds a row in access.resources, if it is active: the given version, or with none the latest.
func (q *inquiry) resource(v *verdict, at *step, version time.Time) (found []any) {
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
	case found[1] != true:
		v.note("%s is inactive", at)
		return nil
	}
	return found
}

// weigh goes through the grants on a row, and reports whether another tap holds any of them.
func (q *inquiry) weigh(v *verdict, at *step, version time.Time) (given bool) {
	for _, values := range q.grants.find(q.tap.Connection, at.Tap, at.Key) {
		subject, level, discoverable := textOf(values[0]), textOf(values[1]), values[5] == true
		expiry, expires := values[2].(time.Time)
		of, own := values[3].(time.Time)
		switch given = given || !own; {
		case own && !version.IsZero() && !of.Equal(version):
		case !discoverable:
			v.note("the %s grant on %s is link-only", values[4], at)
		case !q.holds(subject):
		case expires && !expiry.After(q.now):
			v.note("the grant to %s on %s expired at %s", subject, at, expiry.Format(time.RFC3339))
		case v.best == nil || slices.Index(facts.Levels, level) > slices.Index(facts.Levels, v.best.level):
			v.best = &match{subject, level, at}
		}
	}
	return given
}
