//go:build cgo

package main

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.yaml.in/yaml/v3"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/sender"
	"github.com/taplake/taplake/cmd/taplake/internal/stack"
	"github.com/taplake/taplake/sinks/sql/result"
	"github.com/taplake/taplake/stages/plan/planner"
	"github.com/taplake/taplake/test/derivetest"
)

// embedded is a whole stack inside the test's process.
type embedded struct {
	*testing.T
	client *client.Client
}

func withEmbedded(t *testing.T, test func(embedded)) {
	config, flags := &stack.Config{Log: zap.NewNop()}, new(pflag.FlagSet)
	config.Declare(flags)
	config.DeclareServer(flags)
	e := embedded{T: t}
	e.check(flags.Set("data", t.TempDir()))
	e.check((&connect.Target{Stack: config}).With(context.WithoutCancel(t.Context()), func(c *client.Client) error {
		test(embedded{t, c})
		return nil
	}))
}

func (e embedded) check(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e embedded) apply(text []byte) {
	p, err := planner.Parse(text)
	e.check(err)
	var request api.ApplyRequest
	request.Plugin, err = json.Marshal(p)
	e.check(err)
	_, err = client.Call(e.Context(), e.client, api.Apply, request)
	e.check(err)
}

func (e embedded) send(tap string, tombstones bool, lines []byte) {
	e.check(sender.Send(e.Context(), e.client, tap, sender.Options{Tombstones: tombstones}, sender.Bytes("changes.jsonl", lines)))
}

// change sends the last change to each row, as a load of records and one of tombstones for each tap.
func (e embedded) change(changes []derivetest.Change) {
	type load struct {
		tap        string
		tombstones bool
	}
	loads, seen := map[load][]byte{}, map[string]bool{}
	for _, c := range slices.Backward(changes) {
		l := load{c.Connection + "." + c.Tap, c.Value == nil}
		if !seen[l.tap+c.Key] {
			seen[l.tap+c.Key], loads[l] = true, append(append(loads[l], c.Record()...), '\n')
		}
	}
	for l, lines := range loads {
		e.send(l.tap, l.tombstones, lines)
	}
}

func (e embedded) column(reader, query string) (values []string) {
	e.Helper()
	var out result.Buffer
	e.check(queryAPI(e.Context(), e.client, api.QueryRequest{SQL: query, As: reader}, &out))
	for _, row := range out.Rows {
		var value string
		e.check(json.Unmarshal([]byte(row[0]), &value))
		values = append(values, value)
	}
	return values
}

func TestQueryAndAccessCheckAgreeWithTheModel(t *testing.T) {
	withEmbedded(t, func(e embedded) {
		e.apply(derivetest.Docs)
		e.apply(derivetest.Hub)
		org := derivetest.NewOrg(11)
		for _, count := range []int{200, 40, 40} {
			e.change(org.Change(count))
			for _, reader := range derivetest.Readers {
				if got, want := e.column(reader, derivetest.Probe), org.Seen(reader); !slices.Equal(got, want) {
					t.Errorf("%s sees\n%v\nand not\n%v", reader, got, want)
				}
				if got, want := e.column(reader, derivetest.ShapesProbe), org.SeenOfShapes(reader); !slices.Equal(got, want) {
					t.Errorf("%s sees\n%v\nand not\n%v", reader, got, want)
				}
				for _, key := range derivetest.Keys("files") {
					got, err := client.Call(t.Context(), e.client, api.CheckAccess, api.AccessRequest{Reader: reader, Connection: "docs", Tap: "files", Key: key})
					if want := org.Level(reader, "files", key); err != nil || got.Level != want {
						t.Errorf("%s on %s: got %+v, %v, want %s", reader, key, got, err, want)
					}
				}
			}
		}
		e.setReaderIdentity(true)
		for _, reader := range derivetest.Readers {
			if got, want := e.column(reader, derivetest.PeopleProbe), org.SeenOfPeople(reader); !slices.Equal(got, want) {
				t.Errorf("%s sees the people\n%q\nand not\n%q", reader, got, want)
			}
		}
	})
}

