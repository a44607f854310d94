package derive

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// who lists the readers of a row with their levels, a few at a time.
func (r *fixture) who(table, key string) (lines []string, err error) {
	l := access.Listing{Workspace: workspace, Key: key, Limit: 5}
	for l.Connection, l.Tap, _ = strings.Cut(table, "."); ; {
		page, err := r.checker.Who(r.Context(), l)
		for _, o := range page {
			lines, l.After = append(lines, lakerig.Line(o.Email, o.Level)), o.Email
		}
		if err != nil || len(page) < l.Limit {
			return lines, err
		}
	}
}

// whoAgrees holds the readers of each row to the model, for whom anyone that is not listed has what every reader has.
func (r *fixture) whoAgrees(org *derivetest.Org) {
	r.Helper()
	for _, tap := range sampledTaps {
		for _, key := range derivetest.Keys(tap) {
			lines, err := r.who("docs."+tap, key)
			if missing := errors.Is(err, control.ErrNotFound); missing != !org.Has(tap, key) || err != nil && !missing {
				r.Fatalf("who can open %s %s: %v", tap, key, err)
			}
			levels := map[string]string{tables.EveryReader: "none"}
			for _, line := range lines {
				email, level, _ := strings.Cut(line, " ")
				if levels[email] = level; level == "none" || email != tables.EveryReader && !slices.Contains(derivetest.Readers, email) {
					r.Errorf("%s %s lists %s", tap, key, line)
				}
			}
			for _, email := range derivetest.Readers {
				got, listed := levels[email]
				if !listed {
					got = levels[tables.EveryReader]
				}
				if want := org.Level(email, tap, key); got != want {
					r.Errorf("%s %s lists %v, and %s should have %s", tap, key, lines, email, want)
				}
			}
		}
	}
}

func (r *fixture) ignore(emails ...string) {
	r.Helper()
	r.Must(r.DB.Update(r.Context(), func(tx control.Store) error {
		return tx.Workspaces.ChangeIgnored(r.Context(), workspace, func([]string) ([]string, error) { return slices.Sorted(slices.Values(emails)), nil })
	}))
}

