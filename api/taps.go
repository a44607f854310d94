package api

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/plan"
)

const workspaceTapsRoute = "/api/tenant-connector-taps"

// WorkspaceTap is a tap of a plugin, as one connection has it.
type WorkspaceTap struct {
	ID           string          `json:"id"`
	ConnectionID string          `json:"connectionId"`
	Connection   string          `json:"connection"`
	Tap          string          `json:"tap" doc:"Its name in the plugin"`
	Name         string          `json:"name" doc:"For display: tables and topics do not follow it"`
	Description  string          `json:"description"`
	Enabled      bool            `json:"enabled"`
	Topic        string          `json:"topic"`
	OutputSchema json.RawMessage `json:"outputSchema"`
	Config       json.RawMessage `json:"config"`
}

// TapsRequest picks workspace taps.
type TapsRequest struct {
	Paging
	TapFilter
}

// ListTaps lists the workspace's taps.
var ListTaps = Route[TapsRequest, Page[WorkspaceTap]]{
	Name: "listTaps", Method: http.MethodGet, Path: workspaceTapsRoute + "/tenant-connector-taps", Needs: Read,
	Summary: "List the workspace's taps and their state",
	Handle: func(c *Call, in TapsRequest) (Page[WorkspaceTap], error) {
		page, err := c.pageOfTaps(in)
		if err != nil {
			return Page[WorkspaceTap]{}, err
		}
		var s servingConnection
		return mapPage(page, func(tap control.Tap) (_ WorkspaceTap, err error) {
			if s.ID != tap.ConnectionID {
				if s, err = c.serving(tap.ConnectionID); err != nil {
					return WorkspaceTap{}, err
				}
			}
			return s.describe(tap)
		})
	},
}

// GetTap reads one workspace tap.
var GetTap = Route[ByID, WorkspaceTap]{
	Name: "getTap", Method: http.MethodGet, Path: workspaceTapsRoute + "/{id}", Needs: Read,
	Summary: "Get a workspace tap",
	Handle:  func(c *Call, in ByID) (WorkspaceTap, error) { return c.workspaceTap(in.ID) },
}

func (c *Call) workspaceTap(id string) (WorkspaceTap, error) {
	tap, err := c.tapByID(id)
	if err != nil {
		return WorkspaceTap{}, err
	}
	s, err := c.serving(tap.ConnectionID)
	if err != nil {
		return WorkspaceTap{}, err
	}
	return s.describe(tap)
}

func (s servingConnection) describe(tap control.Tap) (WorkspaceTap, error) {
	spec, declared := s.spec.Taps[tap.Name], s.plugin.Tap(tap.Name)
	if declared == nil {
		return WorkspaceTap{}, Conflict("%s.%s has just left its plugin; ask again", tap.Connection, tap.Name)
	}
	overlay, err := plan.OverlayOf(spec)
	if err != nil {
		return WorkspaceTap{}, err
	}
	schema, err := overlay.OutputSchema(s.plugin, tap.Name)
	return WorkspaceTap{
		ID: tap.ID, ConnectionID: tap.ConnectionID, Connection: tap.Connection, Tap: tap.Name,
		Name: cmp.Or(spec.Name, tap.Name), Description: cmp.Or(spec.Description, declared.Description),
		Enabled: tap.Enabled, Topic: tap.Topic, OutputSchema: schema, Config: objectOrEmpty(spec.Config),
	}, err
}
