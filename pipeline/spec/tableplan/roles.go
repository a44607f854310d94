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

// Identity locates the facts about an account in the main table of an identity directory.
// At least one of AccountID and Email is set.
type Identity struct {
	AccountID *Ref `json:"accountId,omitempty"`
	Email     *Ref `json:"email,omitempty"`
	Name      *Ref `json:"name,omitempty"`
	Photo     *Ref `json:"photo,omitempty"`
	// External has the typed links. A bare x-transformExternalUserId links nothing and is left out.
	External []ExternalID `json:"external,omitempty"`
}

// ExternalID is a field that names the same person's account in another provider.
type ExternalID struct {
	Ref
	// System is the slug of that provider's plugin.
	System string `json:"system"`
	// ByEmail says that the value is the account's email, not its ID.
	ByEmail bool `json:"byEmail,omitempty"`
}

// EmbedFormat says how to read the text of an Embed.
type EmbedFormat string

// The formats of text to index.
const (
	PlainText EmbedFormat = ""
	// ADF is an Atlassian document, or its content array. It may be JSON, a struct, a list, or JSON in a string.
	ADF EmbedFormat = "adf"
	// HTML is a page or a part of one, or Confluence's storage format.
	HTML EmbedFormat = "html"
	// Markdown is CommonMark, which may have HTML in it.
	Markdown EmbedFormat = "markdown"
	// Notion marks a foreign key. The other Embeds of all rows that name one row of Tap make up
	// a single document of that row.
	Notion EmbedFormat = "notion"
)

// Embed is one x-transformEmbed.
type Embed struct {
	// Array is set when the text is in each element of an array of objects. Text, Label and
	// ItemContext are then fields of the element. Text and Label have only Inside if the array is JSON.
	Array *Array `json:"array,omitempty"`
	// Text is the text, a list of texts, or for Notion the foreign key.
	Text  Ref  `json:"text"`
	Label *Ref `json:"label,omitempty"`
	// Context has the fields of the main table's row that go before each piece of text.
	Context     []Ref       `json:"context,omitempty"`
	ItemContext []Ref       `json:"itemContext,omitempty"`
	Format      EmbedFormat `json:"format,omitempty"`
	// Order and Tap are set for Notion alone. Without Order, rows are read in the order of their keys.
	Order *Ref   `json:"order,omitempty"`
	Tap   string `json:"tap,omitempty"`
}
