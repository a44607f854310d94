package planner

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// annotatedField is one access annotation, on a field of the record or of an element.
type annotatedField struct {
	*field
	object   *field // the record, or the items of an array
	says     tableplan.AccessField
	embedded bool // it is about a principal that the record only embeds
}

// namedAnnotation tells an annotation in a definition that several taps share, however it is copied.
type namedAnnotation struct {
	field      string
	annotation tableplan.AccessAnnotation
}

// doubtAccess warns of each access annotation that derive would not read. It mirrors the rules of package facts.
func (t *tap) doubtAccess() {
	for _, a := range t.annotated {
		why := ""
		switch {
		case !a.embedded:
			why = t.whyInert(a)
		case !a.gone() && !t.effective[namedAnnotation{a.Name, a.says.Annotation}]:
			why = "it describes a principal that the record only embeds; give such principals a tap of their own"
		}
		switch {
		case why != "" && !a.embedded && a.listsSubjects(a.says.Annotation):
			t.refuse(a.field, "x-accessSubject is on the list %s, which is part of no grant and no membership; add x-accessGrants if they may read the row, "+
				"or mark the ID of their group x-accessPrincipal or x-accessMemberOf", a.field)
		case why != "":
			t.warn(a.field, "%s has no effect on %s, since %s", a.says.Annotation, a.field, why)
		}
	}
}

// accessObject is what the record, or an element of one of its arrays, has of annotations.
type accessObject struct {
	tableplan.AccessFields
	isGrant bool // an element of an x-accessGrants array
	// lists is how many of its subjects are lists.
	lists int
}

// accessObject describes the record, or the items of an array.
func (t *tap) accessObject(top *field, fields tableplan.AccessFields) accessObject {
	o := accessObject{AccessFields: fields}
	for _, a := range t.annotated {
		if a.object == top && !a.embedded && a.listsSubjects(a.says.Annotation) {
			o.lists++
		}
	}
	return o
}

// listsOwnMembers reports whether the object is a group whose lists of subjects are its members.
func (o accessObject) listsOwnMembers() bool {
	return o.lists > 0 && o.principal() && o.One(tableplan.AccessPrincipal).PrincipalKind != "user"
}

// namesMember reports whether the object has a subject that joins the groups which it names.
func (o accessObject) namesMember() bool {
	if o.listsOwnMembers() {
		return len(o.All(tableplan.AccessSubject)) > o.lists
	}
	return o.subject()
}

func (o accessObject) has(annotations ...tableplan.AccessAnnotation) bool {
	return slices.ContainsFunc(annotations, func(a tableplan.AccessAnnotation) bool { return o.One(a) != nil })
}

func (o accessObject) subject() bool   { return o.has(tableplan.AccessSubject, tableplan.AccessKind) }
func (o accessObject) principal() bool { return o.has(tableplan.AccessPrincipal) }
func (o accessObject) resource() bool  { return !o.isGrant && o.has(tableplan.AccessResource) }
func (o accessObject) groups() bool    { return o.has(tableplan.AccessMemberOf) }

// parts says what an object takes part in.
type parts struct {
	describes bool // a principal
	gives     bool // it holds the subject and the terms of a grant
	names     bool // it holds the resource of a grant
	joins     bool // its groups get a member
	member    bool // its subject joins a group
	expires   bool // its expiry ends a membership
}

// partsOfElement also says what the element makes of the record around it.
func partsOfElement(root, e accessObject) (own, ofRoot parts) {
	own.describes = e.principal() || root.principal()
	own.gives = e.isGrant || e.subject() && (e.resource() || root.resource())
	own.names = e.resource() && (e.subject() || root.subject())
	ofRoot.gives = e.resource() && !e.subject() && root.subject()
	ofRoot.names = !e.isGrant && !e.resource() && e.subject()

	parents := root.All(tableplan.AccessMemberOf)
	listsMembers := root.groups() && !root.namesMember() &&
		(!root.principal() || len(parents) == 1 && slices.Equal(parents[0].Source, root.One(tableplan.AccessPrincipal).Source))
	own.joins = e.groups() && (e.subject() || e.principal() || root.subject() || root.principal())
	ofRoot.joins = listsMembers && e.subject() && !e.groups() && !e.isGrant
	own.member = e.subject() && e.groups() || ofRoot.joins
	ofRoot.member = e.groups() && !e.subject() && !e.principal() && root.namesMember()
	own.expires = own.joins || ofRoot.joins
	ofRoot.expires = own.expires
	return own, ofRoot
}

func partsOfRoot(root accessObject, arrays []tableplan.AccessArray) parts {
	p := parts{describes: root.principal(), gives: root.resource() && root.subject(), member: root.groups() && root.subject()}
	p.names, p.joins = p.gives, root.groups() && (root.subject() || root.principal())
	p.gives = p.gives || root.has(tableplan.AccessGrants) && !root.has(tableplan.AccessSubject)
	p.member, p.expires = p.member || root.listsOwnMembers(), p.joins || root.listsOwnMembers()
	for _, array := range arrays {
		_, more := partsOfElement(root, accessObject{AccessFields: array.Fields, isGrant: array.Grants})
		p.gives, p.names, p.joins = p.gives || more.gives, p.names || more.names, p.joins || more.joins
		p.member, p.expires = p.member || more.member, p.expires || more.expires
	}
	return p
}

