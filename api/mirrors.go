package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/stages/mirror"
)

// The states of a mirror.
const (
	MirrorCurrent  = "current"
	MirrorBehind   = "behind"
	MirrorFailing  = "failing"
	MirrorRemoving = "removing"
	MirrorRemoved  = "removed"
)

// NewMirror asks for a mirror.
type NewMirror struct {
	Name string `json:"name"`
	control.MirrorTarget
}

// Mirror is another catalog that shows the workspace's tables, and how far it has come.
type Mirror struct {
	NewMirror
	State      string   `json:"state" doc:"current, behind, failing, removing or removed"`
	Tables     int      `json:"tables" doc:"How many it should show"`
	Behind     int      `json:"behind" doc:"How many it has yet to move or drop"`
	Failing    int      `json:"failing" doc:"How many of those failed at their last attempt"`
	LagSeconds float64  `json:"lagSeconds" doc:"Age of the oldest change that it lacks"`
	Problem    string   `json:"problem,omitempty" doc:"Which tables have failed, and why"`
	Unattended bool     `json:"unattended,omitempty" doc:"No worker has it. Mirrors run beside the publish stage"`
	LeftOut    []string `json:"leftOut,omitempty" doc:"Connections that are not mirrored, because they have access rules"`
}

// TapMirror is how one mirror stands with a tap.
type TapMirror struct {
	Name       string  `json:"name"`
	LagSeconds float64 `json:"lagSeconds" doc:"Age of the oldest change to the tap's tables that it lacks"`
	Problem    string  `json:"problem,omitempty"`
}

// ByName names one object of the workspace.
type ByName struct {
	Name string `path:"name" json:"-"`
}

// MirrorRemoval asks for the end of a mirror.
type MirrorRemoval struct {
	ByName
	Abandon bool `query:"abandon" json:"-" doc:"Forget it at once, and leave its tables in the other catalog, where they soon lose their files"`
}

// AddMirror creates a mirror, and does not wait for it.
var AddMirror = Route[NewMirror, Mirror]{
	Name: "addMirror", Method: http.MethodPost, Path: "/api/mirrors", Needs: Admin,
	Summary: "Show the workspace's tables in Glue or in another REST catalog",
	Handle:  addMirror,
}

// ListMirrors lists mirrors.
var ListMirrors = Route[Paging, Page[Mirror]]{
	Name: "listMirrors", Method: http.MethodGet, Path: "/api/mirrors", Needs: Admin,
	Summary: "List the workspace's mirrors, with their lag",
	Handle: func(c *Call, in Paging) (Page[Mirror], error) {
		stored, err := c.DB.Mirrors.List(c, c.Workspace)
		all := make([]Mirror, len(stored))
		for i := 0; i < len(stored) && err == nil; i++ {
			all[i], err = c.mirrorOf(stored[i])
		}
		if err != nil {
			return Page[Mirror]{}, err
		}
		return pageOf(in, all, func(m Mirror) string { return m.Name })
	},
}

// GetMirror gets one mirror.
var GetMirror = Route[ByName, Mirror]{
	Name: "getMirror", Method: http.MethodGet, Path: "/api/mirrors/{name}", Needs: Admin,
	Summary: "Get a mirror, with its lag",
	Handle: func(c *Call, in ByName) (Mirror, error) {
		m, err := c.DB.Mirrors.Named(c, c.Workspace, in.Name)
		if err != nil {
			return Mirror{}, err
		}
		return c.mirrorOf(m)
	},
}

// RemoveMirror starts to remove a mirror. It is listed until its tables are dropped.
var RemoveMirror = Route[MirrorRemoval, Mirror]{
	Name: "removeMirror", Method: http.MethodDelete, Path: "/api/mirrors/{name}", Needs: Admin,
	Summary: "Drop a mirror's tables from the other catalog, and then forget it",
	Handle: func(c *Call, in MirrorRemoval) (Mirror, error) {
		m, err := c.DB.Mirrors.Named(c, c.Workspace, in.Name)
		if err != nil {
			return Mirror{}, err
		}
		defer c.Announce(c, "")
		if in.Abandon {
			err := c.audited(c.entry("mirror remove", m.Name, "its tables were abandoned"), func(tx control.Store) error { return tx.Mirrors.Forget(c, m.ID) })
			return Mirror{NewMirror: NewMirror{m.Name, m.Target}, State: MirrorRemoved}, err
		}
		if err := c.audited(c.entry("mirror remove", m.Name, ""), func(tx control.Store) error { return tx.Mirrors.Remove(c, m.ID) }); err != nil {
			return Mirror{}, err
		}
		m.Removing = true
		return c.mirrorOf(m)
	},
}

func addMirror(c *Call, in NewMirror) (Mirror, error) {
	if err := in.check(); err != nil {
		return Mirror{}, err
	}
	w, err := scope.Read(c, c.DB, c.Taps, c.Workspace)
	if err != nil {
		return Mirror{}, err
	}
	for _, name := range in.Connections {
		if !storable(name) {
			return Mirror{}, Invalid("a connection's name cannot hold a NUL character")
		}
		if _, err := c.DB.Connections.Named(c, c.Workspace, name); err != nil {
			return Mirror{}, err
		}
		if found := w.Connection(name); found != nil && mirror.HasRules(found) && !in.Unfiltered {
			return Mirror{}, Invalid("the connection %s has access rules, and whoever reads a mirror goes around them; give --unfiltered to mirror it all the same", name)
		}
	}
	others, err := c.DB.Mirrors.List(c, c.Workspace)
	if err != nil {
		return Mirror{}, err
	}
	for _, other := range others {
		if other.Name != in.Name && !other.Removing && mirror.Clash(w, other.Target, in.MirrorTarget) {
			return Mirror{}, Conflict("the mirror %s already shows some of these connections in that catalog; "+
				"remove it, or give another --connection or --database-prefix", other.Name)
		}
	}
	m := control.Mirror{
		ID: control.NewID(), Workspace: c.Workspace, Name: in.Name, Target: in.MirrorTarget,
		Progress: control.MirrorProgress{ReadAt: time.Now().UnixMilli()},
	}
	if err := c.audited(c.entry("mirror add", m.Name, in.audited()), func(tx control.Store) error { return tx.Mirrors.Create(c, m) }); err != nil {
		return Mirror{}, err
	}
	c.Announce(c, "")
	return c.mirrorOf(m)
}

