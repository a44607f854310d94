package planner

import (
	"reflect"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/document"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/schema"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

var (
	annotationNames, _ = document.Keys(reflect.TypeFor[plugin.Annotations]())
	layoutAnnotations  = []string{"x-flatten", "x-struct", "x-explode"}
)

// switchedOff reports whether an annotation is written only to cancel one that a $ref brings along.
func switchedOff(m document.Member) bool {
	takesValues := m.Key == string(tableplan.AccessInactiveWhen) || m.Key == string(tableplan.AccessGuestWhen)
	return !takesValues && (m.Value.False() || m.Value.Kind == document.Null)
}

func decodeAnnotations(members ...document.Member) (is plugin.Annotations, problems plugin.Problems) {
	notes := &document.Value{Kind: document.Object}
	for _, m := range members {
		if slices.Contains(annotationNames, m.Key) && !switchedOff(m) {
			notes.Set(m.Key, m.Value)
		}
	}
	if len(notes.Members) > 0 {
		problems = document.Decode(notes, &is)
	}
	return is, problems
}

// readAnnotations leaves the reporting to checkAnnotations.
func readAnnotations(notes *document.Value) plugin.Annotations {
	is, _ := decodeAnnotations(notes.Members...)
	return is
}

func ours(key string) bool {
	key = strings.ToLower(key)
	return strings.HasPrefix(key, "x-transform") || strings.HasPrefix(key, "x-access")
}

// checkAnnotations checks the name and the value of each annotation, wherever in a schema it is.
func checkAnnotations(d *schema.Document, overlay bool) (problems plugin.Problems) {
	for _, m := range d.Annotations() {
		switch at := m.Value.Parent(); {
		case slices.Contains(layoutAnnotations, m.Key):
			problems.Add(at.Place(), "%s is not allowed, since a field's shape decides its layout; remove it, or use x-json to keep the field whole", m.Key)
		case m.Key == "x-exclude" && !overlay:
			problems.Add(at.Place(), "x-exclude is not allowed in a plugin; set it in the workspace's outputSchema, or remove the field")
		case ours(m.Key) && !slices.Contains(annotationNames, m.Key):
			problems.Add(at.Place(), "unknown annotation %s; %s", m.Key, document.Hint(m.Key, annotationNames))
		default:
			_, more := decodeAnnotations(m)
			problems = append(problems, more...)
		}
	}
	return problems
}

// doubtAnnotations warns of annotations that are ignored, though their writer may count on them.
func doubtAnnotations(d *schema.Document) (warnings plugin.Problems) {
	const typo = 2 // edits
	for _, m := range d.Annotations() {
		if slices.Contains(annotationNames, m.Key) || ours(m.Key) {
			continue
		}
		if nearest, edits := document.Nearest(m.Key, annotationNames); edits <= typo && len(m.Key) > len("x-json") {
			warnings.Add(m.Value.Parent().Place(), "%s is ignored; did you mean %s?", m.Key, nearest)
		}
	}
	for _, m := range d.Unreached() {
		if (ours(m.Key) || m.Key == formerlyAnnotation || m.Key == columnAnnotation) && !switchedOff(m) && !takesAway(d, m) {
			warnings.Add(m.Value.Parent().Place(), unreached, m.Key)
		}
	}
	return warnings
}

const unreached = "%s has no effect inside JSON, a map or a condition; put it on a field that has a column"

// narrowing has the annotations that take access away. To ignore one would open rows to the wrong readers.
var narrowing = []string{"x-accessInactiveWhen", "x-accessGuestWhen", "x-accessExpiresAt", "x-accessLevel", "x-accessDiscoverable"}

// takesAway reports whether an annotation is among those, or is one of the two halves of narrowed_by_own_grants.
func takesAway(d *schema.Document, m document.Member) bool {
	narrows := func(m document.Member) bool {
		is, _ := decodeAnnotations(m)
		return is.Parent != nil && is.Parent.Inherit == narrowedByOwnGrants
	}
	return slices.Contains(narrowing, m.Key) || narrows(m) ||
		m.Key == string(tableplan.AccessGrants) && !switchedOff(m) && slices.ContainsFunc(d.Annotations(), narrows)
}

func refuseUnreached(d *schema.Document) (problems plugin.Problems) {
	for _, m := range d.Unreached() {
		if takesAway(d, m) {
			problems.Add(m.Value.Parent().Place(), unreached, m.Key)
		}
	}
	return problems
}

// checkField checks that the annotations of a field suit its type.
func (t *tap) checkField(f *field) {
	const mend = `give it "type": "string" and "format": "date-time"`
	if f.Kind != row.Timestamp {
		if f.is.TemporalFormat != "" {
			t.refuse(f, "x-temporal-format is only for a date-time, and %s is %s; %s", f, kindText(f.Kind), mend)
		}
		if role := f.is.SemanticRole; role == tableplan.EventTime || role == tableplan.MetadataTimestamp {
			t.refuse(f, "x-semantic-role %s is only for a date-time, and %s is %s; %s", role, f, kindText(f.Kind), mend)
		}
		if f.is.PartitionDate && f.Kind != row.Date {
			t.refuse(f, "x-transformPartitionDate is only for a date or a date-time, and %s is %s; %s", f, kindText(f.Kind), mend)
		}
	}
	if f.is.DedupKey {
		t.needScalar(f, "x-transformDedupKey")
	}
	if f.is.Ordering {
		t.needScalar(f, "x-transformOrdering")
	}
	switch roles := identityRoles(&f.is); {
	case len(roles) > 1:
		t.refuse(f, "%s has the identity roles %s; keep one", f, strings.Join(roles, " and "))
	case len(roles) == 1:
		t.needScalar(f, roles[0])
	}
}

func (t *tap) needScalar(f *field, what string) bool {
	if f.Kind == row.Binary {
		t.refuse(f, "%s cannot be on bytes, as %s is; remove its format, which keeps it as text in base64", what, f)
		return false
	}
	if !f.Kind.Scalar() {
		t.refuse(f, "%s needs a scalar, and %s is %s; give the field a single scalar type, or choose another", what, f, kindText(f.Kind))
	}
	return f.Kind.Scalar()
}

// markInjected gives x-injectedByParent to each field that parentContextFields fills.
func (t *tap) markInjected() {
	for i, copied := range t.declared.ParentContextFields {
		if f := t.record.find(copied.To, false); f != nil {
			f.is.InjectedByParent = true
		} else if copied.To != "" {
			t.warnings.Add(t.at.Key("parentContextFields").Index(i).Key("to"),
				"the schema has no field %s, so the copy gets no column; %s", copied.To, t.record.hint(copied.To))
		}
	}
}

func lineageOf(f *field) tableplan.Lineage {
	for around := range f.outwards {
		switch {
		case around.is.SyntheticField:
			return tableplan.Synthetic
		case around.is.InjectedByParent:
			return tableplan.InjectedByParent
		}
	}
	return ""
}