// whyInert says why an annotation has no effect, and what to do. It is empty for one that has.
func (t *tap) whyInert(a annotatedField) string {
	access := &t.plan.Access
	root := t.accessObject(t.record, access.Fields)
	o, p := root, partsOfRoot(root, access.Arrays)
	switches := access.Anchored || slices.ContainsFunc([]tableplan.AccessAnnotation{
		tableplan.AccessPrincipal, tableplan.AccessMemberOf, tableplan.AccessResource,
	}, func(a tableplan.AccessAnnotation) bool { return uses(access, a) })
	if a.object != t.record {
		i := slices.IndexFunc(access.Arrays, func(array tableplan.AccessArray) bool { return slices.Equal(array.Source, a.object.parent.path) })
		if i < 0 {
			return "" // the array is refused
		}
		o = accessObject{AccessFields: access.Arrays[i].Fields, isGrant: access.Arrays[i].Grants}
		p, _ = partsOfElement(root, o)
		switches = p.gives || p.names || p.expires || p.describes && o.has(tableplan.AccessPrincipal, tableplan.AccessPrincipalRef, tableplan.AccessManager, tableplan.AccessGuestWhen) ||
			o.has(tableplan.AccessOwner, tableplan.AccessParent, tableplan.AccessVisibility)
	}
	described := cmp.Or(o.One(tableplan.AccessPrincipal), root.One(tableplan.AccessPrincipal))
	const noGrant = "put it in an x-accessGrants array, or beside an x-accessSubject and an x-accessResource"
	switch name := a.says.Annotation; {
	case slices.Contains([]tableplan.AccessAnnotation{tableplan.AccessPrincipalRef, tableplan.AccessManager, tableplan.AccessGuestWhen}, name) && !p.describes:
		return "there is no principal for it to describe; mark a field x-accessPrincipal"
	case (name == tableplan.AccessManager || name == tableplan.AccessGuestWhen) && described != nil && described.PrincipalKind != "user":
		return "only a user has a manager or is a guest, and this is a " + described.PrincipalKind
	case (name == tableplan.AccessSubject || name == tableplan.AccessKind) && !p.gives && !p.member:
		return "it is part of no grant and no membership; put it in an x-accessGrants array, or beside an x-accessResource or an x-accessMemberOf"
	case (name == tableplan.AccessLevel || name == tableplan.AccessDiscoverable) && !p.gives:
		return "it is part of no grant; " + noGrant
	case name == tableplan.AccessDiscoverable && !o.reachesCrowds():
		return "it counts only for a grant to a domain or to anyone; say so with x-accessSubject or x-accessKind"
	case name == tableplan.AccessExpiresAt && !p.gives && !p.expires:
		return "it is part of no grant and no membership; " + noGrant + ", or beside an x-accessMemberOf"
	case name == tableplan.AccessResource && o.isGrant:
		return "x-accessGrants makes each element a grant on the row itself; remove one of the two"
	case name == tableplan.AccessResource && !p.names:
		return "its grant is for nobody; mark a field x-accessSubject"
	case name == tableplan.AccessMemberOf && !p.joins:
		return "there is no member; mark a field x-accessSubject or x-accessPrincipal"
	case name == tableplan.AccessInactiveWhen && !switches:
		return "there is nothing for it to switch off: no principal, membership or grant, and no row that opens by itself"
	case !a.matchesSomething():
		return "the field can have none of the values that it lists; write them as the records do"
	}
	return ""
}

// reachesCrowds reports whether the object's subject can be a domain or anyone.
func (o accessObject) reachesCrowds() bool {
	var kinds []string
	for _, f := range slices.Concat(o.All(tableplan.AccessSubject), o.All(tableplan.AccessGrants), o.All(tableplan.AccessKind)) {
		kinds = slices.AppendSeq(append(kinds, f.PrincipalKind), maps.Values(f.Map))
	}
	return slices.Contains(kinds, "domain") || slices.Contains(kinds, "anyone")
}

// matchesSomething is false for an annotation that lists values, if the field's type or enum allows none of them.
func (a annotatedField) matchesSomething() bool {
	if a.says.Values == nil && a.says.Map == nil {
		return true
	}
	listed := slices.Collect(maps.Keys(a.says.Map))
	for _, value := range a.says.Values {
		if string(value) == "null" {
			return true
		}
		listed = append(listed, unquoted(string(value)))
	}
	return slices.ContainsFunc(listed, func(text string) bool {
		switch f := a.value(); f.Kind {
		case row.Boolean:
			return text == "true" || text == "false"
		case row.Long, row.Double:
			_, err := strconv.ParseFloat(text, 64)
			return err == nil
		default:
			return len(f.Values) == 0 || slices.ContainsFunc(f.Values, func(allowed string) bool { return unquoted(allowed) == text })
		}
	})
}

// unquoted is a JSON string's text, and any other JSON value as it is spelled.
func unquoted(value string) string {
	text := value
	_ = json.Unmarshal([]byte(value), &text) // which leaves it as it is
	return text
}
