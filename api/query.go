package api

import (
	"errors"
	"net/http"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

// QueryRequest is a query, and whose rows it reads.
type QueryRequest struct {
	SQL string `json:"sql" doc:"One query in DuckDB's dialect"`
	As  string `json:"as,omitempty" doc:"Read only what this email could open in the source"`
}

// RunQuery runs SQL in the embedded engine. result.Receive reads its reply.
var RunQuery = Route[QueryRequest, Written]{
	Name: "query", Method: http.MethodPost, Path: "/api/query", Needs: Query,
	Summary: `Run a query; the reply is {"columns": [names], "rows": [[values]]}`,
	Handle:  runQuery,
}

func runQuery(c *Call, in QueryRequest) (Written, error) {
	reader, err := c.Reader(in.As)
	if err != nil {
		return Written{}, err
	}
	q := sql.Query{Text: in.SQL}
	err = c.DB.View(c, func(tx control.Store) error {
		if q.Tables, err = sql.Tables(c, tx, c.Workspace, c.Token.Has(Admin) && reader == ""); err != nil || reader == "" {
			return err
		}
		q.Policy = func(sql.Name) sql.Filter { return sql.Filter{} }
		return nil
	})
	if err != nil {
		return Written{}, err
	}
	c.Response.Header().Set("Content-Type", "application/json")
	err = c.SQL.Run(c, q, result.NewSender(c.Response))
	if refusal, ok := errors.AsType[*sql.Refusal](err); ok {
		err = Invalid("%s", refusal.Message)
	}
	return Written{}, err
}
