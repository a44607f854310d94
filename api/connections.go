package api

import (
	"encoding/json"
	"net/http"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/plugin"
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
		all, err := c.DB.Connections(c, c.Workspace)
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
	if s.Connection, err = c.DB.Connection(c, connectionID); err != nil {
		return s, err
	}
	if s.spec, err = c.DB.ServingSpec(c, connectionID); err != nil {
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
