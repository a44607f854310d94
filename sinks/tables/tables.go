// Package tables defines the tables of a tap and those that taplake derives, and writes the derived ones.
package tables

import (
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
)

// Table is a table that taplake derives. Its fields are numbered in order, so it may gain them only at its end.
type Table struct {
	Schema, Name, Comment string
	Fields                []row.Field
	// Owner is how many columns, from the first on, say what a row was derived for. The rows of
	// one owner are always replaced together.
	Owner int
	// Key names the columns that tell its rows apart, if any do.
	Key []string
}

// All lists the identity and access tables.
var All = []*Table{
	Accounts, People, Links, Principals, Memberships, EffectiveMemberships, Readers, Resources, Grants, Ancestors, ParentGrants, Openings, Taps, WithheldRows,
	Gates, Ways, AccountRows, Voided,
}

// In is the table's name in a workspace.
func (t *Table) In(workspace string) control.TableName {
	return control.TableName{Catalog: workspace, Namespace: t.Schema, Name: t.Name}
}

// Definition is the table as the lake creates it.
func (t *Table) Definition(workspace string) iceberg.Definition {
	return iceberg.Definition{Name: t.In(workspace), Fields: t.Fields, Comment: t.Comment}
}

// OwnerOf is the start of a row that has its owner's columns.
func (t *Table) OwnerOf(data []byte) []byte {
	rest := data
	for i := range t.Owner {
		_, rest = row.Cut(rest, &t.Fields[i])
	}
	return data[:len(data)-len(rest)]
}

// Pick is the named fields, in that order.
func (t *Table) Pick(names ...string) (fields []row.Field) {
	for _, name := range names {
		fields = append(fields, t.Fields[row.Index(t.Fields, name)])
	}
	return fields
}

func define(name, comment string, owner int, key string, fields ...row.Field) *Table {
	schema, name, _ := strings.Cut(name, ".")
	return &Table{schema, name, comment, row.Numbered(fields...), owner, strings.Fields(key)}
}

func column(kind row.Kind) func(name, doc string) row.Field {
	return func(name, doc string) row.Field { return row.Field{Name: name, Kind: kind, Doc: doc} }
}

var text, long, boolean, instant = column(row.String), column(row.Long), column(row.Boolean), column(row.Timestamp)

func texts(name, doc string) row.Field {
	f := row.ListOf(name, row.Field{Kind: row.String})
	f.Doc = doc
	return f
}

var (
	connection = text("connection", "The connection, which is a schema of providers")
	sourceTap  = text("source_tap", "The tap of the row that says so")
	sourceKey  = text("source_key", "The key of the row that says so")
	expiresAt  = instant("expires_at", "When it stops")
)

// The identity tables.
var (
	Accounts = define("identity.accounts", "Each account of each identity directory", 2, "connection account_id",
		connection, text("account_id", "The provider's ID of the account, or else its email"),
		text("provider", "The slug of the connection's plugin"), text("email", "Trimmed and in lower case; null if it is not valid"),
		text("name", "The person's name in this account"), text("photo_url", "The profile photo"),
		text("person_id", "The person whose account it is"), instant("first_seen_at", "When the account was first loaded"))
	AccountRows = define("identity.account_rows", "What each row of an identity directory says of its account", 3, "connection tap source_key",
		connection, text("tap", "The directory"), text("source_key", "resource_id, and on an event tap the version too"),
		text("resource_id", "The row's key, as text"), instant("version", "Its _parable_loaded_at"),
		text("stamp", "A hash of the annotations and generations that it was derived under"), text("account_id", "The account"),
		text("email", "Trimmed and in lower case; null if it is not valid, or is ignored"), text("ignored_email", "The email, if it is ignored"),
		text("name", "The person's name"), text("photo_url", "The profile photo"))
	People = define("identity.people", "Each set of accounts that emails and typed external IDs connect", 1, "person_id",
		text("person_id", "Opaque, and stable through merges and splits"), text("email", "From the oldest account that has one which is not ignored"),
		text("name", "From the oldest account that has one"), text("photo_url", "From the oldest account that has one"),
		long("account_count", "How many accounts the person has"))
	Links = define("identity.links", "Why two accounts are one person's", 2, "",
		connection, text("account_id", "The account that has the evidence"),
		text("other_connection", "The connection of the other account"), text("other_account_id", "The other account"),
		text("evidence", "email, external_id or external_email"), text("value", "The email or ID that they share"))
)

