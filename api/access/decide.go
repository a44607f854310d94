package access

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// decider decides the rows of one tap for one reader.
type decider struct {
	tap                     *scope.Tap
	visibility              visibility
	now                     time.Time
	principals              *readerPrincipals
	rows, resources, grants *index
	withheld                *index // nil if no row of the tap is listed there
	invalid                 bool
}

// finding is what was found for one row.
type finding struct {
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

func (v *finding) note(format string, args ...any) {
	v.obstacles = append(v.obstacles, fmt.Sprintf(format, args...))
}

func (q *decider) decide(asked Version) (v finding) {
	versions := q.rows.find(asked.Key)
	if asked.LoadedAt != 0 {
		versions = slices.DeleteFunc(versions, func(values []any) bool { return values[0].(time.Time).UnixMicro() != asked.LoadedAt })
	}
	var withheld [][]any
	if q.withheld != nil {
		withheld = q.withheld.find(q.tap.Connection, q.tap.Name, asked.Key)
	}
	switch {
	case len(versions) == 0:
		v.note("%s has no row with the key %q", q.tap.Name, asked.Key)
	case q.invalid && q.tap.Standing.Stamp != q.tap.Stamp:
		v.note("the annotations or tables of %s have changed, and its access is not derived again yet", q.tap.Connection)
	case q.invalid:
		v.note("the access that was derived for %s is stale, and derive has not renewed it", q.tap.Name)
	case len(withheld) > 0:
		v.note("%s %q is closed, as %s", q.tap.Name, asked.Key, whyWithheld[textOf(withheld[0][0])])
	case q.visibility == toEveryReader:
		v.best = &match{subject: facts.Anyone, level: facts.Read}
	case q.visibility == toNobody:
		v.note("%s opens to nobody: it has no audience that any reader is in, and no access that is derived row by row", q.tap.Name)
	case q.visibility == rowByRow:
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

func (q *decider) holds(subject string) bool {
	_, held := q.principals.holders[subject]
	return held
}

// climb weighs the grants on one version of a row, and on every row that it inherits from.
func (q *decider) climb(v *finding, key string, version time.Time) {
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

// weigh goes through the grants on a row, and reports whether another tap holds any of them.
func (q *decider) weigh(v *finding, at *step, version time.Time) (given bool) {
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
			v.note("the grant to %s on %s expired at %s", subject, at, expiry.Format(time.RFC3339))
		case v.best == nil || slices.Index(facts.Levels, level) > slices.Index(facts.Levels, v.best.level):
			v.best = &match{subject, level, at}
		}
	}
	return given
}

// readerPrincipals is who a reader is in a connection.
type readerPrincipals struct {
	users   []user
	holders map[string]user      // by subject
	expired map[string]time.Time // by subject
}

// user is a user principal that the reader is. Its zero value is the reader as anyone.
type user struct{ id, linkedFrom string }

func (r *Reader) principalsIn(ctx context.Context, c *scope.Connection) (*readerPrincipals, error) {
	if s := r.principals[c.Name]; s != nil {
		return s, nil
	}
	readers, err := r.derived(ctx, tables.Readers)
	if err != nil {
		return nil, err
	}
	s := &readerPrincipals{holders: map[string]user{}, expired: map[string]time.Time{}}
	for _, values := range append(readers.find(c.Name, r.email), readers.find(c.Name, tables.EveryReader)...) {
		if values[0] != c.Stamp {
			continue
		}
		u := user{textOf(values[1]), textOf(values[2])}
		if u.id != "" && !slices.Contains(s.users, u) {
			s.users = append(s.users, u)
		}
		expiry, expires := values[4].(time.Time)
		for _, subject := range values[3].([]any) {
			if expires && !expiry.After(r.now) {
				s.expired[subject.(string)] = expiry
			} else {
				s.holders[subject.(string)] = u
			}
		}
	}
	r.principals[c.Name] = s
	return s, nil
}
