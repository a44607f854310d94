package plugin

import (
	"slices"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/document"
	"github.com/taplake/taplake/pipeline/tableplan"
)

// The length of docs.title, in characters.
const (
	shortestTitle = 2
	longestTitle  = 80
)

// validator finds what is wrong between declarations that are each well formed. It passes over a
// required key that is empty, which decoding has reported.
type validator struct {
	plugin   *Plugin
	problems Problems
}

// Validate checks the declarations against one another. Parse and Load have done so.
func (p *Plugin) Validate() Problems {
	v := validator{plugin: p}
	v.name(document.Place{Path: "slug"}, p.Slug, checkSlug)
	if p.Auth != nil {
		v.auth(document.Place{Path: "auth"}, p.Auth)
	}
	v.writtenSecrets()
	v.configDefaults(document.Place{Path: "configDefaults"}, p.ConfigDefaults)
	first := map[string]int{}
	for i := range p.Taps {
		tap, at := &p.Taps[i], TapPlace(i)
		if earlier, taken := first[tap.Name]; taken && tap.Name != "" {
			v.problems.Add(at.Key("name"), "taps[%d] is called %s too; rename one", earlier, tap.Name)
		} else {
			first[tap.Name] = i
		}
		v.tap(at, tap)
		v.source(at, tap)
	}
	return v.problems
}

func (v *validator) name(at document.Place, name string, check func(string) error) {
	if err := check(name); err != nil && name != "" {
		v.problems.Add(at, "%v", err)
	}
}

func (v *validator) tap(at document.Place, tap *Tap) {
	v.name(at.Key("name"), tap.Name, checkTapName)
	if tap.Source != nil {
		v.name(at.Key("source").Key("topic"), tap.Source.Topic, CheckTopicName)
	}
	if tap.DeduplicateAcrossLoads && tap.Kind() != tableplan.Event {
		v.problems.Add(at, "deduplicateAcrossLoads is only for events; remove it, or set dataKind to event")
	}
	if n := utf8.RuneCountInString(tap.Docs.Title); n > 0 && n < shortestTitle || n > longestTitle {
		v.problems.Add(at.Key("docs").Key("title"), "has a length of %d; write %d to %d characters", n, shortestTitle, longestTitle)
	}
	if key := tap.ResponseExtraction.SyntheticPrimaryKey; key != nil {
		v.syntheticKey(at.Key("responseExtraction").Key("syntheticPrimaryKey"), key, tap.ResponseExtraction.PrimaryKey)
	}
}

func (v *validator) syntheticKey(at document.Place, key *SyntheticPrimaryKey, primaryKey string) {
	if len(key.Fields) == 0 && key.FieldsConfigKey == "" {
		v.problems.Add(at, `has nothing to hash; list fields, or write ["*"] for all of them`)
	}
	if len(key.Fields) > 1 && slices.Contains(key.Fields, "*") {
		v.problems.Add(at.Key("fields"), `has "*" beside other fields; keep it alone, or remove it`)
	}
	if key.OutputField == "" && primaryKey == "" {
		v.problems.Add(at, "has no field to hold the hash; set outputField, or responseExtraction.primaryKey")
	}
}
