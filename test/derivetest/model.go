package derivetest

import (
	"maps"
	"slices"
	"strings"
)

// emailIn is the email in a value, if there is one. It knows only the spellings that Org uses.
func emailIn(value text) string {
	if !strings.Contains(string(value), "@") {
		return ""
	}
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(value))), "e\u0301", "é")
}

func (r record) active() bool { return r.doubt == 0 && (r.State == "here" || r.State == "") }

func (r record) expired() bool { return r.Until != "" && !strings.HasPrefix(string(r.Until), "2999") }

func (r record) emails() []string {
	return slices.DeleteFunc([]string{emailIn(r.Email), emailIn(r.Alias)}, func(email string) bool { return email == "" })
}

// names reports whether a value names the user or group with an ID.
func (o *Org) names(value text, tap, id string) bool {
	r, exists := o.rows[tap][id]
	_, isAnID := o.rows[tap][string(value)]
	switch {
	case !exists || value == "" || value == invalid:
		return false
	case isAnID:
		return string(value) == id
	case emailIn(value) != "":
		return emailIn(value) == emailIn(r.Alias)
	}
	return value == r.Alias
}

func (o *Org) linked(person record, id string, user record) bool {
	return string(person.DocsID) == id || person.DocsEmail != "" && !o.ignores(emailIn(person.DocsEmail)) && emailIn(person.DocsEmail) == emailIn(user.Email)
}

// usersOf lists the active users that a reader is.
func (o *Org) usersOf(reader string) (ids []string) {
	for id, user := range o.rows["users"] {
		is := slices.Contains(user.emails(), reader)
		for _, person := range o.rows["people"] {
			hasNone := user.Email == "" && len(user.emails()) == 0
			is = is || hasNone && user.Alias != invalid && person.doubt == 0 && emailIn(person.Email) == reader && o.linked(person, id, user)
		}
		if is && user.active() && !o.ignores(reader) {
			ids = append(ids, id)
		}
	}
	return ids
}

// covers reports whether the subject of a grant or a membership takes in a user. It leaves out the
// groups that are being asked about already.
func (o *Org) covers(subject record, id string, asked ...string) bool {
	user := o.rows["users"][id]
	switch subject.Kind {
	case "u", "":
		return o.names(subject.Who, "users", id)
	case "s":
		return user.Sort == "staff"
	case "d":
		there := func(email string) bool {
			return !o.ignores(email) && strings.HasSuffix(email, "@"+strings.ToLower(string(subject.Who)))
		}
		return user.Sort == "staff" && slices.ContainsFunc(user.emails(), there)
	case "g":
		for group, r := range o.rows["groups"] {
			if r.active() && o.names(subject.Who, "groups", group) && !slices.Contains(asked, group) && o.isIn(id, group, append(asked, group)) {
				return true
			}
		}
	}
	return false
}

func (o *Org) isIn(id, group string, asked []string) bool {
	named := func(value text) bool { return o.names(value, "groups", group) }
	for inner, r := range o.rows["groups"] {
		if r.doubt == 0 && named(r.Within) && o.covers(record{Kind: "g", Who: text(inner)}, id, asked...) {
			return true
		}
	}
	for _, m := range o.rows["members"] {
		if m.active() && !m.expired() && named(m.Group) && o.covers(m, id, asked...) {
			return true
		}
	}
	listed := func(value text) bool { return o.names(value, "users", id) }
	return slices.ContainsFunc(o.rows["users"][id].Groups, named) || slices.ContainsFunc(o.rows["groups"][group].People, listed)
}

var levels = []string{"none", "read", "write", "owner"}

// Level is the highest level that a reader has on a row of docs.
func (o *Org) Level(reader, tap, key string) string {
	if homes[tap] != "" {
		return levels[o.narrowedLevel(reader, tap, key)]
	}
	if r, exists := o.rows[tap][key]; exists && r.doubt&^Unread == 0 && tap != "folders" && tap != "files" {
		return levels[max(o.granted(reader, record{Kind: "s", Role: "viewer"}), o.everywhere(reader, tap))]
	}
	return levels[o.level(reader, tap, key, map[string]bool{})]
}

