package scope

import (
	"slices"

	"github.com/taplake/taplake/pipeline/control"
)

// Most of what a tap's rows say opens other rows, so those close by themselves when it is dropped. But some of it keeps
// rows closed: a grant stops a row from falling back on its parent, and a principal may be inactive. A connection
// therefore goes on assuming the worst of an absent tap.

// GrantsAbsent reports whether a tap of grants on the rows of t is absent, so that any of them may have grants of its own.
func (c *Connection) GrantsAbsent(t *Tap) bool {
	return slices.ContainsFunc(c.Absent, func(a control.Absent) bool { return slices.Contains(a.Grants, t.Name) })
}

// PrincipalsInDoubt reports whether an absent tap spoke of the same principals as one that is left, and so may have
// been the only one to say that they are inactive, or who they are.
func (c *Connection) PrincipalsInDoubt() bool {
	return slices.ContainsFunc(c.Absent, func(a control.Absent) bool {
		others := Connection{Taps: slices.DeleteFunc(slices.Clone(c.Taps), func(t *Tap) bool { return t.Name == a.Name })} // it may be back
		return a.Directory && others.lists("user") || slices.ContainsFunc(a.Principals, others.lists)
	})
}

func (c *Connection) absentLists(kind string) bool {
	return slices.ContainsFunc(c.Absent, func(a control.Absent) bool { return slices.Contains(a.Principals, kind) })
}

// bearingOn picks the absent taps of a connection that say anything about access.
func bearingOn(connection string, all []control.Absent) []control.Absent {
	return slices.DeleteFunc(slices.Clone(all), func(a control.Absent) bool {
		return a.Connection != connection || !a.Directory && len(a.Grants)+len(a.Principals) == 0
	})
}
