package derive

import (
	"context"
	"errors"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/tables"
)

// scrubs has the requests to rid the workspace's tables of erased rows. The next round derives everything anew, purges
// the rows that the tables have lost, and answers them. due says that this round must open all the tables, for that
// or to go on with files that were doomed before the last deriver ended.
func (w *workspaceWorker) scrubs(ctx context.Context) (asked []control.Scrub, due bool, err error) {
	id := tables.WriterID(Name, w.workspace)
	all, err := w.env.DB.Purges.Asked(ctx, w.workspace)
	if asked = all[id]; len(asked) > 0 {
		w.distrust(trustPlaces)
	}
	if err != nil || len(asked) > 0 || w.deriver != nil {
		return asked, len(asked) > 0, err
	}
	writer, err := w.env.DB.Writers.Get(ctx, id)
	if err == nil {
		due, err = iceberg.Purging(writer)
	}
	if errors.Is(err, control.ErrNotFound) {
		err = nil
	}
	return nil, due, err
}
