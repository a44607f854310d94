//go:build cgo

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/assistant"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/rig"
)

const assistedPlugin = `slug: s
taps:
  - name: users
    schema: {type: object, properties: {id: {type: string, x-transformDedupKey: true, x-accessPrincipal: user}}}
  - name: visits
    dataKind: event
    schema:
      type: object
      properties:
        id: {type: string, x-transformDedupKey: true}
        owner: {type: string, x-accessOwner: true}
        order: {type: string, x-transformForeignKey: {tap: integer}}
        pages: {type: array, items: {type: object, properties: {url: {type: string}}}}
`

// keysOfEveryKind has a key as it is sent, a text that finds it, and one that must not.
var keysOfEveryKind = []struct{ tap, schema, sent, finds, misses string }{
	{"text", "type: string", `"o'; --\\\u0000é"`, `"o'; --\\\u0000é"`, `"' OR true --"`},
	{"digits", "type: string", `"007"`, `"007"`, `7`},
	{"integer", "type: integer", `9007199254740993`, `9007199254740993`, `"9007199254740992.6"`},
	{"number", "type: number", `0.1`, `"0.10"`, `"1 OR true"`},
	{"decimal", "type: string, format: decimal", `"12.50"`, `"12.5"`, `"12.51"`},
	{"flag", "type: boolean", `true`, `true`, `"yes"`},
	{"day", "type: string, format: date", `"2026-10-01"`, `"2026-10-01"`, `"2026-10-01 09:00"`},
	{"moment", "type: string, format: date-time", `"2026-10-01T12:00:00.25Z"`, `"2026-10-01T14:00:00.25+02:00"`, `"2026-10-01T12:00:00Z"`},
}

func (e embedded) tool(name, arguments string) string {
	e.Helper()
	text, err := client.CallTool(e.Context(), e.client, name, json.RawMessage(arguments))
	if e.check(err); len(text) > limits.ToolReplyBytes {
		e.Errorf("%s gave %d bytes", name, len(text))
	}
	return text
}

func (e embedded) rows(query string) (reply assistant.Rows) {
	e.Helper()
	arguments, err := json.Marshal(assistant.QueryArguments{SQL: query})
	e.check(err)
	e.check(json.Unmarshal([]byte(e.tool(assistant.Query, string(arguments))), &reply))
	return reply
}

