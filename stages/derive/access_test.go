package derive

import (
	"fmt"
	"strings"
	"testing"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
)

const (
	one, two = "one@x.test", "two@x.test"

	users = `{name: users, schema: {type: object, required: [id], properties: {` + key + `, x-accessPrincipal: user}}}}`
	owned = `schema: {type: object, required: [id], properties: {` + key + `}, owner: {type: string, x-accessOwner: true}, editor: {type: string}}}`
	notes = `{slug: c, taps: [` + users + `, {name: notes, ` + owned + `}]}`
)

// withUsers is a fixture whose connection c has the users one and two.
func withUsers(t *testing.T, plugin string) *fixture {
	r := newFixture(t, plugin)
	r.send("c.users", `{"id": "`+one+`"}`, `{"id": "`+two+`"}`)
	return r
}

func TestTheChainOfReasons(t *testing.T) {
	r := newFixture(t, string(derivetest.Docs))
	r.Write("docs.files", `{"id": "f", "parents": ["2"]}`, `{"id": "old", "parents": ["9"], "sharing": {"acl": [
		{"who": "u", "role": "viewer", "until": "2001-01-01T00:00:00Z"}, {"kind": "a", "role": "viewer"}]}}`)
	r.Write("docs.folders", `{"id": 2, "fallback": "1"}`, `{"id": 1, "acl": [{"kind": "g", "who": "All@x.test", "role": "editor"}]}`)
	r.Write("docs.groups", `{"id": "eng", "within": "staff"}`, `{"id": "staff", "alias": "all@x.test"}`)
	r.send("docs.users", `{"id": "u", "email": "`+one+`", "groups": ["eng"]}`)
	rig.SameLines(r, "the result", r.decide(one, "docs.files", "f").Because,
		`one@x.test is user "u" of docs`,
		`user "u" is in group "eng"`,
		`group "eng" is in group "staff"`,
		`group "staff" is also named group "all@x.test"`,
		`folders "1" gives write to group "all@x.test"`,
		`folders "2" inherits from folders "1"`,
		`files "f" inherits from folders "2"`)
	rig.SameLines(r, "the result", r.decide(one, "docs.files", "old").Because,
		`one@x.test is user "u" of docs`,
		`the grant to user "u" on files "old" expired at 2001-01-01T00:00:00Z`,
		`the anyone grant on files "old" is link-only`,
		`folders "9", the parent of files "old", is missing`,
		`nothing opens the row to one@x.test`)
	rig.SameLines(r, "the result", r.rows(tables.EffectiveMemberships, "member_id", "group_id"), "eng staff", "u eng", "u staff")
	rig.SameLines(r, "the result", r.rows(tables.Grants, "resource_id", "subject_kind", "level", "discoverable"), "1 group write true", "old anyone read false", "old user read true")
}

func TestAudiences(t *testing.T) {
	for declarations, want := range map[[2]string]string{
		{"", ""}:                               "",
		{"visibilityModel: record_acl,", ""}:   "",
		{"visibilityModel: source_users,", ""}: "user",
		{"visibilityModel: unrestricted,", ""}: "user stranger",
		{"defaultAudience: unrestricted,", ""}: "user stranger",
		{"defaultAudience: unrestricted,", "access: {defaultAudience: source_users},"}: "user",
		{"visibilityModel: not_modeled,", "access: {defaultAudience: unrestricted},"}:  "",
	} {
		r := withUsers(t, `{slug: c, `+declarations[0]+` taps: [`+users+`,
			{name: t, `+declarations[1]+` schema: {type: object, required: [id], properties: {`+key+`}}}}]}`)
		r.send("c.t", `{"id": "a"}`)
		for who, email := range map[string]string{"user": one, "stranger": "stranger@x.test"} {
			if got := r.decide(email, "c.t", "a"); got.Allowed != strings.Contains(want, who) {
				t.Errorf("%v: a %s got %+v", declarations, who, got)
			}
		}
	}
}

func TestANewVersionIsClosedUntilItIsDerived(t *testing.T) {
	r := withUsers(t, notes)
	r.send("c.notes", `{"id": "a", "owner": "`+one+`"}`, `{"id": "b", "owner": "`+one+`"}`)
	r.Write("c.notes", `{"id": "a", "owner": "`+two+`"}`)
	r.opens(one, "c.notes", "a b", "b")
	r.opens(two, "c.notes", "a b", "")
	r.derive()
	r.opens(two, "c.notes", "a b", "a")

	reader, err := r.checker.Reader(t.Context(), workspace, two)
	r.Must(err)
	open, err := reader.CanOpen(t.Context(), "c", "notes", []access.Version{{Key: "a"}, {Key: "a", LoadedAt: 1}, {Key: "b"}, {Key: "none"}})
	r.Must(err)
	rig.SameLines(r, "the result", []string{fmt.Sprint(open)}, "[true false false false]")
}

