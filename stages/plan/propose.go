package plan

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/document"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/plan/planner"
)

// Proposal is what serving a Spec does.
type Proposal struct {
	Connection control.Connection
	Steps      []*Step   // one for each tap of the plugin that was not dropped, in its order
	Left       []*Stored // the taps that the plugin no longer has
	Warnings   plugin.Problems
	// Differs says that a request's plugin or config is not the stored one.
	Differs bool

	doubled  map[string]plugin.Problem // as planner.Result has it
	asked    []control.Sightings       // the requests for columns that it answers
	declared []string                  // the names of the plugin's taps
}

// Stored is a tap as it is now.
type Stored struct {
	Tap     control.Tap
	Plan    *tableplan.Tap // with the columns that check has asked for
	Retired bool           // it left the plugin earlier

	served  *tableplan.Tap  // without those
	earlier []tableplan.Tap // as planner.Options has them
}

// Step is what becomes of one tap.
type Step struct {
	Tap        control.Tap
	Plan       *tableplan.Tap
	Partitions int                 // of its own topic, at least
	Old        *Stored             // nil for a new tap
	Change     planner.Change      // from Old's plan
	Held       *Held               // what is wanted beyond Plan, if that needs a rebuild
	Next       *control.NextSource // the source that is wanted, while the tap drains the one that it has

	at document.Place // in the plugin
}

func (step *Step) newPlan() bool { return step.Old == nil || step.Change.Differs }

// propose plans a Spec against what the connection serves. It changes nothing.
func propose(ctx context.Context, env *worker.Env, c control.Connection, spec control.Spec, asked []control.Sightings) (*Proposal, error) {
	p, err := planner.Parse(spec.Plugin)
	if err != nil {
		return nil, err
	}
	configureSources(p, spec)
	stored, everyTap, err := readTaps(ctx, env, c)
	if err != nil {
		return nil, err
	}
	if err := followFields(ctx, env.DB, p, stored, asked); err != nil {
		return nil, err
	}
	result, err := planRenaming(ctx, env.DB, p, spec, stored)
	if err != nil {
		return nil, err
	}
	proposal, taken := &Proposal{Connection: c, Warnings: result.Warnings, doubled: result.Doubled, asked: asked, declared: p.TapNames()}, takenNames(env.Bus, everyTap)
	moving, err := env.DB.Sources.Next(ctx)
	if err != nil {
		return nil, err
	}
	keptTopics, err := taken.keepOff(ctx, env.DB.Store)
	if err != nil {
		return nil, err
	}
	problems := p.CheckConfig(spec.Config)
	for i, plan := range result.Taps {
		declared, wanted := p.Tap(plan.Name), spec.Taps[plan.Name]
		if wanted.ID == "" && stored[plan.Name] == nil {
			continue // It was dropped. It is planned all the same, so that the others keep their access rules.
		}
		plan.Shards = cmp.Or(wanted.Shards, plan.Shards)
		step := &Step{Plan: plan, Old: stored[plan.Name], Partitions: declared.PartitionCount(), at: document.Place{}.Key("taps").Index(i)}
		if step.Old != nil {
			step.Tap, step.Change = step.Old.Tap, planner.Classify(step.Old.Plan, plan)
		} else {
			step.Tap = control.Tap{ID: wanted.ID, Workspace: c.Workspace, ConnectionID: c.ID, Connection: c.Name, Name: plan.Name, Shards: plan.Shards, Generation: 1}
			step.Tap.FilledPlan = control.NoRecords
			taken.give(&step.Tap, plan.Main().Name)
			step.warnOfKeptTopic(env, keptTopics, &proposal.Warnings)
		}
		step.Tap.Enabled = wanted.Enabled
		problems = append(problems, p.CheckConfig(wanted.Config)...)
		if err := step.setSource(env, declared.Source, wanted.Config); err != nil {
			problems.Add(step.at.Key("source"), "%v", err)
			continue
		}
		if step.Change.NeedsRebuild() {
			step.holdForRebuild()
		}
		if step.holdWider(); step.Old != nil && step.Old.Plan != step.Old.served {
			step.Change = planner.Classify(step.Old.served, step.Plan)
		}
		step.awaitWhere()
		step.warnOfSource(ctx, env, &proposal.Warnings)
		if err := step.holdSource(ctx, env, moving); err != nil {
			return nil, err
		}
		proposal.Steps = append(proposal.Steps, step)
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if !stored[name].Retired && p.Tap(name) == nil {
			proposal.Left = append(proposal.Left, stored[name])
		}
	}
	return proposal, problems.Err()
}

