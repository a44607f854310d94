package api

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/plan/planner"
)

// TapSettings is all that a workspace can change of a tap. What is left out stays as it is.
type TapSettings struct {
	Enabled      *bool           `json:"enabled,omitempty"`
	Name         *string         `json:"name,omitempty"`
	Description  *string         `json:"description,omitempty"`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty" doc:"A subset of the plugin's schema. Null goes back to all of it"`
	Config       json.RawMessage `json:"config,omitempty" doc:"Replaces the tap's config. Its key source attaches a topic"`
}

// TapPatch changes a workspace tap.
type TapPatch struct {
	ByID
	TapSettings
}

// NewTap names a tap of a connection's plugin.
type NewTap struct {
	ConnectionID string `json:"connectionId"`
	Tap          string `json:"tap"`
	TapSettings
}

// TapSwitch enables or disables a tap.
type TapSwitch struct {
	TapPath
	Enabled *bool `json:"enabled"`
}

// PatchTap changes a workspace tap.
var PatchTap = Route[TapPatch, WorkspaceTap]{
	Name: "patchTap", Method: http.MethodPatch, Path: workspaceTapsRoute + "/{id}", Needs: Write,
	Summary: "Disable or reconfigure a tap, and wait until its plan is in use",
	Handle: func(c *Call, in TapPatch) (WorkspaceTap, error) {
		tap, err := c.tapByID(in.ID)
		if err != nil {
			return WorkspaceTap{}, err
		}
		return c.changeTap(tap, in.TapSettings)
	},
}

// CreateTap enables a tap. A connection has every tap of its plugin from the start, so none is made.
var CreateTap = Route[NewTap, WorkspaceTap]{
	Name: "createTap", Method: http.MethodPost, Path: workspaceTapsRoute + "/create-tenant-connector-tap", Needs: Write,
	Summary: "Enable a tap on a connection",
	Handle: func(c *Call, in NewTap) (WorkspaceTap, error) {
		if in.ConnectionID == "" || in.Tap == "" || !storable(in.ConnectionID) {
			return WorkspaceTap{}, Invalid("give connectionId, and in tap the name of a tap of its plugin")
		}
		s, err := c.serving(in.ConnectionID)
		if err != nil {
			return WorkspaceTap{}, err
		}
		if in.Enabled == nil {
			in.Enabled = new(true)
		}
		return c.changeNamedTap(TapPath{s.Name, in.Tap}, in.TapSettings)
	},
}

// SwitchTap enables or disables a tap by its name.
var SwitchTap = Route[TapSwitch, WorkspaceTap]{
	Name: "switchTap", Method: http.MethodPut, Path: tapRoute + "/enabled", Needs: Write,
	Summary: "Enable or disable a tap by its name",
	Handle: func(c *Call, in TapSwitch) (WorkspaceTap, error) {
		if in.Enabled == nil {
			return WorkspaceTap{}, Invalid("give enabled, as true or false")
		}
		return c.changeNamedTap(in.TapPath, TapSettings{Enabled: in.Enabled})
	},
}

// SkipGap restarts a tap whose next record Kafka no longer has.
var SkipGap = Route[TapPath, WorkspaceTap]{
	Name: "skipGap", Method: http.MethodPost, Path: tapRoute + "/skip-gap", Needs: Write,
	Summary: "Restart a tap whose next record Kafka no longer has",
	Handle: func(c *Call, in TapPath) (WorkspaceTap, error) {
		tap, err := c.findTap(in)
		if err != nil {
			return WorkspaceTap{}, err
		}
		switch err := check.SkipGap(c, c.Env, tap.ID); {
		case errors.Is(err, check.ErrNoGap), errors.Is(err, bus.ErrNoTopic):
			return WorkspaceTap{}, Conflict("%s: %v", in, err)
		case err != nil:
			return WorkspaceTap{}, err
		}
		return c.workspaceTap(tap.ID)
	},
}

func (c *Call) changeNamedTap(path TapPath, settings TapSettings) (WorkspaceTap, error) {
	tap, err := c.findTap(path)
	if err != nil {
		return WorkspaceTap{}, err
	}
	return c.changeTap(tap, settings)
}

// changeTap also lets a stopped tap try again when it is enabled.
func (c *Call) changeTap(tap control.Tap, settings TapSettings) (WorkspaceTap, error) {
	if _, err := c.change(tap.Connection, func(spec *control.Spec) error { return settings.edit(spec, tap.Name) }); err != nil {
		return WorkspaceTap{}, err
	}
	if tap.Stopped != "" && settings.Enabled != nil && *settings.Enabled {
		if err := c.DB.RestartTap(c, tap, tap.Incarnation); err != nil {
			return WorkspaceTap{}, err
		}
		c.Announce(c, tap.ID)
	}
	if err := c.awaitPlans(tap.ID); err != nil {
		return WorkspaceTap{}, err
	}
	return c.workspaceTap(tap.ID)
}

func (s TapSettings) edit(spec *control.Spec, name string) (err error) {
	tap := spec.Taps[name]
	setIfGiven(&tap.Enabled, s.Enabled)
	setIfGiven(&tap.Name, s.Name)
	setIfGiven(&tap.Description, s.Description)
	if err := setObject(&tap.Config, "config", s.Config); err != nil {
		return err
	}
	if s.OutputSchema != nil {
		if tap.Overlay, err = newOverlay(spec, name, s.OutputSchema); err != nil {
			return err
		}
	}
	spec.Taps[name] = tap
	return nil
}

func setIfGiven[T any](stored, given *T) {
	if given != nil {
		*stored = *given
	}
}

func newOverlay(spec *control.Spec, tap string, given json.RawMessage) (json.RawMessage, error) {
	var schema json.RawMessage
	if err := setObject(&schema, "outputSchema", given); err != nil || schema == nil {
		return nil, err
	}
	p, err := planner.Parse(spec.Plugin)
	if err != nil {
		return nil, err
	}
	overlay, err := planner.NewOverlay(p, tap, schema, spec.Config)
	if err != nil {
		return nil, err
	}
	return json.Marshal(overlay)
}
