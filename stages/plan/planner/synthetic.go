package planner

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/taplake/taplake/pipeline/document"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
)

// syntheticKey plans the tap's synthetic key, if it has one, and returns the field that holds it.
func (t *tap) syntheticKey() *field {
	extraction := t.declared.ResponseExtraction
	declared, at := extraction.SyntheticPrimaryKey, t.at.Key("responseExtraction").Key("syntheticPrimaryKey")
	if declared == nil {
		return nil
	}
	name := cmp.Or(declared.OutputField, extraction.PrimaryKey)
	output := t.record.find(name, false)
	if output == nil {
		output = t.record.add(name, row.String)
	} else if output.Kind != row.String {
		t.refuse(output, `%s holds the hash of syntheticPrimaryKey, but is %s; give it "type": "string", or set another outputField`,
			output, kindText(output.Kind))
	}
	output.is.SyntheticField = true
	key := &tableplan.SyntheticKey{Output: output.path, Separator: cmp.Or(declared.Separator, "|")}
	names := declared.Fields
	if configured := t.configuredColumns(at, declared.FieldsConfigKey); len(configured) > 0 {
		names, key.RequireAll = configured, true
	} else if len(names) == 0 && declared.FieldsConfigKey != "" {
		t.warnings.Add(at, "the config has no %s, so the key is a hash of every field; list the key's columns there", declared.FieldsConfigKey)
	}
	if key.All = len(names) == 0 || slices.Equal(names, []string{"*"}); key.All {
		names, key.RequireAll = nil, false
	}
	for _, name := range names {
		path := t.record.pathOf(name)
		switch declared := t.record.find(name, false) != nil; {
		case !declared && key.RequireAll: // a column of a report, whose name may well have a dot
			path = []string{name}
		case !declared:
			t.warnings.Add(at.Key("fields"), "the schema has no field %s, though it is hashed where a record has it; %s", name, t.record.hint(name))
		}
		key.Fields = append(key.Fields, path)
	}
	t.plan.SyntheticKey = key
	return output
}

func (t *tap) configuredColumns(at document.Place, configKey string) (columns []string) {
	var config map[string]json.RawMessage
	for _, layer := range []json.RawMessage{t.plugin.ConfigDefaults, t.options.Config} {
		_ = json.Unmarshal(layer, &config) // one that is missing adds nothing
	}
	if configKey == "" || config[configKey] == nil {
		return nil
	}
	if json.Unmarshal(config[configKey], &columns) != nil || slices.Contains(columns, "") {
		t.problems.Add(at.Key("fieldsConfigKey"), `%s in the connection's config is no list of column names; write it as in ["id", "day"]`, configKey)
	}
	return columns
}
