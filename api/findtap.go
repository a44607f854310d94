package api

import (
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/files"
)

const tapRoute = "/api/connections/{connection}/taps/{tap}"

// TapPath names a tap in a route's path.
type TapPath struct {
	Connection string `path:"connection" json:"-"`
	Tap        string `path:"tap" json:"-"`
}

func (p TapPath) String() string { return p.Connection + "." + p.Tap }

// TapFilter picks a connection's taps, or one of them. Its zero value picks all.
type TapFilter struct {
	Connection string `query:"connection" json:"-" doc:"Only taps of the connection with this name"`
	Tap        string `query:"tap" json:"-" doc:"Only this tap of that connection"`
}

// findTaps reads the taps that a filter picks. A tap's name may differ in case and punctuation, so
// the name of its table finds it too.
func (c *Call) findTaps(f TapFilter) ([]control.Tap, error) {
	taps, err := c.DB.WorkspaceTaps(c, c.Workspace)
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

func (c *Call) tapByID(id string) (control.Tap, error) {
	tap, err := c.DB.Tap(c, id)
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
	names := make([]string, len(taps))
	for i, tap := range taps {
		names[i] = tap.Name
	}
	return names
}
