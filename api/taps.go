package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/plan/planner"
	"github.com/taplake/taplake/stages/sync/files"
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
			return s.describe(c, tap)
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
	return s.describe(c, tap)
}

func (s servingConnection) describe(c *Call, tap control.Tap) (WorkspaceTap, error) {
	spec, declared := s.spec.Taps[tap.Name], s.plugin.Tap(tap.Name)
	if declared == nil {
		return WorkspaceTap{}, Conflict("%s.%s has just left its plugin; ask again", tap.Connection, tap.Name)
	}
	overlay, err := plan.OverlayOf(spec)
	if err != nil {
		return WorkspaceTap{}, err
	}
	serving, err := c.Taps.Plan(c, tap.ID, tap.PlanVersion)
	if err != nil {
		return WorkspaceTap{}, err
	}
	schema, err := overlay.OutputSchema(s.plugin, tap.Name, serving)
	return WorkspaceTap{
		ID: tap.ID, ConnectionID: tap.ConnectionID, Connection: tap.Connection, Tap: tap.Name,
		Name: cmp.Or(spec.Name, tap.Name), Description: cmp.Or(spec.Description, declared.Description),
		Enabled: tap.Enabled, Topic: tap.Topic, OutputSchema: schema, Config: objectOrEmpty(spec.Config),
	}, err
}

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

