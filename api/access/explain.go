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
}

// Check decides one row, by its key as text. A tap that does not exist is control.ErrNotFound.
func (r *Reader) Check(ctx context.Context, connection, tap, key string) (Decision, error) {
	q, err := r.deciderFor(ctx, connection, tap)
	if err != nil {
		return Decision{}, err
	}
	v := q.decide(Version{Key: key})
	if v.best == nil {
		return Decision{Level: facts.None, Because: r.whyNot(q, v)}, nil
	}
	because, err := r.howHeld(ctx, q, v.best.subject)
	if v.best.on == nil {
		because = append(because, fmt.Sprintf("every row of %s is open to %s", tap, describe(v.best.subject)))
	} else {
		because = append(because, fmt.Sprintf("%s gives %s to %s", v.best.on, v.best.level, describe(v.best.subject)))
		for at := v.best.on; at.below != nil; at = at.below {
			because = append(because, fmt.Sprintf("%s inherits from %s", at.below, at))
		}
	}
	return Decision{true, v.best.level, because}, err
}

func (r *Reader) whyNot(q *decider, v finding) (because []string) {
	if q.principals != nil {
		for _, u := range q.principals.users {
			because = append(because, r.is(q, u))
		}
		if because == nil {
			because = append(because, fmt.Sprintf("%s is no active user of %s", r.email, q.tap.Connection))
		}
	}
	because = append(because, v.obstacles...)
	for _, need := range q.tap.Needs {
		if problem := Problem(need.Standing, r.now); problem != "" {
			because = append(because, need.Name+": "+problem)
		}
	}
	return append(because, "nothing opens the row to "+r.email)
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
