package api

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/rest"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/trino"
)

// The permissions that only ConnectTrino gives.
const (
	// trinoCatalog opens /iceberg, where only the operator gets past snapshots.
	trinoCatalog Permission = "trino:catalog"
	// trinoRules opens TrinoRules.
	trinoRules Permission = "trino:rules"
)

// TrinoConnection is what a Trino needs from the server to read a workspace.
type TrinoConnection struct {
	Workspace    string `json:"workspace"`
	RawWarehouse string `json:"rawWarehouse" doc:"The warehouse of the raw tables at /iceberg"`
	S3           bool   `json:"s3" doc:"Whether the files are in S3, and not in a folder"`
	Token        string `json:"token" doc:"Reads the workspace at /iceberg, with past snapshots only for the user taplake"`
	RawToken     string `json:"rawToken" doc:"Reads its raw tables too"`
	RulesToken   string `json:"rulesToken" doc:"Fetches its access rules"`
}

// ConnectTrino creates the tokens for a Trino.
var ConnectTrino = Route[None, TrinoConnection]{
	Name: "connectTrino", Method: http.MethodPost, Path: "/api/trino", Needs: Admin,
	Summary: "Create the tokens with which a Trino reads the workspace and its access rules",
	Handle:  connectTrino,
}

func connectTrino(c *Call, _ None) (TrinoConnection, error) {
	connection := TrinoConnection{
		Workspace: c.Workspace, RawWarehouse: control.RawCatalog(c.Workspace), S3: strings.HasPrefix(c.Lake.Objects.Root(), "s3://"),
		Token: NewSecret(), RawToken: NewSecret(), RulesToken: NewSecret(),
	}
	return connection, c.DB.Update(c, func(tx control.Store) error {
		store := func(secret, name string, p Permission) error {
			return c.storeToken(tx, c.newToken(secret, TokenRequest{Name: "Trino: " + name, Permissions: []Permission{p}}))
		}
		return errors.Join(store(connection.Token, "providers", trinoCatalog), store(connection.RawToken, "raw", Admin), store(connection.RulesToken, "rules", trinoRules))
	})
}

// What rules can be for.
const (
	RulesForProviders = "providers"
	RulesForCopy      = "copy"
	RulesForRaw       = "raw"
	RulesForQueries   = "queries"
)

// RulesRequest holds the token in the path, as Trino sends no header when it fetches rules.
type RulesRequest struct {
	Token string `path:"token" json:"-" doc:"The rulesToken of connectTrino"`
	For   string `query:"for" json:"-" doc:"providers or raw, for that catalog's file; copy, for those of providers in a file that nobody keeps current; queries, for a server with such files. The default is all rules, for a server whose catalogs carry none"`
}

// TrinoRules serves the access rules of the token's workspace.
var TrinoRules = Route[RulesRequest, trino.Rules]{
	Name: "trinoRules", Method: http.MethodGet, Path: "/api/trino/rules/{token}", Needs: Public,
	Summary: "The rules with which Trino shows each reader only what they can open",
	Handle:  serveRules,
}

func serveRules(c *Call, in RulesRequest) (rules trino.Rules, err error) {
	token, err := c.Authenticate(in.Token)
	if err != nil {
		return rules, err
	}
	if !slices.Contains(token.Permissions, trinoRules) {
		return rules, Forbidden("a path is no place for this token; `taplake trino-config` makes one for the rules")
	}
	switch in.For {
	case RulesForProviders, RulesForCopy:
		return c.readerRules(token.Workspace, in.For == RulesForCopy)
	case RulesForRaw:
		return trino.OperatorRules(), nil
	case RulesForQueries:
		return trino.QueryRules(), nil
	case "":
		rules, err = c.readerRules(token.Workspace, false)
		return rules.ForServer(), err
	}
	return rules, Invalid("for is %s, %s, %s or %s, not %q", RulesForProviders, RulesForCopy, RulesForRaw, RulesForQueries, in.For)
}

