package api_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/test/rig"
)

func TestLoadNumbersRiseWhateverTheClockDoes(t *testing.T) {
	f := newFixture(t)
	id, before := f.applyOrders("").ID, time.Now().UnixMilli()
	if load := call(f, api.BeginLoad, orders).Load; load < before || load > time.Now().UnixMilli() {
		t.Errorf("load %d is not the time", load)
	}
	ahead, err := f.DB.Loads.Next(t.Context(), id, time.Now().Add(time.Hour))
	rig.Must(t, err)
	rig.Same(t, "the load after one from a fast clock", call(f, api.BeginLoad, orders).Load, ahead+1)
}

func TestANewLoadIsLaterThanAnyThatTheTapHasHad(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	load := time.Now().UnixMicro()
	produce := func(load int64) { f.Produce("shop.orders", 0, rig.Message(`{"id": "a"}`, fmt.Sprint("load=", load))) }
	produce(load)
	produce(1)
	f.AwaitTaps()
	rig.Same(t, "the load after one that was merged", call(f, api.BeginLoad, orders).Load, load+1)

	f.Stop(check.Name)
	produce(load + 10)
	rig.Same(t, "the load after one that is only in the topic", call(f, api.BeginLoad, orders).Load, load+11)
	produce(math.MaxInt64)
	if _, err := client.Call(t.Context(), f.Client, api.BeginLoad, orders); err == nil || !strings.Contains(err.Error(), "no load can be later") {
		t.Errorf("after the greatest load, got %v", err)
	}
}

func TestOfTwoRequestsForOneLoadTheLaterWinsATie(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(noteField)
	f.produce(1, `{"id": "filler"}`, "", `{"id": "a", "note": "first"}`)
	f.produce(1, `{"id": "a", "note": "second"}`)
	f.AwaitTaps()
	rig.Same(t, "rows", f.rows("id", "note"), []string{"a second", "filler <nil>"})
}

func TestAnUploadCarriesAnyBytes(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	upload := client.NewUpload(t.Context(), f.Client, api.Records{LoadPath: loadPath(1)})
	for _, value := range []string{"{\n\"id\": \"a\"\n}", "{\"id\": \"b\nc\"}", `{"id": "d", "pad": "` + strings.Repeat("x", 1<<20) + `"}`} {
		rig.Must(t, upload.Add([]byte(value)))
	}
	sent, err := upload.Close()
	rig.Must(t, err)
	rig.Same(t, "sent", sent, 3)
	f.AwaitTaps()
	rig.Same(t, "rows", f.rows("id"), []string{"a", "d"})
	rig.Same(t, "refused", *call(f, api.ListQuarantine, api.QuarantineRequest{TapPath: orders}).Items[0].Record, "{\"id\": \"b\nc\"}")
}

func TestAnUploadHearsWhyItWasRefused(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("", `"enabledByDefault": false`)
	upload := client.NewUpload(t.Context(), f.Client, api.Records{LoadPath: loadPath(1)})
	rig.Must(t, upload.Add([]byte(`{"id": "a"}`)))
	_, err := upload.Close()
	holds(t, "the error", fmt.Sprint(err), "shop.orders is disabled", true)
}

func TestAFullLoadWithAKeylessRecordWaitsToBeConfirmed(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("", `"deletionSemantics": "by_absence"`)
	f.send(1, true, `{"id": "a"}`, `{"id": "b"}`)
	refused(f, api.ConfirmLoad, loadPath(1), http.StatusConflict, "is done, not held")
	refused(f, api.ConfirmLoad, loadPath(9), http.StatusNotFound, "no load 9")

	held := f.send(2, true, `{"id": "a"}`, `{"id": null}`)
	rig.Same(t, "state", held.State, control.LoadHeld)
	rig.Same(t, "held loads", f.status().HeldLoads, []api.Load{held})
	rig.Same(t, "rows", f.rows("id"), []string{"a", "b"})

	call(f, api.ConfirmLoad, loadPath(2))
	rig.Same(t, "deleted", f.awaitLoad(2).Deleted, 1)
	rig.Same(t, "rows", f.rows("id"), []string{"a"})
}

func TestADismissedLoadKeepsItsRows(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("", `"deletionSemantics": "by_absence", "shards": 2`)
	f.send(1, true, `{"id": "a"}`, `{"id": "b"}`)
	held := f.send(2, true)
	rig.Same(t, "why, and what is at stake", []any{held.HeldBecause, held.WouldDelete}, []any{"it has no records", int64(2)})

	call(f, api.DismissLoad, loadPath(2))
	refused(f, api.ConfirmLoad, loadPath(2), http.StatusConflict, "dismissed")
	rig.Same(t, "state", f.awaitLoad(2).State, control.LoadDismissed)
	rig.Same(t, "held loads", len(f.status().HeldLoads), 0)
	rig.Same(t, "rows", f.rows("id"), []string{"a", "b"})
}

