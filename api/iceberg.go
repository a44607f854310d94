package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg/rest"
)

const icebergBase = "/iceberg"

// iceberg serves the REST catalog, which has routes and an error shape of its own.
func (s *Server) iceberg() http.Handler {
	return rest.Handler(rest.Options{DB: s.DB, Objects: s.Lake.Objects, Log: s.Log, Base: icebergBase, Authorize: s.openCatalog})
}

// describeIceberg is the catalog's first route, from which its clients find the others.
func describeIceberg() *huma.Operation {
	return &huma.Operation{
		OperationID: "icebergConfig", Method: http.MethodGet, Path: icebergBase + "/v1/config",
		Summary: "Open the read-only Iceberg REST catalog",
		Description: "The routes below " + icebergBase + "/v1 list and load namespaces and tables. They have the requests, replies " +
			"and errors of Iceberg's REST specification, and refuse a token that is bound to a reader.",
		ExternalDocs: &huma.ExternalDocs{URL: "https://iceberg.apache.org/rest-catalog-spec/"},
		Parameters: []*huma.Param{{
			Name: "warehouse", In: "query", Schema: &huma.Schema{Type: huma.TypeString},
			Description: "The workspace, or for an admin <workspace>.raw",
		}},
		Security:  []map[string][]string{{bearerScheme: {string(Query)}}},
		Responses: map[string]*huma.Response{"200": {Description: "The catalog's settings, with the prefix of its other routes"}},
	}
}

// openCatalog gives the catalog that a warehouse names: a workspace's, or for an admin its raw one.
func (s *Server) openCatalog(r *http.Request, warehouse string) (string, error) {
	needs := Query
	workspace, raw := strings.CutSuffix(warehouse, control.RawCatalog(""))
	if raw {
		needs = Admin
	}
	c := &Call{Context: r.Context(), Server: s, Request: r}
	if err := c.admit(Endpoint{Needs: needs, Unfiltered: true}, cmp.Or(workspace, r.Header.Get(TenantHeader))); err != nil {
		if reply := expected(err); reply != nil {
			return "", rest.Refusal{Status: reply.Status, Message: reply.Message}
		}
		return "", err
	}
	if raw {
		return control.RawCatalog(c.Workspace), nil
	}
	return c.Workspace, nil
}
