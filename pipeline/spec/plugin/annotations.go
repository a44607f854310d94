package plugin

import (
	"encoding/json"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Annotations are the keys of a schema that say what a field means.
type Annotations struct {
	// Title is a short name for readers.
	Title string `json:"title"`
	// Description tells readers what the field holds.
	Description string `json:"description"`
	// Purpose says, in Markdown, what the field is good for.
	Purpose string `json:"x-purpose"`
	// Icon is the name of an icon.
	Icon string `json:"x-icon"`

	// DedupKey marks the field that identifies its object.
	DedupKey bool `json:"x-transformDedupKey"`
	// Ordering marks the field whose greater value is the newer version.
	Ordering bool `json:"x-transformOrdering"`
	// PartitionDate marks a date without which a row is quarantined.
	PartitionDate bool `json:"x-transformPartitionDate"`
	// FingerprintInput marks a field that counts in telling whether a record changed.
	FingerprintInput bool `json:"x-transformFingerprintInput"`
	// ForeignKey says that the field refers to a row of a tap of this plugin.
	ForeignKey *ForeignKey `json:"x-transformForeignKey"`
	// Formerly lists the names that the field had before, which records may still have it under.
	Formerly []string `json:"x-formerly"`
	// Column names the field's column.
	Column string `json:"x-column"`
	// JSON keeps the field as one JSON column.
	JSON bool `json:"x-json"`
	// SemanticRole says what the field means to quality checks and to the layout of events.
	SemanticRole tableplan.SemanticRole `json:"x-semantic-role" enum:"event_time,metadata_timestamp,business_key,effective_from,effective_to"`
	// TemporalFormat is the unit of a date-time that arrives as a number.
	TemporalFormat string `json:"x-temporal-format" enum:"unix,unix_millis,unix_micros,unix_nanos"`
	// ConnectType is what a change stream's values stand for, where its messages have no schema that says so.
	ConnectType string `json:"x-connectType" enum:"Decimal,Date,Time,MicroTime,NanoTime,IsoTime,StructuredTime,Timestamp,MicroTimestamp,NanoTimestamp,Json"`
	// ConnectScale is how many digits a Decimal has after its point.
	ConnectScale *int `json:"x-connectScale" min:"-1000" max:"1000"`
	// FromMessage fills the field from the Kafka message: key, header.NAME, timestamp, partition or offset.
	FromMessage string `json:"x-fromMessage"`
	// InjectedByParent marks a value that a sync copies from the parent's record.
	InjectedByParent bool `json:"x-injectedByParent"`
	// SyntheticField marks a value that is computed, not sent.
	SyntheticField bool `json:"x-syntheticField"`
	// Embed marks text for row search.
	Embed Flag[Embed] `json:"x-transformEmbed"`
	// Exclude hides a top-level field. Only a workspace's outputSchema may set it.
	Exclude bool `json:"x-exclude"`

	// AccountID marks the provider's ID of an account.
	AccountID bool `json:"x-transformAccountId"`
	// PersonEmail marks the email by which people are matched.
	PersonEmail bool `json:"x-transformPersonEmail"`
	// PersonName marks a person's name.
	PersonName bool `json:"x-transformPersonName"`
	// PersonPhoto marks the URL of a person's photo.
	PersonPhoto bool `json:"x-transformPersonPhoto"`
	// ExternalUserID marks the same person's account in another provider.
	ExternalUserID Flag[ExternalUserID] `json:"x-transformExternalUserId"`

	// Principal marks the ID of a row that is a principal of this kind.
	Principal string `json:"x-accessPrincipal" enum:"user,group,team,role"`
	// PrincipalRef marks another name of the principal.
	PrincipalRef bool `json:"x-accessPrincipalRef"`
	// InactiveWhen has the values that make the row inactive.
	InactiveWhen []json.RawMessage `json:"x-accessInactiveWhen" nullable:"true"`
	// GuestWhen has the values that make the user a guest.
	GuestWhen []json.RawMessage `json:"x-accessGuestWhen" nullable:"true"`
	// MemberOf marks the ID of a group of this kind that the row's subject or principal is in.
	MemberOf string `json:"x-accessMemberOf" enum:"group,team,role"`
	// Manager marks the user's direct manager.
	Manager bool `json:"x-accessManager"`
	// Grants marks an array of grants on the row, or the ID of one subject that may read it.
	Grants bool `json:"x-accessGrants"`
	// Resource marks the key of the record that a grant is about.
	Resource *Resource `json:"x-accessResource"`
	// Subject marks who a grant or a membership is for, or a list of them, and may give their kind.
	Subject Flag[string] `json:"x-accessSubject" enum:"user,group,team,role,domain,source_users,anyone"`
	// Kind maps the field's values to the subject's kind.
	Kind map[string]string `json:"x-accessKind" enum:"user,group,team,role,domain,source_users,anyone"`
	// Level maps the field's values to the grant's level.
	Level map[string]string `json:"x-accessLevel" enum:"none,read,comment,write,admin,owner"`
	// Discoverable marks the boolean without which a grant to a domain or to anyone is link-only.
	Discoverable bool `json:"x-accessDiscoverable"`
	// ExpiresAt marks the time at which a grant ends.
	ExpiresAt bool `json:"x-accessExpiresAt"`
	// Owner marks the user who owns the row.
	Owner Flag[Owner] `json:"x-accessOwner"`
	// Parent marks the key of a row from which this one inherits access.
	Parent *Parent `json:"x-accessParent"`
	// Visibility maps the field's values to an audience.
	Visibility map[string]string `json:"x-accessVisibility" enum:"source_users,unrestricted"`
}

// Flag is an annotation that is written as true, or as its details.
type Flag[T any] struct {
	On      bool
	Details T
}

// Turn implements document.Switch.
func (f *Flag[T]) Turn(on bool) any {
	f.On = on
	return &f.Details
}

// ForeignKey names what a field refers to.
type ForeignKey struct {
	// Tap is the tap referred to.
	Tap string `json:"tap" required:"true"`
	// IDField is the field of that tap which the value matches. The default is id.
	IDField string `json:"idField"`
}

// Embed says how row search reads a field.
type Embed struct {
	// Context names fields of the same row that go before each piece of text.
	Context []string `json:"context"`
	// Text is the path to the text in each item of an array of objects.
	Text string `json:"text"`
	// Label is the path to a label in each item.
	Label string `json:"label"`
	// Format is html or markdown for text with markup, adf for an Atlassian document, or notion on a foreign key whose rows make up a document.
	Format tableplan.EmbedFormat `json:"format" enum:"html,markdown,adf,notion"`
	// Order is the field that orders the rows of a notion document.
	Order string `json:"order"`
}

// ExternalUserID names the provider in which a value identifies an account.
type ExternalUserID struct {
	// System is the slug of that provider's plugin.
	System string `json:"system" required:"true"`
	// By says whether the value is the account's ID or its email.
	By string `json:"by" required:"true" enum:"id,email"`
}

// Resource names where the record of a grant is.
type Resource struct {
	// Tap holds the record.
	Tap string `json:"tap" required:"true"`
}

// Owner says who reads along with an owner.
type Owner struct {
	// Managers lets the owner's direct managers read the row.
	Managers bool `json:"managers"`
}

// Parent names where a row's parent is.
type Parent struct {
	// Tap holds the parent.
	Tap string `json:"tap" required:"true"`
	// Inherit is unless_own_grants where a row's own grants replace its parent's, and narrowed_by_own_grants where
	// a reader needs both. The default is always.
	Inherit string `json:"inherit" enum:"always,unless_own_grants,narrowed_by_own_grants"`
}
