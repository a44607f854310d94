package plugin

import (
	"encoding/json"
	"strings"

	"github.com/taplake/taplake/pipeline/document"
)

// SecretRef says where a secret is: {env: NAME} or {file: PATH} in a connection's config.
type SecretRef struct{ Env, File string }

// AsSecretRef reads a value of a config as a reference, if it is one.
func AsSecretRef(value json.RawMessage) (SecretRef, bool) {
	var members map[string]string
	if json.Unmarshal(value, &members) != nil || len(members) != 1 {
		return SecretRef{}, false
	}
	ref := SecretRef{Env: members["env"], File: members["file"]}
	return ref, ref != SecretRef{}
}

// CheckConfig refuses a config that writes out a value which the plugin uses as a secret.
// Call it before the config is stored. The problems never repeat the value.
func (p *Plugin) CheckConfig(config json.RawMessage) (problems Problems) {
	for _, placeholder := range p.secretPlaceholders() {
		value, at := config, document.Place{Path: RootConfig}
		for name := range strings.SplitSeq(placeholder.Path, ".") {
			var members map[string]json.RawMessage
			_ = json.Unmarshal(value, &members) // anything but an object has no members
			value, at = members[name], at.Key(name)
		}
		if _, isRef := AsSecretRef(value); placeholder.Root == RootConfig && value != nil && string(value) != "null" && !isRef {
			problems.Add(at, "is a secret, and a config is stored and shown; write {env: NAME} or {file: PATH} in its place")
		}
	}
	return problems.Distinct()
}

// configDefaults keeps a plugin from choosing which of the operator's secrets it is given.
func (v *validator) configDefaults(at document.Place, defaults json.RawMessage) {
	var members map[string]json.RawMessage
	if defaults != nil && json.Unmarshal(defaults, &members) != nil {
		v.problems.Add(at, "is not an object; write names and their values")
	}
	if holdsSecretRef(defaults) {
		v.problems.Add(at, "refers to a secret, which only a connection's config may do; move it there")
	}
	for _, written := range v.plugin.CheckConfig(defaults) {
		v.problems.Add(at, "gives a value to the secret %s; remove it", written.Path)
	}
}

func holdsSecretRef(value json.RawMessage) bool {
	var members map[string]json.RawMessage
	var items []json.RawMessage
	_, _ = json.Unmarshal(value, &members), json.Unmarshal(value, &items) // a scalar has neither
	for _, member := range members {
		items = append(items, member)
	}
	_, found := AsSecretRef(value)
	for _, item := range items {
		found = found || holdsSecretRef(item)
	}
	return found
}
