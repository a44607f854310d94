package plan

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/plan/planner"
)

// acts tells the audit log how one Spec of a connection differs from the one before. It names what changed
// and never a value, since users put secrets where they should not.
func (p *Proposal) acts(before, after control.Spec) (acts []control.Act) {
	add := func(action, subject, detail string) {
		acts = append(acts, control.Act{Workspace: p.Connection.Workspace, Action: action, Subject: subject, Detail: detail})
	}
	plugin := canonical(after.Plugin)
	applied := !bytes.Equal(canonical(before.Plugin), plugin)
	if applied {
		add("apply", p.Connection.Name, strings.Join(append([]string{fmt.Sprintf("plugin %.6x", sha256.Sum256(plugin))}, p.tapChanges()...), "; "))
	}
	if keys := changedKeys(before.Config, after.Config); keys != "" {
		add("connection config", p.Connection.Name, keys)
	}
	for _, name := range slices.Sorted(maps.Keys(after.Taps)) {
		old, tap, subject := before.Taps[name], after.Taps[name], p.Connection.Name+"."+name
		if old.ID == "" && tap.ID != "" && !applied { // it was dropped, and its plugin still declares it
			add("tap create", subject, "")
		}
		if old.ID != "" && tap.Enabled != old.Enabled {
			add(map[bool]string{true: "tap enable", false: "tap disable"}[tap.Enabled], subject, "")
		}
		if !bytes.Equal(canonical(old.Overlay), canonical(tap.Overlay)) {
			add("tap overlay", subject, strings.Join(p.tapChanges(), "; "))
		}
		if keys := changedKeys(old.Config, tap.Config); keys != "" {
			add("tap config", subject, keys)
		}
		if tap.Shards != old.Shards {
			add("tap scale", subject, fmt.Sprintf("shards from %s to %s", shardsText(old.Shards), shardsText(tap.Shards)))
		}
		if tap.Name != old.Name || tap.Description != old.Description {
			add("tap describe", subject, "")
		}
	}
	return acts
}

// tapChanges lists the taps whose tables the proposal changes, each with the class of that change.
func (p *Proposal) tapChanges() (changes []string) {
	for _, step := range p.Steps {
		if step.Old == nil {
			changes = append(changes, step.Tap.Name+" CREATED")
		} else if wanted := step.Wanted(); wanted.Differs {
			changes = append(changes, fmt.Sprint(step.Tap.Name, " ", wanted.Class))
		}
	}
	for _, left := range p.Left {
		changes = append(changes, fmt.Sprint(left.Tap.Name, " ", planner.Removed))
	}
	return changes
}

// changedKeys names the members that differ between two JSON objects. It is empty if none does.
func changedKeys(before, after json.RawMessage) string {
	var old, wanted map[string]json.RawMessage
	_, _ = json.Unmarshal(before, &old), json.Unmarshal(after, &wanted) // what is missing has no members
	keys := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(wanted))
	keys = slices.DeleteFunc(keys, func(key string) bool { return bytes.Equal(canonical(old[key]), canonical(wanted[key])) })
	if len(keys) == 0 {
		return ""
	}
	slices.Sort(keys)
	return fmt.Sprintf("changed %q", slices.Compact(keys))
}

func shardsText(shards int) string {
	if shards == 0 {
		return "the plugin's"
	}
	return fmt.Sprint(shards)
}