// refuseDoubledKeys refuses each tap that marks several fields as its key, unless the stored plugin has it so.
func (p *Proposal) refuseDoubledKeys(stored json.RawMessage) error {
	if len(p.doubled) == 0 {
		return nil
	}
	var before map[string]plugin.Problem
	if old, err := planner.Parse(stored); err == nil { // a new connection has none
		if planned, err := planner.Plan(old, planner.Options{}); err == nil {
			before = planned.Doubled
		}
	}
	var problems plugin.Problems
	for _, step := range p.Steps {
		_, had := before[step.Tap.Name]
		if problem, has := p.doubled[step.Tap.Name]; has && !had {
			problems = append(problems, problem)
		}
	}
	return problems.Err()
}

// readTaps reads a connection's taps by name, and lists those of every connection.
func readTaps(ctx context.Context, env *worker.Env, c control.Connection) (stored map[string]*Stored, all []control.Tap, err error) {
	stored = map[string]*Stored{}
	err = env.DB.View(ctx, func(tx control.Store) error {
		live, err := tx.Taps.All(ctx)
		if err != nil {
			return err
		}
		retired, err := tx.Taps.Retired(ctx)
		all = slices.Concat(live, retired)
		for i, tap := range all {
			if tap.ConnectionID == c.ID && err == nil {
				stored[tap.Name] = &Stored{Tap: tap, Retired: i >= len(live)}
				stored[tap.Name].Plan, err = tx.Plans.Get(ctx, tap.ID, tap.PlanVersion)
			}
		}
		return err
	})
	return stored, all, err
}

func planSpec(p *plugin.Plugin, spec control.Spec, stored map[string]*Stored, renaming map[string]bool) (*planner.Result, error) {
	options := planner.Options{Config: spec.Config, Serving: map[string]*tableplan.Tap{}, Overlays: map[string]*planner.Overlay{}, Renaming: renaming}
	options.Earlier = map[string][]tableplan.Tap{}
	for name, old := range stored {
		options.Serving[name], options.Earlier[name] = old.Plan, old.earlier
	}
	for _, name := range p.TapNames() {
		overlay, err := OverlayOf(spec.Taps[name])
		if err != nil {
			return nil, err
		}
		if overlay != nil {
			options.Overlays[name] = overlay
		}
	}
	return planner.Plan(p, options)
}

// OverlayOf reads what a workspace changes of a tap's schema. It is nil if that is nothing.
func OverlayOf(tap control.TapSpec) (overlay *planner.Overlay, err error) {
	if len(tap.Overlay) > 0 {
		if err := json.Unmarshal(tap.Overlay, &overlay); err != nil {
			return nil, fmt.Errorf("the overlay of tap %s: %w", tap.ID, err)
		}
	}
	return overlay, nil
}

const (
	startAtEarliest = "earliest"
	startAtLatest   = "latest"
)

// setSource points the tap at the source in its workspace config, else at the plugin's, else at its own topic.
func (step *Step) setSource(env *worker.Env, source *plugin.Source, config json.RawMessage) error {
	switch configured, err := configuredSource(config); {
	case err != nil:
		return err
	case configured != nil:
		source = configured
	}
	tap := &step.Tap
	if source == nil {
		tap.Topic, tap.Attached, tap.StartAtLatest = tap.OwnTopic(), false, false
		return nil
	}
	tap.Topic, tap.Attached, tap.StartAtLatest = source.Topic, true, source.StartAt == startAtLatest
	return checkAttached(env, *tap)
}

