package publish

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/merge/keyindex"
	"github.com/taplake/taplake/stages/publish/catalog"
	"github.com/taplake/taplake/stages/publish/embeds"
	"github.com/taplake/taplake/stages/publish/quality"
)

// A round starts at once, unless so many taps commit that rounds never pause. Then each takes many commits.
const (
	roundsAtOnce  = 30
	roundInterval = 500 * time.Millisecond
)

// cataloger keeps the catalog of one workspace. All its taps share each commit, so the catalog tables
// cost the same to commit for 200 taps as for one.
type cataloger struct {
	unit
	pool *keyindex.Pool

	session   *iceberg.Session
	writer    *catalog.Writer
	state     catalogState
	published map[string]control.Publication // by tap ID
	followed  map[string]*followed           // by tap ID
}

// catalogState commits with the catalog. A quality.State of another format has another stamp.
type catalogState struct {
	Quality map[string]*quality.State `json:"quality"` // by tap ID
}

// followed is what was worked out for a tap from the plans of its connection.
type followed struct {
	plans      [sha256.Size]byte
	checks     *quality.Checks
	indexStamp string
	tracker    *quality.Tracker
}

func (c *cataloger) run(ctx context.Context) error {
	notices, cancel := c.env.Notices.Subscribe("", worker.Committed, worker.Changed, worker.Derived)
	defer cancel()
	defer c.close()
	if err := c.open(ctx); err != nil {
		return err
	}
	pace := rate.NewLimiter(rate.Every(roundInterval), roundsAtOnce)
	for poll := time.Tick(c.env.Poll); pace.Wait(ctx) == nil; {
		again, err := c.step(ctx, time.Now())
		if err != nil {
			return err
		}
		if !again {
			c.wait(ctx, notices, poll, c.session.Compacted())
		}
	}
	return nil
}

func (c *cataloger) open(ctx context.Context) (err error) {
	if err := c.lake.Ensure(ctx, catalog.Definitions(c.workspace)...); err != nil {
		return err
	}
	writerID := fmt.Sprintf("%s.%x", Name, sha256.Sum224([]byte(c.workspace)))[:len(Name)+25]
	if c.session, err = c.lake.Open(ctx, c.workspace, writerID); err != nil {
		return err
	}
	c.state, c.followed = catalogState{map[string]*quality.State{}}, map[string]*followed{}
	if err := c.session.State(&c.state); err != nil {
		return err
	}
	if c.published, err = c.env.DB.Publications(ctx, c.workspace); err != nil {
		return err
	}
	c.writer, err = catalog.Open(ctx, c.session, c.lake.Objects, c.workspace)
	return err
}

func (c *cataloger) close() {
	for _, f := range c.followed {
		f.tracker.Close()
	}
	if c.session != nil {
		c.session.Close()
	}
}

// step does one round, and reports whether it left work for the next.
func (c *cataloger) step(ctx context.Context, now time.Time) (again bool, err error) {
	r := &round{cataloger: c, now: now, began: time.Now(), changes: c.writer.Changes(), commits: map[string]int64{}, read: map[*scope.Tap]int{}}
	// These come first, so that the derived tables are no older than they say.
	if r.derived, err = c.env.DB.WorkspaceCursors(ctx, scope.Follower, c.workspace); err != nil {
		return false, err
	}
	if r.workspace, err = scope.Read(ctx, c.env, c.workspace); err != nil {
		return false, err
	}
	for _, connection := range r.workspace.Connections {
		c.follow(connection)
	}
	return r.run(ctx)
}

// follow compiles what a connection's plans ask for, if they have changed.
func (c *cataloger) follow(connection *scope.Connection) {
	var versions []byte
	for _, t := range connection.Taps {
		versions = fmt.Appendln(versions, t.ID, t.Generation, t.PlanVersion)
	}
	plans := sha256.Sum256(versions)
	for _, t := range connection.Taps {
		if c.state.Quality[t.ID] == nil {
			c.state.Quality[t.ID] = new(quality.State)
		}
		if c.followed[t.ID] == nil {
			c.followed[t.ID] = &followed{tracker: &quality.Tracker{State: c.state.Quality[t.ID], Lake: c.lake, Pool: c.pool, Files: c.session}}
		}
		if f := c.followed[t.ID]; f.plans != plans {
			f.plans, f.checks, f.indexStamp = plans, quality.Compile(connection, t), ""
			if spec := embeds.For(connection, t); spec != nil {
				f.indexStamp = spec.Stamp
			}
		}
	}
}
