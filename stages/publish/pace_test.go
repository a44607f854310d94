package publish

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/test/rig"
)

func TestTheCatalogRestsOnlyWhileCommitsComeSteadily(t *testing.T) {
	p, now := newPace(time.Minute), time.Unix(1000, 0)
	for range steadyAtOnce {
		rig.Same(t, "the rest after a quiet time", p.rest(now), 0)
		p.committed(now)
	}
	for range 100 { // rounds that were waited for leave no debt
		p.committed(now)
	}
	rig.Same(t, "the rest after many rounds", p.rest(now), steadyInterval)
	rig.Same(t, "the rest an interval later", p.rest(now.Add(steadyInterval)), 0)
}

func TestAWaitEndsTheRestOfItsOwnCatalog(t *testing.T) {
	r := newFixture(t, modelTaps...)
	r.Must(r.work())
	p := newPace(time.Minute)
	for p.interval = time.Hour; p.rest(time.Now()) == 0; {
		p.committed(time.Now())
	}
	urgent, cancel := r.Env.Notices.Subscribe("", worker.Awaited)
	defer cancel()
	rests := func(limit time.Duration) bool {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		r.worker.cataloger.await(ctx, p, nil, urgent, time.After(0))
		return ctx.Err() != nil
	}
	r.Env.AskForCatalog(t.Context(), "another")
	rig.Same(t, "rests while another workspace is awaited", rests(50*time.Millisecond), true)
	r.Env.AskForCatalog(t.Context(), workspace)
	rig.Same(t, "rests while it is awaited", rests(time.Minute), false)
}

func TestASmallCommitOfValidRowsIsPublishedWithoutReadingIt(t *testing.T) {
	r := newFixture(t, `t: n: {type: integer}|dataKind: changelog`)
	r.send("t", `{"id": "a", "n": 1}`)
	r.Write("p.t", `{"id": "b", "n": 2}`)
	r.store.SetRule(func(c rig.Call) rig.Fault {
		if c.Op == rig.Open && !strings.Contains(c.Location, "/catalog/") { // it may be compacting its own tables
			t.Errorf("publish opened %s", c.Location)
		}
		return rig.None
	})
	r.Must(r.work())
	r.store.SetRule(nil)
	r.send("t", `{"id": "c", "n": 3}`, `{"id": "d", "n": "x"}`)
	r.fails("t.n nulled:type 1")
	r.send("t", `{"id": "d", "n": 4}`)
	r.fails()
}
