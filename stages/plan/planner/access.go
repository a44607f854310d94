package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// accessOf lists the access annotations of a field, without their Ref.
func accessOf(is *plugin.Annotations) (found tableplan.AccessFields) {
	add := func(present bool, a tableplan.AccessAnnotation, f tableplan.AccessField) {
		if f.Annotation = a; present {
			found = append(found, f)
		}
	}
	type details = tableplan.AccessField
	resource, parent := cmp.Or(is.Resource, new(plugin.Resource)), cmp.Or(is.Parent, new(plugin.Parent))
	add(is.Principal != "", tableplan.AccessPrincipal, details{PrincipalKind: is.Principal})
	add(is.PrincipalRef, tableplan.AccessPrincipalRef, details{})
	add(is.InactiveWhen != nil, tableplan.AccessInactiveWhen, details{Values: is.InactiveWhen})
	add(is.GuestWhen != nil, tableplan.AccessGuestWhen, details{Values: is.GuestWhen})
	add(is.MemberOf != "", tableplan.AccessMemberOf, details{PrincipalKind: is.MemberOf})
	add(is.Manager, tableplan.AccessManager, details{})
	add(is.Grants, tableplan.AccessGrants, details{PrincipalKind: is.Subject.Details})
	add(is.Resource != nil, tableplan.AccessResource, details{Tap: resource.Tap})
	add(is.Subject.On, tableplan.AccessSubject, details{PrincipalKind: is.Subject.Details})
	add(is.Kind != nil, tableplan.AccessKind, details{Map: is.Kind})
	add(is.Level != nil, tableplan.AccessLevel, details{Map: is.Level})
	add(is.Discoverable, tableplan.AccessDiscoverable, details{})
	add(is.ExpiresAt, tableplan.AccessExpiresAt, details{})
	add(is.Owner.On, tableplan.AccessOwner, details{Managers: is.Owner.Details.Managers})
	add(is.Parent != nil, tableplan.AccessParent, details{
		Tap: parent.Tap, UnlessOwnGrants: parent.Inherit == "unless_own_grants", Narrowed: parent.Inherit == narrowedByOwnGrants,
	})
	add(is.Visibility != nil, tableplan.AccessVisibility, details{Map: is.Visibility})
	return found
}

var (
	aboutPrincipals = []tableplan.AccessAnnotation{
		tableplan.AccessPrincipal, tableplan.AccessPrincipalRef, tableplan.AccessInactiveWhen, tableplan.AccessGuestWhen,
		tableplan.AccessMemberOf, tableplan.AccessManager,
	}
	allowedOnLists = []tableplan.AccessAnnotation{
		tableplan.AccessPrincipalRef, tableplan.AccessMemberOf, tableplan.AccessSubject, tableplan.AccessOwner, tableplan.AccessParent,
	}
	onlyOnce = []tableplan.AccessAnnotation{
		tableplan.AccessPrincipal, tableplan.AccessResource, tableplan.AccessKind, tableplan.AccessLevel,
		tableplan.AccessDiscoverable, tableplan.AccessExpiresAt,
	}
)

func isPrincipal(f *field) bool { return f.is.Principal != "" }

// scalars reports whether the field is an array of scalars.
func (f *field) scalars() bool { return f.items != nil && f.items.Kind.Scalar() }

// grants reports whether the field is marked x-accessGrants, as an array of scalars may be on its items.
func (f *field) grants() bool { return f.is.Grants || f.scalars() && f.items.is.Grants }

// listsSubjects reports whether an annotation makes the field a list of members, or of those whom one grant is for.
func (f *field) listsSubjects(a tableplan.AccessAnnotation) bool {
	return a == tableplan.AccessSubject && f.scalars() && !f.grants()
}

