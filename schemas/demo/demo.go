// Package demo is the example that `taplake demo` loads: a plugin, its records, and the queries that
// show what became of them.
package demo

import "embed"

// Files holds the plugin and the records.
//
//go:embed *.yaml *.jsonl
var Files embed.FS

// Source is a plugin and its records, by their names in Files.
type Source struct {
	Plugin string
	Loads  []Load // sent in this order, and numbered from 1
}

// Load is a file of records for one tap.
type Load struct{ Tap, File string }

// Sources are applied and sent in this order.
var Sources = []Source{
	{"plugin.yaml", []Load{{"issues", "issues-1.jsonl"}, {"issues", "issues-2.jsonl"}}},
	{"code.yaml", []Load{{"members", "code-members.jsonl"}}},
	{"chat.yaml", []Load{{"users", "chat-users.jsonl"}}},
	{"drive.yaml", []Load{{"users", "drive-users.jsonl"}, {"files", "drive-files.jsonl"}}},
}

// Step is one thing that the demo shows.
type Step struct {
	Says   string
	SQL    string
	Reader string // the email to run it as, if any
}

const readerQuery = "SELECT id, title FROM providers.demo_drive.files ORDER BY id"

// Steps are shown in this order.
var Steps = []Step{
	{
		Says: "An update wins. Load 2 has a newer ISS-1, which replaced the row of load 1.",
		SQL:  "SELECT id, state, assignee__email, updated_at, _parable_load_id FROM providers.demo.issues WHERE id = 'ISS-1'",
	},
	{
		Says: "A late one loses. Load 2 also has an older, open ISS-2, which changed nothing.",
		SQL:  "SELECT id, state, assignee__email, updated_at, _parable_load_id FROM providers.demo.issues WHERE id = 'ISS-2'",
	},
	{
		Says: "An array of objects is a child table. ISS-1 went from three labels to two, and none was left behind.",
		SQL:  "SELECT parent_pk, ordinal, name FROM providers.demo.issues__labels ORDER BY parent_pk, ordinal",
	},
	{
		Says: `A bad value lands as null, with its reason. ISS-3 came with "points": "lots".`,
		SQL:  "SELECT id, points, _parable_validation[1].path AS path, _parable_validation[1].message AS message\nFROM providers.demo.issues WHERE _parable_validation IS NOT NULL",
	},
	{
		Says: "A record with no key is quarantined, just as it was sent.",
		SQL:  "SELECT DISTINCT reason, record FROM providers.quarantine.demo__issues",
	},
	{
		Says: "One person is found in three tools. An email joins two accounts, and a verified link joins the third.",
		SQL: "SELECT p.name, a.connection, a.account_id, a.email\n" +
			"FROM providers.identity.people p JOIN providers.identity.accounts a USING (person_id)\n" +
			"WHERE p.account_count = 3 AND a.connection LIKE 'demo%' ORDER BY a.connection",
	},
	{
		Says:   "A reader sees what they could open in the source. engineer@example.com is in the group that has the Engineering folder.",
		SQL:    readerQuery,
		Reader: "engineer@example.com",
	},
	{
		Says:   "The same query gives designer@example.com other rows.",
		SQL:    readerQuery,
		Reader: "designer@example.com",
	},
}
