package main

import (
	"context"

	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
)

// stage is a consumer group that `up` and `worker` can run.
type stage struct {
	name string // that of its worker.Group
	// run works until ctx ends, and then drains.
	run func(ctx context.Context, s *stack) error
	// background keeps the stage out of the stack that a single command runs for itself.
	background bool
}

// stages lists every stage.
var stages = []stage{
	{name: plan.Name, run: func(ctx context.Context, s *stack) error { return plan.Run(ctx, s.env, s.lake) }},
	{name: check.Name, run: func(ctx context.Context, s *stack) error { return check.Run(ctx, s.env) }},
	{name: merge.Name, run: runMerge},
}
