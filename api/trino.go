package api

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/sql/trino"
	"github.com/taplake/taplake/stages/derive/access"
	"github.com/taplake/taplake/stages/derive/scope"
)

// TrinoConnection is what a Trino needs from the server to read a workspace.
type TrinoConnection struct {
	Workspace    string `json:"workspace"`
	RawWarehouse string `json:"rawWarehouse" doc:"The warehouse of the raw tables at /iceberg"`
	S3           bool   `json:"s3" doc:"Whether the files are in S3, and not in a folder"`
	Token        string `json:"token" doc:"Reads the workspace at /iceberg"`
	RawToken     string `json:"rawToken" doc:"Reads its raw tables too"`
	RulesToken   string `json:"rulesToken" doc:"Fetches its access rules"`
}

// ConnectTrino creates the tokens for a Trino.
var ConnectTrino = Route[None, TrinoConnection]{
	Name: "connectTrino", Method: http.MethodPost, Path: "/api/trino", Needs: Admin,
	Summary: "Create the tokens with which a Trino reads the workspace and its access rules",
	Handle:  connectTrino,
}

// trinoRules is the permission of a token that opens TrinoRules and nothing else. Only ConnectTrino gives it.
const trinoRules Permission = "trino:rules"

// RulesRequest holds the token in the path, as Trino sends no header when it fetches rules.
type RulesRequest struct {
	Token string `path:"token" json:"-" doc:"The rulesToken of connectTrino"`
}

// TrinoRules serves the access rules of the token's workspace.
var TrinoRules = Route[RulesRequest, trino.Rules]{
	Name: "trinoRules", Method: http.MethodGet, Path: "/api/trino/rules/{token}", Needs: Public,
	Summary: "The rules with which Trino shows each reader only what they can open",
	Handle: func(c *Call, in RulesRequest) (trino.Rules, error) {
		token, err := c.Authenticate(in.Token)
		if err != nil {
			return trino.Rules{}, err
		}
		if !slices.Contains(token.Permissions, trinoRules) {
			return trino.Rules{}, Forbidden("a path is no place for this token; `taplake trino-config` makes one for the rules")
		}
		workspace, err := scope.Read(c, c.Env, token.Workspace)
		if err != nil {
			return trino.Rules{}, err
		}
		policy := access.TrinoPolicy(workspace)
		return trino.NewRules(policy.Tables(), policy.Filter), nil
	},
}

func connectTrino(c *Call, _ None) (TrinoConnection, error) {
	connection := TrinoConnection{
		Workspace: c.Workspace, RawWarehouse: control.RawCatalog(c.Workspace), S3: strings.HasPrefix(c.Lake.Objects.Root(), "s3://"),
		Token: NewSecret(), RawToken: NewSecret(), RulesToken: NewSecret(),
	}
	return connection, c.DB.Update(c, func(tx control.Store) error {
		store := func(secret, name string, p Permission) error {
			return tx.CreateToken(c, control.Token{ID: control.NewID(), Hash: hashSecret(secret), Workspace: c.Workspace,
				Name: "Trino: " + name, Permissions: string(p), CreatedAt: time.Now().UnixMilli()})
		}
		return errors.Join(store(connection.Token, "providers", Query), store(connection.RawToken, "raw", Admin), store(connection.RulesToken, "rules", trinoRules))
	})
}
