package erasure

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
)

// Replaced reports whether one of a tap's writers is a shard of a generation before the one that serves.
func Replaced(writerID string, tap control.Tap) bool {
	return strings.Contains(writerID, ".s") && control.GenerationOf(writerID) < tap.Generation
}

// Copying reports whether a tap's serving shards have files left to copy without purged rows.
//
// It looks at raw first. A new generation takes over the doomed rows there with its first commit, and its writer has them from then on.
func Copying(ctx context.Context, lake *iceberg.Lake, tap control.Tap) (bool, error) {
	deleters, err := lake.Deleters(ctx, tap.Raw())
	copying := slices.ContainsFunc(deleters, func(writerID string) bool { return Replaced(writerID, tap) })
	for number := 0; number < tap.Shards && !copying && err == nil; number++ {
		var writer control.Writer
		if writer, err = lake.DB.Writers.Get(ctx, control.ShardWriter(tap.ID, tap.Generation, number)); err == nil {
			copying, err = iceberg.Purging(writer)
		} else if errors.Is(err, control.ErrNotFound) {
			err = nil
		}
	}
	return copying, err
}
