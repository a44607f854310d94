package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// Decision says whether a reader can open a row, and why.
type Decision struct {
	Allowed bool     `json:"allowed"`
	Level   string   `json:"level" doc:"The highest that the reader has: none, read, comment, write, admin or owner"`
	Because []string `json:"because" doc:"The chain from the reader to the row, or what stands in the way"`
	Missing bool     `json:"missing,omitempty" doc:"True if no row has the key"`
}

// Check decides one row, by its key as text. The tap may be named by any of its tables. One that does not exist is control.ErrNotFound.
func (r *Reader) Check(ctx context.Context, connection, tap, key string) (d Decision, err error) {
	connection, tap = r.unqualified(connection, tap)
	q, err := r.ask(ctx, connection, tap, key)
	switch {
	case err != nil:
		return d, err
	case q.history:
		return Decision{Level: facts.None, Because: []string{closedToReaders(connection, tap).Notice}}, nil
	case q.missing:
		return Decision{Level: facts.None, Missing: true, Because: []string{fmt.Sprintf("no such row: %s has no row with the key %q", q.tap.Name, key)}}, nil
	}
	if v := q.decide(Version{Key: q.key}); v.best == nil {
		d.Level = facts.None
		d.Because, err = r.whyNot(ctx, q.decider, v)
	} else {
		d.Allowed, d.Level = true, v.best.level
		d.Because, err = r.why(ctx, q.decider, v.best)
		if events := len(q.rows.find(q.key)); events > 1 && q.visibility == rowByRow {
			d.Because = append(d.Because, fmt.Sprintf("%d events have this key, each with readers of its own, so the others may be closed", events))
		}
	}
	if q.table != "" {
		d.Because = append(d.Because, fmt.Sprintf("the rows of %s go with their row of %s", q.table, q.tap.Name))
	}
	return d, err
}

// why is the chain from the reader to the row, for each grant that it needs.
func (r *Reader) why(ctx context.Context, q *decider, best *match) (because []string, err error) {
	for _, m := range append([]*match{best}, best.also...) {
		held, err := r.howHeld(ctx, q, m.subject)
		if because = append(because, held...); err != nil {
			return nil, err
		}
		switch {
		case m.on == nil:
			because = append(because, fmt.Sprintf("every row of %s is open to %s", q.tap.Name, describe(m.subject)))
		case m.openTo:
			because = append(because, fmt.Sprintf("every row of %s is open to %s", m.on.Tap, describe(m.subject)))
		default:
			because = append(because, fmt.Sprintf("%s gives %s to %s", m.on, m.level, describe(m.subject)))
		}
		for at := m.on; at != nil && at.below != nil; at = at.below {
			because = append(because, fmt.Sprintf("%s inherits from %s", at.below, at))
		}
	}
	if len(best.also) > 0 {
		because = append(because, fmt.Sprintf("the row needs each of these %d grants, so the lowest level counts", 1+len(best.also)))
	}
	return eachOnce(because), nil
}

func eachOnce(reasons []string) []string {
	said := map[string]bool{}
	return slices.DeleteFunc(reasons, func(reason string) (repeated bool) {
		repeated, said[reason] = said[reason], true
		return repeated
	})
}

func (r *Reader) is(q *decider, u user) string {
	sentence := fmt.Sprintf("%s is user %q of %s", r.email, u.id, q.tap.Connection)
	if u.linkedFrom != "" {
		sentence += ", by a typed link with the account " + u.linkedFrom
	}
	return sentence
}

// describe puts a subject's token into words.
func describe(subject string) string {
	switch kind, id, _ := strings.Cut(subject, ":"); kind {
	case facts.Anyone:
		return "every reader"
	case facts.SourceUsers:
		return "the source's users"
	case facts.ManagerOf:
		return fmt.Sprintf("the managers of user %q", id)
	default:
		return fmt.Sprintf("%s %q", kind, id)
	}
}

// howHeld is the chain from the reader to a subject that they stand for.
func (r *Reader) howHeld(ctx context.Context, q *decider, subject string) ([]string, error) {
	if subject == facts.Anyone {
		return nil, nil
	}
	u := q.principals.holders[subject]
	chain := []string{r.is(q, u)}
	switch kind, id, _ := strings.Cut(subject, ":"); kind {
	case facts.User:
		return chain, nil
	case facts.SourceUsers:
		return append(chain, fmt.Sprintf("user %q is active and no guest", u.id)), nil
	case facts.Domain:
		return append(chain, fmt.Sprintf("user %q is active and no guest, with an email at %s", u.id, id)), nil
	case facts.ManagerOf:
		return append(chain, fmt.Sprintf("user %q manages user %q", u.id, id)), nil
	}
	memberships, err := r.membershipsTo(ctx, q.tap.Connection, u.id, subject)
	return append(chain, memberships...), err
}

// membershipsTo is the chain of groups from a user to one that a subject means.
func (r *Reader) membershipsTo(ctx context.Context, connection, userID, subject string) (chain []string, err error) {
	effective, err := r.derived(ctx, tables.EffectiveMemberships)
	if err != nil {
		return nil, err
	}
	principals, err := r.derived(ctx, tables.Principals)
	if err != nil {
		return nil, err
	}
	var last facts.Name
	via := map[facts.Name]facts.Name{}
	for _, values := range effective.find(connection, facts.User, userID) {
		group := facts.Name{Kind: textOf(values[0]), ID: textOf(values[1])}
		via[group] = facts.Name{Kind: textOf(values[2]), ID: textOf(values[3])}
		named := func(values []any) bool { return slices.Contains(values[0].([]any), any(subject)) }
		if last.ID == "" && (group.Token() == subject || slices.ContainsFunc(principals.find(connection, group.Kind, group.ID), named)) {
			last = group
		}
	}
	if last.Token() != subject {
		chain = append(chain, fmt.Sprintf("%s %q is also named %s", last.Kind, last.ID, describe(subject)))
	}
	for group := last; group.ID != ""; group = via[group] {
		member := cmp.Or(via[group], facts.Name{Kind: facts.User, ID: userID})
		chain = append(chain, fmt.Sprintf("%s %q is in %s %q", member.Kind, member.ID, group.Kind, group.ID))
	}
	slices.Reverse(chain)
	return chain, nil
}
