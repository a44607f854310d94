package api_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/assistant"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/test/rig"
)

// The tools that run SQL are tested with the command, which has an engine.

// tool gives the text of a tool's reply, or of its error.
func (f *fixture) tool(name, arguments string) string {
	text, err := client.CallTool(f.Context(), f.Client, name, json.RawMessage(arguments))
	if err != nil {
		return "error: " + err.Error()
	}
	if len(text) > limits.ToolReplyBytes {
		f.Errorf("%s gave %d bytes", name, len(text))
	}
	return text
}

func (f *fixture) asReader(email string) *fixture {
	return f.as(call(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Query}, Reader: email}).Secret, "")
}

func TestToolsHaveTheRightsOfEachCallsToken(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	created := call(f, api.CreateToken, api.TokenRequest{Permissions: []api.Permission{api.Read}})
	reading, foreign := f.as(created.Secret, ""), f.newWorkspace("other").newToken(api.Admin)
	for got, want := range map[string]string{
		reading.tool("list_tables", `{}`):                                    "shop.orders",
		reading.tool("query", `{"sql": "FROM shop.orders"}`):                 "error: the token lacks the permission query",
		f.as(f.newToken(api.Write), "").tool("list_tables", `{}`):            "error: the token lacks the permission query",
		f.as("", "").tool("list_tables", `{}`):                               "error: send a token",
		f.as(foreign, "default").tool("list_tables", `{}`):                   "error: the token belongs to the workspace other",
		f.as(foreign, "").tool("describe_table", `{"table": "shop.orders"}`): "error: there is no table",
		f.tool("search", `{"text": "a", "as": "bo@example.com"}`):            `error: search has no argument "as"; it takes connection, cursor, text`,
		f.tool("search", `{}`):                                               "error: search needs the argument text",
		f.tool("search", `{"text": 7}`):                                      `"hits":[]`,
		f.tool("get_row", `{"table": "shop.orders", "key": {}}`):             "key is one value",
		f.tool("list_tables", `{"cursor": "-1"}`):                            "error: the cursor",
		f.tool("list_tables", `{"connection": "shoe"}`):                      "error: no table is in",
		f.tool("list_tables", `{"cursor": 9999, "connection": null}`):        `"tables":[]`,
		f.tool("drop", `{}`):                                                 "unknown tool",
	} {
		holds(t, "a reply", got, want, true)
	}
	holds(t, "a search", reading.tool("search", `{"text": "a"}`), "lacks the permission query", true)
	holds(t, "a row", reading.tool("get_row", `{"table": "shop.orders", "key": "a"}`), "lacks the permission query", true)
	holds(t, "a long error", f.tool("describe_table", `{"table": "`+strings.Repeat("a", 100_000)+`"}`), "…[cut]", true)
	call(f, api.RevokeToken, api.ByID{ID: created.ID})
	holds(t, "after revoking", reading.tool("list_tables", `{}`), "error: the token is unknown, or was revoked", true)

	refused(f, api.MCP, api.MCPMessage{Body: strings.NewReader(` [{"jsonrpc": "2.0", "id": 1, "method": "ping"}]`)}, http.StatusBadRequest, "not a batch")
	refused(f, api.MCP, api.MCPMessage{Body: strings.NewReader(strings.Repeat(" ", limits.ToolRequestBytes+1))}, http.StatusRequestEntityTooLarge, "larger than 1 MiB")
}

func TestAnOldClientThatTakesOnlyJSONIsServedAndAPanicEndsOnlyItsCall(t *testing.T) {
	f := newFixture(t)
	f.applyOrders("")
	broken := &api.Server{Env: f.Env, AdminToken: f.Client.Token, Lake: &iceberg.Lake{}} // a lake with no database
	for message, want := range map[string]string{
		`"initialize", "params": {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "old", "version": "1"}}`: `"protocolVersion":"2024-11-05"`,
		`"tools/list"`: "describe_table",
		`"tools/call", "params": {"name": "list_tables"}`: "the server failed: panic",
	} {
		request := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(`{"jsonrpc": "2.0", "id": "a", "method": `+message+`}`))
		request.Header = http.Header{"Authorization": {"Bearer " + f.Client.Token}, "Accept": {"application/json"}, "Content-Type": {"application/json"}}
		reply := httptest.NewRecorder()
		broken.Handler().ServeHTTP(reply, request)
		holds(t, message, reply.Body.String(), want, true)
	}
}

