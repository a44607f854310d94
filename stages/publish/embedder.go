package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/sinks/search/embedding"
	"github.com/taplake/taplake/sinks/search/vectors"
	"github.com/taplake/taplake/stages/publish/meaning"
)

// EmbedName stands for embedding where a stage is named: in metrics, and in what a wait is waiting for.
const EmbedName = "embed"

// embedder keeps the vectors of the taps in one lane of a workspace. It follows their stored search indexes and not their
// tables, so it can send only text that a search could show, and nothing waits for it. It holds nothing between two rounds.
type embedder struct {
	lane
	// sender is nil without an endpoint. The vectors then stay, and only lose the text that must go.
	sender *meaning.Sender
}

func newEmbedder(l lane, client *embedding.Client) *embedder {
	return &embedder{l, meaning.NewSender(client)}
}

func (e *embedder) run(ctx context.Context) error {
	var notices <-chan worker.Notice
	if e.sender != nil { // else there is seldom work, and none that anyone waits for
		var cancel func()
		notices, cancel = e.env.Notices.Subscribe("", worker.Published)
		defer cancel()
	}
	for ctx.Err() == nil {
		worked, err := e.step(ctx)
		if err != nil {
			return err
		}
		pause := e.env.Poll
		if rest := time.Until(e.sender.RestsUntil()); rest > 0 {
			pause = min(pause, rest)
		}
		if !worked {
			worker.Await(ctx, notices, e.matters, time.After(pause), nil)
		}
	}
	return nil
}

// step gives a round to each tap that is due. One that fails does not keep the others from theirs.
func (e *embedder) step(ctx context.Context) (worked bool, failures error) {
	ids, err := e.env.DB.VectorIndexes.Due(ctx, e.workspace, e.sender.Model(), time.Now())
	if err != nil {
		return false, err
	}
	asked, failures := e.env.DB.Purges.Asked(ctx, e.workspace)
	for writer, scrubs := range asked {
		if id := scrubs[0].TapID; writer == control.VectorWriter(id) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		if !e.keeps(id) || len(asked[control.SearchWriter(id)]) > 0 {
			continue
		}
		committed, err := e.update(ctx, id)
		if err != nil {
			err = fmt.Errorf("keep the vectors: %w", err)
			e.env.NoteError(ctx, Name, id, err)
		} else if committed {
			worked = true
			e.announce(ctx)
		}
		failures = errors.Join(failures, err)
	}
	return worked, failures
}

// vectorRound is one commit to a tap's vectors.
type vectorRound struct {
	*embedder
	session *iceberg.Session
	local   search.LocalCache
	scrubs  []control.Scrub
	tap     control.Tap
	words   control.SearchIndex
	row     control.VectorIndex
}

// update takes the writer before it reads the scrubs, and those before the search index. An erasure that came earlier has
// then left that index, and one that comes later finds the writer, and asks it too.
func (e *embedder) update(ctx context.Context, tapID string) (committed bool, err error) {
	r := &vectorRound{embedder: e, local: e.cache(tapID)}
	if r.session, err = e.lake.Open(ctx, e.workspace, control.VectorWriter(tapID)); err != nil {
		return false, err
	}
	defer r.session.Close()
	asked, err := e.env.DB.Purges.Asked(ctx, e.workspace)
	if err != nil || len(asked[control.SearchWriter(tapID)]) > 0 {
		return false, err
	}
	r.scrubs = asked[control.VectorWriter(tapID)]
	if r.row, err = e.env.DB.VectorIndexes.Get(ctx, tapID); err != nil && !errors.Is(err, control.ErrNotFound) {
		return false, err
	}
	stored := err == nil
	r.row.TapID = tapID
	tap, spec, err := e.specOf(ctx, tapID)
	switch {
	case err != nil, spec == nil && len(r.scrubs) == 0 && (tap == nil || !stored):
		return false, err
	case spec == nil, !stored && e.sender == nil:
		return true, r.commit(ctx, nil)
	}
	all, err := e.env.DB.SearchIndexes.List(ctx, e.workspace)
	// An index with another stamp may have a field that is excluded now.
	if r.tap, r.words = tap.Tap, all[tapID]; err != nil || r.words.Stamp != spec.Stamp {
		return false, err
	}
	return r.follow(ctx)
}

