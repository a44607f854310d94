package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/plan/planner"
)

const connectionsRoute = "/api/vendors/tenant-connector-instances"

// Connection is a plugin put to use in a workspace.
type Connection struct {
	ID              string          `json:"id"`
	Name            string          `json:"name" doc:"Its SQL schema"`
	Connector       json.RawMessage `json:"connector" doc:"The plugin"`
	IngestionConfig json.RawMessage `json:"ingestionConfig" doc:"A secret in it is only a reference"`
}

// ListConnections lists the workspace's connections.
var ListConnections = Route[Paging, Page[Connection]]{
	Name: "listConnections", Method: http.MethodGet, Path: connectionsRoute, Needs: Read,
	Summary: "List the workspace's connections",
	Handle: func(c *Call, in Paging) (Page[Connection], error) {
		all, err := c.DB.Connections.List(c, c.Workspace)
		if err != nil {
			return Page[Connection]{}, err
		}
		page, err := pageOf(in, all, func(stored control.Connection) string { return stored.Name })
		if err != nil {
			return Page[Connection]{}, err
		}
		return mapPage(page, func(stored control.Connection) (Connection, error) { return getConnection(c, ByID{stored.ID}) })
	},
}

// GetConnection reads a connection, with the declarations of its plugin.
var GetConnection = Route[ByID, Connection]{
	Name: "getConnection", Method: http.MethodGet, Path: connectionsRoute + "/{id}", Needs: Read,
	Summary: "Get a connection, with the declarations of its plugin",
	Handle:  getConnection,
}

func getConnection(c *Call, in ByID) (Connection, error) {
	s, err := c.serving(in.ID)
	if err != nil {
		return Connection{}, err
	}
	for i := range s.plugin.Taps {
		tap := &s.plugin.Taps[i]
		tap.DataKind, tap.DeletionSemantics, tap.EnabledByDefault = tap.Kind(), tap.Deletion(), new(tap.Enabled())
	}
	connector, err := json.Marshal(s.plugin)
	return Connection{s.ID, s.Name, connector, objectOrEmpty(s.spec.Config)}, err
}

// servingConnection is a connection with what it serves.
type servingConnection struct {
	control.Connection
	spec   control.Spec
	plugin *plugin.Plugin
}

func (c *Call) serving(connectionID string) (s servingConnection, err error) {
	if s.Connection, err = c.DB.Connections.Get(c, connectionID); err != nil {
		return s, err
	}
	if s.spec, err = c.DB.Connections.ServingSpec(c, connectionID); err != nil {
		return s, err
	}
	if s.Workspace != c.Workspace || s.spec.Plugin == nil {
		return s, NotFound("connection %s: not found", connectionID)
	}
	s.plugin, err = plugin.Parse(s.spec.Plugin)
	return s, err
}

func objectOrEmpty(object json.RawMessage) json.RawMessage {
	if len(object) == 0 {
		return json.RawMessage("{}")
	}
	return object
}

// ApplyRequest is a plugin, and the connection that uses it.
type ApplyRequest struct {
	Plugin     json.RawMessage `json:"plugin" doc:"The plugin, with every schema inline or in its schemaFiles"`
	Connection string          `json:"connection,omitempty" doc:"The default is the plugin's slug"`
	Config     json.RawMessage `json:"config,omitempty" doc:"The ingestionConfig. Without it, the stored one stays"`
	Backfill   bool            `json:"backfill,omitempty" doc:"Read from raw the columns that were added after stored records came"`
	DryRun     bool            `json:"dryRun,omitempty" doc:"Say what would change, and change nothing"`
	FailOn     []string        `json:"failOn,omitempty" doc:"Refuse with a 409 if a table would take one of these classes"`
}

// Applied is what an apply did.
type Applied struct {
	ConnectionID string          `json:"connectionId"`
	Connection   string          `json:"connection"`
	Taps         []AppliedTap    `json:"taps"`
	Warnings     plugin.Problems `json:"warnings"`
	Differs      bool            `json:"differs" doc:"The plugin or its config is not the one that was stored"`
}

// Created is the change of a tap that is new.
const Created = "CREATED"

// AppliedTap is what became of one tap.
type AppliedTap struct {
	ID      string   `json:"id"`
	Tap     string   `json:"tap"`
	Topic   string   `json:"topic"`
	Enabled bool     `json:"enabled"`
	Tables  []string `json:"tables"`
	Change  string   `json:"change" doc:"CREATED, or the class of the change"`
	Reasons []string `json:"reasons,omitempty"`
	Rebuild *Rebuild `json:"rebuild,omitempty" doc:"The rebuild that the change waits for, unless it was declined"`
	Left    bool     `json:"left,omitempty" doc:"The plugin no longer has the tap"`
	Filling
}

// Apply registers or updates a plugin and its connection.
var Apply = Route[ApplyRequest, Applied]{
	Name: "apply", Method: http.MethodPost, Path: "/api/connections", Needs: Write,
	Summary: "Register or update a plugin and its connection, and wait until its plan is in use",
	Handle:  apply,
}

