// Package derivetest makes random organisations, and says by a naive model who is who in them and who
// can open what. The model shares no code with derive. The package also has the benchmarks' workload.
package derivetest

import (
	_ "embed" // the plugins
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

// The plugins of the connections docs and hub.
var (
	//go:embed docs.yaml
	Docs []byte
	//go:embed hub.yaml
	Hub []byte
)

// text is a field's value. An empty one is sent as null.
type text string

// invalid is sent as a value that fails the check.
const invalid text = "!"

func (t text) MarshalJSON() ([]byte, error) {
	switch t {
	case "":
		return []byte("null"), nil
	case invalid:
		return []byte(`{"wrong": "type"}`), nil
	case "true", "false":
		return []byte(t), nil
	}
	return json.Marshal(string(t))
}

// record has the fields of every tap. Each uses some.
type record struct {
	Email, Alias, Boss, State, Sort, Within, Group text
	Who, Kind, Role, Listed, Until, Target         text
	Owner, Scope, Fallback, DocsID, DocsEmail      text
	Team, Home                                     text
	Groups, Parents, Viewers, People, Under, Also  []text
	ACL                                            []record
	BadACL                                         bool
	doubt                                          Doubt
}

// fields is the record as its tap has it.
func (r record) fields(tap string) map[string]any {
	var acl any = invalid
	if !r.BadACL {
		var grants []any
		for _, g := range r.ACL {
			grants = append(grants, g.fields("grant"))
		}
		acl = grants
	}
	switch tap {
	case "users":
		return map[string]any{"email": r.Email, "alias": r.Alias, "boss": r.Boss, "state": r.State, "sort": r.Sort, "groups": r.Groups}
	case "groups":
		return map[string]any{"alias": r.Alias, "state": r.State, "within": r.Within, "people": r.People}
	case "members":
		return map[string]any{"group": r.Group, "who": r.Who, "kind": r.Kind, "until": r.Until, "state": r.State}
	case "folders":
		return map[string]any{"acl": acl, "owner": r.Owner, "scope": r.Scope, "parents": r.Parents, "fallback": r.Fallback}
	case "files":
		return map[string]any{"sharing": map[string]any{"acl": acl}, "viewers": r.Viewers, "owner": r.Owner, "scope": r.Scope,
			"parents": r.Parents, "fallback": r.Fallback, "notes": json.RawMessage(`[{"text": "a note"}]`)}
	case "pages", "posts":
		return map[string]any{"acl": acl, "team": r.Team, "owner": r.Owner, "scope": r.Scope,
			"parents": r.Parents, "fallback": r.Fallback, "under": r.Under, "home": r.Home}
	case "people":
		return map[string]any{"profile": map[string]any{"email": r.Email}, "docsId": r.DocsID, "docsEmail": r.DocsEmail}
	}
	grant := map[string]any{"target": r.Target, "who": r.Who, "kind": r.Kind, "role": r.Role, "listed": r.Listed, "until": r.Until, "state": r.State}
	if r.Also != nil {
		grant["also"] = r.Also
	}
	return grant
}

// sizes is how many keys each tap draws from. They are few, so that facts meet.
var sizes = map[string]int{
	"users": 8, "groups": 5, "members": 8, "folders": 7, "files": 10, "folder_shares": 4, "file_shares": 5, "people": 5,
	"pages": 6, "posts": 5, "page_shares": 3,
}

// Readers is every email that an organisation can hold, and a stranger's.
var Readers = []string{"a@one.test", "b@one.test", "c@one.test", "d@two.test", "e@two.test", "é@two.test", "stranger@one.test"}

// Org is an organisation that changes at random.
type Org struct {
	random *rand.Rand
	rows   map[string]map[string]record // by tap and key
	// ignored has the emails that are nobody's.
	ignored []string
}

// NewOrg makes an empty organisation.
func NewOrg(seed uint64) *Org {
	o := &Org{random: rand.New(rand.NewPCG(seed, 0)), rows: map[string]map[string]record{}}
	for tap := range sizes {
		o.rows[tap] = map[string]record{}
	}
	return o
}

// Change is a record to send. One with no Value is a deletion.
type Change struct {
	Connection, Tap, Key string
	Value                []byte
}

// Record is the Value or, for a deletion, a record with only the key.
func (c Change) Record() []byte {
	if c.Value != nil {
		return c.Value
	}
	return c.encode(map[string]any{})
}

func (c Change) encode(fields map[string]any) []byte {
	if fields["id"] = c.Key; c.Tap == "folders" {
		fields["id"] = json.Number(c.Key)
	}
	text, _ := json.Marshal(fields) // it holds only what JSON can
	return text
}

// Change makes so many changes to rows of any taps.
func (o *Org) Change(count int) (changes []Change) {
	taps := Taps()
	for range count {
		changes = append(changes, o.ChangeIn(taps[o.random.IntN(len(taps))], 1, nil)...)
	}
	return changes
}

// ChangeIn makes up to so many changes to a tap: to those of its keys that are allowed, or with nil to any.
func (o *Org) ChangeIn(tap string, count int, allowed func(key string) bool) (changes []Change) {
	for range count {
		key := string(o.key(tap))
		if allowed != nil && !allowed(key) {
			continue
		}
		if o.random.IntN(8) == 0 {
			o.Delete(tap, key)
		} else {
			o.rows[tap][key] = o.record(tap)
		}
		changes = append(changes, o.changeOf(tap, key))
	}
	return changes
}

func (o *Org) changeOf(tap, key string) Change {
	c := Change{Connection: ConnectionOf(tap), Tap: tap, Key: key}
	if r, exists := o.rows[tap][key]; exists {
		c.Value = c.encode(r.fields(tap))
	}
	return c
}

// ConnectionOf is docs or hub.
func ConnectionOf(tap string) string {
	if tap == "people" {
		return "hub"
	}
	return "docs"
}

// Keys lists every key that a tap may have had.
func Keys(tap string) (keys []string) {
	for n := range sizes[tap] {
		keys = append(keys, keyOf(tap, n))
	}
	return keys
}

func keyOf(tap string, n int) string {
	if tap == "folders" {
		return fmt.Sprint(n)
	}
	if homes[tap] != "" || tap == "page_shares" {
		return fmt.Sprintf("%s,%d", tap[:len(tap)-1], n) // which no account of people has
	}
	return fmt.Sprintf("%c'%d", tap[0], n)
}

func (o *Org) key(tap string) text { return text(keyOf(tap, o.random.IntN(sizes[tap]))) }

func (o *Org) pick(values ...text) text { return values[o.random.IntN(len(values))] }

// mostly is a value, but for now and then another.
func (o *Org) mostly(usual text, others ...text) text {
	if o.random.IntN(5) > 0 {
		return usual
	}
	return o.pick(others...)
}

func (o *Org) some(value func() text) (values []text) {
	for range max(0, o.random.IntN(4)-1) {
		values = append(values, o.mostly(value(), invalid))
	}
	return values
}

func (o *Org) email() text {
	email := Readers[o.random.IntN(len(Readers)-1)]
	return o.pick(text(email), text(" "+strings.ToUpper(email)), text(strings.ReplaceAll(email, "é", "e\u0301")))
}

func (o *Org) user() text   { return o.mostly(o.key("users"), o.email(), o.email(), "nick", invalid) }
func (o *Org) group() text  { return o.mostly(o.key("groups"), "Team@one.test", "crew") }
func (o *Org) folder() text { return o.key("folders") }
func (o *Org) state() text  { return o.mostly("here", "", "", "left", "locked", invalid) }

func (o *Org) grant() record {
	g := record{Kind: o.mostly(o.pick("u", "g", "g"), "d", "d", "s", "a", "", "unmapped", invalid), Who: o.user(), State: o.state(),
		Role:   o.mostly(o.pick("viewer", "editor"), "blocked", "unmapped", "", invalid),
		Listed: o.pick("true", "true", "false", "", invalid),
		Until:  o.mostly("", "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z", "never")}
	switch g.Kind {
	case "g":
		g.Who = o.group()
	case "d":
		g.Who = o.pick("one.test", "TWO.test")
	}
	return g
}

func (o *Org) record(tap string) (r record) {
	switch tap {
	case "users":
		r = record{Email: o.mostly(o.email(), "", "", "", "no email", invalid), Boss: o.user(), State: o.state(), Groups: o.some(o.group),
			Alias: o.mostly("", o.email(), "nick", o.key("users"), invalid), Sort: o.mostly("staff", "guest", invalid)}
	case "groups":
		r = record{Alias: o.pick("", "", "team@one.test", "crew", o.key("groups")), State: o.state(), Within: o.pick("", o.group()), People: o.some(o.user)}
	case "people":
		r = record{Email: o.mostly(o.email(), "", invalid), DocsID: o.pick("", o.key("users"), o.key("users")), DocsEmail: o.mostly("", o.email())}
	case "folders", "files":
		r = record{Owner: o.pick("", "", o.user()), Scope: o.mostly("private", "private", "org", "public", invalid), BadACL: o.random.IntN(12) == 0,
			Parents: o.some(o.folder), Fallback: o.pick("", o.folder(), o.folder())}
		for range max(0, o.random.IntN(5)-2) {
			r.ACL = append(r.ACL, o.grant())
		}
		if tap == "files" && o.random.IntN(3) == 0 {
			r.Viewers = o.some(o.user)
		}
	case "pages", "posts":
		r = o.narrowing(tap)
	case "page_shares":
		r = o.restriction()
		r.Target = o.key("pages")
	default:
		r = o.grant()
		r.Group, r.Target = o.group(), o.key(map[string]string{"folder_shares": "folders", "file_shares": "files", "members": "groups"}[tap])
	}
	return r
}
