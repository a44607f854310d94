// Package api is taplake's HTTP interface. Each route is declared once, as a Route; the server, the
// OpenAPI document and the client all work from that declaration.
package api

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
)

// Route is one operation of the API.
//
// A field of In that is tagged `path:"name"` or `query:"name"` is a parameter: a string, a bool, an
// integer or, in the query, a []string. A field of type io.Reader, tagged `stream:"media/type"`, is the
// request's body as it arrives. All of these are also tagged `json:"-"`. The other fields are the JSON
// body, in which an unknown key is refused. The tag `doc` describes a field.
type Route[In, Out any] struct {
	Name    string // the operationId
	Method  string
	Path    string // a pattern of net/http, such as /api/taps/{id}
	Summary string
	Needs   Permission
	// Unfiltered says that the reply is not filtered for a reader, so a token that is bound to one is refused.
	Unfiltered bool
	// Handle returns the reply, or an error. An *Error and control.ErrNotFound reach the caller as they
	// are; any other is logged, and is a 500.
	Handle func(*Call, In) (Out, error)
}

// None is the In of a route that takes nothing.
type None struct{}

// ByID names one object.
type ByID struct {
	ID string `path:"id" json:"-"`
}

// Written is the Out of a route whose handler writes to Call.Response itself. An error that it returns
// after the first write cuts the connection, so that half a reply never passes for a whole one.
type Written struct{}

// Call is one request whose token and workspace were found good. It is the request's context too.
type Call struct {
	context.Context
	*Server
	Workspace string
	Token     Token
	Request   *http.Request
	Response  http.ResponseWriter
}

// Endpoint is a Route without its type parameters.
type Endpoint struct {
	Name, Method, Path, Summary string
	Needs                       Permission
	Unfiltered                  bool
	In, Out                     reflect.Type
	serve                       func(*Call) error
}

func (r Route[In, Out]) endpoint() Endpoint {
	return Endpoint{r.Name, r.Method, r.Path, r.Summary, r.Needs, r.Unfiltered, reflect.TypeFor[In](), reflect.TypeFor[Out](), r.serve}
}

func (r Route[In, Out]) serve(c *Call) error {
	var in In
	if err := decodeRequest(c, &in); err != nil {
		return err
	}
	out, err := r.Handle(c, in)
	if _, written := any(out).(Written); err != nil || written {
		return err
	}
	return writeJSON(c.Response, http.StatusOK, out)
}

func writeJSON(w http.ResponseWriter, status int, body any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_, err = w.Write(append(text, '\n'))
	return err
}
