package access

import (
	"context"
	"fmt"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/sinks/sql"
)

// question is the row that someone has asked about.
type question struct {
	*decider
	key     string // as the tables spell it, if the row exists
	missing bool
	// table is the one that was named, if that is not the tap's main table, and history says that it is its history.
	table   string
	history bool
}

// unqualified takes the catalog off a table's name as SQL spells it, which a caller has cut at its first dot.
func (r *Reader) unqualified(connection, name string) (string, string) {
	if schema, table, full := strings.Cut(name, "."); full && connection == sql.Providers && r.workspace.Connection(connection) == nil {
		return schema, table
	}
	return connection, name
}

// ask finds the row that a person means. The name is that of a tap, or of any of its tables, whose rows go by the root
// row's key. One that is neither is control.ErrNotFound.
func (r *Reader) ask(ctx context.Context, connection, name, key string) (q question, err error) {
	tap := name
	if c := r.workspace.Connection(connection); c != nil && c.Tap(name) == nil {
		for _, t := range c.Taps {
			if t.Plan.Table(name) != nil || t.Plan.History == name && name != "" {
				if tap, q.history = t.Name, t.Plan.History == name; name != t.Plan.Main().Name {
					q.table = name
				}
			}
		}
		if tap == name {
			return q, fmt.Errorf("tap or table %s.%s: %w", connection, name, control.ErrNotFound)
		}
	}
	if q.decider, err = r.deciderFor(ctx, connection, tap); err != nil {
		return q, err
	}
	if q.key = key; q.has(key) {
		return q, nil
	}
	keys, err := checker.NewKeyReader(q.tap.Plan)
	if err != nil {
		return q, err
	}
	for _, spelled := range keys.Spell(key) {
		if q.has(string(spelled)) {
			q.key = string(spelled)
			return q, nil
		}
	}
	q.missing = true
	return q, nil
}

func (q *question) has(key string) bool { return len(q.rows.find(key)) > 0 }