// The access tables.
var (
	Principals = define("access.principals", "Each user, group, team and role", 3, "connection kind principal_id",
		connection, text("kind", "user, group, team or role"), text("principal_id", "Its ID within the connection and kind"),
		boolean("active", "An inactive principal gives and gets nothing"), boolean("guest", "A guest is not among the source's users"),
		text("manager_id", "A user's direct manager"), text("person_id", "A user's person in identity.people"),
		texts("names", "The subjects that mean this principal, from its ID and refs"))
	Memberships = define("access.memberships", "Each active membership, as its row states it", 3, "",
		connection, sourceTap, sourceKey,
		text("member_kind", "The kind of the member"), text("member_id", "The member's ID or ref"),
		text("group_kind", "group, team or role"), text("group_id", "The group's ID or ref"), expiresAt)
	EffectiveMemberships = define("access.effective_memberships", "Each active group that an active principal is in, at any depth", 3,
		"connection member_kind member_id group_kind group_id",
		connection, text("member_kind", "The kind of the member"), text("member_id", "The member's ID"),
		text("group_kind", "group, team or role"), text("group_id", "The group's ID"),
		text("via_kind", "The kind of via_id"), text("via_id", "The group that is directly in this one; null if the member itself is"), expiresAt)
	Readers = define("access.readers", "Which active users an email is, and the subjects that each stands for", 2, "",
		connection, text("principal_id", "The user; null in the row for every reader"), text("email", "The reader, or * for every reader"),
		text("linked_from", "The account whose typed link leads here, if the user has no email"),
		text("stamp", "A hash of the annotations that the connection was derived under"),
		texts("subjects", "The user's own names, groups, domains and reports, as in grants.opens_to"),
		instant("expires_at", "When the memberships behind these subjects stop"))
	Resources = define("access.resources", "Each row whose access is decided row by row", 3, "connection tap source_key",
		connection, text("tap", "The tap of the row"), text("source_key", "resource_id, and on an event tap the version too"),
		text("resource_id", "The row's key, as text"), instant("version", "The _parable_loaded_at that access was derived for"),
		boolean("active", "An inactive row opens to nobody"),
		text("parent_tap", "The tap of its first parent"), text("parent_id", "The key of its first parent"),
		text("access_from", "own, parent, own_and_parent, parent_unless_granted, none, or narrowed for a row that is in gates"),
		texts("inherits_from", "The parents whose access it has, as tap/key"),
		texts("falls_back_on", "The parents whose access it has unless another tap holds a grant on it"),
		text("withheld", "Why the row is in doubt, and so inactive: held, refused, unread, repeated, stale or unfilled"))
	Grants = define("access.grants", "Each grant, owner and audience of a row", 3, "",
		connection, sourceTap, sourceKey, text("tap", "The tap of the row granted"), text("resource_id", "The key of the row granted"),
		text("subject_kind", "user, group, team, role, domain, source_users, anyone or manager_of"),
		text("subject_id", "The subject's ID, ref or domain"), text("level", "none, read, comment, write, admin or owner"),
		boolean("discoverable", "False for a link-only grant, which opens nothing"), expiresAt,
		instant("resource_version", "The version of the row that holds the grant; null for one from another tap"),
		text("opens_to", "The subject as readers.subjects has it; null if the grant opens nothing"))
	Ancestors = define("access.ancestors", "For each row that is a parent, the rows whose grants it passes on", 2, "",
		connection, text("parent", "The parent, as tap/key"),
		text("tap", "The tap of a row with grants: the parent, or one above it"), text("resource_id", "The key of that row"))
	ParentGrants = define("access.parent_grants", "Each grant that opens a row which is a parent, and which that row holds itself", 3, "",
		connection, text("tap", "The tap of the parent"), text("source_key", "resource_id, and on an event tap the version too"),
		text("resource_id", "The key of the parent"), text("opens_to", "The subject as readers.subjects has it"), expiresAt)
	Openings = define("access.openings", "The rows of a tap that a subject opens by their own grants, or a parent by inheritance, in parts", 4,
		"connection tap opens_to part",
		connection, text("tap", "The tap of the rows"), text("opens_to", "A subject as readers.subjects has it, or a slash and a parent as ancestors has it"),
		text("part", "Tells apart the parts of one list"), expiresAt, long("since", "The Unix microseconds that the versions count from"),
		text("entries", "The rows, with commas between: the version's microseconds after since, a colon, and the key with %25 for % and %2C for a comma"))
	Gates = define("access.gates", "What a row needs, if narrowed_by_own_grants makes that several things at once", 3, "",
		connection, text("tap", "The tap of the row"), text("source_key", "resource_id, and on an event tap the version too"),
		text("resource_id", "The row's key, as text"), instant("version", "The _parable_loaded_at that access was derived for"),
		boolean("restricted", "The row itself holds grants, or may. If not, another tap may hold some"),
		long("gates", "How many of its fields name a parent that must let the reader in"), long("gate", "Which of those, from 1; 0 for the row's own grants"),
		text("opens_to", "A subject or a parent that passes the gate, as openings has it; null if none does"), expiresAt)
	Ways = define("access.ways", "For each row that is a parent, the sets of rows whose grants open it only together", 2, "",
		connection, text("parent", "The parent, as tap/key"),
		long("way", "Tells apart the sets of one parent; 0 if they are too many, and it passes nothing on"), long("needs", "How many rows the set has"),
		text("tap", "The tap of a row in the set"), text("resource_id", "The key of that row; null for the tap's access.openTo"))
	Voided = define("access.voided", "What a row says of access that gives nothing, and why", 3, "",
		connection, sourceTap, sourceKey, text("what", "grant, membership, principal, parent or field"),
		text("tap", "The tap of the row that it would have opened"), text("resource_id", "The key of that row"),
		text("subject", "Whom it is about, as readers.subjects has them; null if that cannot be told"),
		text("target", "The group of a membership, as readers.subjects has it, or the parent, as tap/key"),
		text("reason", "Why it gives nothing; null if only because its row is withheld"), text("withheld", "Why its row is withheld, if it is"))
	Taps = define("access.taps", "Each tap that opens rows or bears on access, and how long what was derived for it holds", 2, "connection tap",
		connection, text("tap", "The tap"), text("stamp", "A hash of the annotations and generations that it was derived under"),
		instant("valid_until", "When its rows close, unless derive renews it; null for never"),
		instant("fresh_at", "When it was last known to agree with its source"),
		text("closed", "Why what it says about access does not count: stale, unfilled or unreadable"))
	WithheldRows = define("access.withheld", "Each row that is in doubt, of a tap whose rows have one audience", 2, "connection tap resource_id",
		connection, text("tap", "The tap of the row"), text("resource_id", "The row's key, as text"), text("reason", "held or refused"))
)

// ParentMark starts a parent's name in Openings. No subject starts with it.
const ParentMark = "/"

// Narrowed is the access_from of a row of Resources that is in Gates.
const Narrowed = "narrowed"

// EveryReader is the email of the row of Readers that holds for all.
const EveryReader = "*"
