package api

import (
	"net/http"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
)

// TrinoConnection is what a Trino needs from the server to read a workspace.
type TrinoConnection struct {
	Workspace    string `json:"workspace"`
	RawWarehouse string `json:"rawWarehouse" doc:"The warehouse of the raw tables at /iceberg"`
	S3           bool   `json:"s3" doc:"Whether the files are in S3, and not in a folder"`
	Token        string `json:"token" doc:"Reads the workspace at /iceberg"`
	RawToken     string `json:"rawToken" doc:"Reads its raw tables too"`
}

// ConnectTrino creates the tokens for a Trino.
var ConnectTrino = Route[None, TrinoConnection]{
	Name: "connectTrino", Method: http.MethodPost, Path: "/api/trino", Needs: Admin,
	Summary: "Create the tokens with which a Trino reads the workspace",
	Handle:  connectTrino,
}

func connectTrino(c *Call, _ None) (TrinoConnection, error) {
	providers, err := createToken(c, TokenRequest{Name: "Trino: providers", Permissions: []Permission{Query}})
	if err != nil {
		return TrinoConnection{}, err
	}
	raw, err := createToken(c, TokenRequest{Name: "Trino: raw", Permissions: []Permission{Admin}})
	return TrinoConnection{
		Workspace: c.Workspace, RawWarehouse: control.RawCatalog(c.Workspace), S3: strings.HasPrefix(c.Lake.Objects.Root(), "s3://"),
		Token: providers.Secret, RawToken: raw.Secret,
	}, err
}
