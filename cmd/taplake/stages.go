package main

import (
	"context"

	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/stages/sync"
)

// stage is a consumer group that `up` and `worker` can run.
type stage struct {
	name string // that of its worker.Group
	// run works until ctx ends, and then drains.
	run func(ctx context.Context, s *stack) error
	// background keeps the stage out of the stack that a single command runs for itself.
	background bool
	// groupless is set on a stage that shares out its work without a consumer group.
	groupless bool
}

// stages lists every stage.
var stages = []stage{
	{name: plan.Name, run: func(ctx context.Context, s *stack) error { return plan.Run(ctx, s.env, s.lake) }},
	{name: sync.Name, run: runSync, background: true, groupless: true},
	{name: check.Name, run: func(ctx context.Context, s *stack) error { return check.Run(ctx, s.env) }},
	{name: merge.Name, run: runMerge},
	{name: derive.Name, run: func(ctx context.Context, s *stack) error { return derive.Run(ctx, s.env, s.lake) }},
	{name: publish.Name, run: func(ctx context.Context, s *stack) error {
		return publish.Run(ctx, s.env, s.lake, s.stateDir(publish.Name))
	}},
	{name: rebuild.Name, run: runRebuild},
}

func runRebuild(ctx context.Context, s *stack) error {
	return rebuild.Run(ctx, s.env, s.lake, rebuild.Options{Dir: s.stateDir(rebuild.Name), IndexBytes: s.tuning.indexMiB << 20})
}
