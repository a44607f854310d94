// Package publish is the stage that keeps providers.catalog.* and the search indexes current. A workspace
// has one unit of work for its catalog, and a few among which its taps' indexes are shared out, so a slow
// index holds up neither the catalog nor merge. As many again keep their vectors, so a slow endpoint holds up no index.
// The rules are in the subpackages catalog, quality, embeds and meaning.
package publish

import (
	"context"
	"path/filepath"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/search/embedding"
)

// Name is that of the consumer group.
const Name = "publish"

// tailBytes is small, since one state has the logs of all the taps of a workspace.
const tailBytes = 2 << 10

// IndexDir is where the files of search indexes are cached, within the stage's folder.
func IndexDir(dir string) string { return filepath.Join(dir, "search") }

// QualityDir is where the indexes of quality checks spill, within the stage's folder.
func QualityDir(dir string) string { return filepath.Join(dir, "quality") }

// Run publishes this worker's share of the workspaces until ctx ends. What it keeps in dir only makes it faster.
// With nil for embeddings, no text is sent anywhere.
func Run(ctx context.Context, env *worker.Env, lake *iceberg.Lake, dir string, embeddings *embedding.Client) error {
	pool := keyindex.NewPool(QualityDir(dir), limits.QualityBytes)
	defer pool.Close()
	pool.TailBytes = tailBytes
	return worker.RunGroup(ctx, env, worker.Group{
		Name: Name, Scope: worker.Workspaces,
		Units: func(control.Tap) []worker.Unit { return worker.Partitions("", 1+2*lanes) },
		Run: func(ctx context.Context, tap control.Tap, partition int) error {
			u := unit{env, lake, tap.Workspace}
			if partition == 0 {
				return (&cataloger{unit: u, pool: pool}).run(ctx)
			}
			if partition > lanes {
				return newEmbedder(lane{u, IndexDir(dir), partition - 1 - lanes}, embeddings).run(ctx)
			}
			return newIndexer(u, IndexDir(dir), partition-1).run(ctx)
		},
	})
}

// Behind counts the commits of a tap that the catalog or its index has yet to show. It is at least one
// while they do not show the tap's plan.
func Behind(ctx context.Context, env *worker.Env, tap control.Tap) (int64, error) {
	p, err := env.DB.Publications.Progress(ctx, tap.ID)
	if err != nil {
		return 0, err
	}
	behind := tap.CommitSeq - p.Seq
	if p.IndexStamp != "" {
		behind = max(behind, tap.CommitSeq-p.Index.Seq)
	}
	olderPlan := p.Generation < tap.Generation || p.Generation == tap.Generation && p.PlanVersion < tap.PlanVersion
	timeHasCome := p.DueAt != 0 && p.DueAt <= time.Now().Unix()
	if behind > 0 || olderPlan || timeHasCome || p.Departed > 0 || p.IndexStamp != "" && p.Index.Stamp != p.IndexStamp {
		return max(behind, 1), nil
	}
	derived, err := env.DB.CommitLog.Cursor(ctx, scope.Follower, tap.ID)
	if !derived.SeenWhole {
		return 0, err
	}
	return max(0, min(derived.Seq, tap.CommitSeq)-p.DerivedSeq), nil
}

// unit is what every unit of work has.
type unit struct {
	env       *worker.Env
	lake      *iceberg.Lake
	workspace string
}

// matters reports whether a notice may be about the workspace.
func (u unit) matters(notice worker.Notice) bool {
	if t, known := u.env.Taps.Get(notice.TapID); known {
		notice.Workspace = t.Workspace
	}
	return notice.Workspace == "" || notice.Workspace == u.workspace
}

func (u unit) announce(ctx context.Context) {
	u.env.Notices.Send(ctx, worker.Notice{Kind: worker.Published, Workspace: u.workspace})
}