func TestToolsThatRunSQL(t *testing.T) {
	t.Parallel()
	withEmbedded(t, func(e embedded) {
		plugin := assistedPlugin
		for _, k := range keysOfEveryKind {
			plugin += fmt.Sprintf("  - {name: %s, history: true, schema: {type: object, properties: {id: {%s, x-transformDedupKey: true}}}}\n", k.tap, k.schema)
		}
		e.apply([]byte(plugin))
		e.send("s.users", false, []byte(`{"id": "ana@example.com"}`))
		e.send("s.visits", false, []byte(`{"id": "v", "owner": "ana@example.com", "order": "9007199254740993", "pages": [{"url": "a1"}, {"url": "a2"}]}`+"\n"+`{"id": "hidden"}`))
		e.send("s.visits", false, []byte(`{"id": "v", "pages": [{"url": "b1"}]}`))
		token, err := client.Call(e.Context(), e.client, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Query}, Reader: "ana@example.com"})
		e.check(err)
		reader := embedded{t, &client.Client{URL: e.client.URL, Token: token.Secret}}
		row := func(e embedded, table, key string) string {
			return e.tool(assistant.GetRow, fmt.Sprintf(`{"table": "s.%s", "key": %s}`, table, key))
		}

		missing := row(reader, "visits", `"none"`)
		rig.Same(t, "a hidden row", row(reader, "visits", `"hidden"`), missing)
		for _, k := range keysOfEveryKind {
			e.send("s."+k.tap, false, []byte(`{"id": `+k.sent+`}`))
			if found := row(e, k.tap, k.finds); !strings.Contains(found, `"rows":[{"id":`) || row(e, k.tap, k.misses) != missing {
				t.Errorf("%s finds %s, and %s finds %s", k.finds, found, k.misses, row(e, k.tap, k.misses))
			}
		}

		// Each event has its own child rows, and its own readers.
		for _, c := range []struct {
			reply        string
			has, hasNone []string
		}{
			{row(e, "visits", `"v"`), []string{`"url":"b1"`, `"url":"a2"`}, nil},
			{row(reader, "visits", `"v"`), []string{`"s.visits__pages":[{"ordinal":0,"url":"a1"`, `"url":"a2"`}, []string{"b1"}},
			{row(reader, "visits__pages", `"v"`), []string{`"url":"a1"`}, []string{"b1"}},
			{row(e, "visits", `"hidden"`), []string{`"s.visits__pages":[]`}, nil},
			{row(e, "integer__history", `"9007199254740993"`), []string{`"id":9007199254740993`}, nil},
			{row(reader, "digits", `"007"`), []string{"audience"}, []string{`"id"`}},
			{reader.tool(assistant.Query, `{"sql": "FROM s.digits"}`), []string{"audience", `"rows":[]`}, nil},
		} {
			for i, words := range append(c.has, c.hasNone...) {
				if strings.Contains(c.reply, words) != (i < len(c.has)) {
					t.Errorf("%s is wrongly in or not in %s", words, c.reply)
				}
			}
		}
		rig.Same(t, "child rows under both events", strings.Count(row(e, "visits", `"v"`), `"url"`), 3)
		var described assistant.Description
		e.check(json.Unmarshal([]byte(e.tool(assistant.DescribeTable, `{"table": "s.visits"}`)), &described))
		var joined []string
		for _, join := range described.Joins {
			joined = append(joined, fmt.Sprintf("%s %s %s", join.Table, join.Matches, e.rows("SELECT count(*) FROM "+join.From).Rows))
		}
		rig.SameLines(t, "joins", joined, "s.integer one [[1]]", "s.visits__pages many [[3]]")

		whole := e.rows(fmt.Sprintf("FROM range(%d)", limits.ToolRows))
		rig.Same(t, "an answer that just fits", []any{len(whole.Rows), whole.Truncated}, []any{limits.ToolRows, false})
		for query, note := range map[string]string{
			"FROM range(1000000000000)":                       "cut after 200 rows",
			"SELECT repeat('é', 900) FROM range(100)":         "cut after 31 rows",
			"SELECT repeat('<', 20000000) AS body, 1 AS kept": "They are in: body",
		} {
			if cut := e.rows(query); !cut.Truncated || len(cut.Notes) != 1 || !strings.Contains(cut.Notes[0], note) {
				t.Errorf("%s: %+v", query, cut.Remarks)
			}
		}
		rig.Same(t, "the first of an ordered answer", string(e.rows("FROM range(300000) ORDER BY 1 DESC").Rows[0]), "[299999]")
		if _, err := client.CallTool(e.Context(), e.client, assistant.Query, []byte(`{"sql": "DELETE FROM s.visits"}`)); err == nil || !strings.Contains(err.Error(), "only a query") {
			t.Errorf("a DELETE got %v", err)
		}
	})
}

func TestAnOpenSessionLeavesTheFolderToOthersAndEndsWithItsToken(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	token := strings.TrimSpace(runShown(t, dir, "taplake token create --permission query --expires 1h"))
	server := exec.CommandContext(t.Context(), "taplake", "mcp", "--data", filepath.Join(dir, "taplake-data"))
	server.Env, server.Stderr = append(os.Environ(), "TAPLAKE_TOKEN="+token), os.Stderr
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	rig.Must(t, err)
	ask := func() []any {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: assistant.Query, Arguments: assistant.QueryArguments{SQL: "SELECT 9007199254740993 AS n"}})
		rig.Must(t, err)
		return []any{result.IsError, result.Content[0].(*mcp.TextContent).Text}
	}
	rig.Same(t, "the reply", ask(), []any{false, `{"columns":["n"],"rows":[[9007199254740993]]}`})
	var listed api.Token
	rig.Must(t, json.Unmarshal([]byte(runShown(t, dir, "taplake token list --json")), &listed))
	rig.Same(t, "the token's life in minutes", int(listed.ExpiresAt.Sub(listed.CreatedAt).Minutes()+5)/10, 6)
	runShown(t, dir, "taplake token revoke "+listed.ID)
	rig.Same(t, "after revoking", ask(), []any{true, "the token is unknown, or was revoked"})
	rig.Must(t, session.Close())
}
