package api

import (
	"net/http"
	"net/url"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/api/console"
	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/api/revoked"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/stages/sync/allow"
)

// Server holds what the handlers work with.
type Server struct {
	*worker.Env
	Lake *iceberg.Lake
	// AdminToken, if not empty, opens everything in every workspace. It is not stored.
	AdminToken string
	// SignIn, if set, takes the tokens of an identity provider too.
	SignIn *SignIn
	// PublicURL, if set, is where clients reach the API. It does not end with a slash.
	PublicURL *url.URL
	Version   string
	// SQL runs the queries.
	SQL sql.Engine
	// Access says whether a reader can open single rows.
	Access *access.Checker
	// Finder answers row searches.
	Finder *finder.Finder

	// Allowed is what syncs may read, where they run in this process.
	Allowed allow.Policy
	// Revocations remembers revoked tokens where a restore of the database does not reach.
	Revocations *revoked.List

	// Draining is closed when the server stops, which ends waits early.
	Draining <-chan struct{}

	endpoints []Endpoint
	scraping  sync.Mutex
	verifying sync.Mutex
	comparing sync.Mutex
	columns   sync.Map // a *pastColumns for each tap's ID
	sizes     access.Sizes
}

// Endpoints lists the routes of the API.
func Endpoints() []Endpoint { return mapped(routes, route.endpoint) }

// Handler serves every route, and the console.
func (s *Server) Handler() http.Handler {
	s.endpoints = Endpoints()
	mux := http.NewServeMux()
	for _, e := range s.endpoints {
		mux.Handle(e.Method+" "+e.Path, s.handle(e))
	}
	mux.Handle(icebergBase+"/", s.iceberg())
	s.mountMCP(mux)
	console.Mount(mux)
	unknown := s.handle(Endpoint{Needs: Public, serve: func(c *Call) error { return noRoute(mux, c) }})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			unknown.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

// noRoute is the mux's own 404 or 405, in the API's error shape.
func noRoute(mux *http.ServeMux, c *Call) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: c.Request.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		return NotFound("there is no such route; /openapi.json lists them")
	}
	c.Response.Header().Set("Allow", strings.Join(allowed, ", "))
	return &Error{Status: http.StatusMethodNotAllowed, Code: CodeMethod, Message: "this path takes " + strings.Join(allowed, " or ")}
}

func (s *Server) handle(e Endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		response := &watchedResponse{ResponseWriter: w}
		c := &Call{Context: r.Context(), Server: s, Request: r, Response: response}
		err := c.authorize(e, r.Header.Get(TenantHeader))
		if err == nil {
			err = e.serve(c)
		}
		if err != nil {
			c.fail(e, err, response.begun)
		}
	})
}

// refusal is what the caller is told of an error. The log has the route's name and never its path, which may hold a token.
func (c *Call) refusal(route string, err error) *Error {
	reply := replyFor(err)
	if reply == nil {
		id := control.NewID()
		if c.Err() == nil {
			c.Log.Error("request failed", zap.String("route", route), zap.String("errorId", id), zap.Error(err))
		}
		reply = &Error{Status: http.StatusInternalServerError, Code: CodeInternal, Message: "the server failed; its log has the cause under " + id}
		if c.Token.spansAll() && c.Token.Has(Admin) {
			reply.Message = "the server failed: " + err.Error()
		}
	}
	return reply
}

// fail answers with an error.
func (c *Call) fail(e Endpoint, err error, begun bool) {
	reply := c.refusal(e.Name, err)
	if begun {
		panic(http.ErrAbortHandler)
	}
	body := *reply
	if body.Details == nil {
		body.Details = struct{}{}
	}
	if body.Status == http.StatusUnauthorized {
		c.Response.Header().Set("WWW-Authenticate", c.challenge())
	}
	_ = writeJSON(c.Response, body.Status, body) // fails only if the caller has gone
}

// watchedResponse remembers whether a reply has begun.
type watchedResponse struct {
	http.ResponseWriter
	begun bool
}

func (w *watchedResponse) WriteHeader(status int) {
	if !w.begun { // a long call may have begun its reply to keep it alive
		w.ResponseWriter.WriteHeader(status)
	}
	w.begun = true
}

func (w *watchedResponse) Write(p []byte) (int, error) {
	w.begun = true
	return w.ResponseWriter.Write(p)
}

// Unwrap lets http.ResponseController flush.
func (w *watchedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// route is a Route of any types.
type route interface{ endpoint() Endpoint }

// routes lists every route of the API.
var routes = []route{
	Health, Ready, OpenAPI, Scrape, Profile,
	ListWorkspaces, CreateWorkspace, SetWorkspace,
	DropWorkspace, DropConnection, DropTap, Verify,
	ListTokens, CreateToken, RevokeToken, DescribeToken,
	ListTopics, SampleTopic,
	Apply, ListConnections, GetConnection,
	ListTaps, GetTap, GetTapPlan, DescribeTables, CreateTap, PatchTap, SwitchTap, SkipGap,
	GetSendTarget, FindFilled, BeginLoad, SendRecords, EndLoad, ConfirmLoad, DismissLoad, AwaitLoad, ListLoads,
	RequestSyncs, ListSyncs, GetSync, CancelSync,
	ListCatalogTables, ListCatalogColumns, ListCatalogForeignKeys, ListCatalogLoads, ListCatalogQuality, SearchCatalog, SearchRows, SearchAllRows,
	RunQuery, CheckAccess, ListOpeners, ListPeople, GetPerson, ListIgnored, IgnoreEmails, UnignoreEmails, ConnectTrino, TrinoRules,
	AddMirror, ListMirrors, GetMirror, RemoveMirror,
	Status, AwaitTaps, ListQuarantine, ReplayQuarantine, ListFailingRows,
	ListRebuilds, GetRebuild, CompareRebuild, ApproveRebuild, DeclineRebuild, AbortRebuild, AwaitRebuild, RequestRebuild, ScaleTap,
	EraseKeys, ErasePerson, GetTapKey, ListErasures, GetErasure, AwaitErasure, ForgetKeys, ForgetErasure,
	UndoMessages, ListUndos, RevertUndo, AwaitUndo,
	ListAudit,
}
