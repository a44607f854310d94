package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg/rest"
)

const icebergBase = "/iceberg"

// iceberg serves the REST catalog, which has routes and an error shape of its own.
func (s *Server) iceberg() http.Handler {
	return rest.Handler(rest.Options{DB: s.DB, Objects: s.Lake.Objects, Log: s.Log, Base: icebergBase, Authorize: s.openCatalog})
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