// embeddedPrincipal reports whether an annotation is about a principal that the record only embeds,
// as when an issue's author has the definition of the users tap.
func (t *tap) embeddedPrincipal(f *field, a tableplan.AccessAnnotation) bool {
	if !slices.Contains(aboutPrincipals, a) && !f.listsSubjects(a) {
		return false
	}
	for around := range f.parent.outwards {
		i := slices.IndexFunc(around.fields, isPrincipal)
		if i < 0 || around == t.record {
			continue
		}
		if around.top() {
			return a != tableplan.AccessInactiveWhen || !around.parent.is.Grants
		}
		nearest := first(t.record.where(isPrincipal))
		return around.link() || aboutAnother(around.fields[i], t.key) || nearest != around.fields[i]
	}
	return false
}

func (t *tap) findAccess() {
	if own := accessOf(&t.record.is); len(own) > 0 {
		t.refuse(t.record, "%s is on the record itself; put it on the field that holds the value", own[0].Annotation)
	}
	access := tableplan.Access{Model: t.plugin.VisibilityModel, Fields: t.accessFields(t.record)}
	for f := range t.record.everywhere {
		if f.items == nil || f.scalars() && !f.grants() {
			continue
		}
		array := tableplan.AccessArray{Array: tableplan.Array{Ref: tableplan.Ref{Source: f.path}}, Grants: f.grants(), Fields: t.elementAccess(f)}
		switch {
		case !array.Grants && len(array.Fields) == 0:
		case len(f.path) == 0 || len(f.from(t.record)) > len(f.path):
			t.refuse(f, "%s has access annotations, but is an array inside an array; give its elements a tap of their own", f)
		default:
			access.Arrays = append(access.Arrays, array)
		}
	}
	slices.SortFunc(access.Arrays, func(a, b tableplan.AccessArray) int { return slices.Compare(a.Source, b.Source) })
	t.plan.Access = locateAccess(access, t.plan)
	for _, array := range access.Arrays {
		if table := t.plan.TableAt(array.Source); table != nil {
			table.NotesRefused = table.PartitionDate != ""
		}
	}
}

func (t *tap) elementAccess(array *field) tableplan.AccessFields {
	if array.items.Kind.Scalar() {
		kind := cmp.Or(array.items.is.Subject.Details, array.is.Subject.Details)
		return tableplan.AccessFields{{Annotation: tableplan.AccessSubject, PrincipalKind: kind}}
	}
	fields := t.accessFields(array.items)
	if array.is.Grants && fields.One(tableplan.AccessSubject) == nil && fields.One(tableplan.AccessKind) == nil {
		t.warn(array, "the grants in %s open nothing; mark a field of each x-accessSubject", array)
	}
	return fields
}

// accessFields lists the annotated fields of a record or of an element, with only the Source of each Ref.
func (t *tap) accessFields(top *field) (found tableplan.AccessFields) {
	candidates := slices.Collect(top.inRow)
	if top != t.record {
		candidates = append(candidates, top)
	}
	for _, f := range candidates {
		annotations := accessOf(&f.is)
		if f.scalars() {
			annotations = append(annotations, accessOf(&f.items.is)...)
		}
		for _, a := range annotations {
			if t.embeddedPrincipal(f, a.Annotation) {
				t.annotated = append(t.annotated, annotatedField{f, top, a, true})
				continue
			}
			if t.effective[namedAnnotation{f.Name, a.Annotation}] = true; !t.suits(f, a) {
				continue
			}
			if earlier := found.One(a.Annotation); earlier != nil && slices.Contains(onlyOnce, a.Annotation) {
				t.refuse(f, "%s is on %s too, and there can be only one; keep it on one of them", a.Annotation, dotted(earlier.Source))
			}
			a.Source = f.value().path
			found, t.annotated = append(found, a), append(t.annotated, annotatedField{f, top, a, false})
		}
	}
	slices.SortStableFunc(found, func(a, b tableplan.AccessField) int { return slices.Compare(a.Source, b.Source) })
	return found
}

