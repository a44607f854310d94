// Package tableplan holds what the plan stage decided for a tap: its tables, columns and keys.
// Every later stage works from it. It is stored as JSON.
package tableplan

import (
	"encoding/json"
	"time"
)

// Format is the version of a stored plan.
const Format = 1

// DataKind says how versions of a key combine.
type DataKind string

// The data kinds.
const (
	Snapshot  DataKind = "snapshot"
	Changelog DataKind = "changelog"
	Event     DataKind = "event"
)

// Deletion says how a deletion in the source shows.
type Deletion string

// The deletion semantics.
const (
	ByAbsence    Deletion = "by_absence"
	Tombstone    Deletion = "tombstone"
	Undetectable Deletion = "undetectable"
)

// Tap is the plan of one tap.
type Tap struct {
	Format                 int            `json:"format"`
	Name                   string         `json:"name"`
	DataKind               DataKind       `json:"dataKind"`
	Deletion               Deletion       `json:"deletionSemantics"`
	DeduplicateAcrossLoads bool           `json:"deduplicateAcrossLoads,omitempty"`
	Shards                 int            `json:"shards"`
	TombstoneRule          *TombstoneRule `json:"tombstone,omitempty"`
	SyntheticKey           *SyntheticKey  `json:"syntheticKey,omitempty"`
	Decoding               Decoding       `json:"decoding,omitzero"`
	// SourceColumns is set on a tap with an envelope.
	SourceColumns []SourceColumn `json:"sourceColumns,omitempty"`
	// FormerFormats has those that the tap had before its Decoding's, and still reads.
	FormerFormats []WireFormat `json:"formerFormats,omitempty"`
	// Where is nil if every message of the topic is for the tap.
	Where *Where `json:"where,omitempty"`
	// FromMessage has the fields that are filled from the message, an object before its fields.
	FromMessage []MessageField `json:"fromMessage,omitempty"`
	// Lenient has check read JSON as CSV is read.
	Lenient bool `json:"lenient,omitempty"`
	// HoldBelow is the share of the last whole load's records under which a full load is held. Nil is one half.
	HoldBelow *float64 `json:"holdBelow,omitempty"`
	// KeepSnapshots is nil for the default. SnapshotAge reads it.
	KeepSnapshots *time.Duration `json:"keepSnapshots,omitempty"`
	Retention     Retention      `json:"retention,omitzero"`
	// Synced says that sync reads the tap's source. Otherwise its records are produced.
	Synced bool `json:"synced,omitempty"`
	// Schema is the record's JSON Schema, complete in itself, as schema.Compile takes it.
	Schema json.RawMessage `json:"schema"`
	// Fingerprint has the path of each x-transformFingerprintInput field. With none, the whole record counts.
	Fingerprint [][]string `json:"fingerprint,omitempty"`
	// Excluded names the top-level fields that must show nowhere but in raw.
	Excluded []string `json:"excluded,omitempty"`
	// Narrowed has the objects of which the workspace's schema leaves out a field.
	Narrowed []Narrowing `json:"narrowed,omitempty"`
	// Renames has the fields that records may have under other names too.
	Renames Renames `json:"renames,omitempty"`
	// LaterRenames has those of a plan that waits for a rebuild. A hidden field is hidden under those names too.
	LaterRenames Renames `json:"laterRenames,omitempty"`
	// Follow is set on a tap that gives columns to undeclared fields, or has done so.
	Follow Following `json:"follow,omitzero"`
	// Tables has the main table first, then the child tables.
	Tables []Table `json:"tables"`
	// History names the history table, if the tap has one. HistoryTable has the rest.
	History string `json:"history,omitempty"`
	// Provider is the slug of the tap's plugin.
	Provider string `json:"provider,omitempty"`
	// Identity is set on an identity directory, and on no other tap.
	Identity *Identity `json:"identity,omitempty"`
	Access   Access    `json:"access,omitzero"`
	// Embeds lists the text that row search indexes.
	Embeds []Embed `json:"embeds,omitempty"`
}

// Narrowing is an object of which only some members may show anywhere but in raw.
type Narrowing struct {
	// Path leads to it from the record, through every element of the arrays on the way.
	Path []string `json:"path,omitempty"`
	Only []string `json:"only"`
}

// TombstoneRule marks records that stand for a deletion.
type TombstoneRule struct {
	Path []string `json:"path"`
	// Equals is the JSON value that marks one. Without it, any value but null does.
	Equals json.RawMessage `json:"equals,omitempty"`
}

// SyntheticKey is a hash of other fields, which check computes and stores at Output.
type SyntheticKey struct {
	Output []string   `json:"output"`
	Fields [][]string `json:"fields,omitempty"`
	// All hashes every top-level field but Output.
	All       bool   `json:"all,omitempty"`
	Separator string `json:"separator"`
	// RequireAll is set when the connection's config listed Fields: a record that lacks one has no key.
	RequireAll bool `json:"requireAll,omitempty"`
}

// Main is the tap's main table.
func (t *Tap) Main() *Table { return &t.Tables[0] }