func configuredSource(config json.RawMessage) (source *plugin.Source, err error) {
	var keys struct {
		Source json.RawMessage `json:"source"`
	}
	if len(config) > 0 {
		err = json.Unmarshal(config, &keys)
	}
	if err != nil || keys.Source == nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(keys.Source))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&source) != nil {
		return nil, errors.New(`the source in the tap's config must look like {"topic": "orders", "startAt": "earliest"}`)
	}
	switch {
	case source == nil:
	case source.StartAt != "" && source.StartAt != startAtEarliest && source.StartAt != startAtLatest:
		return nil, fmt.Errorf("startAt in the tap's config is earliest or latest, not %q", source.StartAt)
	case !slices.Contains([]tableplan.WireFormat{"", tableplan.JSON, tableplan.Avro, tableplan.Protobuf}, source.Format):
		return nil, fmt.Errorf("format in the tap's config is json, avro or protobuf, not %q", source.Format)
	case source.Envelope != "" && source.Envelope != tableplan.Debezium:
		return nil, fmt.Errorf("envelope in the tap's config can only be debezium, not %q", source.Envelope)
	}
	return source, nil
}

func (step *Step) warnOfSource(ctx context.Context, env *worker.Env, warnings *plugin.Problems) {
	tap, at := step.Tap, step.at.Key("source")
	if tap.Attached {
		if _, err := env.Bus.Topic(ctx, tap.Topic); errors.Is(err, bus.ErrNoTopic) {
			warnings.Add(at, "the topic %s does not exist; %s takes no records until it does", tap.Topic, tap.Name)
		}
	}
}

// names hands out the names that must be unique beyond one connection.
type names struct {
	bus        *bus.Bus
	topics     []string
	quarantine map[control.TableName]bool
}

func takenNames(b *bus.Bus, taps []control.Tap) *names {
	n := &names{bus: b, quarantine: map[control.TableName]bool{}}
	for _, tap := range taps {
		n.take(tap)
	}
	return n
}

func (n *names) take(tap control.Tap) {
	n.topics = append(n.topics, tap.Topic, tap.OwnTopic(), tap.QuarantineTopic)
	n.quarantine[tap.Quarantine()] = true
}

// give names a new tap's topics and its quarantine table.
func (n *names) give(tap *control.Tap, mainTable string) {
	tap.Topic, tap.QuarantineTopic = n.bus.TapTopics(tap.Workspace, tap.Connection, tap.Name, n.topics)
	tap.CheckedTopic = n.bus.CheckedTopic(tap.ID)
	stem := tap.Connection + "__" + mainTable
	tap.QuarantineTable = stem
	for hash := sha256.Sum256([]byte(tap.Connection + "." + tap.Name)); n.quarantine[tap.Quarantine()]; hash = sha256.Sum256(hash[:]) {
		tap.QuarantineTable = fmt.Sprintf("%s_%x", stem, hash[:4])
	}
	n.take(*tap)
}

// checkAttached refuses a source that would show one workspace the records of another, or feed a tap
// its own output.
func checkAttached(env *worker.Env, tap control.Tap) error {
	if err := bus.CheckTopicName(tap.Topic); err != nil {
		return err
	}
	prefix := strings.TrimSuffix(env.Bus.Internal(""), "-")
	parts := strings.Split(tap.Topic, ".")
	internal := slices.ContainsFunc([]worker.Kind{worker.Requested, worker.Changed, worker.Committed, worker.Derived},
		func(kind worker.Kind) bool { return env.Notices.Topic(kind) == tap.Topic })
	switch {
	case internal || strings.HasPrefix(tap.Topic, env.Bus.CheckedTopic("")):
		return fmt.Errorf("%s is one of taplake's internal topics, and cannot be attached", tap.Topic)
	case tap.Topic == tap.QuarantineTopic || tap.Topic == tap.OwnTopic():
		return fmt.Errorf("%s is one of this tap's own topics; leave source out to read from %s", tap.Topic, tap.OwnTopic())
	case len(parts) >= 4 && parts[0] == prefix && parts[1] != tap.Workspace:
		return fmt.Errorf("%s is named as a topic of another workspace, and cannot be attached", tap.Topic)
	}
	return nil
}
