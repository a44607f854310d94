package planner

import "github.com/taplake/taplake/pipeline/tableplan"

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
