package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/sinks/iceberg/sweep"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/purge"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/stages/sync"
	"github.com/taplake/taplake/stages/sync/allow"
)

// stage is a step of the pipeline that `up` and `worker` can run.
type stage struct {
	name string // that of its worker.Group
	// run works until ctx ends, and then drains.
	run func(ctx context.Context, s *Stack) error
}

var stages = []stage{
	{name: plan.Name, run: func(ctx context.Context, s *Stack) error { return plan.Run(ctx, s.env, s.lake) }},
	{name: sync.Name, run: runSync},
	{name: check.Name, run: func(ctx context.Context, s *Stack) error { return check.Run(ctx, s.env, s.lake) }},
	{name: merge.Name, run: runMerge},
	{name: derive.Name, run: runDerive},
	{name: publish.Name, run: runPublish},
	{name: rebuild.Name, run: runRebuild},
}

// StageNames lists every stage.
func StageNames() (names []string) {
	for _, st := range stages {
		names = append(names, st.name)
	}
	return names
}

// runStages runs the chosen stages, and returns once each has joined its group.
func (s *Stack) runStages(ctx context.Context, chosen func(stage) bool) error {
	var names []string
	for _, st := range stages {
		if !chosen(st) {
			continue
		}
		if st.name != sync.Name { // which shares out its work without a consumer group
			names = append(names, st.name)
		}
		s.tasks.Go(func() error {
			if err := st.run(s.running, s); err != nil && !errors.Is(err, context.Canceled) {
				return fmt.Errorf("%s: %w", st.name, err)
			}
			return nil
		})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	return s.env.WaitJoined(ctx, names...)
}

// cacheDirs lists the folders in which the stages and the API keep something for each tap.
func (s *Stack) cacheDirs() []string {
	published := s.stateDir(publish.Name)
	return []string{s.stateDir(merge.Name), s.stateDir(rebuild.Name), publish.IndexDir(published), publish.QualityDir(published)}
}

// guarded is what is allowed, less the stack's own files.
func (s *Stack) guarded() allow.Policy {
	policy := s.allowed()
	policy.Own = []string{
		string(s.Data), s.lake.Objects.Root(), s.SettingsFile, s.apiKeyFile,
		s.kafka.TLS.KeyFile, s.kafka.SASL.TokenFile, s.registry.tls.KeyFile, s.registry.TokenFile,
	}
	if file := cmp.Or(s.database, "://"); !strings.Contains(file, "://") {
		policy.Own = append(policy.Own, file, file+"-wal")
	}
	policy.Own = slices.DeleteFunc(policy.Own, func(path string) bool { return path == "" })
	return policy
}

func runSync(ctx context.Context, s *Stack) error {
	o := s.sync
	o.OnRequestOnly, o.Alone, o.Policy = s.role == oneVerb, s.brokers == "", s.guarded()
	o.Lake = s.lake
	return sync.Run(ctx, s.env, o)
}

// runMerge runs merge, and beside it the sweeper that deletes the files which its commits leave behind, and the purges.
func runMerge(ctx context.Context, s *Stack) error {
	sweeper := sweep.Sweeper{DB: s.env.DB, Objects: s.lake.Objects, Log: s.env.Log, Grace: s.fileGrace}
	s.tasks.Go(func() error {
		purge.Purger{Env: s.env, Sweeper: sweeper}.Run(ctx)
		return nil
	})
	return merge.Run(ctx, s.env, s.lake, merge.Options{
		CommitEvery: s.commitEvery, Dir: s.stateDir(merge.Name), IndexBytes: s.indexMiB << 20,
	})
}

func runDerive(ctx context.Context, s *Stack) error {
	return derive.Run(ctx, s.env, s.lake, s.stateDir(derive.Name))
}

func runRebuild(ctx context.Context, s *Stack) error {
	return rebuild.Run(ctx, s.env, s.lake, rebuild.Options{Dir: s.stateDir(rebuild.Name), IndexBytes: s.indexMiB << 20})
}
