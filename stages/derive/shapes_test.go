package derive

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
)

const (
	narrowed  = `x-accessParent: {tap: pages, inherit: narrowed_by_own_grants}`
	readerIDs = `readers: {type: array, items: {type: string}, x-accessGrants: true}`
	both      = `["` + one + `", "` + two + `"]`
	onlyOne   = `["` + one + `"]`
)

func tapWith(name, declarations, properties string) string {
	return `{name: ` + name + `, ` + declarations + ` schema: {type: object, required: [id], properties: {` + key + `}, ` + properties + `}}}`
}

func pluginWith(taps ...string) string {
	return `{slug: c, taps: [` + users + `, ` + strings.Join(taps, ", ") + `]}`
}

var (
	wiki = pluginWith(tapWith("pages", "", readerIDs+`, up: {type: string, `+narrowed+`}, also: {type: string, x-accessParent: {tap: pages}},
		owner: {type: string, x-accessOwner: true}, space: {type: string, `+narrowed+`}`))
	listingGroups = `{name: groups, schema: {type: object, required: [id], properties: {` + key + `, x-accessPrincipal: group},
		members: {type: array, items: {type: string}, x-accessSubject: true}, teams: {type: array, items: {type: string}, x-accessSubject: group},
		within: {type: string, x-accessMemberOf: group}, gone: {type: boolean, x-accessInactiveWhen: true}}}}`
)

func TestANarrowedRowNeedsItsGrantsAndEveryParentField(t *testing.T) {
	r := withUsers(t, wiki)
	r.send("c.pages", `{"id": "all", "readers": `+both+`}`, `{"id": "hr", "up": "all", "readers": `+onlyOne+`}`,
		`{"id": "pay", "up": "hr", "readers": `+both+`}`, `{"id": "note", "up": "pay"}`, `{"id": "spaced", "up": "hr", "space": "all"}`,
		`{"id": "orphan", "up": "lost", "readers": `+both+`}`, `{"id": "damaged", "up": 7, "space": "all", "readers": `+both+`}`,
		`{"id": "unreadable", "up": "all", "readers": 7}`, `{"id": "loop", "up": "loop", "readers": `+both+`}`,
		`{"id": "shared", "up": "hr", "also": "all", "readers": `+onlyOne+`}`,
		`{"id": "owned", "up": "all", "owner": "`+two+`", "readers": `+onlyOne+`}`, `{"id": "outgrown", "up": "hr", "owner": "`+two+`", "readers": `+onlyOne+`}`)
	const keys = "all hr pay note spaced orphan damaged unreadable loop shared owned outgrown"
	r.opens(one, "c.pages", keys, "all hr pay note spaced shared owned outgrown")
	r.opens(two, "c.pages", keys, "all shared owned")
	rig.Same(t, "the owner's level, which the parent bounds", r.decide(two, "c.pages", "owned").Level, "read")
	for _, want := range []string{
		`pages "pay" opens only to those whom its parent pages "hr" lets in`, `pages "hr" is narrowed by its own grants, and none of them lets the reader in`,
	} {
		if because := r.decide(two, "c.pages", "note").Because; !slices.Contains(because, want) {
			t.Errorf("%q lacks %q", because, want)
		}
	}
	rig.SameLines(t, "the ways", r.rows(tables.Ways, "parent", "way", "needs", "resource_id"),
		"pages/hr 1 2 all", "pages/hr 1 2 hr", "pages/pay 1 3 all", "pages/pay 1 3 hr", "pages/pay 1 3 pay")

	r.Write("c.pages", `{"id": "note", "up": "pay", "readers": ["nobody"]}`)
	r.opens(one, "c.pages", "pay note", "pay")
	r.send("c.pages", `{"id": "hr", "up": "all"}`)
	r.opens(two, "c.pages", "hr pay note spaced", "hr pay spaced")
}

func TestParentsInAnArrayOfObjectsStillNarrowWhenNoneCounts(t *testing.T) {
	r := withUsers(t, pluginWith(tapWith("pages", "", readerIDs+`, in: {type: array, items: {type: object, properties: {
		page: {type: string, `+narrowed+`}, left: {type: boolean, x-accessInactiveWhen: true}}}}`)))
	r.send("c.pages", `{"id": "top", "readers": `+both+`, "in": []}`, `{"id": "either", "readers": `+both+`, "in": [{"page": "lost"}, {"page": "top"}]}`,
		`{"id": "left", "readers": `+both+`, "in": [{"page": "top", "left": true}]}`, `{"id": "array", "readers": `+both+`, "in": 7}`,
		`{"id": "element", "readers": `+both+`, "in": [7]}`, `{"id": "field", "readers": `+both+`, "in": [{"page": 7}]}`)
	r.opens(one, "c.pages", "top either left array element field", "top either")
}

