// Package plugin is the model of a plugin file, and reads and validates one.
//
// Struct tags drive the reading: `enum` lists the values that a key takes, `required` says that it
// must be there, and `min` and `max` bound a number. A key that was left out keeps its zero value,
// so use the methods that apply the defaults.
package plugin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/document"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Problem is one thing wrong with a plugin, or one warning.
type Problem = document.Problem

// Problems is the error with which a plugin is refused.
type Problems = document.Problems

// Plugin declares the taps of one provider.
type Plugin struct {
	// EditorSchema tells an editor where the JSON Schema for plugin files is.
	EditorSchema string `json:"$schema,omitempty"`
	// Slug identifies the plugin, and is the default name of its connection.
	Slug string `json:"slug" required:"true"`
	// Name is the provider's name as people write it.
	Name string `json:"name,omitempty"`
	// Description says what the plugin reads.
	Description string `json:"description,omitempty"`
	// VisibilityModel is how the provider decides who sees a record.
	VisibilityModel string `json:"visibilityModel,omitempty" enum:"record_acl,container_acl,source_users,unrestricted,not_modeled"`
	// DefaultAudience may open the rows of taps that have no anchor and no audience of their own.
	DefaultAudience tableplan.Audience `json:"defaultAudience,omitempty" enum:"source_users,unrestricted"`
	// Auth is how a sync signs in to the provider.
	Auth *Auth `json:"auth,omitempty"`
	// ConfigDefaults has the values for keys that a connection's config leaves out.
	ConfigDefaults json.RawMessage `json:"configDefaults,omitempty"`
	// Taps are the provider's streams of records.
	Taps []Tap `json:"taps" required:"true"`
	// SchemaFiles holds the files that schemas refer to, by their path from the plugin file.
	// Loading a plugin from disk fills it in.
	SchemaFiles map[string]json.RawMessage `json:"schemaFiles,omitempty"`

	// File is where the plugin was read from, if from anywhere.
	File string `json:"-"`
}

