package main

import (
	"context"
	"sync"

	"github.com/taplake/taplake/sinks/iceberg/sweep"
	"github.com/taplake/taplake/stages/merge"
)

// runMerge runs merge, and beside it the sweeper that deletes the files which its commits leave behind.
func runMerge(ctx context.Context, s *stack) error {
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sweeper := sweep.Sweeper{DB: s.env.DB, Objects: s.lake.Objects, Log: s.env.Log, Grace: s.tuning.fileGrace}
	sweeping.Go(func() { sweeper.Run(ctx) })
	return merge.Run(ctx, s.env, s.lake, merge.Options{
		CommitEvery: s.tuning.commitEvery, Dir: s.stateDir(merge.Name), IndexBytes: s.tuning.indexMiB << 20,
	})
}