func apply(c *Call, in ApplyRequest) (Applied, error) {
	if !bytes.HasPrefix(in.Plugin, []byte("{")) {
		return Applied{}, Invalid("plugin must be a JSON object")
	}
	p, err := planner.Parse(in.Plugin)
	if err != nil {
		return Applied{}, err
	}
	name := cmp.Or(in.Connection, p.Slug)
	if err := plugin.CheckConnectionName(name); err != nil {
		return Applied{}, Invalid("%v", err)
	}
	failOn, err := planner.ParseFailOn(in.FailOn)
	if err != nil {
		return Applied{}, Invalid("failOn: %v", err)
	}
	request := plan.Request{Workspace: c.Workspace, Connection: name, FailOn: failOn, Edit: c.vetted(func(spec *control.Spec) error {
		if err := checkSamePlugin(name, spec.Plugin, p.Slug); err != nil {
			return err
		}
		spec.Plugin = in.Plugin
		addTaps(spec, p)
		return setObject(&spec.Config, "config", in.Config)
	})}
	submit := plan.Submit
	if in.DryRun {
		submit = plan.DryRun
	}
	proposal, err := submit(c, c.Env, request)
	if err != nil {
		return Applied{}, err
	}
	applied := appliedOf(proposal)
	if in.DryRun {
		for i, step := range proposal.Steps {
			outcomes, err := step.Foresee(c, c.DB.Store, in.Backfill)
			if err != nil {
				return Applied{}, err
			}
			days, err := c.foreseeDays(step)
			if err != nil {
				return Applied{}, err
			}
			applied.Taps[i].Reasons = slices.Concat(applied.Taps[i].Reasons, outcomes, days)
		}
		return applied, nil
	}
	left, err := c.awaitFilling(proposal.Steps, in.Backfill)
	if err != nil {
		return applied, err
	}
	for i, step := range proposal.Steps {
		applied.Taps[i].Filling = left[i]
		if applied.Taps[i].Rebuild, err = c.rebuildFor(step); err != nil {
			return applied, err
		}
	}
	return applied, nil
}

// change edits a connection, and returns once the plan stage has served the result.
func (c *Call) change(connection string, edit func(*control.Spec) error) (*plan.Proposal, error) {
	return plan.Submit(c, c.Env, plan.Request{Workspace: c.Workspace, Connection: connection, Edit: c.vetted(edit)})
}

// checkSamePlugin keeps a mistyped --connection from retiring every tap of another plugin.
func checkSamePlugin(connection string, stored json.RawMessage, slug string) error {
	var old struct {
		Slug string `json:"slug"`
	}
	if len(stored) == 0 {
		return nil
	}
	if err := json.Unmarshal(stored, &old); err != nil || old.Slug == slug {
		return err
	}
	return Conflict("the connection %s uses the plugin %s, not %s; give the connection another name", connection, old.Slug, slug)
}

func addTaps(spec *control.Spec, p *plugin.Plugin) {
	for _, tap := range p.Taps {
		addTap(spec, &tap)
	}
}

// addTap gives a connection a tap that is new, or that was dropped.
func addTap(spec *control.Spec, tap *plugin.Tap) {
	if spec.Taps == nil {
		spec.Taps = map[string]control.TapSpec{}
	}
	if known := spec.Taps[tap.Name]; known.ID == "" {
		spec.Taps[tap.Name] = control.TapSpec{ID: control.NewID(), Enabled: tap.Enabled(), Config: known.Config}
	}
}

// setObject stores a JSON object. Null clears it, and a value that was left out leaves it.
func setObject(stored *json.RawMessage, name string, value json.RawMessage) error {
	switch {
	case value == nil:
	case string(value) == "null":
		*stored = nil
	case value[0] == '{':
		*stored = value
	default:
		return Invalid("%s must be a JSON object", name)
	}
	return nil
}

func appliedOf(p *plan.Proposal) Applied {
	applied := Applied{ConnectionID: p.Connection.ID, Connection: p.Connection.Name, Warnings: append(plugin.Problems{}, p.Warnings...), Differs: p.Differs}
	for _, step := range p.Steps {
		tap := AppliedTap{ID: step.Tap.ID, Tap: step.Tap.Name, Topic: step.Tap.Topic, Enabled: step.Tap.Enabled, Change: Created}
		if step.Old != nil {
			tap.Change, tap.Reasons = string(step.Wanted().Class), step.Reasons()
		}
		for _, table := range step.Plan.AllTables() {
			tap.Tables = append(tap.Tables, table.Name)
		}
		applied.Taps = append(applied.Taps, tap)
	}
	for _, left := range p.Left {
		applied.Taps = append(applied.Taps, AppliedTap{
			ID: left.Tap.ID, Tap: left.Tap.Name, Topic: left.Tap.Topic, Tables: []string{}, Change: string(planner.Removed), Left: true,
			Reasons: []string{"the plugin no longer has this tap: its tables are hidden until it is back"},
		})
	}
	return applied
}
