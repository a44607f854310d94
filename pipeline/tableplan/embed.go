package tableplan

// EmbedFormat says how to read the text of an Embed.
type EmbedFormat string

// The formats of text to index.
const (
	PlainText EmbedFormat = ""
	// ADF is an Atlassian document, or its content array. It may be JSON, a struct, a list, or JSON in a string.
	ADF EmbedFormat = "adf"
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