func TestStatusAddsUpTheShards(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(`"v": {"type": "integer", "x-transformOrdering": true}`, `"shards": 3`)
	f.send(1, false, `{"id": "a", "v": 1, "x": 1}`, `{"id": "b", "x": 1}`, `{"id": "c"}`, `{"id": "d"}`, `{}`, `{`)
	f.send(2, false, `{"id": "a", "v": "two"}`)
	s := f.status()
	rig.Same(t, "counts", s.Counts, control.Counts{New: 4, Stale: 1, Quarantined: 2})
	rig.Same(t, "rows and invalid orderings", []int64{s.Rows, s.InvalidOrdering}, []int64{4, 1})
	rig.Same(t, "quarantine", s.Quarantine, map[string]int64{"malformed": 1, "missing_key": 1})
	rig.Same(t, "undeclared", s.Undeclared, map[string]int64{"/x": 2})
	rig.Same(t, "lag", s.Lag[:2], []api.Lag{{Stage: "check", Done: 9}, {Stage: "merge", Done: 9}})
}

func TestAWaitNamesWhatIsBehindAndFailsIfTheTapStops(t *testing.T) {
	f := newFixture(t)
	id := f.applyOrders("").ID
	f.Stop(check.Name)
	f.produce(1, `{"id": "a"}`, `{"id": "b"}`)
	f.Must(f.DB.Taps.NoteError(t.Context(), id, "check: waiting for schema 1: the registry is down"))
	waited := call(f, api.AwaitTaps, api.TapsWait{})
	rig.Same(t, "waiting for", waited.WaitingFor, "shop.orders to pass merge (2 to go)")
	rig.Same(t, "why", waited.Problem, "check fails on shop.orders, and keeps trying: waiting for schema 1: the registry is down")
	_, metrics := f.raw(http.MethodGet, "/metrics", "")
	holds(t, "metrics", metrics, `taplake_lag_records{stage="check",tap="default.shop.orders"} 2`, true)

	rig.Must(t, f.DB.Taps.Stop(t.Context(), id, "the disk is full"))
	refused(f, api.AwaitTaps, api.TapsWait{Marks: waited.Marks}, http.StatusConflict, "has stopped: the disk is full")
	_, metrics = f.raw(http.MethodGet, "/metrics", "")
	holds(t, "metrics", metrics, `taplake_tap_stopped{tap="default.shop.orders"} 1`, true)
}

func TestSkipGapRestartsATapThatLostRecords(t *testing.T) {
	f := newFixture(t)
	topic := f.applyOrders("", `"partitions": 1`).Topic
	refused(f, api.SkipGap, orders, http.StatusConflict, "no gap")
	f.send(1, false, `{"id": "early"}`)
	f.Stop(check.Name)
	f.produce(2, `{"id": "lost"}`)
	f.produce(2, `{"id": "kept"}`)
	rig.Must(t, f.Bus.Trim(t.Context(), topic, 0, 3))
	f.Start(check.Name)
	f.awaitState("stopped")

	call(f, api.SkipGap, orders)
	f.AwaitTaps()
	rig.Same(t, "rows", f.rows("id"), []string{"early", "kept"})
}

func TestQuarantineComesInPagesLatestLoadFirst(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("", `"partitions": 1`)
	f.send(1, false, "a", "b", "c", "d", "e", "f")
	f.send(2, false, "g", `{}`)
	list := func(request api.QuarantineRequest) (records string) {
		request.TapPath, request.Limit = orders, 2
		all, err := client.List(t.Context(), f.Client, api.ListQuarantine, request)
		rig.Must(t, err)
		for _, r := range all {
			records += *r.Record
		}
		return records
	}
	rig.Same(t, "all", list(api.QuarantineRequest{}), "g{}abcdef")
	rig.Same(t, "one reason", list(api.QuarantineRequest{Reason: "missing_key"}), "{}")
	rig.Same(t, "one load", list(api.QuarantineRequest{Load: 1}), "abcdef")
}

func TestAPageOfQuarantineReadsOnlyItsOwnFiles(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("", `"partitions": 1`)
	for load := range int64(3) {
		f.send(1+load, false, "a", "b", "c", "d")
	}
	var opened atomic.Int64
	f.APIFiles.SetRule(func(call rig.Call) rig.Fault {
		if call.Op == rig.Open && strings.HasSuffix(call.Location, ".parquet") {
			opened.Add(1)
		}
		return rig.None
	})
	request := api.QuarantineRequest{TapPath: orders, Paging: api.Paging{Limit: 1}}
	rig.Same(t, "the first load listed", call(f, api.ListQuarantine, request).Items[0].Load, 3)
	rig.Same(t, "files for the first page", opened.Swap(0), 1)

	request.Limit = 8
	request.SetCursor(*call(f, api.ListQuarantine, request).NextCursor)
	opened.Store(0)
	rig.Same(t, "records on the last page", len(call(f, api.ListQuarantine, request).Items), 4)
	rig.Same(t, "files for the last page, and the one of its cursor", opened.Load(), 2)
}

func TestAWaitCountsTheRowsOfItsLoadThatHaveANulledValue(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(`"n": {"type": "integer"}, "lines": {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer"}}}}`)
	nulled := func(load int64, records ...string) map[string]int64 {
		f.send(load, false, records...)
		return call(f, api.AwaitLoad, api.LoadWait{LoadPath: loadPath(load)}).Nulled
	}
	rig.Same(t, "the first load", nulled(1, `{"id": "a", "n": "x"}`, `{"id": "b", "lines": [{"n": "x"}, {"n": 1}, {"n": "y"}]}`),
		map[string]int64{"orders": 1, "orders__lines": 2})
	rig.Same(t, "a clean load after it", nulled(2, `{"id": "c", "n": 1}`), nil)
}
