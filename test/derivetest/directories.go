package derivetest

import (
	"slices"
	"strings"
)

// directory is the schema of a tap of accounts, which lacks its closing braces.
const directory = `identityDirectory: true, schema: {type: object, required: [id], properties: {
	id: {type: string, x-transformDedupKey: true, x-transformAccountId: true, x-accessPrincipal: user},
	email: {type: string, x-transformPersonEmail: true}, name: {type: string, x-transformPersonName: true}`

// Directories has plugins in which one person has an account for each kind of audience. That in wiki has two rows, of
// which only she can open the one with her name.
var Directories = []string{
	`{slug: hr, visibilityModel: not_modeled, taps: [{name: users, ` + directory + `}}}]}`,
	`{slug: wiki, defaultAudience: unrestricted, taps: [{name: users, ` + directory + `}}},
		{name: profiles, ` + directory + `, owner: {type: string, x-accessOwner: true}}}}]}`,
	`{slug: chat, visibilityModel: source_users, taps: [{name: users, ` + directory + `}}}]}`,
}

// DirectoryRows are to be sent one after the other, so that the account which nobody can open is the oldest.
var DirectoryRows = []Change{
	{"hr", "users", "h1", []byte(`{"id": "h1", "email": "ana@x.test", "name": "Secret Name"}`)},
	{"hr", "users", "h2", []byte(`{"id": "h2", "email": "secret@x.test", "name": "Secret Person"}`)},
	{"wiki", "users", "w1", []byte(`{"id": "w1", "email": "ana@x.test"}`)},
	{"wiki", "profiles", "w1", []byte(`{"id": "w1", "name": "Ana Wiki", "owner": "w1"}`)},
	{"chat", "users", "c1", []byte(`{"id": "c1", "email": "ana@x.test", "name": "Ana Chat"}`)},
}

// DirectoryProbe lists, in DuckDB or Trino, each of those accounts that a reader sees with its person.
const DirectoryProbe = `SELECT concat_ws(' ', a.account_id, coalesce(a.name, '-'), '/', p.email, coalesce(p.name, '-'), CAST(p.account_count AS varchar)) AS seen
	FROM providers.identity.accounts a JOIN providers.identity.people p USING (person_id)
	WHERE a.connection IN ('hr', 'wiki', 'chat') ORDER BY 1`

// SeenOfDirectories is what DirectoryProbe should give each of two readers, with reader identity on.
var SeenOfDirectories = map[string][]string{
	"ana@x.test": {"c1 Ana Chat / ana@x.test Ana Wiki 2", "w1 Ana Wiki / ana@x.test Ana Wiki 2"},
	"bo@x.test":  {"w1 - / ana@x.test - 1"},
}

// PeopleProbe lists the people that a reader sees of an Org, each as their accounts and the count of those.
const PeopleProbe = `SELECT array_to_string(list_sort(list(account_id)), ' ') || ' ' || repeat('+', any_value(account_count)) AS seen
	FROM providers.identity.people LEFT JOIN providers.identity.accounts USING (person_id) GROUP BY person_id ORDER BY 1`

// SeenOfPeople is what PeopleProbe should give a reader in DuckDB, with reader identity on.
func (o *Org) SeenOfPeople(reader string) (seen []string) {
	open := o.Open(reader, "users")
	for _, person := range o.People() {
		if shown := slices.DeleteFunc(strings.Fields(person), func(id string) bool { return !slices.Contains(open, id) }); len(shown) > 0 {
			seen = append(seen, strings.Join(shown, " ")+" "+strings.Repeat("+", len(shown)))
		}
	}
	slices.Sort(seen)
	return seen
}

// Ignore makes some emails, and only those, nobody's.
func (o *Org) Ignore(emails ...string) { o.ignored = emails }

func (o *Org) ignores(email string) bool { return slices.Contains(o.ignored, email) }

// Has reports whether a tap has a row.
func (o *Org) Has(tap, key string) bool {
	_, exists := o.rows[tap][key]
	return exists
}