func TestAGrantThatIsNoObjectStillNarrows(t *testing.T) {
	r := withUsers(t, pluginWith(tapWith("pages", "", `up: {type: string, `+narrowed+`},
		acl: {type: array, x-accessGrants: true, items: {type: object, properties: {who: {type: string, x-accessSubject: true}}}}`)))
	r.send("c.pages", `{"id": "top", "acl": [{"who": "`+one+`"}]}`, `{"id": "empty", "up": "top", "acl": []}`,
		`{"id": "null", "up": "top", "acl": [null]}`, `{"id": "number", "up": "top", "acl": [7]}`, `{"id": "blank", "up": "top", "acl": [{}]}`)
	r.opens(one, "c.pages", "top empty null number blank", "top empty")
}

func TestOnlyWhatRestsOnNarrowingReadsItsTables(t *testing.T) {
	r := newFixture(t, string(derivetest.Docs))
	r.send("docs.users", `{"id": "u"}`)
	policy := access.TrinoPolicy(r.progress().Workspace)
	for tap, want := range map[string]bool{"files": false, "folders": false, "page_shares": false, "pages": true} {
		reads := policy.Filter(sql.Name{Catalog: sql.Providers, Schema: "docs", Table: tap}).Reads
		got := slices.ContainsFunc(reads, func(n sql.Name) bool { return n.Table == tables.Gates.Name || n.Table == tables.Ways.Name })
		if got != want || len(reads) == 0 {
			t.Errorf("the filter of %s reads %v", tap, reads)
		}
	}
}

func TestNarrowingReachesAnyDepth(t *testing.T) {
	const depth = 150
	r, pages := withUsers(t, wiki), []string{`{"id": "0", "readers": ` + onlyOne + `}`}
	for n := 1; n <= depth; n++ {
		pages = append(pages, fmt.Sprintf(`{"id": "%d", "up": "%d", "readers": %s}`, n, n-1, both))
	}
	r.send("c.pages", pages...)
	r.opens(one, "c.pages", fmt.Sprint(depth), fmt.Sprint(depth))
	r.opens(two, "c.pages", fmt.Sprint(depth), "")
	rig.Same(t, "the rows of the ways", len(r.rows(tables.Ways)), depth*(depth+1)/2-1)
}

// Each layer has two rows, and either of those above lets a reader in, so the ways double with each.
func TestAParentWithTooManyWaysPassesNothingOn(t *testing.T) {
	r := withUsers(t, pluginWith(tapWith("pages", "", readerIDs+`, up: {type: array, items: {type: string}, `+narrowed+`}`)))
	pages, up := []string(nil), "[]"
	for n := range 40 {
		for _, side := range "ab" {
			pages = append(pages, fmt.Sprintf(`{"id": "%c%d", "up": %s, "readers": %s}`, side, n, up, onlyOne))
		}
		up = fmt.Sprintf(`["a%d", "b%[1]d"]`, n)
	}
	r.send("c.pages", pages...)
	r.opens(one, "c.pages", "a10 a11 a39", "a10")
	if because := strings.Join(r.decide(one, "c.pages", "a11").Because, "\n"); !strings.Contains(because, `pages "a10" passes no access on`) {
		t.Errorf("the reasons are:\n%s", because)
	}
	r.send("c.pages", `{"id": "a9", "readers": `+onlyOne+`}`, `{"id": "b9"}`)
	r.opens(one, "c.pages", "a11", "a11")
}

func TestAGroupListsItsMembers(t *testing.T) {
	r := withUsers(t, pluginWith(listingGroups, tapWith("pages", "", `group: {type: string, x-accessGrants: true, x-accessSubject: group}, up: {type: string, `+narrowed+`}`)))
	r.Write("c.groups", `{"id": "eng", "members": ["`+one+`", 7], "within": "staff"}`, `{"id": "staff"}`, `{"id": "all", "teams": ["eng"]}`)
	r.send("c.pages", `{"id": "all", "group": "all"}`, `{"id": "staff", "group": "staff", "up": "all"}`, `{"id": "eng", "group": "eng", "up": "staff"}`,
		`{"id": "none"}`, `{"id": "damaged", "group": 7, "up": "all"}`)
	const keys = "all staff eng none damaged"
	r.opens(one, "c.pages", keys, "all staff eng")
	r.opens(two, "c.pages", keys, "")
	changed := r.changedBy(func() { r.send("c.groups", `{"id": "eng", "members": ["`+one+`", 7, "`+two+`"], "within": "staff"}`) })
	changed = slices.DeleteFunc(changed, func(table string) bool { return table == tables.Taps.Name }) // which may renew a standing at any time
	rig.SameLines(t, "what a new member changes", changed, "memberships", "effective_memberships", "readers")
	r.opens(two, "c.pages", keys, "all staff eng")
	r.send("c.groups", `{"id": "eng", "members": `+both+`, "within": "staff", "gone": true}`)
	r.opens(two, "c.pages", keys, "")
}

