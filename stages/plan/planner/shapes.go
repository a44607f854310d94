package planner

import (
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

const narrowedByOwnGrants = "narrowed_by_own_grants"

// findOpenTo checks access.openTo, once the tap's audience is decided.
func (t *tap) findOpenTo() {
	access, at := &t.plan.Access, t.at.Key("access").Key("openTo")
	var subjects []tableplan.Subject
	for i, subject := range t.declared.Access.OpenTo {
		switch crowd := subject.Kind == "anyone" || subject.Kind == string(tableplan.SourceUsers); {
		case crowd && subject.ID != "":
			t.problems.Add(at.Index(i), "has an id, but the kind %s takes none; remove it, or choose another kind", subject.Kind)
		case !crowd && strings.TrimSpace(subject.ID) == "":
			t.problems.Add(at.Index(i), "id is missing or empty; say which %s opens every row", subject.Kind)
		default:
			subjects = append(subjects, tableplan.Subject(subject))
			if lacking := t.lacksFor(subject.Kind); lacking != "" {
				t.warnings.Add(at.Index(i), "takes in nobody, since no tap has %s; annotate one", lacking)
			}
		}
	}
	switch {
	case len(subjects) == 0:
	case access.Model == tableplan.NotModeled:
		t.warnings.Add(at, "has no effect while visibilityModel is not_modeled; choose another model for it to count")
	case access.Audience == tableplan.Unrestricted:
		t.warnings.Add(at, "has no effect, since the tap's audience is unrestricted; remove one of the two")
	case !access.Anchored && slices.Contains(subjects, tableplan.Subject{Kind: "anyone"}):
		access.Audience = tableplan.Unrestricted
	default:
		if access.OpenTo = subjects; access.Audience != tableplan.Nobody && t.declared.Access.DefaultAudience == "" {
			t.warnings.Add(at, "only adds to source_users, to whom the plugin opens this tap; if that is meant, set the tap's access.defaultAudience to it")
		}
	}
}

// lacksFor names the annotation without which no reader is a subject of some kind, if the plugin lacks it.
func (t *tap) lacksFor(kind string) string {
	has := func(kind string, annotations ...tableplan.AccessAnnotation) bool {
		return t.anyAnnotation(func(f tableplan.AccessField) bool {
			return f.PrincipalKind == kind && slices.Contains(annotations, f.Annotation)
		})
	}
	switch {
	case kind == "anyone":
	case !has("user", tableplan.AccessPrincipal):
		return "x-accessPrincipal: user"
	case slices.Contains([]string{"group", "team", "role"}, kind) && !has(kind, tableplan.AccessMemberOf, tableplan.AccessPrincipal):
		return "x-accessMemberOf: " + kind
	}
	return ""
}

// anyAnnotation reports whether an access annotation in any tap of the plugin passes a test.
func (t *tap) anyAnnotation(test func(tableplan.AccessField) bool) bool {
	return slices.ContainsFunc(t.taps, func(other *tap) bool {
		return slices.ContainsFunc(other.annotated, func(a annotatedField) bool { return !a.embedded && test(a.says) })
	})
}

// checkNarrowing refuses events that narrow and are parents too. A parent passes on the grants of all the events of its key,
// so those of one that was narrowed would open the rows below it by themselves, once a later one was not.
func (t *tap) checkNarrowing() {
	namedBy := func(a tableplan.AccessAnnotation) bool {
		return t.anyAnnotation(func(f tableplan.AccessField) bool { return f.Annotation == a && f.Tap == t.plan.Name })
	}
	gates := without(t.annotated, func(a annotatedField) bool { return !a.says.Narrowed })
	switch {
	case len(gates) == 0:
	case t.plan.DataKind == tableplan.Event && namedBy(tableplan.AccessParent):
		t.refuse(gates[0].field, "%s cannot be in an event tap whose rows are parents, since a key has many of them; "+
			"make the tap a changelog, or take the parents from another", narrowedByOwnGrants)
	case len(gates) == 1 && !uses(&t.plan.Access, tableplan.AccessGrants) && !namedBy(tableplan.AccessResource):
		t.warn(gates[0].field, "%s narrows nothing, since the rows have no grants, and an owner or a visibility is none; mark a field x-accessGrants", narrowedByOwnGrants)
	}
}
