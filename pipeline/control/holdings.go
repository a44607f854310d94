package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// Extent names a workspace, one of its connections, or one tap of that.
type Extent struct {
	Workspace, Connection, Tap string
}

func (e Extent) has(t Tap) bool {
	return t.Workspace == e.Workspace && cmp.Or(e.Connection, t.Connection) == t.Connection && cmp.Or(e.Tap, t.Name) == t.Name
}

// Holdings is what an Extent has, and so what a drop of it takes.
type Holdings struct {
	Extent
	// Connections has, for a tap, the one that it is in.
	Connections []Connection
	// Taps has those that have left their plugin too.
	Taps   []Tap
	Tables []Pointer
	Topics []OwnTopic
	// Grants counts the OAuth grants that no other connection signs in with.
	Grants int
	// Tokens and Mirrors are empty unless it is a workspace.
	Tokens  []Token
	Mirrors []Mirror
}

// OwnTopic is a topic that taplake made for a tap.
type OwnTopic struct {
	Name string `json:"name"`
	// Stays says why it cannot be deleted for now.
	Stays string `json:"stays,omitempty"`
}

// OwnTopics names the topics that taplake makes for the tap.
func (t Tap) OwnTopics() []string {
	return slices.DeleteFunc([]string{t.OwnTopic(), t.QuarantineTopic, t.CheckedTopic}, func(name string) bool { return name == "" })
}

// LiveAndRetired lists the taps of every workspace, and then those that have left their plugin.
func (s TapStore) LiveAndRetired(ctx context.Context) ([]Tap, error) {
	live, err := s.All(ctx)
	if err != nil {
		return nil, err
	}
	retired, err := s.Retired(ctx)
	return append(live, retired...), err
}

// Readers says, for each topic that one of some taps is attached to or is about to be, why it must stay.
func (s SourceStore) Readers(ctx context.Context, taps []Tap) (map[string]string, error) {
	moves, err := s.Next(ctx)
	readers := map[string]string{}
	for _, t := range taps {
		why := fmt.Sprintf("the tap %s.%s reads it", t.Connection, t.Name)
		if t.Attached {
			readers[t.Topic] = why
		}
		if i := slices.IndexFunc(moves, func(n NextSource) bool { return n.TapID == t.ID && n.Attached }); i >= 0 {
			readers[moves[i].Topic] = why
		}
	}
	return readers, err
}

// Holdings reads what an Extent has. It is ErrNotFound for a workspace or a connection that does not exist, and has
// no taps for a tap that does not.
func (s DropStore) Holdings(ctx context.Context, e Extent) (h Holdings, err error) {
	h.Extent = e
	if h.Connections, err = s.connectionsOf(ctx, e); err != nil {
		return h, err
	}
	all, err := TapStore(s).LiveAndRetired(ctx)
	if err != nil {
		return h, err
	}
	h.Taps = slices.DeleteFunc(slices.Clone(all), func(t Tap) bool { return !e.has(t) })
	readers, err := SourceStore(s).Readers(ctx, slices.DeleteFunc(all, e.has))
	if err != nil {
		return h, err
	}
	for _, t := range h.Taps {
		for _, name := range t.OwnTopics() {
			h.Topics = append(h.Topics, OwnTopic{name, readers[name]})
		}
	}
	if h.Tables, err = s.tablesOf(ctx, h); err != nil || e.Tap != "" {
		return h, err
	}
	ours, args := among("connection_id", h.connectionIDs())
	h.Grants, err = one(ctx, s.conn, "count", itself[int], `SELECT count(*) FROM oauth_grants g WHERE sealed <> ''
		AND EXISTS (SELECT 1 FROM grant_users WHERE grant_id = g.id)
		AND NOT EXISTS (SELECT 1 FROM grant_users WHERE grant_id = g.id AND (`+ours+`) IS NOT TRUE)`, args...)
	if err != nil || e.Connection != "" {
		return h, err
	}
	if h.Tokens, err = TokenStore(s).List(ctx, e.Workspace, false); err != nil {
		return h, err
	}
	h.Mirrors, err = MirrorStore(s).List(ctx, e.Workspace)
	return h, err
}

func (s DropStore) connectionsOf(ctx context.Context, e Extent) ([]Connection, error) {
	if e.Connection != "" {
		c, err := ConnectionStore(s).Named(ctx, e.Workspace, e.Connection)
		return []Connection{c}, err
	}
	if _, err := WorkspaceStore(s).Get(ctx, e.Workspace); err != nil {
		return nil, err
	}
	return list(ctx, s.conn, (*Connection).targets, `SELECT `+connectionColumns+` FROM connections WHERE workspace = $1 ORDER BY name`, e.Workspace)
}

func (s DropStore) tablesOf(ctx context.Context, h Holdings) (tables []Pointer, err error) {
	all, err := CatalogStore(s).OfWorkspace(ctx, h.Workspace)
	if err != nil || h.Connection == "" {
		return all, err
	}
	for _, t := range h.Taps {
		own, err := CatalogStore(s).OfTap(ctx, t, all)
		if err != nil {
			return nil, err
		}
		tables = append(tables, own...)
	}
	return tables, nil
}

// connectionIDs lists the connections that go.
func (h Holdings) connectionIDs() (ids []string) {
	for _, c := range h.Connections {
		if h.Tap == "" {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

// Lock is Holdings for a drop. It keeps the taps from being planned or swapped until the transaction ends, and a
// workspace from gaining connections, tokens and mirrors.
func (s DropStore) Lock(ctx context.Context, e Extent) (Holdings, error) {
	if e.Connection == "" {
		if err := WorkspaceStore(s).hold(ctx, e.Workspace); err != nil {
			return Holdings{}, err
		}
	}
	if err := s.exec(ctx, `UPDATE connections SET beats = beats WHERE workspace = $1 AND (name = $2 OR $2 = '')`, e.Workspace, e.Connection); err != nil {
		return Holdings{}, err
	}
	return s.Holdings(ctx, e)
}

// hold keeps a workspace from being dropped until the transaction ends. What is added to one that has just gone would
// turn up in the next of that name.
func (s WorkspaceStore) hold(ctx context.Context, name string) error {
	return s.execOr(ctx, fmt.Errorf("workspace %s: %w", name, ErrNotFound), `UPDATE workspaces SET rebuild_approval = rebuild_approval WHERE name = $1`, name)
}

// Shown is the table's name as a query has it. One that no query can read says why instead.
func (n TableName) Shown() string {
	switch parts := strings.Split(n.Catalog, "."); {
	case len(parts) == 1:
		return "providers." + n.Namespace + "." + n.Name
	case parts[1] == "raw":
		return "raw." + n.Namespace + "." + n.Name
	case parts[1] == "hidden":
		return n.Name + " (hidden)"
	default:
		return n.Name + " (generation " + parts[len(parts)-1] + ")"
	}
}
