package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/tableplan"
)

// uses reports whether the row, or an element that is no grant, has an annotation.
func uses(access *tableplan.Access, a tableplan.AccessAnnotation) bool {
	return access.Fields.One(a) != nil || slices.ContainsFunc(access.Arrays, func(array tableplan.AccessArray) bool {
		return array.Grants && a == tableplan.AccessGrants || !array.Grants && array.Fields.One(a) != nil
	})
}

// decideAudience says who may open the rows, once the annotations of every tap are known.
func (t *tap) decideAudience() {
	access := &t.plan.Access
	anchors := slices.ContainsFunc([]tableplan.AccessAnnotation{
		tableplan.AccessGrants, tableplan.AccessOwner, tableplan.AccessParent, tableplan.AccessVisibility,
	}, func(a tableplan.AccessAnnotation) bool { return uses(access, a) })
	access.Anchored = anchors || slices.ContainsFunc(t.taps, t.isResourceOf)
	declared := cmp.Or(t.declared.Access.DefaultAudience, t.plugin.DefaultAudience)
	switch model := tableplan.Audience(access.Model); {
	case access.Model == tableplan.NotModeled && (declared != "" || access.Anchored):
		t.warnings.Add(t.at, "opens to no reader while visibilityModel is not_modeled; choose another model for its access declarations to count")
	case access.Anchored:
	case declared == "" && (model == tableplan.SourceUsers || model == tableplan.Unrestricted):
		access.Audience = model
	default:
		access.Audience = declared
	}
	t.findRoles(anchors)
}

func (t *tap) isResourceOf(other *tap) bool {
	fields := slices.Clone(other.plan.Access.Fields)
	for _, array := range other.plan.Access.Arrays {
		fields = append(fields, array.Fields...)
	}
	return slices.ContainsFunc(fields.All(tableplan.AccessResource), func(f tableplan.AccessField) bool { return f.Tap == t.plan.Name })
}

// findRoles works out the roles of the rows, and compares them with access.roles. That may pass over
// facts that a row only carries: a user's groups, or a file's own grants.
func (t *tap) findRoles(anchors bool) {
	access, declared := &t.plan.Access, t.declared.Access.Roles
	principals, memberships := uses(access, tableplan.AccessPrincipal), uses(access, tableplan.AccessMemberOf)
	grants, agrees := uses(access, tableplan.AccessResource), true
	for _, role := range []struct {
		name      string
		has, must bool
	}{
		{"principals", principals, principals},
		{"memberships", memberships, memberships && !principals},
		{"grants", grants || uses(access, tableplan.AccessGrants), grants},
		{"resources", access.Anchored, anchors},
	} {
		if role.has {
			access.Roles = append(access.Roles, role.name)
		}
		listed := slices.Contains(declared, role.name)
		agrees = agrees && (listed && role.has || !listed && !role.must)
	}
	if !agrees && len(declared) > 0 {
		t.warnings.Add(t.at.Key("access").Key("roles"), "differs from what the annotations say, and they decide; write [%s]", strings.Join(access.Roles, ", "))
	}
	if memberships && !principals && !uses(access, tableplan.AccessSubject) {
		t.warnings.Add(t.at, "has x-accessMemberOf but no member; mark a field x-accessSubject or x-accessPrincipal")
	}
}