func TestChangedAnnotationsCloseATapUntilItIsDerived(t *testing.T) {
	r := withUsers(t, notes)
	r.send("c.notes", `{"id": "a", "owner": "`+one+`", "editor": "`+two+`"}`)
	r.Define(strings.Replace(notes, `, x-accessOwner: true}, editor: {type: string`, `}, editor: {type: string, x-accessOwner: true`, 1))
	r.opens(one, "c.notes", "a", "")
	r.opens(two, "c.notes", "a", "")
	r.derive()
	r.opens(one, "c.notes", "a", "")
	r.opens(two, "c.notes", "a", "a")

	r.Define(strings.NewReplacer(", x-accessOwner: true", "", ", x-accessPrincipal: user", "").Replace(notes))
	r.derive()
	for _, table := range tables.All {
		rig.SameLines(r, "the result", r.rows(table))
	}
}

func TestEachEventHasItsOwnAccess(t *testing.T) {
	r := withUsers(t, `{slug: c, taps: [`+users+`, {name: events, dataKind: event, `+owned+`}]}`)
	r.send("c.events", `{"id": "e", "owner": "`+one+`"}`)
	r.send("c.events", `{"id": "e", "owner": "`+two+`"}`)
	rig.SameLines(r, "the result", r.rows(tables.Grants, "resource_id", "subject_id"), "e "+one, "e "+two)
	r.opens(one, "c.events", "e", "e")
}

func TestARowMayBeAGroupAndAResourceAtOnce(t *testing.T) {
	r := withUsers(t, `{slug: c, taps: [`+users+`, {name: teams, schema: {type: object, required: [id], properties: {
		`+key+`, x-accessPrincipal: group, x-accessMemberOf: group},
		members: {type: array, items: {type: object, properties: {user: {type: string, x-accessSubject: true}}}},
		to: {type: array, x-accessGrants: true, items: {type: object, properties: {team: {type: string, x-accessSubject: group}}}}}}}]}`)
	r.send("c.teams", `{"id": "a", "members": [{"user": "`+one+`"}], "to": [{"team": "a"}]}`, `{"id": "b", "to": [{"team": "a"}]}`)
	r.opens(one, "c.teams", "a b", "a b")
	r.opens(two, "c.teams", "a b", "")
	r.send("c.teams", "a")
	r.opens(one, "c.teams", "a b", "")
}

// A channel is a group that lists its members. No tap lists the roles.
func TestFactsInArraysAndGroupsThatNoTapLists(t *testing.T) {
	r := withUsers(t, `{slug: c, taps: [`+users+`,
		{name: channels, schema: {type: object, required: [id], properties: {
			`+key+`, x-accessPrincipal: group, x-accessMemberOf: group},
			members: {type: array, items: {type: object, properties: {user: {type: string, x-accessSubject: true}, left: {type: boolean, x-accessInactiveWhen: true},
				roles: {type: array, items: {type: string}}}}}}}},
		{name: badges, schema: {type: object, required: [id], properties: {`+key+`}, user: {type: string, x-accessSubject: true},
			roles: {type: array, items: {type: object, properties: {name: {type: string, x-accessMemberOf: role}}}}}}},
		{name: posts, schema: {type: object, required: [id], properties: {`+key+`}, hidden: {type: integer, x-accessInactiveWhen: [1.0]},
			to: {type: array, x-accessGrants: true, items: {type: object, properties: {
				channel: {type: string, x-accessSubject: group}, role: {type: string, x-accessSubject: role}}}}}}}]}`)
	r.Write("c.channels", `{"id": "c1", "members": [{"user": "`+one+`"}, {"user": "`+two+`", "left": true}, {"user": "`+two+`", "left": "maybe"}]}`)
	r.Write("c.badges", `{"id": "b", "user": "`+two+`", "roles": [{"name": "lead"}]}`)
	r.send("c.posts", `{"id": "channel", "to": [{"channel": "c1", "role": "lead"}]}`, `{"id": "role", "to": [7, {"role": "lead"}]}`,
		`{"id": "broken", "to": [{"channel": 7, "role": "lead"}]}`, `{"id": "hidden", "hidden": 1, "to": [{"role": "lead"}]}`)
	r.opens(one, "c.posts", "channel role broken hidden", "channel")
	r.opens(two, "c.posts", "channel role broken hidden", "role")
	r.send("c.badges", "b")
	r.opens(two, "c.posts", "role", "")
}
