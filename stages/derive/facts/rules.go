package facts

import "strconv"

// readRoot takes the facts in the row's own fields.
func (r *Reader) readRoot(inactive bool) {
	root := &r.root
	r.principal = r.addPrincipal(root, inactive)
	if r.principal >= 0 && r.facts.Account != nil {
		r.facts.Principals[r.principal].Account = r.facts.Account.ID
	}
	for _, f := range root.grants {
		id, failed := root.text(f)
		if r.facts.Restricted = r.facts.Restricted || failed || id != ""; id != "" {
			subject, g := root.single(f, id)
			r.addGrant(root, subject, g)
		}
	}
	root.anchor(&r.facts)
	r.joinUnless(inactive, func() {
		if root.memberOf != nil {
			r.eachMember(func(member Name) { root.join(&r.facts, member, root) })
		}
		if root.listsOwnMembers() {
			itself := []*field{root.principal}
			root.eachListed(func(member Name) { root.joinIn(&r.facts, itself, member, root) })
		}
	})
	if root.resource != nil && (root.hasSubject() || len(r.arrays) == 0) {
		r.give(root, root, inactive)
	}
}

// readElement takes the facts in one element of an array. What it leaves unsaid, the row says.
func (r *Reader) readElement(a *array, place int, rootInactive bool) {
	root, e := &r.root, &a.element
	if len(e.failures) > 0 {
		e.at = a.pointer + "/" + strconv.Itoa(place)
	}
	inactive := e.holds(e.inactive)
	switch {
	case a.grants:
		r.facts.Restricted = true
		e.eachSubject(func(subject Name) { r.addGrant(e, subject, e.grant(subject)) })
	case e.resource != nil && e.hasSubject():
		r.give(e, e, rootInactive)
	case e.resource != nil:
		r.give(e, root, inactive)
	case root.resource != nil && e.hasSubject():
		r.give(root, e, rootInactive)
	}
	own := r.addPrincipal(e, inactive || rootInactive)
	if !a.grants || e.memberOf != nil {
		r.joinUnless(inactive || rootInactive, func() { r.joinElement(e, own) })
	}
	if r.voidFields(e); inactive {
		a.keepGates(&r.facts)
		return
	}
	e.anchor(&r.facts)
	if e.principal == nil && r.principal >= 0 {
		e.describe(&r.facts.Principals[r.principal])
	}
}

// joinElement adds the memberships of an element, whose own principal is at a place or at -1.
func (r *Reader) joinElement(e *annotated, principal int) {
	if e.memberOf == nil && r.root.memberOf == nil {
		return
	}
	switch {
	case e.hasSubject() && e.memberOf != nil:
		e.eachSubject(func(member Name) { e.join(&r.facts, member, &r.root) })
	case e.hasSubject() && r.listsMembers():
		e.eachSubject(func(member Name) { r.root.join(&r.facts, member, e) })
	case principal >= 0:
		e.join(&r.facts, r.facts.Principals[principal].Name, &r.root)
	case e.principal == nil:
		r.eachMember(func(member Name) { e.join(&r.facts, member, &r.root) })
	}
}

// listsMembers reports whether the groups that the row names are for its elements to join. They are
// not if the row has a member of its own: a team's parent is joined by the team.
func (r *Reader) listsMembers() bool {
	root := &r.root
	return !root.namesMember() && (root.principal == nil || len(root.memberOf) == 1 && root.memberOf[0].pointer == root.principal.pointer)
}

// eachMember visits those who join the groups that the row names. The members that a group lists join only that group.
func (r *Reader) eachMember(visit func(Name)) {
	if len(r.root.lists) > 0 && !r.root.listsOwnMembers() {
		r.root.eachSubject(visit)
	} else {
		visit(r.member())
	}
}

// member is the row's subject, else its principal.
func (r *Reader) member() Name {
	if r.root.namesMember() {
		subject := r.root.subject()
		if subject.Kind != "" || len(r.root.failures) > 0 || r.root.kind != nil {
			return subject
		}
	}
	if r.principal < 0 {
		return Name{}
	}
	return r.facts.Principals[r.principal].Name
}

// addPrincipal adds the principal that an object is, and returns its place or -1.
func (r *Reader) addPrincipal(o *annotated, inactive bool) int {
	id, _ := o.text(o.principal)
	if id == "" {
		return -1
	}
	p := Principal{Name: Name{o.principal.PrincipalKind, id}, Account: id, Inactive: inactive}
	o.describe(&p)
	r.facts.Principals = append(r.facts.Principals, p)
	return len(r.facts.Principals) - 1
}

// addGrant adds an object's grant on the row itself, or notes why that gives nothing.
func (r *Reader) addGrant(o *annotated, subject Name, g Grant) {
	if o.voidGrant(&r.facts, r.resource(), subject, &g); g.Level != "" {
		r.facts.Grants = append(r.facts.Grants, g)
	}
}

// give adds the grant in one object, on the resource that another names. One that gives nothing is
// kept, since it still stops that resource from falling back on its parent.
func (r *Reader) give(naming, granting *annotated, inactive bool) {
	key, _ := naming.text(naming.resource)
	if key == "" {
		return
	}
	granting.eachSubject(func(subject Name) {
		given := Given{Resource: Resource{naming.resource.Tap, key}}
		if !inactive {
			given.Grant = granting.grant(subject)
		}
		granting.voidGrant(&r.facts, given.Resource, subject, &given.Grant)
		r.facts.Given = append(r.facts.Given, given)
	})
}