// audited says what the mirror shows, and where. Of an address it gives only the host, since the rest may hold a secret.
func (in NewMirror) audited() string {
	where := "Glue"
	if in.REST != nil {
		if address, err := url.Parse(in.REST.URL); err == nil {
			where = address.Host
		}
	}
	text := cmp.Or(strings.Join(in.Connections, ", "), "every connection") + " in " + where
	if in.Unfiltered {
		text += ", unfiltered"
	}
	return text
}

var (
	// A prefix and a connection's name then stay within the 252 characters that engines allow a Glue database.
	databasePrefix = regexp.MustCompile(`^[a-z0-9_]{0,100}$`)
	awsRegion      = regexp.MustCompile(`^[a-z0-9-]{0,63}$`)
)

func (in NewMirror) check() error {
	switch {
	case !workspaceName.MatchString(in.Name):
		return Invalid("a mirror's name has 1 to 63 lower-case letters, digits, - and _, and starts with a letter or a digit")
	case (in.Glue == nil) == (in.REST == nil):
		return Invalid("a mirror needs either glue or rest")
	case !databasePrefix.MatchString(in.DatabasePrefix):
		return Invalid("a database prefix has at most 100 lower-case letters, digits and _")
	case in.Glue != nil && !awsRegion.MatchString(in.Glue.Region):
		return Invalid("a region looks like eu-west-1")
	case in.REST != nil:
		return checkREST(*in.REST)
	}
	return nil
}

// checkREST never repeats a URL, which may hold a password.
func checkREST(r control.RESTCatalog) error {
	plain := func(address string) bool {
		u, err := url.Parse(address)
		return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && u.RawQuery+u.Fragment == ""
	}
	switch {
	case !plain(r.URL) || r.TokenURL != "" && !plain(r.TokenURL):
		return Invalid("a mirror's URL looks like https://catalog.example.com/api; it is stored and shown, so it has no user, password or query")
	case r.SecretEnv != "" && r.SecretFile != "":
		return Invalid("a mirror's secret is in a variable or in a file, not both")
	case r.ClientID != "" && r.SecretEnv+r.SecretFile == "":
		return Invalid("a client ID needs its secret, in a variable or a file")
	case r.ClientID == "" && r.TokenURL+r.Scope != "":
		return Invalid("a token URL and a scope need a client ID")
	}
	return nil
}

func (c *Call) mirrorOf(m control.Mirror) (Mirror, error) {
	survey, err := mirror.Look(c, c.Env, m)
	shown := Mirror{
		NewMirror: NewMirror{m.Name, m.Target}, State: MirrorCurrent, LagSeconds: survey.Lag().Seconds(),
		Problem: survey.Problem(), Unattended: m.LeasedUntil < time.Now().UnixMilli(), LeftOut: survey.LeftOut,
	}
	for _, t := range survey.Tables {
		if t.TapID != "" {
			shown.Tables++
		}
		if t.Behind() {
			if shown.Behind++; t.Problem != "" {
				shown.Failing++
			}
		}
	}
	switch {
	case m.Removing:
		shown.State = MirrorRemoving
	case shown.Problem != "":
		shown.State = MirrorFailing
	case shown.Behind > 0:
		shown.State = MirrorBehind
	}
	return shown, err
}

// surveyedMirror is a mirror, with how its tables stand.
type surveyedMirror struct {
	control.Mirror
	survey mirror.Survey
}

// surveyMirrors leaves out those that it fails on.
func (s *Server) surveyMirrors(ctx context.Context, mirrors []control.Mirror) (surveyed []surveyedMirror, failures error) {
	for _, m := range mirrors {
		survey, err := mirror.Look(ctx, s.Env, m)
		if failures = errors.Join(failures, err); err == nil {
			surveyed = append(surveyed, surveyedMirror{m, survey})
		}
	}
	return surveyed, failures
}

// addMirrors gives each tap's status the mirrors of its workspace that show it, or would but for its access rules.
func (c *Call) addMirrors(taps []TapStatus, mirrors []surveyedMirror) {
	for _, m := range mirrors {
		if m.Workspace != c.Workspace {
			continue
		}
		byTap, leaving := map[string][]mirror.Table{}, map[string][]mirror.Table{}
		for _, t := range m.survey.Tables {
			if byTap[t.TapID] = append(byTap[t.TapID], t); t.TapID == "" {
				leaving[t.Name.Namespace] = append(leaving[t.Name.Namespace], t)
			}
		}
		for i := range taps {
			tap := &taps[i]
			own := mirror.Survey{Tables: slices.Concat(byTap[tap.ID], leaving[tap.Connection])}
			standing := TapMirror{m.Name, own.Lag().Seconds(), own.Problem()}
			if slices.Contains(m.survey.LeftOut, tap.Connection) && len(own.Tables) == 0 {
				standing.Problem = "left out, since its connection has access rules and the mirror is not --unfiltered"
			}
			if len(own.Tables) > 0 || standing.Problem != "" {
				tap.Mirrors = append(tap.Mirrors, standing)
			}
		}
	}
}
