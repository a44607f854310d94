package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// After an erasure, a search index still has the text of the rows in its segments, and the quality counts have digests
// of their keys and values. This file answers the scrubs that ask for those to go.

// scrub answers those of the lane's indexes.
func (x *indexer) scrub(ctx context.Context) (failures error) {
	asked, failures := x.env.DB.Purges.Asked(ctx, x.workspace)
	for writer, scrubs := range asked {
		id := scrubs[0].TapID
		if writer != control.SearchWriter(id) || !x.keeps(id) {
			continue
		}
		if err := x.scrubIndex(ctx, id, scrubs); err != nil {
			err = fmt.Errorf("take erased rows out of the search index: %w", err)
			x.env.NoteError(ctx, Name, id, err)
			failures = errors.Join(failures, err)
		}
		x.close(id) // its folder may have the segments that were merged
	}
	return failures
}

func (x *indexer) scrubIndex(ctx context.Context, tapID string, scrubs []control.Scrub) error {
	tap, spec, err := x.specOf(ctx, tapID)
	if err != nil {
		return err
	}
	index, err := x.hold(ctx, tapID)
	if err != nil {
		return err
	}
	defer x.announce(ctx)
	done := true
	if spec == nil {
		err = index.drop(ctx)
	} else {
		done, err = index.scrub(ctx, spec, tap.CommitSeq)
	}
	if !done || err != nil {
		return err
	}
	return index.session.Update(ctx, func(tx control.Store) error { return tx.Purges.Answer(ctx, scrubs) })
}

// scrub brings the index up to a commit, and stores it without its deleted documents. It reports false if the tap has
// moved on from the spec meanwhile.
func (x *tapIndex) scrub(ctx context.Context, spec *embeds.Spec, seq int64) (done bool, err error) {
	for {
		all, err := x.env.DB.SearchIndexes.List(ctx, x.workspace)
		if err != nil {
			return false, err
		}
		if stored := all[x.tapID]; stored.Stamp == spec.Stamp && stored.Seq >= seq {
			if _, err := x.next(ctx, spec, stored); err != nil { // which opens the writer
				return false, err
			}
			break
		}
		if committed, err := x.update(ctx, spec); !committed {
			return false, err
		}
	}
	if x.writer == nil { // its files are lost, so it is built again in any case
		return true, x.drop(ctx)
	}
	cursor, err := x.env.DB.CommitLog.Cursor(ctx, searchFollower, x.tapID)
	if err == nil {
		err = x.writer.Scrub(ctx)
	}
	if err != nil {
		return false, err
	}
	return true, x.commit(ctx, spec, cursor)
}

// forgetCounts has the round count again all that rests on the taps which it is to scrub.
func (r *round) forgetCounts(ctx context.Context) error {
	asked, err := r.env.DB.Purges.Asked(ctx, r.cataloger.workspace)
	r.scrubs = asked[tables.WriterID(Name, r.cataloger.workspace)]
	for _, scrub := range r.scrubs {
		for id, state := range r.state.Quality {
			if !slices.ContainsFunc(state.Cursors, func(c control.Cursor) bool { return c.TapID == scrub.TapID }) {
				continue
			}
			if f := r.followed[id]; f != nil {
				f.tracker.Close()
			}
			state.Stamp, state.Log = "", keyindex.Log{}
		}
	}
	return err
}
