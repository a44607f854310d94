package api

import (
	"context"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/publish"
)

// follower is a stage that comes after merge.
type follower struct {
	stage string
	// behind counts what the stage has yet to take of a tap, as the tap's Generation, CommitSeq and
	// PlanVersion have it. The stage sends a Derived or Published notice whenever that may have fallen.
	behind func(ctx context.Context, env *worker.Env, tap control.Tap) (int64, error)
}

// followers lists the stages after merge, in their order. Apply, PATCH, send and every other wait
// return only when none of them is behind, and status and the metrics show their lag.
var followers = []follower{
	{derive.Name, derive.Behind},
	{publish.Name, publish.Behind},
}
