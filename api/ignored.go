package api

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/stages/derive/facts"
)

// IgnoredEmail is an email that is nobody's, such as that of a shared mailbox.
type IgnoredEmail struct {
	Email    string `json:"email"`
	Accounts int    `json:"accounts" doc:"How many accounts have it"`
}

// EmailsRequest names some emails.
type EmailsRequest struct {
	Emails []string `json:"emails"`
}

// ListIgnored lists the emails that identity resolution ignores.
var ListIgnored = Route[Paging, Page[IgnoredEmail]]{
	Name: "listIgnored", Method: http.MethodGet, Path: "/api/identity/ignored", Needs: Query, Unfiltered: true,
	Summary: "List the emails that join no accounts",
	Handle: func(c *Call, in Paging) (Page[IgnoredEmail], error) {
		identity, err := c.DB.Workspaces.Identity(c, c.Workspace)
		if err != nil {
			return Page[IgnoredEmail]{}, err
		}
		counted, err := c.countAccounts(identity.Ignored)
		if err != nil {
			return Page[IgnoredEmail]{}, err
		}
		return pageOf(in, counted, func(e IgnoredEmail) string { return e.Email })
	},
}

// IgnoreEmails adds to the ignored emails. One that is there already stays.
var IgnoreEmails = Route[EmailsRequest, Page[IgnoredEmail]]{
	Name: "ignoreEmails", Method: http.MethodPost, Path: "/api/identity/ignore", Needs: Admin,
	Summary: "Keep some emails from joining accounts and from being readers, and wait until that is derived",
	Handle: func(c *Call, in EmailsRequest) (Page[IgnoredEmail], error) {
		return c.changeIgnored("identity ignore", in, func(ignored, named []string) ([]string, error) {
			if ignored = slices.Compact(slices.Sorted(slices.Values(append(ignored, named...)))); len(ignored) > limits.IgnoredEmails {
				return nil, Invalid("a workspace can ignore at most %d emails", limits.IgnoredEmails)
			}
			return ignored, nil
		})
	},
}

// UnignoreEmails takes emails off the list.
var UnignoreEmails = Route[EmailsRequest, Page[IgnoredEmail]]{
	Name: "unignoreEmails", Method: http.MethodPost, Path: "/api/identity/unignore", Needs: Admin,
	Summary: "Let some ignored emails join accounts and be readers again, and wait until that is derived",
	Handle: func(c *Call, in EmailsRequest) (Page[IgnoredEmail], error) {
		return c.changeIgnored("identity unignore", in, func(ignored, named []string) ([]string, error) {
			for _, email := range named {
				if !slices.Contains(ignored, email) {
					return nil, NotFound("%s is not ignored; `taplake identity ignored` lists the emails that are", email)
				}
			}
			return slices.DeleteFunc(ignored, func(email string) bool { return slices.Contains(named, email) }), nil
		})
	},
}

// emails spells them as the tables do, each once.
func (in EmailsRequest) emails() (emails []string, err error) {
	if len(in.Emails) == 0 || len(in.Emails) > limits.IgnoredEmails {
		return nil, Invalid("name from 1 to %d emails", limits.IgnoredEmails)
	}
	for _, text := range in.Emails {
		email := facts.Email(text)
		if email == "" || len(email) > limits.IgnoredEmailBytes {
			return nil, Invalid("%.80q is not an email of at most %d bytes", text, limits.IgnoredEmailBytes)
		}
		emails = append(emails, email)
	}
	slices.Sort(emails)
	return slices.Compact(emails), nil
}

// changeIgnored stores another list, waits until the tables follow it, and answers with the emails that were named.
func (c *Call) changeIgnored(action string, in EmailsRequest, change func(ignored, named []string) ([]string, error)) (page Page[IgnoredEmail], err error) {
	named, err := in.emails()
	if err != nil {
		return page, err
	}
	detail := fmt.Sprint("emails: ", len(named)) // the log is kept for good, and one of these may be a person's after all
	err = c.audited(c.entry(action, c.Workspace, detail), func(tx control.Store) error {
		return tx.Workspaces.ChangeIgnored(c, c.Workspace, func(ignored []string) ([]string, error) { return change(ignored, named) })
	})
	if err == nil {
		err = c.awaitDirectories()
	}
	if err == nil {
		page.Items, err = c.countAccounts(named)
	}
	return page, err
}

// awaitDirectories wakes derive, and waits until the stages after merge are done with the taps that say who is who.
func (c *Call) awaitDirectories() error {
	workspace, err := scope.Read(c, c.DB, c.Taps, c.Workspace)
	if err != nil {
		return err
	}
	var marks []Mark
	for _, t := range workspace.Taps() {
		if t.FeedsDirectory() {
			marks = append(marks, Mark{TapID: t.ID, Merged: versionOf(t.Tap)})
		}
	}
	if marks == nil {
		return nil
	}
	c.Announce(c, marks[0].TapID)
	return c.awaitMarks(marks)
}

func (c *Call) countAccounts(emails []string) ([]IgnoredEmail, error) {
	counts := map[string]int{}
	for _, email := range emails {
		counts[email] = 0
	}
	err := c.eachAccount(func(_ string, a Account) {
		if _, named := counts[a.Email]; named {
			counts[a.Email]++
		}
	})
	return mapped(emails, func(email string) IgnoredEmail { return IgnoredEmail{email, counts[email]} }), err
}

// workspaceToErase refuses to find a person by an email that is nobody's, or in tables that may still join people through one.
func (c *Call) workspaceToErase(email string) (*scope.Workspace, error) {
	stamps, err := c.DB.Derived.Stamps(c, c.Workspace) // first, so that the tables are no older
	if err != nil {
		return nil, err
	}
	workspace, err := scope.Read(c, c.DB, c.Taps, c.Workspace)
	switch {
	case err != nil:
		return nil, err
	case workspace.Ignores(email):
		return nil, Conflict("that email is ignored, so it names nobody; give another of the person's, or erase their rows by key")
	case !workspace.IgnoredUnder(stamps):
		return nil, Unavailable("the ignored emails have changed, and people are not derived again yet; try again after `taplake status --wait`")
	}
	return workspace, nil
}