func TestAReaderIsDescribedOnlyWhatIsTheirsToKnow(t *testing.T) {
	f := newFixture(t)
	const note = `"note": {"type": "string", "description": "What the buyer wrote"}`
	tap := f.applyOrders(note+`, "margin": {"type": "number"}`, `"history": true`, `"evolve": "follow"`)
	f.send(1, false, `{"id": "a", "codename": "x"}`)
	status, _ := f.raw(http.MethodPatch, "/api/tenant-connector-taps/"+tap.ID, `{"outputSchema": `+schemaOf(note+`, "margin": {"type": "number", "x-exclude": true}`)+`}`)
	rig.Same(t, "the exclusion", status, http.StatusOK)
	reader := f.asReader(ana)
	own, theirs := f.tool("list_tables", `{}`), reader.tool("list_tables", `{}`)
	for _, words := range []string{`"rowCount"`, `"table":"quarantine.`, `"table":"shop.orders__history"`} {
		holds(t, "the operator's list", own, words, true)
		holds(t, "the reader's", theirs, words, false)
	}
	described := reader.tool("describe_table", `{"table": "providers.\"Shop\".orders"}`)
	for words, want := range map[string]bool{"What the buyer wrote": true, `"notice"`: true, "margin": false, "codename": false, "__history": false, "rowCount": false} {
		holds(t, "the reader's description", described, words, want)
	}
	holds(t, "their history", reader.tool("describe_table", `{"table": "shop.orders__history"}`), "there is no table", true)
}

func TestAParentAndTheRowOfAGrantAreJoins(t *testing.T) {
	f := newFixture(t)
	const folder = `"x-accessParent": {"tap": "folders"}`
	call(f, api.Apply, shop(
		tapOf("users", `"name": {"type": "string", "x-accessPrincipal": "user"}`),
		tapOf("folders", `"owner": {"type": "string", "x-accessOwner": true}`),
		tapOf("orders", `"home": {"type": "string", `+folder+`}, "both": {"type": "string", "x-transformForeignKey": {"tap": "folders"}, `+folder+`},
			"list": {"type": "array", "items": {"type": "string"}, `+folder+`},
			"links": {"type": "array", "items": {"type": "object", "properties": {"to": {"type": "string", `+folder+`}}}}`),
		tapOf("shares", `"folder": {"type": "string", "x-accessResource": {"tap": "folders"}}, "user": {"type": "string", "x-accessSubject": true}`)))
	var described assistant.Description
	f.Must(json.Unmarshal([]byte(f.tool(assistant.DescribeTable, `{"table": "shop.folders"}`)), &described))
	var joins []string
	for _, join := range described.Joins {
		_, condition, _ := strings.Cut(join.From, " ON ")
		joins = append(joins, join.Table+" "+strings.ReplaceAll(condition, `"`, ""))
	}
	rig.SameLines(t, "joins", joins, "shop.orders b.both = a.id", "shop.orders b.home = a.id", "shop.orders__links b.to = a.id", "shop.shares b.folder = a.id")
}

func TestASessionOutlastsLinesThatAreNoMessages(t *testing.T) {
	t.Parallel()
	in, typed := io.Pipe()
	printed, out := io.Pipe()
	ended, replies := make(chan error, 1), bufio.NewScanner(printed)
	go func() {
		defer out.Close()
		ended <- assistant.NewServer("test", nil).Run(t.Context(), assistant.Lines(in, out))
	}()
	const ping = `{"jsonrpc": "2.0", "id": 7, "method": "ping"}`
	for _, c := range [][2]string{
		{"hello", `"id":null,"error":{"code":-32700`},
		{`{"jsonrpc": "2.0", "id":`, `"id":null,"error":{"code":-32700`},
		{ping + ping, `"id":null,"error":{"code":-32700`},
		{`{"id": "a", "method": "ping"}`, `"id":"a","error":{"code":-32600`},
		{`{"jsonrpc": "2.0", "id": {"n": 1}, "method": "ping"}`, `"id":null,"error":{"code":-32600`},
		{"null", `"id":null,"error":{"code":-32600`},
		{"[" + ping + "]", "not a batch"},
		{strings.Repeat("a", mcp.DefaultMaxLineLength+1), "longer than 16 MiB"},
		{"\n " + ping + " \r", `"id":7,"result":{}`},
	} {
		_, err := fmt.Fprintln(typed, c[0])
		rig.Must(t, err)
		replies.Scan()
		holds(t, fmt.Sprintf("the reply to %.60s", c[0]), replies.Text(), c[1], true)
	}
	rig.Must(t, typed.Close())
	rig.Must(t, <-ended)
}

