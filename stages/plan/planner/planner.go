// Package planner turns a plugin into the plans of its taps, and says what a change of plan takes.
// It is plain functions: the same input gives the same plan, the same warnings and the same refusal.
package planner

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/document"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/schema"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/schemas"
)

// Options is what a connection adds to its plugin. The zero value plans the plugin as it is.
type Options struct {
	// Serving has the plans that serve queries now, by tap name. Their names and field IDs stay, and
	// no table takes the name of one that belongs to a tap which the plugin has lost.
	Serving map[string]*tableplan.Tap
	// Earlier has every plan that a tap has had, if it is about to follow its records: what they declared stays removed.
	Earlier map[string][]tableplan.Tap
	// Config is the connection's ingestionConfig.
	Config json.RawMessage
	// Overlays has the workspace's changes to the schemas, by tap name.
	Overlays map[string]*Overlay
	// Renaming has the taps whose serving columns give up the names that Iceberg reserves, which takes a rebuild.
	Renaming map[string]bool
}

// Result is the plan of each tap, in the plugin's order.
type Result struct {
	Taps     []*tableplan.Tap
	Warnings plugin.Problems
	// Doubled has, by tap name, the warning about a tap that marks several fields of the record as its key, and
	// does not say that it means one of them. Such a tap merges records that its writer takes to be distinct.
	Doubled map[string]plugin.Problem

	edits map[string]*schema.Edit // by tap name: its overlay's, with what that hides of later fields
}

// Plan plans every tap of a plugin. An error is of type plugin.Problems.
func Plan(p *plugin.Plugin, o Options) (*Result, error) {
	r := &run{plugin: p, options: o, problems: p.Validate(), doubled: map[string]plugin.Problem{}, effective: map[namedAnnotation]bool{}}
	for i := range p.Taps {
		if t := r.readTap(i); t != nil {
			r.taps = append(r.taps, t)
		}
		if r.fields > limits.PluginFields {
			r.problems.Add(plugin.TapPlace(i), "takes the plugin past %d fields; move it and the taps after it to another plugin", limits.PluginFields)
			return nil, byTap(r.problems).In(p.File).Err()
		}
	}
	// Each step is done for every tap before the next begins, since taps refer to one another.
	r.each((*tap).markInjected, (*tap).linkReferences, (*tap).findKeys, (*tap).findSourceColumns, (*tap).linkOwnType, (*tap).hideUnnamed)
	r.each((*tap).respellServing, (*tap).layOut)
	r.each((*tap).findMessageFields, (*tap).findWhere, (*tap).doubtSharedKeys)
	r.nameTables()
	r.each((*tap).keepSlots, (*tap).checkColumnNames, (*tap).findIdentity, (*tap).findAccess, (*tap).findEmbeds)
	r.each((*tap).publishForeignKeys, (*tap).decideAudience, (*tap).findOpenTo, (*tap).findStaleness, (*tap).checkOverlay, (*tap).doubtAccess, (*tap).doubtFilter)
	r.each((*tap).checkNarrowing)
	if len(r.problems) > 0 {
		return nil, byTap(r.problems).In(p.File).Err()
	}
	result := &Result{Warnings: byTap(r.warnings).In(p.File).Distinct(), Doubled: r.doubled, edits: map[string]*schema.Edit{}}
	for _, t := range r.taps {
		t.keepFollowed()
		t.plan.Schema = t.document.Standalone(t.edit)
		result.Taps, result.edits[t.plan.Name] = append(result.Taps, t.plan), t.edit
	}
	return result, nil
}

// Load reads a plugin file, or a bundled plugin by its name. A refusal lists the problems of the schemas too.
func Load(name string) (*plugin.Plugin, error) { return withAllProblems(schemas.Load(name)) }

// Parse is plugin.Parse, but a refusal lists the problems of the schemas too.
func Parse(data []byte) (*plugin.Plugin, error) { return withAllProblems(plugin.Parse(data)) }

func withAllProblems(p *plugin.Plugin, err error) (*plugin.Plugin, error) {
	if err == nil || p == nil {
		return p, err
	}
	_, planErr := Plan(p, Options{})
	first, _ := errors.AsType[plugin.Problems](err)
	more, _ := errors.AsType[plugin.Problems](planErr)
	return nil, byTap(slices.Concat(first, more)).Err()
}