// follow brings the vectors nearer to the search index.
func (r *vectorRound) follow(ctx context.Context) (committed bool, err error) {
	began := time.Now()
	var files []search.File
	if err := json.Unmarshal([]byte(r.words.Files), &files); err != nil {
		return false, err
	}
	reader, segments, err := r.local.ReadSegments(ctx, files)
	if errors.Is(err, search.ErrLost) {
		defer r.announce(ctx)
		return false, r.env.DB.Update(ctx, func(tx control.Store) error { return tx.SearchIndexes.Lose(ctx, r.words) })
	} else if err != nil {
		return false, err
	}
	defer reader.Close()
	round := meaning.Round{
		Words: segments, Cache: r.local.Vectors(), To: r.session, Sender: r.sender, MaySend: r.maySend,
		Rewrite: len(r.scrubs) > 0 || r.row.Stamp != r.words.Stamp, Doubt: r.row.RetryAt != 0 && r.row.RetryAt <= began.UnixMilli(),
	}
	if round.Index, err = vectors.Decode(r.row.Sets); err != nil {
		return false, err
	}
	outcome, err := round.Run(ctx)
	if err != nil {
		return false, err
	}
	r.note(outcome, round.Index)
	if err := r.commit(ctx, round.Index); err != nil {
		return false, err
	}
	r.env.CountCommit(EmbedName, r.tap, outcome.Embedded, began)
	return true, nil
}

// maySend ends a round whose search index may have text that has since been excluded or erased.
func (r *vectorRound) maySend(ctx context.Context, first bool) (bool, error) {
	now, err := r.env.DB.Taps.Get(ctx, r.tap.ID)
	if errors.Is(err, control.ErrNotFound) {
		return false, nil
	}
	same := now.PlanVersion == r.tap.PlanVersion && now.Generation == r.tap.Generation && now.ErasuresAt == r.tap.ErasuresAt
	return same && (first || now.ErasuresAt == 0 || now.CommitSeq == r.words.Seq), err
}

// note puts in the row what a round came to.
func (r *vectorRound) note(o meaning.Outcome, index *vectors.Index) {
	row, now := &r.row, time.Now().UnixMilli()
	if o.Restarted || row.Stamp != r.words.Stamp {
		row.Seq = -1
	}
	if row.Stamp, row.Sets = r.words.Stamp, index.Encode(); r.sender == nil {
		return
	}
	lead := index.Sets[0]
	if refused := lead.Refused(); refused > row.Refused && lead.Retries <= 1 {
		r.env.Log.Warn("the embeddings endpoint refuses some passages, which are found by their words alone",
			zap.String("tap", r.tap.Label()), zap.Int64("passages", refused))
	}
	row.Model, row.Waiting, row.Refused, row.RetryAt = lead.Model.Name, o.Waiting, lead.Refused(), lead.RetryAt
	if o.Waiting == 0 {
		row.Seq = r.words.Seq
	}
	if o.Failure == nil || o.Embedded > 0 {
		row.ProgressAt, row.FailingSince = now, 0
	}
	if o.Failure == nil {
		row.Problem = ""
		return
	}
	r.env.Metrics.Errors.WithLabelValues(EmbedName, r.tap.Label()).Inc()
	if row.Problem != o.Failure.Error() {
		r.env.Log.Warn("could not embed, and will try again", zap.String("tap", r.tap.Label()), zap.Error(o.Failure))
	}
	if row.Problem, row.RetryAt = o.Failure.Error(), r.sender.RestsUntil().UnixMilli(); row.FailingSince == 0 {
		row.FailingSince = now
	}
}

// commit stores the row, or with no index drops it.
func (r *vectorRound) commit(ctx context.Context, index *vectors.Index) error {
	var files []search.File
	if index != nil {
		files = index.Files()
	}
	err := r.session.Commit(ctx, iceberg.Commit{StateFiles: search.Chunks(files), Also: func(tx control.Store, _ []iceberg.Change) error {
		if err := tx.Purges.Answer(ctx, r.scrubs); err != nil {
			return err
		}
		if index == nil {
			return tx.VectorIndexes.Drop(ctx, r.row.TapID)
		}
		return tx.VectorIndexes.Set(ctx, r.row)
	}})
	if err == nil {
		r.local.Vectors().KeepOnly(files)
	}
	return err
}