func TestEachDenialNamesItsCauseAndNoOther(t *testing.T) {
	r := newFixture(t, string(derivetest.Docs), string(derivetest.Hub))
	r.Write("docs.users",
		`{"id": "u", "email": "`+one+`", "groups": ["old", "Inner@X.test", "nowhere"]}`, `{"id": "report", "boss": "u", "state": "left"}`,
		`{"id": "g", "email": "guest@x.test", "sort": "guest"}`, `{"id": "l", "email": "left@x.test", "state": "left"}`,
		`{"id": "b", "email": "bad@x.test", "state": 7}`, `{"id": "o", "email": "other@x.test"}`)
	r.Write("hub.people", `{"id": "h", "profile": {"email": "claims@x.test"}, "docsId": "o"}`)
	r.Write("docs.groups", `{"id": "old", "state": "left"}`, `{"id": "inner", "alias": "inner@x.test", "state": "locked", "within": "outer"}`,
		`{"id": "outer"}`, `{"id": "quit"}`, `{"id": "others", "state": "left"}`, `{"id": "lists", "state": "left", "people": ["u"]}`, `{"id": "odd"}`)
	r.Write("docs.members", `{"id": "m", "group": "quit", "who": "u", "state": "left"}`, `{"id": "n", "group": "odd", "who": "u", "kind": "bot"}`)
	r.Write("docs.folders", `{"id": 1, "owner": "u"}`)
	r.Write("docs.file_shares", `{"id": "s1", "target": "given", "who": "o", "role": "viewer"}`, `{"id": "s2", "target": "shared", "who": "u", "role": "boss"}`)
	granted := func(key, grant string) string { return `{"id": "` + key + `", "sharing": {"acl": [{` + grant + `}]}}` }
	toGroup := func(group string) string { return granted(group, `"kind": "g", "role": "viewer", "who": "`+group+`"`) }
	r.send("docs.files", `{"id": "org", "scope": "org"}`, `{"id": "bare"}`, `{"id": "shared"}`, `{"id": "given", "fallback": "1"}`,
		`{"id": "own", "fallback": "1", "viewers": ["o"]}`, `{"id": "managed", "owner": "report"}`, `{"id": "failed", "owner": 7}`,
		toGroup("old"), toGroup("outer"), toGroup("quit"), toGroup("others"), toGroup("lists"), toGroup("nowhere"), toGroup("odd"),
		granted("domain", `"kind": "d", "who": "x.test", "role": "viewer", "listed": true`), granted("level", `"who": "u", "role": "boss"`),
		granted("theirs", `"who": "o", "role": "boss"`), granted("none", `"who": "u", "role": "blocked"`), granted("unsaid", `"who": "u"`),
		granted("kind", `"kind": "bot", "who": "u", "role": "viewer"`), granted("off", `"who": "u", "role": "viewer", "state": "left"`),
		granted("until", `"who": "u", "role": "viewer", "until": "never"`))

	causes := []string{"guest", "inactive", "unmapped", "own grants", "stale", "no such row", "failed the check"}
	for _, c := range [][3]string{
		{"guest@x.test", "docs.files org", `the source's users would take in the reader, but user "g" is a guest`},
		{"guest@x.test", "docs.files domain", `domain "x.test" would take in the reader, but user "g" is a guest`},
		{"guest@x.test", "docs.groups old", `user "g" is a guest`},
		{"guest@x.test", "docs.files old", `files "old" is granted to group "old", and the reader is not among those`},
		{"nobody@x.test", "docs.groups old", `nobody@x.test is no active user of docs`},
		{"left@x.test", "docs.files org", `user "l" of docs is theirs, but is inactive`},
		{"bad@x.test", "docs.files org", `is inactive` + "\n" + `in users "b", the value at /state failed the check`},
		{"claims@x.test", "docs.files org", `user "o" of docs is the same person, but not this reader`},
		{one, "docs.files old", `group "old" would take in the reader, but group "old" is inactive`},
		{one, "docs.files outer", `group "outer" would take in the reader, but group "inner" is inactive`},
		{one, "docs.files lists", `but group "lists" is inactive`},
		{one, "docs.files others", `is granted to group "others"`},
		{one, "docs.files nowhere", `group "nowhere" is unknown`},
		{one, "docs.files quit", `the membership of user "u" in group "quit" gives nothing (members "m": it is inactive)`},
		{one, "docs.files odd", `in members "n", gives nothing: it has the unmapped kind "bot"`},
		{one, "docs.files level", `the grant to user "u" on files "level" gives nothing: it has the unmapped level "boss"`},
		{one, "docs.files shared", `on files "shared", in file_shares "s2", gives nothing: it has the unmapped level "boss"`},
		{one, "docs.files theirs", `files "theirs" has no grant, owner, audience or parent that opens it`},
		{one, "docs.files none", `its level "blocked" maps to none`},
		{one, "docs.files unsaid", `it has no level`},
		{one, "docs.files kind", `it has the unmapped kind "bot"`},
		{one, "docs.files off", `gives nothing: it is inactive`},
		{one, "docs.files until", `the value at /sharing/acl/0/until failed the check`},
		{one, "docs.files failed", `in files "failed", the value at /owner failed the check`},
		{one, "docs.files own", `files "own" has its own grants, so it inherits nothing from folders "1"`},
		{one, "docs.files given", `files "given" has its own grants, so it inherits nothing from folders "1"`},
		{one, "docs.files managed", `the reader manages user "report", but that user is inactive`},
		{one, "docs.files__notes bare", `files "bare" has no grant`},
		{one, "docs.files gone", `no such row: files has no row with the key "gone"`},
		{one, "hub.people h", `hub.people has no audience`},
	} {
		table, key, _ := strings.Cut(c[1], " ")
		connection, table, _ := strings.Cut(table, ".")
		reader, err := r.checker.Reader(t.Context(), workspace, c[0])
		r.Must(err)
		d, err := reader.Check(t.Context(), connection, table, key)
		r.Must(err)
		said := strings.Join(d.Because, "\n")
		blames := func(cause string) bool {
			return strings.Contains(strings.ReplaceAll(said, c[0], ""), cause) && !strings.Contains(c[2], cause)
		}
		if d.Allowed || d.Missing != (key == "gone") || !strings.Contains(said, c[2]) || slices.ContainsFunc(causes, blames) {
			t.Errorf("%s on %s got\n%s\nwant only: %s", c[0], c[1], said, c[2])
		}
	}

	r.send("docs.files", granted("level", `"who": "u", "role": "viewer"`), "kind")
	r.opens(one, "docs.files", "level", "level")
	if voided := r.rows(tables.Voided, "source_key"); slices.Contains(voided, "level") || slices.Contains(voided, "kind") {
		t.Errorf("rows that were mended or deleted are still among %v", voided)
	}
}

