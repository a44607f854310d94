package api

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
)

// syncedParts gives, by name, each part of a Spec that bears on what a sync reads and where it sends that.
func syncedParts(spec *control.Spec) map[string]json.RawMessage {
	parts := map[string]json.RawMessage{"the plugin": spec.Plugin, "the config": spec.Config}
	for name, tap := range spec.Taps {
		parts["the config of the tap "+name] = tap.Config
	}
	return parts
}

// vetted wraps an edit so that the Spec says which of its parts were last set without an admin token. Sync gives
// such a connection only what the operator has listed. An edit that would need more is refused at once, so that a
// writer can neither borrow an admin's secret nor break the connection that uses it.
func (c *Call) vetted(edit func(*control.Spec) error) func(*control.Spec) error {
	return func(spec *control.Spec) error {
		before, used, declared := syncedParts(spec), c.unlistedIn(spec), spec.Plugin
		if err := edit(spec); err != nil {
			return err
		}
		if err := c.vetRetention(declared, spec.Plugin); err != nil {
			return err
		}
		admin, changed := c.Token.Has(Admin), false
		for name, after := range syncedParts(spec) {
			given := len(after) == 0 || len(before[name]) == 0 || &after[0] != &before[name][0] // even if it is the same text
			differs := !sameText(before[name], after)
			if differs || admin && given {
				spec.Unvetted = slices.DeleteFunc(spec.Unvetted, func(part string) bool { return part == name })
			}
			if differs && !admin && len(after) > 0 {
				spec.Unvetted = append(spec.Unvetted, name)
			}
			changed = changed || differs
		}
		slices.Sort(spec.Unvetted)
		if uses := append(used, c.unlistedIn(spec)...); changed && !admin && len(uses) > 0 {
			return Forbidden("only an admin token may set or change this plugin or its config, since the connection uses %s; "+
				"or the operator can list what every writer may use, with --allow-env and --allow-path", uses[0])
		}
		return nil
	}
}

// sameText compares JSON as it is stored, with no white space.
func sameText(a, b json.RawMessage) bool {
	x, errA := json.Marshal(a)
	y, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(x, y)
}

// unlistedIn names what a Spec may use only because the stack is a personal one.
func (c *Call) unlistedIn(spec *control.Spec) (uses []string) {
	anyVariable, anyPath := c.Allowed.For(c.Workspace).Free()
	if !anyVariable && !anyPath {
		return nil
	}
	refs := secretRefs(spec.Config)
	for _, tap := range spec.Taps {
		refs = append(refs, secretRefs(tap.Config)...)
	}
	for _, ref := range refs {
		if ref.Env != "" && anyVariable {
			uses = append(uses, "the variable "+ref.Env)
		} else if ref.File != "" && anyPath {
			uses = append(uses, "the file "+ref.File)
		}
	}
	if p, err := plugin.Parse(spec.Plugin); err == nil && anyPath { // the plan stage refuses one that does not parse
		for _, tap := range p.Taps {
			if slices.ContainsFunc(tap.TransportOptions, func(o plugin.TransportOption) bool {
				return o.File != nil || o.Database != nil && o.Database.Driver == "sqlite"
			}) {
				uses = append(uses, "files, for the tap "+tap.Name)
			}
		}
	}
	slices.Sort(uses)
	return uses
}

func secretRefs(value json.RawMessage) (refs []plugin.SecretRef) {
	if ref, ok := plugin.AsSecretRef(value); ok {
		return []plugin.SecretRef{ref}
	}
	var members map[string]json.RawMessage
	var items []json.RawMessage
	_, _ = json.Unmarshal(value, &members), json.Unmarshal(value, &items) // a scalar has neither
	for _, member := range members {
		items = append(items, member)
	}
	for _, item := range items {
		refs = append(refs, secretRefs(item)...)
	}
	return refs
}