// CreateTap enables a tap. A connection has every tap of its plugin from the start, so one is made only if it was dropped.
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
		if declared := s.plugin.Tap(in.Tap); declared != nil && s.spec.Taps[in.Tap].ID == "" {
			_, err := c.change(s.Name, func(spec *control.Spec) error {
				addTap(spec, declared)
				return in.edit(spec, in.Tap)
			})
			if err != nil {
				return WorkspaceTap{}, err
			}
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
	Summary: "Restart a tap whose next record Kafka no longer has, or else move it to its next source undrained",
	Handle: onTap(func(c *Call, tap control.Tap, in TapPath) (WorkspaceTap, error) {
		err := check.SkipGap(c, c.Env, tap.ID)
		if errors.Is(err, check.ErrNoGap) {
			if waited, failure := plan.SkipDrain(c, c.Env, tap); waited || failure != nil {
				err = failure
			}
		}
		switch {
		case errors.Is(err, check.ErrNoGap), errors.Is(err, bus.ErrNoTopic), errors.Is(err, control.ErrConflict):
			return WorkspaceTap{}, Conflict("%s: %v", in, err)
		case err != nil:
			return WorkspaceTap{}, err
		}
		return c.workspaceTap(tap.ID)
	}),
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
		restart := func(tx control.Store) error { return tx.Taps.Restart(c, tap, tap.Incarnation) }
		if err := c.audited(tap.Act("tap enable", "it had stopped"), restart); err != nil {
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
	tap, err := specOf(spec, name)
	if err != nil {
		return err
	}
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

const tapRoute = "/api/connections/{connection}/taps/{tap}"

// TapPath names a tap in a route's path.
type TapPath struct {
	Connection string `path:"connection" json:"-"`
	Tap        string `path:"tap" json:"-"`
}

func (p TapPath) String() string { return p.Connection + "." + p.Tap }

func (p TapPath) tapPath() TapPath { return p }

// TapFilter picks a connection's taps, or one of them. Its zero value picks all.
type TapFilter struct {
	Connection string `query:"connection" json:"-" doc:"Only taps of the connection with this name"`
	Tap        string `query:"tap" json:"-" doc:"Only this tap of that connection"`
}

// findTaps reads the taps that a filter picks. A tap's name may differ in case and punctuation, so
// the name of its table finds it too.
func (c *Call) findTaps(f TapFilter) ([]control.Tap, error) {
	taps, err := c.DB.Taps.List(c, c.Workspace)
	if err != nil || f == (TapFilter{}) {
		return taps, err
	}
	taps = slices.DeleteFunc(taps, func(t control.Tap) bool { return t.Connection != f.Connection })
	if len(taps) == 0 {
		return nil, NotFound("the workspace %s has no connection %q; `taplake apply` adds one", c.Workspace, f.Connection)
	}
	if f.Tap == "" {
		return taps, nil
	}
	i := files.MatchName(f.Tap, tapNames(taps))
	if i < 0 {
		return nil, NotFound("%s has no tap %q; it has: %s", f.Connection, f.Tap, strings.Join(tapNames(taps), ", "))
	}
	return taps[i : i+1], nil
}

func (c *Call) findTap(path TapPath) (control.Tap, error) {
	taps, err := c.findTaps(TapFilter(path))
	if err != nil {
		return control.Tap{}, err
	}
	return taps[0], nil
}

// onTap makes the handler of a route whose path names a tap, which it looks up first.
func onTap[In interface{ tapPath() TapPath }, Out any](handle func(*Call, control.Tap, In) (Out, error)) func(*Call, In) (Out, error) {
	return func(c *Call, in In) (out Out, err error) {
		tap, err := c.findTap(in.tapPath())
		if err != nil {
			return out, err
		}
		return handle(c, tap, in)
	}
}

func (c *Call) tapByID(id string) (control.Tap, error) {
	tap, err := c.DB.Taps.Get(c, id)
	if err == nil && tap.Workspace != c.Workspace {
		return control.Tap{}, NotFound("tap %s: not found", id)
	}
	return tap, err
}

func (c *Call) pageOfTaps(in TapsRequest) (Page[control.Tap], error) {
	taps, err := c.findTaps(in.TapFilter)
	if err != nil {
		return Page[control.Tap]{}, err
	}
	return pageOf(in.Paging, taps, func(t control.Tap) string { return t.Connection + "." + t.Name })
}

func tapNames(taps []control.Tap) []string {
	return mapped(taps, func(t control.Tap) string { return t.Name })
}

// TapPlan is a tap's tables, as `taplake plan --json` shows them.
type TapPlan struct {
	planner.TapReport
	Shards int `json:"shards"`
}

// Comparison is what a rebuild would change.
type Comparison struct {
	Before TapPlan `json:"before" doc:"The plan that serves now"`
	After  TapPlan `json:"after" doc:"Each table has its class and reasons. One that goes away has no columns"`
	Stakes []Stake `json:"stakes" doc:"What it loses or may lose, as far as the plans tell"`
}

// GetTapPlan reads the plan that serves.
var GetTapPlan = Route[TapPath, TapPlan]{
	Name: "getTapPlan", Method: http.MethodGet, Path: tapRoute + "/plan", Needs: Read,
	Summary: "Get a tap's tables, columns, keys and foreign keys",
	Handle: onTap(func(c *Call, tap control.Tap, _ TapPath) (TapPlan, error) {
		plan, err := c.DB.Plans.Get(c, tap.ID, tap.PlanVersion)
		if err != nil {
			return TapPlan{}, err
		}
		return TapPlan{planner.ReportTap(c.shownOf(plan)), tap.Shards}, nil
	}),
}

// CompareRebuild sets a rebuild's plan beside the one that serves.
var CompareRebuild = Route[ByID, Comparison]{
	Name: "compareRebuild", Method: http.MethodGet, Path: rebuildsRoute + "/{id}/plans", Needs: ViewRebuilds,
	Summary: "Get a tap's tables before and after a rebuild that waits or runs",
	Handle:  compareRebuild,
}

func compareRebuild(c *Call, in ByID) (out Comparison, err error) {
	err = c.DB.View(c, func(tx control.Store) error {
		r, err := tx.Rebuilds.Get(c, in.ID)
		switch {
		case err != nil:
			return err
		case r.Workspace != c.Workspace:
			return NotFound("rebuild %s: not found", in.ID)
		case !r.State.Waits() && !r.State.Runs():
			return Conflict("the rebuild is %s; only one that waits or runs has a before and an after", r.State)
		}
		out, err = c.compare(tx, r)
		return err
	})
	return out, err
}

func (c *Call) compare(tx control.Store, r control.Rebuild) (Comparison, error) {
	tap, err := tx.Taps.Get(c, r.TapID)
	if err != nil {
		return Comparison{}, err
	}
	before, err := tx.Plans.Get(c, tap.ID, tap.PlanVersion)
	if err != nil {
		return Comparison{}, err
	}
	after, err := tx.Plans.Get(c, tap.ID, cmp.Or(r.PlanVersion, tap.PlanVersion))
	if err != nil {
		return Comparison{}, err
	}
	before, after = c.shownOf(before), c.shownOf(after)
	return Comparison{
		Before: TapPlan{planner.ReportTap(before), before.Shards},
		After:  TapPlan{planner.ReportTap(after).With(planner.Classify(before, after)), after.Shards},
		Stakes: stakesOf(before, after),
	}, nil
}
