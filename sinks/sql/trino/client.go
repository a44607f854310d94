// Package trino runs queries in a Trino cluster, and writes the files that point one at the lake.
package trino

import (
	"context"
	dbsql "database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-faster/jx"
	"github.com/trinodb/trino-go-client/trino"

	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

// Operator is the Trino user whom the access rules show everything. It is no email, so no reader has its name.
const Operator = "taplake"

// Client reaches a Trino coordinator as one user.
type Client struct{ db *dbsql.DB }

// Connect prepares a client for http[s]://[user[:password]@]host:port. A user that is not empty
// replaces the one in the address; with neither, the user is Operator.
func Connect(address, user string) (*Client, error) {
	server, err := url.Parse(address)
	if err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
		return nil, errors.New("the address of Trino must look like http://host:8080 or https://user:password@host")
	}
	_, hasPassword := server.User.Password()
	switch {
	case user != "" && hasPassword && user != server.User.Username():
		return nil, fmt.Errorf("the address of Trino signs in as %s, so the query cannot run as %s", server.User.Username(), user)
	case user != "" && !hasPassword:
		server.User = url.User(user)
	case server.User == nil:
		server.User = url.User(Operator)
	}
	connector, err := trino.NewConnector(&trino.Config{
		ServerURI: server.String(), Source: "taplake", Catalog: sql.Providers, TimeZone: "UTC",
	})
	if err != nil {
		return nil, fmt.Errorf("connect to Trino: %w", err)
	}
	return &Client{dbsql.OpenDB(connector)}, nil
}

// Close ends the client's connections.
func (c *Client) Close() error { return c.db.Close() }

// Run runs one statement and hands its answer to out. What Trino refuses is a *sql.Refusal.
func (c *Client) Run(ctx context.Context, statement string, out result.Writer) error {
	rows, err := c.db.QueryContext(ctx, strings.TrimRight(statement, "; \t\r\n")) //nolint:rowserrcheck // result.Copy returns rows.Err
	if err != nil {
		return explain(err)
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return explain(err)
	}
	names, types := make([]string, len(columns)), make([]string, len(columns))
	for i, column := range columns {
		names[i], types[i] = column.Name(), column.DatabaseTypeName()
	}
	if err := out.Begin(names); err != nil {
		return err
	}
	err = result.Copy(rows, len(types), out, func(e *jx.Encoder, column int, value any) { encode(e, value, types[column]) })
	if err != nil {
		return explain(err)
	}
	return out.End()
}

func explain(err error) error {
	if refused, ok := errors.AsType[*trino.ErrTrino](err); ok {
		return sql.Refuse("Trino: %s", refused.Message)
	}
	return err
}