func TestTheManualsExamplesOpenWhatTheySay(t *testing.T) {
	examples := []struct {
		records     [][2]string
		table, open string // to r, and after commas to agent and admin
	}{
		{[][2]string{
			{"users", `{"id": "u", "primaryEmail": "r@x.test", "groups": ["g"]}`},
			{"files", `{"id": "top", "permissions": [{"type": "group", "address": "g", "role": "reader"}]} {"id": "in", "parents": ["top"]}
				{"id": "link", "permissions": [{"type": "domain", "domain": "x.test", "role": "reader"}]}`},
		}, "files", "in top"},
		{[][2]string{
			{"members", `{"id": 1, "email": "r@x.test"}`}, {"teams", `{"id": 2, "parentId": 3} {"id": 3}`},
			{"team_members", `{"id": "m", "team": 2, "user": 1}`}, {"repositories", `{"name": "ours"} {"name": "theirs"}`},
			{"team_repositories", `{"id": "t", "repository": "ours", "team": 3, "permission": "pull"}`},
			{"issues", `{"id": 7, "repository": "ours"} {"id": 8, "repository": "theirs"}`},
		}, "issues", "7"},
		{[][2]string{
			{"users", `{"id": "u", "email": "r@x.test"}`},
			{"channels", `{"id": "a", "isPrivate": false} {"id": "b", "isPrivate": true, "members": ["u"]} {"id": "c", "isPrivate": true}`},
			{"messages", `{"id": "1", "channel": "a"} {"id": "2", "channel": "b"} {"id": "3", "channel": "c"}`},
		}, "messages", "1 2"},
		{[][2]string{
			{"users", `{"accountId": "u", "email": "r@x.test"}`}, {"groups", `{"id": "staff", "members": ["u"]} {"id": "hr", "members": []}`},
			{"spaces", `{"id": "1"} {"id": "2"}`},
			{"space_permissions", `{"id": "a", "spaceId": "1", "principal": {"type": "group", "id": "staff"}, "operation": {"key": "read"}}
				{"id": "b", "spaceId": "2", "principal": {"type": "group", "id": "staff"}, "operation": {"key": "export"}}`},
			{"pages", `{"id": "home", "spaceId": "1"} {"id": "below", "spaceId": "1", "parentId": "pay"}
				{"id": "mine", "spaceId": "1", "parentId": "home", "restrictions": {"user": {"results": [{"accountId": "u"}]}, "group": {"results": []}}}
				{"id": "pay", "spaceId": "1", "parentId": "home", "restrictions": {"group": {"results": [{"id": "hr"}]}}}
				{"id": "draft", "spaceId": "1", "parentId": "mine"}
				{"id": "elsewhere", "spaceId": "2", "restrictions": {"user": {"results": [{"accountId": "u"}]}}}`},
		}, "pages", "draft home mine"},
		{[][2]string{
			{"users", `{"id": 1, "email": "r@x.test", "role": "end-user"} {"id": 2, "email": "agent@x.test", "role": "agent"}
				{"id": 3, "email": "admin@x.test", "role": "admin"}`},
			{"group_memberships", `{"id": 1, "user_id": 2, "group_id": 5}`},
			{"tickets", `{"id": 1, "requester_id": 1, "group_id": 5} {"id": 2, "requester_id": 9}`},
			{"comments", `{"id": 1, "ticket_id": 1, "public": true} {"id": 2, "ticket_id": 1, "public": false} {"id": 3, "ticket_id": 2, "public": true}
				{"id": 4, "public": true} {"id": 5, "ticket_id": 1}`},
		}, "comments", "1, 1 2, 1 2 3"},
	}
	withEmbedded(t, func(e embedded) {
		manual, err := os.ReadFile("../../docs/access.md")
		e.check(err)
		for i, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1) {
			slug, example := string(rune('a'+i)), examples[i]
			e.apply(e.pluginOf(slug, block[1]))
			for _, load := range example.records {
				e.send(slug+"."+load[0], false, regexp.MustCompile(`\}\s+\{`).ReplaceAll([]byte(load[1]), []byte("}\n{")))
			}
			var got []string
			for _, reader := range []string{"r@x.test", "agent@x.test", "admin@x.test"}[:1+strings.Count(example.open, ",")] {
				got = append(got, e.column(reader, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM "+slug+"."+example.table)...)
			}
			if strings.Join(got, ", ") != example.open {
				t.Errorf("example %d opens %q, want %q", i+1, got, example.open)
			}
		}
	})
}

// pluginOf makes a plugin of the properties of each tap, and of the keys TAP.access and TAP.required.
func (e embedded) pluginOf(slug string, properties []byte) []byte {
	var byTap map[string]any
	e.check(yaml.Unmarshal(properties, &byTap))
	var taps []any
	for name, fields := range byTap {
		if !strings.Contains(name, ".") {
			schema := map[string]any{"type": "object", "properties": fields}
			if required := byTap[name+".required"]; required != nil {
				schema["required"] = required
			}
			taps = append(taps, map[string]any{"name": name, "access": byTap[name+".access"], "schema": schema})
		}
	}
	text, err := json.Marshal(map[string]any{"slug": slug, "taps": taps})
	e.check(err)
	return text
}
