package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/test/rig"
)

// needs holds status and the metrics to one verdict.
func (f *fixture) needs(want ...health.Cause) {
	f.Helper()
	var got []health.Cause
	_, metrics := f.raw(http.MethodGet, "/metrics", "")
	for _, p := range f.status().Problems {
		got = append(got, p.Cause)
		holds(f.TB.(*testing.T), "the metrics", metrics, fmt.Sprintf(`taplake_tap_problem{cause=%q,tap="default.shop.orders"} 1`, p.Cause), true)
	}
	rig.Same(f, "problems", got, want)
	holds(f.TB.(*testing.T), "the metrics", metrics, fmt.Sprint(`taplake_tap_needs_attention{tap="default.shop.orders"} `, min(len(want), 1)), true)
}

func TestProblemsLastAsLongAsTheirCausesAndThroughARebuild(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(`"n": {"type": "integer"}`)
	three := func(format string) []string {
		return []string{fmt.Sprintf(format, "a"), fmt.Sprintf(format, "b"), fmt.Sprintf(format, "c")}
	}
	first := f.send(1, false, three(`{"id": %q, "n": 1}`)...)
	f.needs()
	f.send(2, false, three(`{"id": %q, "n": "one"}`)...)
	f.needs(health.LandingNull)
	f.send(3, false, three(`{"key": %q}`)...)
	f.needs(health.AllRefused, health.LandingNull)

	replay := call(f, api.ReplayQuarantine, orders)
	rig.Eventually(t, "the replay is done", func() bool { return call(f, api.GetRebuild, api.ByID{ID: replay.ID}).State == string(control.Cleaned) })
	f.needs(health.AllRefused, health.LandingNull)
	rig.Same(t, "when the first load began", *f.awaitLoad(1).BeganAt, *first.BeganAt)

	call(f, api.EndLoad, api.LoadEnd{LoadPath: loadPath(4), Count: f.produce(4, three(`{"id": %q, "n": 2}`)...) + 1})
	f.awaitLoad(4)
	f.needs(health.LoadShort)
	f.send(5, false, `{"id": "a", "n": 3}`)
	f.needs()
}

func TestALoadKeepsItsTimesThroughLaterRecordsAndARebuild(t *testing.T) {
	f := newFixture(t)
	topic := f.applyOrders("", `"shards": 3`).Topic
	times := func(l api.Load) []time.Time { return []time.Time{*l.BeganAt, *l.LastAt} }
	want := [][]time.Time{times(f.send(1, false, `{"id": "a"}`, `{"id": "b"}`, `{"id": "c"}`)), times(f.send(2, false))}
	f.Must(f.Bus.Produce(t.Context(), topic, 0, rig.Message(`{"id": "d"}`)))
	f.AwaitTaps()
	replay := call(f, api.ReplayQuarantine, orders)
	rig.Eventually(t, "the replay is done", func() bool { return call(f, api.GetRebuild, api.ByID{ID: replay.ID}).State == string(control.Cleaned) })
	rig.Same(t, "the times", [][]time.Time{times(f.awaitLoad(1)), times(f.awaitLoad(2))}, want)
}

func TestCommitsThatWaitForALaterStageHaveAnAge(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(`"owner": {"type": "string", "x-accessOwner": true}`)
	f.send(1, false, `{"id": "a"}`)
	rig.Eventually(t, "its access has an age", func() bool {
		_, metrics := f.raw(http.MethodGet, "/metrics", "")
		return strings.Contains(metrics, `taplake_access_staleness_ratio{tap="default.shop.orders"}`)
	})
	f.Stop(derive.Name, publish.Name)
	call(f, api.EndLoad, api.LoadEnd{LoadPath: loadPath(2), Count: f.produce(2, `{"id": "b"}`)})
	rig.Eventually(t, "both have a lag in seconds", func() bool {
		lag := f.status().Lag
		return len(lag) == 4 && lag[2].Seconds > 0 && lag[3].Seconds > 0
	})
}

func TestAHeldLoadOfATapThatDoesNotRunCannotBeConfirmed(t *testing.T) {
	f := newFixture(t)
	id := f.applyOrders("", `"deletionSemantics": "by_absence"`).ID
	f.send(1, true, `{"id": "a"}`)
	if held := f.send(2, true); held.LastAt == nil {
		t.Error("a held load with no records has no time")
	}
	f.Must(f.DB.Taps.Stop(t.Context(), id, "for a test"))
	refused(f, api.ConfirmLoad, loadPath(2), http.StatusConflict, "stays held")
	f.needs(health.Stopped, health.LoadHeld)
	stands, err := f.DB.Loads.Rule(t.Context(), id, 2, control.RuledDismissed)
	f.Must(err)
	rig.Same(t, "the first ruling", stands, control.RuledDismissed)
}
