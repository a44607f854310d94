package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/api/assistant"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
	"github.com/taplake/taplake/stages/publish/catalog"
)

var errToolTooSlow = Invalid("the tool ran for more than %v, and was stopped; ask for less", limits.ToolTime)

// runTool runs one of the tools of MCP. Each reads through the same functions as the API's own routes.
func (c *Call) runTool(tool string, arguments json.RawMessage) (text string, err error) {
	defer func() { // the SDK runs a tool on a goroutine of its own, where a panic would end the process
		if cause := recover(); cause != nil {
			text, err = "", c.refusal("mcp "+tool, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	if !c.Token.Has(Query) && tool != assistant.ListTables && tool != assistant.DescribeTable {
		return "", Forbidden("the token lacks the permission %s", Query)
	}
	switch tool {
	case assistant.Search:
		text, err = callTool(c, tool, arguments, searchTool)
	case assistant.Query:
		text, err = callTool(c, tool, arguments, queryTool)
	case assistant.GetRow:
		text, err = callTool(c, tool, arguments, rowTool)
	case assistant.ListTables:
		text, err = callTool(c, tool, arguments, catalogTool(assistant.Catalog.List))
	case assistant.DescribeTable:
		text, err = callTool(c, tool, arguments, catalogTool(assistant.Catalog.Describe))
	}
	switch {
	case err == nil:
		return text, nil
	case c.Err() != nil:
		return "", context.Cause(c)
	}
	return "", c.refusal("mcp "+tool, err)
}

func callTool[In, Out any](c *Call, tool string, arguments json.RawMessage, run func(*Call, In) (Out, error)) (string, error) {
	var in In
	if err := assistant.Decode(tool, arguments, &in); err != nil {
		return "", Invalid("%v", err)
	}
	out, err := run(c, in)
	if err != nil {
		return "", err
	}
	return assistant.Encode(out)
}

func searchTool(c *Call, in assistant.SearchArguments) (*assistant.Hits, error) {
	if !storable(in.Connection) {
		return nil, Invalid("connection is not UTF-8 text")
	}
	hits, err := searchRows(c, SearchRequest{SearchTerms: SearchTerms{Text: in.Text, Connection: in.Connection, Limit: limits.ToolHits, Cursor: in.Cursor}, Ask: true})
	if err != nil {
		return nil, err
	}
	reply := assistant.HitsOf(hits.Items, hits.NextCursor, hits.Pending)
	reply.Note(hits.Notices...)
	return reply, nil
}

func queryTool(c *Call, in assistant.QueryArguments) (*assistant.Rows, error) {
	excerpt, err := c.excerpt(in.SQL, assistant.RowBounds(false))
	return assistant.RowsOf(excerpt), err
}

func rowTool(c *Call, in assistant.RowArguments) (*assistant.Rows, error) {
	tables, err := c.shownTables()
	if err != nil {
		return nil, err
	}
	table, err := tables.Find(in.Table)
	if err != nil {
		return nil, err
	}
	text, err := tables.RowQuery(table, in.Key)
	if err != nil {
		return nil, err
	}
	excerpt, err := c.excerpt(text, assistant.RowBounds(true))
	return assistant.RowOf(excerpt), err
}

// excerpt runs a query. Its own process cuts the answer, so that no long one takes the memory of the API.
func (c *Call) excerpt(text string, bounds *result.Bounds) (excerpt result.Excerpt, err error) {
	q, err := c.queryOf(QueryRequest{SQL: text})
	if err != nil {
		return excerpt, err
	}
	var answer bytes.Buffer
	q.Bounds = bounds
	if err = c.SQL.Run(c, q, &answer); err == nil {
		err = json.Unmarshal(answer.Bytes(), &excerpt)
	}
	return excerpt, err
}

// catalogTool gives a tool the tables, with their sizes unless it runs for a reader.
func catalogTool[In, Out any](show func(assistant.Catalog, In) (Out, error)) func(*Call, In) (Out, error) {
	return func(c *Call, in In) (out Out, err error) {
		tables, err := c.shownTables()
		var published []catalog.Table
		if err == nil && c.Token.Reader == "" {
			published, err = catalog.Tables.Read(c, c.Lake, c.Workspace, catalog.Name{})
		}
		if err != nil {
			return out, err
		}
		tables.Counts = map[catalog.Name]int64{}
		for _, t := range published {
			tables.Counts[t.Name] = t.RowCount
		}
		return show(tables, in)
	}
}

// shownTables leaves out for a reader the tables of which no reader ever gets a row, such as history and quarantine.
func (c *Call) shownTables() (assistant.Catalog, error) {
	workspace, err := scope.Read(c, c.DB, c.Taps, c.Workspace)
	if err != nil {
		return assistant.Catalog{}, err
	}
	tables := assistant.Catalog{Tables: catalog.List(workspace), Notice: func(catalog.Listed) string { return "" }}
	if c.Token.Reader == "" {
		return tables, nil
	}
	tables.Notice = func(t catalog.Listed) string {
		if t.Tap == nil {
			return ""
		}
		return access.NoAudience(workspace.Connection(t.SchemaName), t.Tap)
	}
	policy := access.PolicyFor(workspace, c.Token.Reader)
	tables.Tables = slices.DeleteFunc(tables.Tables, func(t catalog.Listed) bool {
		if t.Tap != nil {
			return t.TableName == t.Tap.Plan.History
		}
		return policy.Filter(sql.Name{Catalog: sql.Providers, Schema: t.SchemaName, Table: t.TableName}).Condition == ""
	})
	return tables, nil
}