// byTap brings together the problems of each tap, which are found in several passes.
func byTap(problems plugin.Problems) plugin.Problems {
	tapOf := func(p plugin.Problem) (index int) {
		if _, err := fmt.Sscanf(p.Path, "taps[%d]", &index); err != nil {
			return -1
		}
		return index
	}
	slices.SortStableFunc(problems, func(a, b plugin.Problem) int { return tapOf(a) - tapOf(b) })
	return problems
}

// run is one call of Plan.
type run struct {
	plugin             *plugin.Plugin
	options            Options
	taps               []*tap // less those with no schema to read
	fields             int    // of all taps
	problems, warnings plugin.Problems
	doubled            map[string]plugin.Problem
	effective          map[namedAnnotation]bool // the access annotations that some tap reads
}

// tap is a tap while it is planned. Planning goes on after a problem, to find the others.
type tap struct {
	*run
	declared  *plugin.Tap
	at        document.Place
	document  *schema.Document
	edit      *schema.Edit
	written   *schema.Field  // the workspace's outputSchema, if it has one
	serving   *tableplan.Tap // empty for a new tap
	record    *field
	key       *field // nil after a problem
	marks     map[*field]rowMarks
	plan      *tableplan.Tap
	annotated []annotatedField
}

func (r *run) each(steps ...func(*tap)) {
	for _, step := range steps {
		for _, t := range r.taps {
			step(t)
		}
	}
}

func (r *run) readTap(index int) *tap {
	declared := &r.plugin.Taps[index]
	if declared.Schema == nil && declared.SchemaFile != "" { // the file could not be read, as loading has said
		return nil
	}
	source, err := r.plugin.SchemaOf(index)
	if err != nil {
		r.problems.Add(plugin.TapPlace(index), "schema is missing or empty; give it a value")
		return nil
	}
	t := &tap{run: r, declared: declared, at: plugin.TapPlace(index), document: schema.Read(source), serving: new(tableplan.Tap)}
	if serving := r.options.Serving[declared.Name]; serving != nil {
		t.serving = serving
	}
	if overlay := r.options.Overlays[declared.Name]; overlay != nil {
		t.edit, t.written = overlay.Edit, overlay.named(source)
	}
	record := t.document.Record()
	renames := t.readRenames(record)
	t.record = newField(record, nil, t.edit)
	r.problems = slices.Concat(r.problems, t.document.Problems, checkAnnotations(t.document, false), refuseUnreached(t.document))
	r.warnings = slices.Concat(r.warnings, t.document.Warnings, doubtAnnotations(t.document))
	for f := range t.record.everywhere {
		r.fields++
		t.markBinary(f)
		t.checkField(f)
	}
	t.plan = &tableplan.Tap{
		Format: tableplan.Format, Name: declared.Name, Provider: r.plugin.Slug, Renames: renames, DataKind: declared.Kind(), Deletion: declared.Deletion(),
		DeduplicateAcrossLoads: declared.DeduplicateAcrossLoads, Shards: declared.ShardCount(), Decoding: declared.Decoding(),
		FormerFormats: formerFormats(t.serving, declared.Decoding()),
		Lenient:       declared.Lenient, HoldBelow: (*float64)(declared.HoldBelow), Synced: len(declared.TransportOptions) > 0,
	}
	return t
}

func (r *run) tapNamed(name string) *tap {
	for _, t := range r.taps {
		if t.declared.Name == name {
			return t
		}
	}
	return nil
}

// refuse notes a problem with a field.
func (t *tap) refuse(f *field, format string, args ...any) {
	t.problems.Add(f.Source.Place(), format, args...)
}

// warn notes something about a field that is accepted, but probably not meant.
func (t *tap) warn(f *field, format string, args ...any) {
	t.warnings.Add(f.Source.Place(), format, args...)
}

// checkTap refuses an annotation that names a tap which the plugin lacks.
func (t *tap) checkTap(f *field, annotation, name string) {
	if name != "" && t.plugin.Tap(name) == nil {
		t.refuse(f, "%s names the tap %s, which the plugin lacks; %s", annotation, name, document.Hint(name, t.plugin.TapNames()))
	}
}
