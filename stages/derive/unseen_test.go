package derive

import (
	"fmt"
	"strings"
	"testing"

	"github.com/taplake/taplake/api/access"
)

// The tests here are of grants that taplake has not seen, and that must not count as none.

func TestAQuarantinedGrantIsStillARowsOwn(t *testing.T) {
	const dated, undated = `{"who": "` + one + `", "day": "2026-01-01"}`, `{"who": "` + two + `"}`
	for _, inherit := range []string{"unless_own_grants", "narrowed_by_own_grants"} {
		r := withUsers(t, pluginWith(tapWith("pages", "", `up: {type: string, x-accessParent: {tap: pages, inherit: `+inherit+`}},
			acl: {type: array, x-accessGrants: true, items: {type: object, properties: {
				who: {type: string, x-accessSubject: true}, day: {type: string, format: date, x-transformPartitionDate: true}}}}`)))
		r.send("c.pages", `{"id": "top", "acl": [`+dated+`]}`, `{"id": "bare", "up": "top", "acl": []}`,
			`{"id": "lost", "up": "top", "acl": [`+undated+`]}`, `{"id": "part", "up": "top", "acl": [`+dated+`, `+undated+`]}`)
		r.opens(one, "c.pages", "top bare lost part", "top bare part")
		r.opens(two, "c.pages", "top bare lost part", "")
		r.explains(one, "c.pages", "lost", "the value at /acl failed the check")

		// Rows that were stored before the array was annotated do not tell.
		earlier, fed := r.progress().Connection("c").Tap("pages").Plan.Clone(), r.Fed("c.pages")
		earlier.Tables[1].NotesRefused = false
		fed.PlanVersion = r.Replan(fed.ID, earlier)
		r.send("c.pages", `{"id": "unknown", "up": "top"}`)
		r.opens(one, "c.pages", "top unknown", "top")
	}
}

func TestAStructThatHasAFieldTooManyOpensLeast(t *testing.T) {
	// An object this deep is a struct, and those above it are spread over columns.
	deep := func(properties string) string {
		return strings.Repeat(`o: {type: object, additionalProperties: false, properties: {`, 4) + properties + strings.Repeat("}}", 4)
	}
	value := func(outer, inner string) string { return `"o": {` + outer + `"o": {"o": {"o": {` + inner + `}}}}` }
	r := withUsers(t, pluginWith(tapWith("pages", "", `up: {type: string, `+narrowed+`}, `+deep(readerIDs)+`,
		acl: {type: array, x-accessGrants: true, items: {type: object, additionalProperties: false, properties: {
			who: {type: string, x-accessSubject: true}, `+deep(`until: {type: string, format: date-time, x-accessExpiresAt: true}`)+`}}}`)))
	r.send("c.pages", `{"id": "top", `+value("", `"readers": `+both)+`}`,
		`{"id": "flat", "up": "top", `+value(`"more": 1, `, "")+`}`,
		`{"id": "struct", "up": "top", `+value("", `"more": 1, "readers": `+onlyOne)+`}`,
		`{"id": "lasting", "acl": [{"who": "`+two+`", "more": 1, `+value(`"more": 1, `, "")+`}]}`,
		`{"id": "expired", "acl": [{"who": "`+two+`", `+value("", `"more": 1, "until": "2001-01-01T00:00:00Z"`)+`}]}`)
	r.opens(two, "c.pages", "top flat struct lasting expired", "top flat lasting")
}

func TestAnArrayThatFailedMayHaveHeldGrantsOnAnotherRowOrAGuestsMark(t *testing.T) {
	r := newFixture(t, `{slug: c, taps: [{name: users, schema: {type: object, required: [id], properties: {`+key+`, x-accessPrincipal: user},
		roles: {type: array, items: {type: object, properties: {name: {type: string, x-accessGuestWhen: guest}}}}}}}, `+
		tapWith("pages", "", `up: {type: string, `+narrowed+`}, scope: {type: string, x-accessVisibility: {org: source_users}}`)+", "+
		tapWith("limits", "", `page: {type: string, x-accessResource: {tap: pages}},
			to: {type: array, items: {type: object, properties: {who: {type: string, x-accessSubject: true}}}}`)+`]}`)
	r.Write("c.users", `{"id": "`+one+`", "roles": []}`, `{"id": "`+two+`", "roles": "guest"}`)
	r.Write("c.limits", `{"id": "a", "page": "free", "to": []}`, `{"id": "b", "page": "damaged", "to": 7}`)
	r.send("c.pages", `{"id": "top", "scope": "org"}`, `{"id": "free", "up": "top"}`, `{"id": "damaged", "up": "top"}`)
	r.opens(one, "c.pages", "top free damaged", "top free")
	r.opens(two, "c.pages", "top free damaged", "")
}

func TestNoRowOpensByItsParentBeforeTheFirstSyncOfItsGrantsHasEnded(t *testing.T) {
	r := withUsers(t, fmt.Sprintf(shared, synced))
	r.send("c.notes", `{"id": "a", "folder": "f"}`, `{"id": "b", "folder": "f"}`, `{"id": "f", "owner": "`+one+`"}`)
	r.opens(one, "c.notes", "a b f", "f")
	r.explains(one, "c.notes", "b", "shares has yet to be read")

	_, err := r.DB.Syncs.Request(t.Context(), r.Tap("c.shares").ID, false, r.now().UnixMilli())
	r.Must(err)
	r.send("c.shares", `{"id": "s", "note": "a", "who": "`+two+`"}`)
	r.opens(one, "c.notes", "a b f", "f")
	r.opens(two, "c.notes", "a b f", "a")
	r.beginSync()(nil)
	r.opens(one, "c.notes", "a b f", "b f")
}

func TestADenialSaysWhyASingleGrantGivesNothing(t *testing.T) {
	r := withUsers(t, pluginWith(tapWith("pages", "", `with: {type: string, x-accessGrants: true},
		type: {type: string, x-accessKind: {u: user}}, role: {type: string, x-accessLevel: {edit: write}}`)))
	r.send("c.pages", `{"id": "level", "with": "`+one+`", "role": "boss"}`, `{"id": "kind", "with": "`+one+`", "type": "bot", "role": "edit"}`)
	r.explains(one, "c.pages", "level", `the unmapped level "boss"`)
	r.explains(one, "c.pages", "kind", `the unmapped kind "bot"`)
}

func TestAnnotationsThatCanReachNobodyAreNoAudience(t *testing.T) {
	under := func(name, parent string) string {
		return tapWith(name, "", `up: {type: string, x-accessParent: {tap: `+parent+`}}`)
	}
	taps := []string{
		tapWith("plain", "", `text: {type: string}`), under("below_plain", "plain"),
		tapWith("owned", "", `owner: {type: string, x-accessOwner: true}`), under("below_owned", "owned"),
		tapWith("public", "", `scope: {type: string, x-accessVisibility: {all: unrestricted}}`), under("below_public", "public"),
	}
	const noUsers = "no tap lists those"
	w := newFixture(t, pluginWith(taps...), `{slug: d, taps: [`+strings.Join(taps, ", ")+`]}`).progress()
	for name, want := range map[string]string{
		"c.below_plain": "only inherit", "c.owned": "", "c.below_owned": "",
		"d.owned": noUsers, "d.below_owned": noUsers, "d.public": "", "d.below_public": "",
	} {
		connection, tap, _ := strings.Cut(name, ".")
		c := w.Connection(connection)
		if got := access.NoAudience(c, c.Tap(tap)); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s has the notice %q, want %q", name, got, want)
		}
	}
}
