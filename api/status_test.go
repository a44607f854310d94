package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/test/rig"
)

func TestAReaderIsToldNothingOfHiddenRows(t *testing.T) {
	f := newFixture(t)
	id := f.applyOrders(`"owner": {"type": "string", "x-accessOwner": true}`).ID
	var records []string
	for i := range 137 {
		records = append(records, fmt.Sprintf(`{"id": "%d", "secret": 1}`, i))
	}
	f.send(1, false, records...)
	replay := call(f, api.ReplayQuarantine, orders)
	rig.Eventually(t, "the replay is done", func() bool { return call(f, api.GetRebuild, api.ByID{ID: replay.ID}).State == string(control.Cleaned) })
	f.Must(f.DB.Taps.NoteError(t.Context(), id, "a secret value"))
	f.Must(f.DB.Taps.Stop(t.Context(), id, "a secret value"))

	token := call(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Read, api.ViewRebuilds}, Reader: "ana@x.test"}).Secret
	const rebuilds = "/api/tenant-connector-taps/provider-pool-rebuilds"
	for path, method := range map[string]string{
		"/api/status": http.MethodGet, "/api/status/wait": http.MethodPost, "/api/connections/shop/taps/orders/loads": http.MethodGet,
		rebuilds + "?automatic=true": http.MethodGet, rebuilds + "/" + replay.ID: http.MethodGet, "/metrics": http.MethodGet,
	} {
		_, whole := f.raw(method, path, "{}")
		_, shown := f.as(token, "default").raw(method, path, "{}")
		if !hiddenFacts.MatchString(whole) || hiddenFacts.MatchString(shown) {
			t.Errorf("%s shows an operator %s\nand a reader %s", path, whole, shown)
		}
	}
	rig.Same(t, "the state that a reader sees", f.as(token, "default").status().State, "stopped")
}

var hiddenFacts = regexp.MustCompile(`secret|[: ]13[78][,}\n]`)

func TestAnAddedColumnIsNamedAndFilledOnRequest(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	f.send(1, false, `{"id": "a", "tier": "gold", "other": 1}`, `{"id": "b"}`)
	request := shop(tapOf("orders", `"tier": {"type": "string"}, `+noteField))
	rig.Same(t, "what apply says", call(f, api.Apply, request).Taps[0].Unfilled, []api.UnfilledColumn{{Column: "orders.tier", Records: 1}})
	status := f.status()
	rig.Same(t, "undeclared and unfilled", []map[string]int64{status.Undeclared, status.Unfilled}, []map[string]int64{{"/other": 1}, {"/tier": 1}})

	request.Backfill = true
	call(f, api.Apply, request)
	rig.Same(t, "rows", f.rows("id", "tier"), []string{"a gold", "b <nil>"})
	status = f.status()
	rig.Same(t, "undeclared and unfilled", []map[string]int64{status.Undeclared, status.Unfilled}, []map[string]int64{{"/other": 1}, {}})
}

func TestStatusNamesAMissingOrderingField(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(`"v": {"type": "integer", "x-transformOrdering": true}`)
	f.send(1, false, `{"id": "a", "v": 1}`)
	f.send(2, false, `{"id": "a"}`)
	status := f.status()
	rig.Same(t, "lost updates", []any{status.MissingOrdering, status.OrderingField}, []any{int64(1), "/v"})
}

func TestARemovedTapShowsWhileRecordsWaitForIt(t *testing.T) {
	f := newFixture(t)
	topic := f.applyOrders("").Topic
	call(f, api.Apply, shop(tapOf("other", "")))
	refused(f, api.Status, api.TapsRequest{TapFilter: api.TapFilter(orders)}, http.StatusNotFound, "no tap")
	f.Must(f.Bus.Produce(t.Context(), topic, 0, rig.Message(`{"id": "a"}`), rig.Message(`{"id": "b"}`)))
	status := f.status()
	rig.Same(t, "state and backlog", []any{status.State, status.Lag[0].Records}, []any{"removed", int64(2)})
	f.needs(health.Removed)
	rig.Same(t, "taps", len(call(f, api.Status, api.TapsRequest{}).Items), 2)
}

func TestWhatIsLeftOutStaysOutOfQuarantine(t *testing.T) {
	f := newFixture(t)
	fields := func(more string) string {
		return fmt.Sprintf(`%s "home": {"type": "object", "properties": {%[1]s "city": {"type": "string"}}}, "lines": {"type": "array",
			"items": {"type": "object", "properties": {%[1]s "day": {"type": "string", "format": "date", "x-transformPartitionDate": true}}}}`, more)
	}
	const pay = `"pay": {"type": "integer"},`
	id := f.applyOrders(fields(pay)).ID
	records := []string{
		`{"pay": 7350, "ssn": 7351, "home": {"city": "Oslo", "pay": 7352}, "lines": [{"day": "d", "pay": 7353}]}`,
		`{"home": "{\"pay\": 7354}"}`, `{"id": "a", "lines": [{"day": "never", "pay": 7355}]}`,
	}
	f.send(1, false, records...)
	call(f, api.PatchTap, patch(id, api.TapSettings{OutputSchema: json.RawMessage(schemaOf(fields("")))}))
	f.applyOrders(fields(pay + `"ssn": {"type": "integer"},`))
	f.send(2, false, records...)
	rig.Same(t, "columns", f.columns(), []string{"home__city", "id"})
	holds(t, "outputSchema", string(call(f, api.GetTap, api.ByID{ID: id}).OutputSchema), "ssn", false)
	shown := map[string]int{}
	for _, refusal := range call(f, api.ListQuarantine, api.QuarantineRequest{TapPath: orders}).Items {
		shown[*refusal.Record]++
	}
	rig.Same(t, "quarantine", shown, map[string]int{`{"home":{"city":"Oslo"},"lines":[{"day":"d"}]}`: 2, `{"home":null}`: 2, `{"day":"never"}`: 2})

	call(f, api.PatchTap, patch(id, api.TapSettings{OutputSchema: json.RawMessage(schemaOf(fields(`"ssn": {"type": "integer"},`)))}))
	rig.Same(t, "columns once it is named", f.columns(), []string{"home__city", "home__ssn", "id", "ssn"})
}