// suits refuses an annotation on a field of the wrong type, and reports whether it is one to list as a field.
func (t *tap) suits(f *field, a tableplan.AccessField) bool {
	t.checkTap(f, string(a.Annotation), a.Tap)
	kind, scalars := f.value().Kind, f.scalars()
	fits, needs := kind.Scalar(), "a scalar"
	switch {
	case a.Annotation == tableplan.AccessGrants && fits && len(f.from(t.record)) > len(f.path):
		t.refuse(f, "x-accessGrants is on %s, which is a scalar inside an array; put it on the array, and mark this field x-accessSubject", f)
		return false
	case a.Annotation == tableplan.AccessGrants:
		fits, needs = fits || scalars || f.items != nil && f.items.Kind == row.Struct, "an ID, an array of IDs, or an array of objects with declared fields"
	case a.Annotation == tableplan.AccessSubject && f.grants() && (fits || scalars):
		return false // it only gives the kind of those grants
	case a.Annotation == tableplan.AccessDiscoverable:
		fits, needs = kind == row.Boolean, "a boolean"
	case a.Annotation == tableplan.AccessExpiresAt:
		fits, needs = kind == row.Timestamp, "a date-time"
	case slices.Contains(allowedOnLists, a.Annotation):
		fits, needs = fits || scalars, "a scalar or an array of them"
	}
	if !fits {
		t.refuse(f, "%s needs %s, and %s is %s; change its type, or move the annotation", a.Annotation, needs, f, kindText(f.Kind))
	}
	return fits && (a.Annotation != tableplan.AccessGrants || f.items == nil)
}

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
	case access.Anchored && t.declared.Access.DefaultAudience != "":
		t.warnings.Add(t.at.Key("access").Key("defaultAudience"), "has no effect, since the tap's rows open one by one; remove it, or use x-accessVisibility")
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
	memberships = memberships || t.accessObject(t.record, access.Fields).listsOwnMembers()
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
}

// locateAccess returns a copy of access whose sources are looked up in the tables of a plan.
func locateAccess(access tableplan.Access, plan *tableplan.Tap) tableplan.Access {
	access.Fields = locateFields(access.Fields, &tableplan.Column{Kind: row.Struct, Fields: plan.Main().Columns})
	access.Arrays = slices.Clone(access.Arrays)
	for i := range access.Arrays {
		array := &access.Arrays[i]
		var element *tableplan.Column
		array.Array, element = locateArray(plan, array.Source)
		array.Fields = locateFields(array.Fields, element)
	}
	return access
}

// locateArray also returns the array's element. For a child table that is a struct of its columns.
func locateArray(plan *tableplan.Tap, source []string) (tableplan.Array, *tableplan.Column) {
	array := tableplan.Array{Ref: tableplan.Ref{Source: source}}
	if table := plan.TableAt(source); table != nil {
		array.Table = table.Name
		return array, &tableplan.Column{Kind: row.Struct, Fields: table.Columns}
	}
	if ref, c := tableplan.Locate(plan.Main().Columns, source); ref.Kind == row.List && ref.Inside == nil {
		array.Ref = ref
		return array, c.Elem
	}
	return array, new(tableplan.Column)
}

func locateFields(fields tableplan.AccessFields, object *tableplan.Column) tableplan.AccessFields {
	fields = slices.Clone(fields)
	for i := range fields {
		f := &fields[i]
		ref, c := tableplan.Locate(object.Fields, f.Source)
		if len(f.Source) == 0 {
			ref.Kind, c = object.Kind, object
		}
		if f.Ref = (tableplan.Ref{Source: f.Source}); c != nil && ref.Inside == nil && readable(f.Annotation, c) {
			f.Ref = ref
		}
	}
	return fields
}

// readable reports whether a column has a type that an annotation can be read from.
func readable(a tableplan.AccessAnnotation, c *tableplan.Column) bool {
	switch {
	case a == tableplan.AccessDiscoverable:
		return c.Kind == row.Boolean
	case a == tableplan.AccessExpiresAt:
		return c.Kind == row.Timestamp
	case c.Kind == row.List:
		return c.Elem.Kind.Scalar() && slices.Contains(allowedOnLists, a)
	}
	return c.Kind.Scalar()
}