func TestASingleGrantHasTheTermsBesideIt(t *testing.T) {
	r := withUsers(t, pluginWith(listingGroups, tapWith("pages", "", `with: {type: string, x-accessGrants: true}, type: {type: string, x-accessKind: {g: group}},
		role: {type: string, x-accessLevel: {edit: write}}, until: {type: string, format: date-time, x-accessExpiresAt: true}`)))
	r.Write("c.groups", `{"id": "eng", "members": `+onlyOne+`}`)
	r.send("c.pages", `{"id": "user", "with": "`+one+`", "role": "edit"}`, `{"id": "group", "with": "eng", "type": "g", "role": "edit"}`,
		`{"id": "kind", "with": "`+one+`", "type": "other", "role": "edit"}`, `{"id": "level", "with": "`+one+`", "role": "other"}`,
		`{"id": "over", "with": "`+one+`", "role": "edit", "until": "2001-01-01T00:00:00Z"}`)
	r.opens(one, "c.pages", "user group kind level over", "user group")
	rig.Same(t, "the level", r.decide(one, "c.pages", "group").Level, "write")
}

func TestOpenToOpensEveryRowAndWhatInheritsFromIt(t *testing.T) {
	const openTo = `access: {openTo: [{kind: user, id: ONE@x.test}]},`
	plugin := pluginWith(
		tapWith("log", openTo, `text: {type: string}`), tapWith("spaces", openTo, `text: {type: string}`),
		tapWith("pages", openTo, readerIDs+`, up: {type: string, `+narrowed+`}, hidden: {type: boolean, x-accessInactiveWhen: true}`),
		tapWith("notes", "", readerIDs+`, page: {type: string, `+narrowed+`}, space: {type: string, x-accessParent: {tap: spaces}}`))
	r := withUsers(t, plugin)
	r.Write("c.log", `{"id": "a"}`)
	r.Write("c.spaces", `{"id": "a"}`)
	r.Write("c.pages", `{"id": "a", "up": "lost", "readers": ["nobody"]}`, `{"id": "hidden", "hidden": true}`)
	r.send("c.notes", `{"id": "a", "page": "a"}`, `{"id": "spaced", "space": "a"}`, `{"id": "private", "page": "a", "readers": ["nobody"]}`)
	opensTo := func(email string) {
		t.Helper()
		for _, reader := range []string{one, two} {
			for table, open := range map[string]string{"log": "a", "spaces": "a", "pages": "a", "notes": "a spaced"} {
				if reader != email {
					open = ""
				}
				r.opens(reader, "c."+table, "a hidden spaced private", open)
			}
		}
	}
	opensTo(one)
	r.listsAgree()
	r.Define(strings.ReplaceAll(plugin, "ONE@x.test", two))
	opensTo("")
	r.derive()
	opensTo(two)

	// Derive reads no row of this tap, so its access.openTo is in no stamp but its own.
	r.Define(strings.Replace(strings.ReplaceAll(plugin, "ONE@x.test", two), two, one, 1))
	r.opens(one, "c.log", "a", "")
	r.opens(two, "c.log", "a", "")
	r.derive()
	r.opens(one, "c.log", "a", "a")
}

func TestANewlyNarrowedTapIsClosedUntilItIsDerived(t *testing.T) {
	r := withUsers(t, strings.ReplaceAll(wiki, "narrowed_by_own_grants", "always"))
	r.send("c.pages", `{"id": "hr", "readers": `+onlyOne+`}`, `{"id": "pay", "up": "hr", "readers": `+both+`}`, `{"id": "note", "up": "pay"}`)
	r.opens(two, "c.pages", "hr pay note", "pay note")
	r.Define(wiki)
	r.opens(one, "c.pages", "hr pay note", "")
	r.derive()
	r.opens(one, "c.pages", "hr pay note", "hr pay note")
	r.opens(two, "c.pages", "hr pay note", "")
	r.Define(strings.ReplaceAll(wiki, "narrowed_by_own_grants", "always"))
	r.derive()
	rig.SameLines(t, "what is left of narrowing", append(r.rows(tables.Gates), r.rows(tables.Ways)...))
}
