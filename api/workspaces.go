package api

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
)

// workspaceName keeps a name safe in topics, paths, headers and catalog names.
var workspaceName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// WorkspaceChange is a workspace's new settings. One that is left out stays as it is.
type WorkspaceChange struct {
	Name            string `path:"name" json:"-"`
	RebuildApproval string `json:"rebuildApproval,omitempty" doc:"manual or auto"`
	ReaderIdentity  *bool  `json:"readerIdentity,omitempty" doc:"Whether readers see the accounts and people whose rows they can open"`
}

// ListWorkspaces lists the workspaces that the token opens.
var ListWorkspaces = Route[Paging, Page[control.Workspace]]{
	Name: "listWorkspaces", Method: http.MethodGet, Path: "/api/workspaces", Needs: Read,
	Summary: "List the workspaces that the token opens",
	Handle: func(c *Call, in Paging) (Page[control.Workspace], error) {
		all, err := c.DB.Workspaces.List(c)
		if err != nil {
			return Page[control.Workspace]{}, err
		}
		all = slices.DeleteFunc(all, func(w control.Workspace) bool { return !c.Token.Opens(w.Name) })
		return pageOf(in, all, func(w control.Workspace) string { return w.Name })
	},
}

// CreateWorkspace creates a workspace.
var CreateWorkspace = Route[control.Workspace, control.Workspace]{
	Name: "createWorkspace", Method: http.MethodPost, Path: "/api/workspaces", Needs: Admin,
	Summary: "Create a workspace, with a token that spans all",
	Handle: func(c *Call, w control.Workspace) (control.Workspace, error) {
		if !c.Token.spansAll() {
			return w, Forbidden("only a token that spans all workspaces can create one")
		}
		if !workspaceName.MatchString(w.Name) {
			return w, Invalid("%q cannot name a workspace: use up to 63 of a-z, 0-9, _ and -, and start with a letter or digit", w.Name)
		}
		w.RebuildApproval = cmp.Or(w.RebuildApproval, control.ApproveManually)
		if err := checkApproval(w.RebuildApproval); err != nil {
			return w, err
		}
		given := WorkspaceChange{Name: w.Name, RebuildApproval: w.RebuildApproval}
		if w.ReaderIdentity {
			given.ReaderIdentity = new(true)
		}
		return w, c.audited(given.act(control.WorkspaceCreated), func(tx control.Store) error { return tx.Workspaces.Create(c, w) })
	},
}

// SetWorkspace changes a workspace's settings.
var SetWorkspace = Route[WorkspaceChange, control.Workspace]{
	Name: "setWorkspace", Method: http.MethodPatch, Path: "/api/workspaces/{name}", Needs: Admin,
	Summary: "Change a workspace's settings",
	Handle:  setWorkspace,
}

func setWorkspace(c *Call, in WorkspaceChange) (w control.Workspace, err error) {
	switch {
	case !c.Token.Opens(in.Name):
		return w, NotFound("workspace %s: not found", in.Name)
	case in.RebuildApproval != "":
		err = checkApproval(in.RebuildApproval)
	case in.ReaderIdentity == nil:
		err = Invalid("give rebuildApproval, which is manual or auto, or readerIdentity")
	}
	if err != nil {
		return w, err
	}
	err = c.audited(in.act("workspace set"), func(tx control.Store) (err error) {
		if err = tx.Workspaces.Lock(c, in.Name); err == nil {
			w, err = tx.Workspaces.Get(c, in.Name)
		}
		if err != nil {
			return err
		}
		w.RebuildApproval, w.ReaderIdentity = cmp.Or(in.RebuildApproval, w.RebuildApproval), *cmp.Or(in.ReaderIdentity, &w.ReaderIdentity)
		return tx.Workspaces.Set(c, w)
	})
	if err != nil {
		return w, err
	}
	return w, c.wakePendingRebuilds(w.Name)
}

// act names the settings that are given.
func (in WorkspaceChange) act(action string) control.Act {
	var settings []string
	if in.RebuildApproval != "" {
		settings = append(settings, "rebuild approval "+in.RebuildApproval)
	}
	if in.ReaderIdentity != nil {
		settings = append(settings, "reader identity "+OnOrOff(*in.ReaderIdentity))
	}
	return control.Act{Workspace: in.Name, Action: action, Subject: in.Name, Detail: strings.Join(settings, ", ")}
}

// OnOrOff spells a switch as the commands do.
func OnOrOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

// wakePendingRebuilds has the rebuild stage look at once whether they still need approval.
func (c *Call) wakePendingRebuilds(workspace string) error {
	all, err := c.DB.Rebuilds.OfWorkspace(c, workspace)
	for _, r := range all {
		if r.State == control.PendingApproval {
			c.Announce(c, r.TapID)
		}
	}
	return err
}

func checkApproval(approval string) error {
	if approval != control.ApproveManually && approval != control.ApproveAutomatically {
		return Invalid("rebuildApproval is manual or auto, not %q", approval)
	}
	return nil
}
