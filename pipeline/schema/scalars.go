package schema

import (
	"cmp"
	"strings"

	"github.com/taplake/taplake/pipeline/document"
)

const (
	textScalar    = `{"type": "string"}`
	integerScalar = `{"type": "integer"}`
	numberScalar  = `{"type": "number"}`
	jsonScalar    = `{}`
)

// catalog has the schema of each built-in scalar. An entry with a star covers the rest of its family.
var catalog = map[string]string{
	"Temporal.DateTime": `{"type": "string", "format": "date-time"}`,
	"Temporal.Date":     `{"type": "string", "format": "date"}`,
	"Contact.Email":     `{"type": "string", "format": "email"}`,
	"Generic.Decimal":   `{"type": ["string", "number"], "format": "decimal"}`,
	"Generic.Boolean":   `{"type": "boolean"}`,

	"Generic.Int64": integerScalar, "Finance.Money": integerScalar, "Finance.SignedMoney": integerScalar,
	"File.SizeBytes": integerScalar, "Ordering.Rank": integerScalar, "Temporal.Milliseconds": integerScalar,
	"Temporal.Seconds": integerScalar, "Temporal.Minutes": integerScalar, "Temporal.Hours": integerScalar,
	"Temporal.Days": integerScalar,

	"Generic.Float64": numberScalar, "Generic.Probability": numberScalar,

	"Generic.JSON": jsonScalar, "Generic.StringMap": jsonScalar, "Geo.Location": jsonScalar,

	"Generic.Text": textScalar, "Finance.Currency": textScalar, "Temporal.*": textScalar, "Text.*": textScalar,
	"Identity.*": textScalar, "Network.*": textScalar, "Contact.*": textScalar,
}

func (r *resolver) fromCatalog(name string) target {
	name = strings.ReplaceAll(name, "_", ".")
	family, _, _ := strings.Cut(name, ".")
	text := cmp.Or(catalog[name], catalog[family+".*"])
	if r.scalars[name] == nil {
		r.scalars[name], _ = document.Parse([]byte(cmp.Or(text, jsonScalar)), document.Place{}) // constants, which a test reads
	}
	return target{value: r.scalars[name], scalar: name, builtin: true, unknown: text == ""}
}