func (o *Org) level(reader, tap, key string, seen map[string]bool) (level int) {
	r, exists := o.rows[tap][key]
	if !exists || r.doubt != 0 || seen[key] {
		return 0
	}
	seen[key] = true
	var grants []record
	if !r.BadACL {
		grants = append(grants, r.ACL...)
	}
	for _, viewer := range r.Viewers {
		grants = append(grants, record{Who: viewer, Role: "viewer"})
	}
	grants = append(grants, o.shares(tap, key)...)
	parents := slices.Clone(r.Parents)
	if len(grants) == 0 && !r.BadACL {
		parents = append(parents, r.Fallback)
	}
	level = o.ownLevel(reader, r, grants)
	for _, parent := range parents {
		level = max(level, o.level(reader, "folders", string(parent), seen))
	}
	if tap == "files" && o.manages(reader, r.Owner) {
		level = max(level, 1)
	}
	return level
}

// shares lists the grants that another tap holds on a row.
func (o *Org) shares(tap, key string) (grants []record) {
	for _, share := range o.rows[strings.TrimSuffix(tap, "s")+"_shares"] {
		if string(share.Target) == key {
			grants = append(grants, share)
		}
	}
	return grants
}

// ownLevel is what a row's grants, owner and audience give a reader.
func (o *Org) ownLevel(reader string, r record, grants []record) (level int) {
	audience := map[text]text{"org": "s", "public": "a"}[r.Scope]
	for _, g := range append(grants, record{Kind: audience, Role: "viewer", Listed: "true"}, record{Who: r.Owner, Role: "owner"}) {
		for _, g.Who = range append([]text{g.Who}, g.Also...) {
			level = max(level, o.granted(reader, g))
		}
	}
	return level
}

func (o *Org) granted(reader string, g record) int {
	linkOnly := (g.Kind == "a" || g.Kind == "d") && g.Listed != "true"
	held := g.Kind == "a" || slices.ContainsFunc(o.usersOf(reader), func(id string) bool { return o.covers(g, id) })
	if !held || linkOnly || !g.active() || g.expired() {
		return 0
	}
	return map[text]int{"viewer": 1, "editor": 2, "owner": 3}[g.Role]
}

func (o *Org) manages(reader string, owner text) bool {
	for id, user := range o.rows["users"] {
		isBoss := func(boss string) bool { return o.names(user.Boss, "users", boss) }
		if user.active() && o.names(owner, "users", id) && slices.ContainsFunc(o.usersOf(reader), isBoss) {
			return true
		}
	}
	return false
}

// Open lists, in order, the keys of the rows of a tap of docs that a reader can open.
func (o *Org) Open(reader, tap string) []string {
	return slices.DeleteFunc(Keys(tap), func(key string) bool { return o.Level(reader, tap, key) == "none" })
}

// People lists each person as their account IDs, in order and with spaces between.
func (o *Org) People() (people []string) {
	accounts := maps.Clone(o.rows["users"])
	maps.Copy(accounts, o.rows["people"])
	same := func(a, b string) bool {
		_, isUser := o.rows["users"][b]
		email := emailIn(accounts[a].Email)
		return email != "" && !o.ignores(email) && email == emailIn(accounts[b].Email) || isUser && o.linked(accounts[a], b, accounts[b])
	}
	for id := range accounts {
		person := []string{id}
		for i := 0; i < len(person); i++ {
			for other := range accounts {
				if !slices.Contains(person, other) && (same(person[i], other) || same(other, person[i])) {
					person = append(person, other)
				}
			}
		}
		slices.Sort(person)
		people = append(people, strings.Join(person, " "))
	}
	slices.Sort(people)
	return slices.Compact(people)
}
