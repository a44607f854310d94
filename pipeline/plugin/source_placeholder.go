package plugin

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/document"
)

// The roots of placeholders.
const (
	RootConfig = "config"
	RootParent = "parent"
	RootJob    = "job"
	RootSince  = "since"
	RootUntil  = "until"
)

// The filters of placeholders.
const (
	// FilterOptional leaves out the parameter, header or JSON member when there is no value.
	FilterOptional = "optional"
	// FilterSegment escapes the slashes of a value in a URL's path.
	FilterSegment = "segment"
)

// Placeholder stands for a value in a declaration's text, as in {{parent.owner.login | segment}}.
type Placeholder struct {
	Root, Path string
	Filters    []string
}

// Name is the placeholder without its filters.
func (p Placeholder) Name() string { return strings.TrimSuffix(p.Root+"."+p.Path, ".") }

// Has reports whether the placeholder has a filter.
func (p Placeholder) Has(filter string) bool { return slices.Contains(p.Filters, filter) }

var placeholderPattern = regexp.MustCompile(`\{\{([^{}"]*)\}\}`)

// SplitTemplate cuts text at its placeholders. There is a literal before each, and one after the last.
func SplitTemplate(text string) (literals []string, placeholders []Placeholder) {
	for _, match := range placeholderPattern.FindAllStringSubmatch(text, -1) {
		parts := strings.Split(match[1], "|")
		for i := range parts {
			parts[i] = strings.TrimSpace(parts[i])
		}
		root, path, _ := strings.Cut(strings.TrimPrefix(parts[0], "window."), ".")
		placeholders = append(placeholders, Placeholder{root, path, parts[1:]})
	}
	return placeholderPattern.Split(text, -1), placeholders
}

// PlaceholdersIn lists the placeholders anywhere in a declaration.
func PlaceholdersIn(declaration any) []Placeholder {
	text, _ := json.Marshal(declaration) // it was read from JSON
	_, placeholders := SplitTemplate(string(text))
	return placeholders
}

func (v *validator) placeholders(at document.Place, declaration any, hasParent, hasJob bool) {
	roots, filters := []string{RootConfig, RootParent, RootJob, RootSince, RootUntil}, []string{FilterOptional, FilterSegment}
	for _, p := range PlaceholdersIn(declaration) {
		switch {
		case !slices.Contains(roots, p.Root):
			v.problems.Add(at, "unknown placeholder {{%s}}; %s", p.Name(), document.Hint(p.Root, roots))
		case p.Root == RootParent && !hasParent:
			v.problems.Add(at, "{{%s}} needs the tap to have a parent; add one", p.Name())
		case p.Root == RootJob && !hasJob:
			v.problems.Add(at, "{{%s}} has a value only in the poll and fetch of sync.asyncQuery; remove it", p.Name())
		}
		for _, filter := range p.Filters {
			if !slices.Contains(filters, filter) {
				v.problems.Add(at, "unknown filter %q in {{%s}}; %s", filter, p.Name(), document.Hint(filter, filters))
			}
		}
	}
}
