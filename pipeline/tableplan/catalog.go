package tableplan

// Docs is what a table's readers are told about it.
type Docs struct {
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Purpose     string `json:"purpose,omitempty"`
	Icon        string `json:"icon,omitempty"`
}

// SemanticRole is the x-semantic-role of a field.
type SemanticRole string

// The semantic roles.
const (
	EventTime         SemanticRole = "event_time"
	MetadataTimestamp SemanticRole = "metadata_timestamp"
	BusinessKey       SemanticRole = "business_key"
	EffectiveFrom     SemanticRole = "effective_from"
	EffectiveTo       SemanticRole = "effective_to"
)

// Lineage says how a value that the source did not send got into the record.
type Lineage string

// The lineages.
const (
	InjectedByParent Lineage = "injected_by_parent"
	Synthetic        Lineage = "synthetic"
)

// Reference says that a value matches a field of a tap of the same plugin.
type Reference struct {
	Tap   string   `json:"tap"`
	Field []string `json:"field"`
}

// ForeignKey is a reference to the key of a main table, or to the person email of a directory.
// A child table's link to its main table through ParentKeyColumn is not listed as one.
type ForeignKey struct {
	Column     string `json:"column"`
	Table      string `json:"table"`
	References string `json:"references"`
}