// Tap declares one stream of records.
type Tap struct {
	// Name identifies the tap in its plugin. In lower snake case, it names the main table.
	Name string `json:"name" required:"true"`
	// Description says what the records are.
	Description string `json:"description,omitempty"`
	// Schema is the JSON Schema of one record. A plugin file may give the path of a file instead.
	Schema json.RawMessage `json:"schema" required:"true"`
	// SchemaFile is the path that the schema was read from, and the base of its references.
	// Loading a plugin from disk fills it in.
	SchemaFile string `json:"schemaFile,omitempty"`
	// DataKind says how versions of a key combine. The default is changelog.
	DataKind tableplan.DataKind `json:"dataKind,omitempty" enum:"snapshot,changelog,event"`
	// DeletionSemantics says how a deletion shows. The default is tombstone, or undetectable for events.
	DeletionSemantics tableplan.Deletion `json:"deletionSemantics,omitempty" enum:"by_absence,tombstone,undetectable"`
	// DeduplicateAcrossLoads stores an event once, however many loads read it.
	DeduplicateAcrossLoads bool `json:"deduplicateAcrossLoads,omitempty"`
	// Tombstone marks the records that stand for a deletion.
	Tombstone *Tombstone `json:"tombstone,omitempty"`
	// HoldBelow holds a full load with fewer records than this share of the last whole one. The default is 0.5.
	HoldBelow *Share `json:"holdBelow,omitempty"`
	// Lenient reads JSON as CSV is read: numbers and booleans as text, other spellings of dates, and names in another case.
	Lenient bool `json:"lenient,omitempty"`
	// IdentityDirectory says that the records are the provider's accounts.
	IdentityDirectory bool `json:"identityDirectory,omitempty"`
	// EnabledByDefault says whether a new connection runs the tap. The default is true.
	EnabledByDefault *bool `json:"enabledByDefault,omitempty"`
	// Partitions is how many partitions the tap's topic is created with. The default is 4.
	Partitions int `json:"partitions,omitempty" min:"1" max:"1024"`
	// Shards is how many workers can merge the tap at once. The default is 1.
	Shards int `json:"shards,omitempty" min:"1" max:"256"`
	// PartitionBy lays the main table out in buckets, so that a filter on one field reads less.
	PartitionBy *PartitionBy `json:"partitionBy,omitempty"`
	// History adds the table <tap>__history, which has every version of every key.
	History bool `json:"history,omitempty"`
	// KeepSnapshots is how far back the tables can be read as they were. The default is 1d, and 0d keeps no past.
	KeepSnapshots *Duration `json:"keepSnapshots,omitempty"`
	// Keep drops each day of an event tap this long after it has ended. The default is never.
	Keep DurationOrNever `json:"keep,omitempty"`
	// Raw says what the tap's raw table keeps.
	Raw Raw `json:"raw,omitzero"`
	// Evolve set to follow adds a column for each new field that records bring.
	Evolve string `json:"evolve,omitempty" enum:"follow"`
	// Source attaches a topic that already exists, in place of the tap's own.
	Source *Source `json:"source,omitempty"`
	// Access says what the rows tell about permissions, and who may open them by default.
	Access TapAccess `json:"access,omitzero"`
	// RequiredAccess lists the scopes or objects that the credential needs.
	RequiredAccess []string `json:"requiredAccess,omitempty"`
	// Docs is what the catalog tells readers about the tap.
	Docs Docs `json:"docs,omitzero"`
	// Purpose stands for docs.purpose.
	Purpose string `json:"purpose,omitempty"`
	// Icon stands for docs.icon.
	Icon string `json:"icon,omitempty"`
	// ResponseExtraction finds the records in a response, and the key in a record.
	ResponseExtraction ResponseExtraction `json:"responseExtraction,omitzero"`
	// Sync says when and how much a sync reads.
	Sync Sync `json:"sync,omitzero"`
	// TransportOptions are the ways to call the source. A tap without any is never synced.
	TransportOptions []TransportOption `json:"transportOptions,omitempty"`
	// Parent names a tap. A sync reads this one once for each record of that.
	Parent string `json:"parent,omitempty"`
	// ParentContextFields are copied from the parent's record onto each record.
	ParentContextFields []ParentContextField `json:"parentContextFields,omitempty"`
	// OnResponse says what to do with particular responses. The first rule that matches decides.
	OnResponse []ResponseRule `json:"onResponse,omitempty"`
}

// Follow is the Evolve of a tap that adds a column for each new field.
const Follow = "follow"

// Tombstone marks the records that stand for a deletion.
type Tombstone struct {
	// Field is the field to look at, with dots between nested names.
	Field string `json:"field" required:"true"`
	// Equals is the value that marks a deletion. Without it, any value does but null, false, empty text and a zero date.
	Equals json.RawMessage `json:"equals,omitempty" nullable:"true"`
}

// PartitionBy lays a table out by a hash of one field.
type PartitionBy struct {
	// Field is the field that queries filter on.
	Field string `json:"field" required:"true"`
	// Buckets is how many parts the table has.
	Buckets int `json:"buckets" required:"true" min:"2" max:"256"`
}

// TapAccess is a tap's own declarations about access.
type TapAccess struct {
	// Roles says which access facts the rows are. The annotations decide; a difference is a warning.
	Roles []string `json:"roles,omitempty" enum:"principals,memberships,grants,resources"`
	// DefaultAudience replaces the plugin's for this tap.
	DefaultAudience tableplan.Audience `json:"defaultAudience,omitempty" enum:"source_users,unrestricted"`
	// OpenTo lists subjects who may read every row of the tap, besides those who otherwise may.
	OpenTo []Subject `json:"openTo,omitempty"`
	// MaxStaleness is how long what the tap says about access counts after it was last read, or never.
	// The default is 24h or three times sync.every, whichever is more.
	MaxStaleness DurationOrNever `json:"maxStaleness,omitempty"`
}

