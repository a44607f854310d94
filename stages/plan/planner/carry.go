package planner

import (
	"slices"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Carry returns the serving plan with the access, the hidden fields, holdBelow, keepSnapshots and retention of a plan
// that waits for a rebuild, since those must not wait. An annotated field that the serving tables lack is left
// without a column, and Access.Waits says so. Neither argument is changed.
func Carry(serving, waiting *tableplan.Tap) *tableplan.Tap {
	spelled := waiting.Before(serving)
	plan := carryNarrowed(serving, spelled, spelled.Narrowed)
	if plan.LaterRenames = nil; !sameJSON(serving.Renames, waiting.Renames) {
		plan.LaterRenames = waiting.Renames
	}
	plan.Access.Waits = plan.Access.Waits || joinsAnnotated(serving, waiting)
	return carryFollowing(plan, spelled)
}

func carryNarrowed(serving, waiting *tableplan.Tap, narrowed []tableplan.Narrowing) *tableplan.Tap {
	plan := *serving
	plan.Synced, plan.HoldBelow = waiting.Synced, waiting.HoldBelow
	plan.KeepSnapshots, plan.Retention = waiting.KeepSnapshots, carryRetention(serving, waiting)
	plan.Excluded = serving.Renames.EveryName(slices.Concat(serving.Excluded, waiting.Excluded))
	plan.Narrowed = slices.Concat(serving.Narrowed, without(waiting.Narrowed, func(n tableplan.Narrowing) bool {
		return slices.ContainsFunc(serving.Narrowed, func(had tableplan.Narrowing) bool { return sameJSON(had, n) })
	}))
	excluded := func(path []string) bool {
		return len(path) > 0 && slices.Contains(plan.Excluded, path[0]) || slices.ContainsFunc(narrowed, func(n tableplan.Narrowing) bool { return n.Hides(path) })
	}
	plan.Tables = without(plan.Tables, func(table tableplan.Table) bool { return excluded(table.Path) })
	for i := range plan.Tables {
		t := &plan.Tables[i]
		mergesBy := slices.Concat(t.MergeKey, []string{t.Ordering, t.EventTime})
		t.Columns = columnsWithout(t.Columns, t.Path, mergesBy, excluded)
		if bucketColumn(t) == nil { // only in tables that are yet to be made, since checkBuckets guards the serving ones
			t.Buckets = nil
		}
		t.ForeignKeys = without(t.ForeignKeys, func(key tableplan.ForeignKey) bool { return t.Column(key.Column) == nil })
	}
	plan.Embeds = embedsWithout(plan.Embeds, excluded)
	if plan.Identity != nil {
		identity := *plan.Identity
		for _, role := range []**tableplan.Ref{&identity.AccountID, &identity.Email, &identity.Name, &identity.Photo} {
			if *role != nil && excluded((*role).Source) {
				*role = nil
			}
		}
		identity.External = without(identity.External, func(id tableplan.ExternalID) bool { return excluded(id.Source) })
		if plan.Identity = &identity; identity.AccountID == nil && identity.Email == nil {
			plan.Identity = nil
		}
	}
	plan.Access = locateAccess(waiting.Access, plan.Declared())
	plan.Access.Waits = waiting.Access.Waits || storedAnnotations(&plan.Access) < storedAnnotations(&waiting.Access)
	return &plan
}

// storedAnnotations counts the annotated fields and arrays that have a column or a table.
func storedAnnotations(access *tableplan.Access) (n int) {
	fields := slices.Clone(access.Fields)
	for _, array := range access.Arrays {
		if fields = append(fields, array.Fields...); array.Stored() {
			n++
		}
	}
	return n + len(without(fields, func(f tableplan.AccessField) bool { return !f.Stored() }))
}

// Unapproved reports whether a change that needs a rebuild may have it without approval. That is so if it is
// needed only for child tables that were excluded, or that are new and say something about access, or to make
// one column of a renamed field's two. With any but the first, it is a backfill.
func Unapproved(serving, wanted *tableplan.Tap) (allowed, backfill bool) {
	serving = serving.As(wanted)
	rest := carryNarrowed(wanted, serving, nil)
	var merged [][]string
	if rest.Renames, merged = wanted.Renames.Apart(serving); !joinable(serving, wanted, merged) {
		return false, false
	}
	backfill = len(merged) > 0
	rest.Tables = without(rest.Tables, func(table tableplan.Table) bool {
		annotated := slices.ContainsFunc(wanted.Access.Arrays, func(array tableplan.AccessArray) bool { return array.Table == table.Name })
		replaces := slices.ContainsFunc(serving.Main().Columns, func(c tableplan.Column) bool { return overlap(&c, &tableplan.Column{Path: table.Path}) })
		drop := annotated && !replaces && serving.TableAt(table.Path) == nil
		backfill = backfill || drop
		return drop
	})
	allowed = !Classify(serving, rest).NeedsRebuild() && sameBuckets(serving.Main(), wanted.Main())
	return allowed, allowed && backfill
}

// without is slices.DeleteFunc on a copy.
func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

// columnsWithout drops the columns and the fields within them whose paths are excluded, but for those that are spared.
// A struct that is left with no field goes too.
func columnsWithout(columns []tableplan.Column, from, spared []string, excluded func([]string) bool) (kept []tableplan.Column) {
	for _, c := range columns {
		path, fields := slices.Concat(from, c.Path), len(c.Fields)
		if c.Origin != tableplan.FromRecord || slices.Contains(spared, c.Name) {
			kept = append(kept, c)
			continue
		}
		if c.Fields = columnsWithout(c.Fields, path, nil, excluded); excluded(path) || fields > 0 && len(c.Fields) == 0 {
			continue
		}
		if c.Elem != nil {
			element := columnsWithout([]tableplan.Column{*c.Elem}, path, nil, excluded)
			if len(element) == 0 {
				continue
			}
			c.Elem = &element[0]
		}
		kept = append(kept, c)
	}
	return kept
}

func embedsWithout(embeds []tableplan.Embed, excluded func([]string) bool) []tableplan.Embed {
	embeds = without(embeds, func(e tableplan.Embed) bool {
		if e.Array != nil {
			return excluded(e.Array.Source)
		}
		return excluded(e.Text.Source)
	})
	for i := range embeds {
		e := &embeds[i]
		e.Context = without(e.Context, func(ref tableplan.Ref) bool { return excluded(ref.Source) })
		if e.Order != nil && excluded(e.Order.Source) {
			e.Order = nil
		}
	}
	return embeds
}
