package api

import (
	"net/http"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/sql"
)

// QueryRequest is a query, and whose rows it reads.
type QueryRequest struct {
	SQL string `json:"sql" doc:"One query in DuckDB's dialect"`
	As  string `json:"as,omitempty" doc:"Read only what this email could open in the source"`
}

// RunQuery runs SQL in the embedded engine. result.Receive reads its reply.
var RunQuery = Route[QueryRequest, Written]{
	Name: "query", Method: http.MethodPost, Path: "/api/query", Needs: Query,
	Summary: `Run a query; the reply is {"columns": [names], "rows": [[values]]}, with "notices" if a reader names a table that no reader sees`,
	Handle:  runQuery,
}

func runQuery(c *Call, in QueryRequest) (Written, error) {
	q, err := c.queryOf(in)
	if err != nil {
		return Written{}, err
	}
	c.Response.Header().Set("Content-Type", jsonType)
	return Written{}, c.SQL.Run(c, q, c.Response)
}

// queryOf gives a query the tables and rows that the call may read.
func (c *Call) queryOf(in QueryRequest) (q sql.Query, err error) {
	q.Text = in.SQL
	reader, err := c.readerEmail(in.As)
	if err != nil {
		return q, err
	}
	if reader == "" {
		err = c.DB.View(c, func(tx control.Store) (err error) {
			q.Tables, err = sql.Tables(c, tx, c.Workspace, c.Token.Has(Admin))
			return err
		})
		return q, err
	}
	workspace, err := c.Access.Workspace(c, c.Workspace)
	if err != nil {
		return q, err
	}
	policy := access.PolicyFor(workspace, reader)
	q.Tables, q.Policy = policy.Tables(), policy.Filter
	return q, nil
}