// Subject is some of a connection's users, or every reader.
type Subject struct {
	// Kind says what the ID names.
	Kind string `json:"kind" required:"true" enum:"user,group,team,role,domain,source_users,anyone"`
	// ID is a principal's ID or ref, or a domain. The kinds source_users and anyone have none.
	ID string `json:"id,omitempty"`
}

// Docs is a tap's reader text.
type Docs struct {
	// Title has 2 to 80 characters.
	Title string `json:"title,omitempty"`
	// Purpose says, in Markdown, what the data is good for.
	Purpose string `json:"purpose,omitempty"`
	// Icon is the name of an icon.
	Icon string `json:"icon,omitempty"`
}

// Tap finds a tap by its name, or returns nil.
func (p *Plugin) Tap(name string) *Tap {
	for i := range p.Taps {
		if p.Taps[i].Name == name {
			return &p.Taps[i]
		}
	}
	return nil
}

// TapNames lists the names of the taps.
func (p *Plugin) TapNames() []string {
	names := make([]string, len(p.Taps))
	for i := range p.Taps {
		names[i] = p.Taps[i].Name
	}
	return names
}

// Kind is DataKind or its default.
func (t *Tap) Kind() tableplan.DataKind { return cmp.Or(t.DataKind, tableplan.Changelog) }

// Deletion is DeletionSemantics or its default.
func (t *Tap) Deletion() tableplan.Deletion {
	if t.Kind() == tableplan.Event {
		return cmp.Or(t.DeletionSemantics, tableplan.Undetectable)
	}
	return cmp.Or(t.DeletionSemantics, tableplan.Tombstone)
}

// Enabled is EnabledByDefault or its default.
func (t *Tap) Enabled() bool { return t.EnabledByDefault == nil || *t.EnabledByDefault }

// PartitionCount is Partitions or its default.
func (t *Tap) PartitionCount() int { return cmp.Or(t.Partitions, 4) }

// ShardCount is Shards or its default.
func (t *Tap) ShardCount() int { return cmp.Or(t.Shards, 1) }

var (
	// A slug has no doubled or final underscore, so that <connection>__<tap> splits in one way only.
	slugPattern  = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{Nd}]([_-]?[\p{Ll}\p{Lo}\p{Lm}\p{M}\p{Nd}])*$`)
	topicPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

	reservedSchemas = []string{"identity", "access", "catalog", "quarantine", "information_schema", "pg_catalog"}
)

// ReservedName reports whether a name is that of a built-in SQL schema, which no connection may have.
func ReservedName(name string) bool { return slices.Contains(reservedSchemas, name) }

// CheckConnectionName says why a name cannot be that of a connection, which is its SQL schema too.
func CheckConnectionName(name string) error {
	if ReservedName(name) {
		return fmt.Errorf("the connection name %s is reserved for a built-in schema; choose another with --connection", name)
	}
	if err := checkSlug(name); err != nil {
		return fmt.Errorf("the connection name %w", err)
	}
	return nil
}

func checkSlug(name string) error {
	if len(name) > limits.NameBytes {
		return errLongName
	}
	if !slugPattern.MatchString(name) {
		return fmt.Errorf("%q cannot name a SQL schema; use lower-case letters and digits, with single _ or - between them", name)
	}
	return nil
}

var errLongName = fmt.Errorf("is longer than %d bytes; shorten it", limits.NameBytes)

func checkTapName(name string) error {
	switch {
	case len(name) > limits.NameBytes:
		return errLongName
	case strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name):
		return fmt.Errorf("%q has a control character, or a space at one end; remove it", name)
	case !strings.ContainsFunc(name, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }):
		return fmt.Errorf("%q has no letter or digit to name a table with; add one", name)
	}
	return nil
}

// CheckTopicName says why Kafka cannot have a topic of this name.
func CheckTopicName(name string) error {
	if !topicPattern.MatchString(name) || name == "." || name == ".." {
		return errors.New("is no Kafka topic name; use up to 249 ASCII letters, digits, dots, _ and -")
	}
	return nil
}
