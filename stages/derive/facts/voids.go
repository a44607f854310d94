package facts

import (
	"fmt"
	"slices"
	"strings"
)

// Void is something that a row says and that gives nothing. No decision rests on it. It is kept to explain a denial.
type Void struct {
	What string
	// On is the row that it would have opened, if any, and Subject whom it is about, if that can be told.
	On      Resource
	Subject Name
	// Target is the token of a membership's group, or of a parent.
	Target string
	// Reason is a clause about it, such as "it is inactive". It is empty where the row's being withheld is the reason.
	Reason string
}

// What can be void.
const (
	VoidGrant      = "grant"
	VoidMembership = "membership"
	VoidPrincipal  = "principal"
	VoidParent     = "parent"
	VoidField      = "field"
)

const isInactive = "it is inactive"

// voidGrant notes the object's grant to a subject on a row, if that is as good as none.
func (o *annotated) voidGrant(r *Row, on Resource, subject Name, g *Grant) {
	if g.Level == "" || g.Level == None {
		r.Voids = append(r.Voids, Void{What: VoidGrant, On: on, Subject: subject, Reason: o.faultOfGrant(subject)})
	}
}

func (o *annotated) faultOfGrant(subject Name) string {
	if subject.Kind == "" {
		return o.faultOfSubject()
	}
	if fault := o.failureIn(append([]*field{o.level, o.expiresAt}, o.inactive...)...); fault != "" {
		return fault
	}
	switch said, _ := o.text(o.level); {
	case o.level == nil:
	case said == "":
		return "it has no level"
	case o.level.Map[said] == "":
		return fmt.Sprintf("it has the unmapped level %.80q, which x-accessLevel does not list", said)
	case o.level.Map[said] == None:
		return fmt.Sprintf("its level %.80q maps to none", said)
	}
	return isInactive
}

func (o *annotated) faultOfSubject() string {
	if fault := o.failureIn(slices.Concat([]*field{o.kind}, o.subjects, o.lists)...); fault != "" {
		return fault
	}
	if said, _ := o.text(o.kind); said != "" && o.kind.Map[said] == "" {
		return fmt.Sprintf("it has the unmapped kind %.80q, which x-accessKind does not list", said)
	}
	return "it names nobody"
}

// failureIn names the first of some fields that failed the check, or has an element that did. A nil field did not.
func (o *annotated) failureIn(fields ...*field) string {
	for _, f := range fields {
		if f == nil || len(o.failures) == 0 {
			continue
		}
		within := func(failure string) bool { return strings.HasPrefix(failure, o.at+f.pointer+"/") }
		if _, failed := o.value(f); failed || f.isList() && slices.ContainsFunc(o.failures, within) {
			return failedCheck(o.at + f.pointer)
		}
	}
	return ""
}

func failedCheck(pointer string) string { return "the value at " + pointer + " failed the check" }

// voidFields notes the fields of a row or an element that would have opened the row, or described its principal, had they passed the check.
func (r *Reader) voidFields(o *annotated) {
	if len(o.failures) == 0 {
		return
	}
	fields := slices.Concat(o.grants, o.owners, o.parents, o.visibility, o.refs, o.managers, o.memberOf, o.guest)
	if o == &r.root {
		fields = slices.Concat(fields, o.inactive, o.lists)
	}
	for _, f := range fields {
		if fault := o.failureIn(f); fault != "" {
			r.voidField(fault)
		}
	}
}

func (r *Reader) voidField(reason string) {
	v := Void{What: VoidField, On: r.resource(), Reason: reason}
	if r.principal >= 0 {
		v.Subject = r.facts.Principals[r.principal].Name
	}
	r.facts.Voids = append(r.facts.Voids, v)
}

func (r *Reader) resource() Resource { return Resource{r.plan.Name, r.facts.Key} }

// joinUnless calls join, and makes the memberships that it adds void if they are inactive. Those of a user
// who is inactive are just dropped, since that user's being so explains them all.
func (r *Reader) joinUnless(inactive bool, join func()) {
	if inactive && r.principal >= 0 && r.facts.Principals[r.principal].Kind == User && r.facts.Principals[r.principal].Inactive {
		return
	}
	before := len(r.facts.Memberships)
	if join(); inactive {
		r.facts.voidMemberships(before, isInactive)
	}
}

// voidMemberships takes away those from a place on.
func (r *Row) voidMemberships(from int, reason string) {
	for _, m := range r.Memberships[from:] {
		r.Voids = append(r.Voids, Void{What: VoidMembership, Subject: m.Member, Target: m.Group.Token(), Reason: reason})
	}
	r.Memberships = r.Memberships[:from]
}

// voidAll notes all that a row which is being withheld would have given to others.
func (r *Row) voidAll() {
	r.voidMemberships(0, "")
	for _, p := range r.Principals {
		r.Voids = append(r.Voids, Void{What: VoidPrincipal, Subject: p.Name})
	}
	for _, g := range r.Given {
		if g.Opens() {
			r.Voids = append(r.Voids, Void{What: VoidGrant, On: g.Resource, Subject: g.Subject})
		}
	}
}
