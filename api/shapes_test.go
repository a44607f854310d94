package api_test

import (
	"slices"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/test/rig"
)

func TestSearchKeepsToNarrowingAndOpenTo(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(bodyField+`, "user": {"type": "string", "x-accessPrincipal": "user"}, "role": {"type": "string", "x-accessMemberOf": "role"},
		"for": {"type": "string", "x-accessGrants": true, "x-accessSubject": "role"},
		"up": {"type": "string", "x-accessParent": {"tap": "orders", "inherit": "narrowed_by_own_grants"}}`,
		`"access": {"openTo": [{"kind": "role", "id": "admin"}]}`)
	f.send(1, false, `{"id": "1", "user": "hr@x.test", "role": "hr"}`, `{"id": "2", "user": "pay@x.test", "role": "pay"}`,
		`{"id": "3", "user": "admin@x.test", "role": "admin"}`,
		`{"id": "hr", "for": "hr", "body": "owl"}`, `{"id": "note", "up": "hr", "body": "owl"}`, `{"id": "pay", "for": "pay", "up": "hr", "body": "owl"}`)
	for reader, want := range map[string][]string{"hr@x.test": {"hr", "note"}, "pay@x.test": nil, "admin@x.test": {"hr", "note", "pay"}} {
		rig.Same(t, reader, slices.Sorted(slices.Values(f.found("owl", reader, 0))), want)
	}
	decision := call(f, api.CheckAccess, api.AccessRequest{Reader: "admin@x.test", Connection: "shop", Tap: "orders", Key: "pay"})
	rig.Same(t, "an admin's level", decision.Level, "read")
}