func TestLongListsOfToolsGoOnAtACursor(t *testing.T) {
	f := newFixture(t)
	fields, records := []string{`"body": {"type": "string", "x-transformEmbed": true}`}, []string(nil)
	for i := range 30 {
		fields = append(fields, fmt.Sprintf(`"f%d": {"type": "string", "description": %q}`, i, strings.Repeat("long ", 1000)))
		records = append(records, fmt.Sprintf(`{"id": "%d", "body": "Refunds are late"}`, i))
	}
	f.applyOrders(strings.Join(fields, ", "))
	f.send(1, false, records...)
	f.AwaitTaps()
	for tool, want := range map[string]int{assistant.DescribeTable: 35, assistant.Search: 30} {
		seen, pages := map[string]bool{}, 0
		for cursor := ""; pages == 0 || cursor != ""; pages++ {
			var reply struct {
				assistant.Remarks
				Columns, Hits []struct{ Name, Key string }
			}
			argument := map[string]string{assistant.DescribeTable: `"table": "shop.orders"`, assistant.Search: `"text": "why is my refund late?"`}[tool]
			f.Must(json.Unmarshal([]byte(f.tool(tool, fmt.Sprintf(`{%s, "cursor": %q}`, argument, cursor))), &reply))
			for _, item := range append(reply.Columns, reply.Hits...) {
				rig.Same(t, item.Name+item.Key+" was seen before", seen[item.Name+item.Key], false)
				seen[item.Name+item.Key] = true
			}
			if cursor = reply.NextCursor; cursor != "" && !reply.Truncated {
				t.Errorf("%s does not say that it was cut", tool)
			}
		}
		rig.Same(t, tool+": items, and whether on several pages", []any{len(seen), pages > 1}, []any{want, true})
	}
}

func TestATokenExpiresWhereverItIsTaken(t *testing.T) {
	f := newFixture(t)
	request := api.TokenRequest{Permissions: []api.Permission{api.Admin}, ExpiresAt: new(time.Now().Add(-time.Second))}
	refused(f, api.CreateToken, request, http.StatusBadRequest, "has passed")
	end := time.Now().Add(time.Hour).Truncate(time.Millisecond).UTC()
	request.ExpiresAt = &end
	admin := f.as(call(f, api.CreateToken, request).Secret, "")

	request.ExpiresAt = new(end.Add(time.Minute))
	refused(admin, api.CreateToken, request, http.StatusForbidden, "outlast")
	admin.newToken(api.Read)
	call(admin, api.ConnectTrino, api.None{})
	for _, token := range call(f, api.ListTokens, api.Paging{}).Items {
		rig.Same(t, "the end of "+token.Name, token.ExpiresAt, &end)
	}

	old := api.NewSecret()
	f.Must(f.DB.Tokens.Create(t.Context(), control.Token{ID: "old", Hash: api.HashSecret(old), Workspace: "default", Permissions: "admin trino:rules", ExpiresAt: time.Now().UnixMilli()}))
	for _, path := range []string{"/api/status", "/metrics", "/mcp", "/iceberg/v1/config?warehouse=default", "/api/trino/rules/" + old} {
		status, reply := f.as(old, "").raw(http.MethodGet, path, "")
		rig.Same(t, path, []any{status, strings.Contains(reply, "expired at")}, []any{http.StatusUnauthorized, true})
	}
	refused(f, api.DescribeToken, api.TokenText{Secret: old}, http.StatusUnauthorized, "expired at")
	call(f, api.RevokeToken, api.ByID{ID: "old"})
}
