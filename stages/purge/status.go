package purge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/iceberg"
)

// Report says how far the bytes of an erasure have gone.
type Report struct {
	// GoneAt is when the last byte within reach went, in Unix milliseconds. It is 0 until then.
	GoneAt int64
	// Waiting says what is left, and why.
	Waiting []string
	// BeyondReach names the places that may still have the rows, and that taplake cannot clear.
	BeyondReach []string
}

// Status reports on the parts of one erasure, or on some of them.
func Status(ctx context.Context, env *worker.Env, lake *iceberg.Lake, parts []control.Erasure) (r Report, err error) {
	if len(parts) == 0 {
		return r, nil
	}
	purges, err := env.DB.Purges.Of(ctx, parts[0].ID)
	if err != nil {
		return r, err
	}
	for _, e := range parts {
		name, begun := e.Connection+"."+e.Tap, false
		for _, p := range purges {
			if p.TapID != e.TapID {
				continue
			}
			begun, r.GoneAt, r.BeyondReach = true, max(r.GoneAt, p.GoneAt), append(r.BeyondReach, p.State.Beyond...)
			if p.GoneAt == 0 {
				r.Waiting = append(r.Waiting, name+": "+waitingFor(p))
			}
		}
		beyond, err := beyondOfTap(ctx, env.DB, e)
		if err != nil {
			return r, err
		}
		if r.BeyondReach = append(r.BeyondReach, beyond...); !begun {
			r.Waiting = append(r.Waiting, name+": the rows have yet to be deleted")
		}
	}
	if len(r.Waiting) > 0 {
		r.GoneAt = 0
	}
	mirrors, err := env.DB.Mirrors.List(ctx, parts[0].Workspace)
	for _, m := range mirrors {
		if slices.ContainsFunc(parts, func(e control.Erasure) bool {
			return len(m.Target.Connections) == 0 || slices.Contains(m.Target.Connections, e.Connection)
		}) {
			r.BeyondReach = append(r.BeyondReach, fmt.Sprintf("what the catalog and the engines behind mirror %s have copied or cached", m.Name))
		}
	}
	r.BeyondReach = append(r.BeyondReach, alwaysBeyond(env, lake)...)
	return r, err
}

// beyondOfTap names what may have the keys of one tap's part, though its purge has ended.
func beyondOfTap(ctx context.Context, db *control.DB, e control.Erasure) (beyond []string, err error) {
	name := e.Connection + "." + e.Tap
	tap, _, err := erasure.TapOf(ctx, db.Store, e.TapID)
	if errors.Is(err, control.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if tap.Attached {
		beyond = append(beyond, fmt.Sprintf("the attached topic %s, which %s only reads", tap.Topic, name))
	} else if e.Dropped > 0 {
		beyond = append(beyond, fmt.Sprintf("each later record that %s drops, which stays in its topic for up to one and a half grace periods", name))
	}
	undos, err := db.Undos.Waiting(ctx, e.TapID)
	for _, u := range undos {
		if len(u.Selector.Digests) > 0 && u.CreatedAt <= e.RequestedAt {
			beyond = append(beyond, fmt.Sprintf("the salted hashes of the keys of undo %s, until %s has read its backlog or that is reverted", u.ID, name))
		}
	}
	if err != nil {
		return nil, err
	}
	if _, err = db.VectorIndexes.Get(ctx, e.TapID); errors.Is(err, control.ErrNotFound) {
		return beyond, nil
	}
	return append(beyond, fmt.Sprintf("what the embeddings endpoint has kept of the text of %s", name)), err
}

// places names what each part clears.
var places = map[control.PurgePart]string{
	control.PurgeTables: "the tables' old files", control.PurgeDerived: "the old files of search indexes and derived tables",
	control.PurgeTopics: "the topics", control.PurgeDatabase: "the database",
}

func waitingFor(p control.Purge) string {
	switch {
	case p.Waiting != "":
		return p.Waiting
	case p.DeadAt > 0 && p.Part != control.PurgeDatabase:
		return fmt.Sprintf("the grace period of %s began at %s", places[p.Part], time.UnixMilli(p.DeadAt).UTC().Format(time.RFC3339))
	}
	return "a merge worker has yet to clear " + places[p.Part]
}

func alwaysBeyond(env *worker.Env, lake *iceberg.Lake) []string {
	beyond := []string{"backups of the database, the warehouse and the data folder; repeat the erasure after a restore"}
	if strings.HasPrefix(lake.Objects.Root(), "s3://") {
		beyond = append(beyond, "earlier versions and replicas of the bucket's objects, if it keeps any")
	}
	if env.DB.Postgres() {
		beyond = append(beyond, "PostgreSQL's log and dead row versions, which may have keys, ordering values, the fields that identity and access are derived from, and the text of errors")
	}
	if !env.Bus.Embedded() {
		beyond = append(beyond,
			"the brokers' disks for a few minutes after a topic is trimmed, until Kafka next deletes segments",
			"the data folder of a process that is down, until it starts again")
	}
	return append(beyond, "log files, and what readers, engines and the consumers of a quarantine topic have kept")
}
