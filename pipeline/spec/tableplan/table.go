package tableplan

import (
	"cmp"

	"github.com/taplake/taplake/pipeline/data/row"
)

// The columns that taplake adds.
const (
	ParentKeyColumn  = "parent_pk"
	OrdinalColumn    = "ordinal"
	ValidationColumn = "_parable_validation"
	LoadIDColumn     = "_parable_load_id"
	LoadedAtColumn   = "_parable_loaded_at"
	EventDateColumn  = "_parable_event_date"
)

// Origin says where a column's values come from.
type Origin string

// The origins of a column.
const (
	// FromRecord is the value at Path in the row's own object: the record, or the array element.
	FromRecord Origin = ""
	// FromRoot is a child table's copy of the main table's column with the same Path.
	FromRoot Origin = "root"
	// FromOrdinal is an element's place in its array.
	FromOrdinal Origin = "ordinal"
	// FromCheck is ValidationColumn.
	FromCheck Origin = "check"
	// FromMerge is LoadIDColumn, LoadedAtColumn or EventDateColumn. Checked rows end before these.
	FromMerge Origin = "merge"
)

// Table is a main or child table.
type Table struct {
	Name string `json:"name"`
	// FirstName is set on a child table that was renamed. Slot reads it.
	FirstName string `json:"firstName,omitempty"`
	// Path leads from the record to a child table's array. It is empty for the main table.
	Path []string `json:"path,omitempty"`
	// Columns ends with ValidationColumn, LoadIDColumn, LoadedAtColumn and, where the table has an
	// EventTime, EventDateColumn, in that order.
	Columns []Column `json:"columns"`
	// MergeKey and the three fields after it name columns.
	MergeKey      []string `json:"mergeKey"`
	Ordering      string   `json:"ordering,omitempty"`
	PartitionDate string   `json:"partitionDate,omitempty"`
	// NotesRefused says that a main row has a reason if an element of this child table lacked its PartitionDate.
	// It is set where the elements bear on access, since a row must not count as having none.
	NotesRefused bool `json:"notesRefused,omitempty"`
	// EventTime is set only on a table that is laid out by it.
	EventTime string `json:"eventTime,omitempty"`
	// Buckets is set only on a main table that is laid out by partitionBy.
	Buckets *Buckets `json:"buckets,omitempty"`
	// LastID is the greatest field ID that the table has ever used.
	LastID int `json:"lastId"`
	// ElementKey names the column that a child table's elements mark as their own key.
	ElementKey string `json:"elementKey,omitempty"`
	// ForeignKeys has the references that the catalog publishes.
	ForeignKeys []ForeignKey `json:"foreignKeys,omitempty"`
	// Docs is the reader text of the tap or, for a child table, of its array.
	Docs Docs `json:"docs,omitzero"`
	// Flattened has an outer object before those in it. One whose columns were all hidden since must not be shown.
	Flattened []Flattened `json:"flattened,omitempty"`
}

// Column is a column, a field of a struct or the element of a list.
type Column struct {
	// ID is the Iceberg field ID. It stays the same from one version of a plan to the next.
	ID     int      `json:"id"`
	Name   string   `json:"name"`
	Kind   row.Kind `json:"type"`
	Origin Origin   `json:"origin,omitempty"`
	// Path is the JSON field names that lead to the value from the row's object or, for a field of a
	// struct, from that struct. It is empty for a list's element. A key, ordering value, partition
	// date or event time inside a struct has a column of its own too, so two may lead to one value.
	Path []string `json:"path,omitempty"`
	// TemporalFormat is the x-temporal-format of a timestamp.
	TemporalFormat string   `json:"temporalFormat,omitempty"`
	Title          string   `json:"title,omitempty"`
	Description    string   `json:"description,omitempty"`
	Fields         []Column `json:"fields,omitempty"`
	Elem           *Column  `json:"element,omitempty"`

	// Followed says that the schema lacks the field, and records brought it.
	Followed bool `json:"followed,omitempty"`
	// Chosen says that x-column gave it its name, or the start of that.
	Chosen bool `json:"chosen,omitempty"`
	// Moved says that the plan was spelled as another, which has the field under another name.
	Moved bool `json:"-"`
	// Blank makes check write null, for records that are replayed from before the column was added.
	Blank bool `json:"-"`

	Purpose string       `json:"purpose,omitempty"`
	Icon    string       `json:"icon,omitempty"`
	Role    SemanticRole `json:"semanticRole,omitempty"`
	Lineage Lineage      `json:"lineage,omitempty"`
	// Reference is the row that the value points to, whether or not the catalog publishes it.
	Reference *Reference `json:"reference,omitempty"`
	// Domain sums up the scalar name, format and enum of the field, to tell when they change.
	Domain string `json:"domain,omitempty"`
}

// Slot is the name by which shards know the table, which stays when the table is renamed.
func (t *Table) Slot() string { return cmp.Or(t.FirstName, t.Name) }

// Column finds a top-level column by its name, or returns nil.
func (t *Table) Column(name string) *Column {
	for i := range t.Columns {
		if t.Columns[i].Name == name {
			return &t.Columns[i]
		}
	}
	return nil
}

// Fields is the table's columns as rows and files know them.
func (t *Table) Fields() []row.Field { return fieldsOf(t.Columns) }

func fieldsOf(columns []Column) []row.Field {
	var fields []row.Field
	for i := range columns {
		fields = append(fields, columns[i].Field())
	}
	return fields
}

// Field is the column as rows and files know it.
func (c *Column) Field() row.Field {
	f := row.Field{ID: c.ID, Name: c.Name, Kind: c.Kind, Doc: c.Title + c.Description, Fields: fieldsOf(c.Fields)}
	if c.Title != "" && c.Description != "" {
		f.Doc = c.Title + ": " + c.Description
	}
	if c.Followed {
		f.Doc = FollowedDoc
	}
	if c.Elem != nil {
		f.Elem = new(c.Elem.Field())
	}
	return f
}