// readerRules hold even for a reader who keeps a transaction open, in which Trino keeps each table as it
// first loaded it. The filters read the derived tables under new names each time, and the columns that a
// table once had stay guarded.
func (c *Call) readerRules(name string, lasting bool) (trino.Rules, error) {
	workspace, err := scope.Read(c, c.DB, c.Taps, name)
	if err != nil {
		return trino.Rules{}, err
	}
	former, followed := map[sql.Name][]string{}, map[sql.Name][]string{}
	for _, connection := range workspace.Connections {
		for _, tap := range connection.Taps {
			past, err := c.pastColumnsOf(tap.Tap)
			if err != nil {
				return trino.Rules{}, err
			}
			for table, columns := range past.byTable {
				name := sql.Name{Catalog: sql.Providers, Schema: connection.Name, Table: table}
				former[name], followed[name] = append(former[name], columns...), append(followed[name], past.followed[table]...)
			}
		}
	}
	policy := access.TrinoPolicy(workspace).Aliased(rest.Alias(time.Now()))
	if lasting {
		policy = policy.Lasting()
	} else {
		policy = policy.Broadcasting(c.sizes.Small(c, c.Lake, workspace, time.Now()))
	}
	return trino.CatalogRules(policy.Tables(), func(table sql.Name) sql.Filter {
		filter := policy.Filter(table)
		if len(filter.Guards) > 0 {
			filter.Guards = slices.Compact(slices.Sorted(slices.Values(slices.Concat(filter.Guards, former[table]))))
		}
		if !lasting { // the catalog leaves these out already, and a copy would go on denying one that is declared later
			filter.Denied = followed[table]
		}
		return filter
	}), nil
}

// pastColumns are the columns to guard of every plan that a tap had when one version served.
type pastColumns struct {
	version int64
	byTable map[string][]string
	// followed has the followed columns of that version.
	followed map[string][]string
}

func (c *Call) pastColumnsOf(tap control.Tap) (*pastColumns, error) {
	if known, ok := c.columns.Load(tap.ID); ok && known.(*pastColumns).version == tap.PlanVersion {
		return known.(*pastColumns), nil
	}
	plans, err := c.DB.Plans.List(c, tap.ID)
	if err != nil {
		return nil, err
	}
	past := &pastColumns{tap.PlanVersion, map[string][]string{}, map[string][]string{}}
	for i, plan := range plans {
		for _, table := range plan.Tables {
			for _, column := range table.Columns {
				if column.Followed && int64(i+1) == tap.PlanVersion {
					past.followed[table.Name] = append(past.followed[table.Name], column.Name)
				}
				if !column.Followed && column.Name != tableplan.EventDateColumn && !slices.Contains(past.byTable[table.Name], column.Name) {
					past.byTable[table.Name] = append(past.byTable[table.Name], column.Name)
				}
			}
		}
	}
	c.columns.Store(tap.ID, past)
	return past, nil
}

// ruleClock keeps a reader's table from being newer than the rules that Trino applies to it, which would
// leave a new column unguarded, or a tap open that no longer is. Trino loads a table before it looks up its
// rules, so it is enough to hold the table back until any rules from before its plan have expired. The
// clock starts when this process first sees a plan, which is never too early.
type ruleClock struct {
	mu   sync.Mutex
	seen map[string]sighting // by the tap's ID
}

type sighting struct {
	plan, generation int64
	at               time.Time
}

func (r *ruleClock) await(c *Call, connection string) error {
	taps, err := c.DB.Taps.List(c, c.Workspace)
	if err != nil {
		return err
	}
	if wait := time.Until(r.newest(taps, connection, time.Now()).Add(trino.RulesLife)); wait > 0 {
		worker.Sleep(c, wait)
	}
	return c.Err()
}

// newest notes the taps' plans, and gives when the latest change to those of a connection was first seen.
func (r *ruleClock) newest(taps []control.Tap, connection string, now time.Time) (at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == nil {
		r.seen = map[string]sighting{}
	}
	for _, tap := range taps {
		seen := r.seen[tap.ID]
		if seen.plan != tap.PlanVersion || seen.generation != tap.Generation {
			seen = sighting{tap.PlanVersion, tap.Generation, now}
			r.seen[tap.ID] = seen
		}
		if tap.Connection == connection && seen.at.After(at) {
			at = seen.at
		}
	}
	return at
}
