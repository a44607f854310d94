package access

import (
	"context"

	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/derive/tables"
)

// standing is who a reader is in a connection.
type standing struct {
	// current says that the connection is derived under its present annotations.
	current bool
	users   []user
	holders map[string]user // by subject
}

// user is a user principal that the reader is. Its zero value is the reader as anyone.
type user struct{ id, linkedFrom string }

func (r *Reader) standingIn(ctx context.Context, c *scope.Connection) (*standing, error) {
	if s := r.standings[c.Name]; s != nil {
		return s, nil
	}
	readers, err := r.derived(ctx, tables.Readers)
	if err != nil {
		return nil, err
	}
	s := &standing{holders: map[string]user{}}
	for _, values := range append(readers.find(c.Name, r.email), readers.find(c.Name, tables.EveryReader)...) {
		if values[0] != c.Stamp {
			continue
		}
		u := user{textOf(values[1]), textOf(values[2])}
		if s.current = true; u.id != "" {
			s.users = append(s.users, u)
		}
		for _, subject := range values[3].([]any) {
			s.holders[subject.(string)] = u
		}
	}
	r.standings[c.Name] = s
	return s, nil
}