func TestANarrowedRowNamesEveryGrantThatItNeeds(t *testing.T) {
	r := newFixture(t, string(derivetest.Docs))
	r.Write("docs.users", `{"id": "u", "email": "`+one+`"}`, `{"id": "v", "email": "`+two+`"}`)
	r.send("docs.pages", `{"id": "top", "owner": "u"}`,
		`{"id": "in", "under": ["top"], "acl": [{"who": "u", "role": "editor"}, {"who": "v", "role": "viewer"}]}`)
	rig.SameLines(r, "the chain", r.decide(one, "docs.pages", "in").Because,
		`one@x.test is user "u" of docs`, `pages "in" gives write to user "u"`, `pages "top" gives owner to user "u"`,
		`pages "in" inherits from pages "top"`, `the row needs each of these 2 grants, so the lowest level counts`)
	r.explains(two, "docs.pages", "in", `only to those whom its parent pages "top" lets in`)
}

func TestADenialBlamesNoParentThatLetsTheReaderIn(t *testing.T) {
	r := withUsers(t, pluginWith(tapWith("spaces", `access: {openTo: [{kind: user, id: `+one+`}]},`, readerIDs),
		tapWith("pages", "", readerIDs+`, space: {type: string, x-accessParent: {tap: spaces, inherit: narrowed_by_own_grants}}`)))
	r.Write("c.spaces", `{"id": "s", "readers": ["`+two+`"]}`)
	r.send("c.pages", `{"id": "p", "space": "s", "readers": ["`+two+`"]}`)
	if said := strings.Join(r.decide(one, "c.pages", "p").Because, "\n"); strings.Contains(said, `spaces "s"`) || !strings.Contains(said, `pages "p" is granted to`) {
		t.Errorf("the reasons are:\n%s", said)
	}
}

func TestWhoListsEveryReaderAndLongDenialsAreCut(t *testing.T) {
	r := newFixture(t, string(derivetest.Docs))
	var users, grants, want []string
	for i := range 2 * limits.AccessReasons {
		users = append(users, fmt.Sprintf(`{"id": "u%d", "email": "%03d@x.test", "groups": ["g%d"]}`, i, i, i%3))
		grants = append(grants, fmt.Sprintf(`{"kind": "kind%d"}`, i))
		if level := []string{"write", "read", ""}[i%3]; level != "" {
			want = append(want, fmt.Sprintf("%03d@x.test %s", i, level))
		}
	}
	r.Write("docs.users", users...)
	r.Write("docs.groups", `{"id": "g0"}`, `{"id": "g1"}`, `{"id": "g2"}`)
	r.Write("docs.folders", `{"id": 7, "acl": [{"kind": "g", "who": "g0", "role": "editor"}, {"kind": "g", "who": "g1", "role": "viewer"}]}`)
	r.send("docs.files", `{"id": "f", "parents": ["7"]}`, `{"id": "odd", "sharing": {"acl": [`+strings.Join(grants, ", ")+`]}}`)
	for _, row := range [][2]string{{"docs.files", "f"}, {"providers.docs.files__notes", "f"}, {"docs.folders", "7.0"}} {
		got, err := r.who(row[0], row[1])
		r.Must(err)
		rig.SameLines(r, row[0], got, want...)
	}
	if _, err := r.who("docs.nothing", "f"); !errors.Is(err, control.ErrNotFound) {
		t.Errorf("a table that does not exist gave %v", err)
	}
	if because := r.decide("000@x.test", "docs.files", "odd").Because; len(because) != limits.AccessReasons+2 {
		t.Errorf("got %d reasons", len(because))
	}
}

func TestAnIgnoredEmailJoinsNothingAndOpensNothing(t *testing.T) {
	const shared = "shared@x.test"
	r := newFixture(t, code, plans)
	r.send("code.members", `{"id": 1, "email": "`+shared+`"}`)
	r.send("plans.users", `{"id": "a", "email": "`+one+`", "code": "1"}`, `{"id": "b", "email": " Shared@x.test"}`)
	joined := r.personOf()
	r.opens(shared, "code.members", "1", "1")

	r.ignore(shared)
	if r.behind(r.progress().Connection("plans").Tap("users").Tap) == 0 {
		t.Error("derive is not behind, though it has yet to ignore the email")
	}
	r.derive()
	if split := r.personOf(); split["1"] != joined["1"] || split["a"] != joined["1"] || split["b"] == joined["1"] {
		t.Errorf("%v became %v; only b should have left", joined, split)
	}
	rig.SameLines(r, "the people", r.rows(tables.People, "account_count", "email"), "1 <nil>", "2 "+one)
	rig.SameLines(r, "the accounts", r.rows(tables.Accounts, "account_id", "email"), "1 "+shared, "a "+one, "b "+shared)
	r.explains(shared, "code.members", "1", "is ignored")
	r.opens(one, "code.members", "1", "") // the member is not one with no email now

	r.ignore()
	r.derive()
	rig.Same(t, "the people", r.personOf(), joined)
	r.opens(shared, "code.members", "1", "1")
}
