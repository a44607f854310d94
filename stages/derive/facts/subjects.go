package facts

import "cmp"

// hasSubject reports whether the object is declared to say who a grant or membership is for.
func (o *annotated) hasSubject() bool { return len(o.subjects)+len(o.lists) > 0 || o.kind != nil }

// listsOwnMembers reports whether the object is a group whose lists of subjects are its members.
func (o *annotated) listsOwnMembers() bool {
	return len(o.lists) > 0 && o.principal != nil && o.principal.PrincipalKind != User
}

// namesMember reports whether the object has a subject that joins the groups which it names.
func (o *annotated) namesMember() bool {
	if o.listsOwnMembers() {
		return len(o.subjects) > 0
	}
	return o.hasSubject()
}

// statedKind is the kind that x-accessKind gives the object's subjects, if any. It is not known if it is unmapped or failed the check.
func (o *annotated) statedKind() (kind string, known bool) {
	said, failed := o.text(o.kind)
	if said == "" {
		return "", !failed
	}
	return o.kind.Map[said], o.kind.Map[said] != ""
}

// subject is who the object's scalars say that its grant or membership is for. It is zero if that cannot be told.
func (o *annotated) subject() Name {
	kind, known := o.statedKind()
	switch {
	case !known:
		return Name{}
	case kind == SourceUsers || kind == Anyone:
		return Name{Kind: kind}
	}
	for _, f := range o.subjects {
		if id, failed := o.text(f); failed {
			break
		} else if id != "" {
			return Name{cmp.Or(kind, f.PrincipalKind, User), id}
		}
	}
	return Name{}
}

// eachListed visits the subjects in the object's lists.
func (o *annotated) eachListed(visit func(Name)) {
	for _, f := range o.lists {
		if kind, known := o.statedKind(); known {
			o.texts(f, func(id string) { visit(Name{cmp.Or(kind, f.PrincipalKind, User), id}) })
		}
	}
}

// eachSubject visits all the object's subjects or, if none can be told, the zero Name.
func (o *annotated) eachSubject(visit func(Name)) {
	listed := false
	o.eachListed(func(subject Name) {
		listed = true
		visit(subject)
	})
	if subject := o.subject(); subject.Kind != "" || !listed {
		visit(subject)
	}
}
