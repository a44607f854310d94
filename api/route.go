// Package api is taplake's HTTP interface. Each route is declared once, as a Route; the server, the
// OpenAPI document and the client all work from that declaration.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/limits"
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

// ConfirmByID names one object to act on, or to preview that for.
type ConfirmByID struct {
	ByID
	Confirm bool `json:"confirm,omitempty" doc:"Without it, nothing changes and the reply says what would"`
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
	if c.Token.Reader != "" {
		err = errorForReader(out, err)
	}
	if _, written := any(out).(Written); err != nil || written {
		return err
	}
	if whole, ok := any(out).(filterable); ok && c.Token.Reader != "" {
		if shown, same := whole.forReader().(Out); same { // and not a part of it that it embeds
			out = shown
		}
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

// shape says where in a request each field of a route's In goes.
type shape struct {
	path, query []reflect.StructField
	stream      *reflect.StructField
	json        bool
}

func shapeOf(in reflect.Type) (s shape) {
	for _, f := range reflect.VisibleFields(in) {
		switch {
		case f.Anonymous || !f.IsExported():
		case f.Tag.Get("path") != "":
			s.path = append(s.path, f)
		case f.Tag.Get("query") != "":
			s.query = append(s.query, f)
		case f.Tag.Get("stream") != "":
			s.stream = &f
		default:
			s.json = true
		}
	}
	return s
}

func decodeRequest(c *Call, in any) error {
	value := reflect.ValueOf(in).Elem()
	s := shapeOf(value.Type())
	if s.stream != nil {
		value.FieldByIndex(s.stream.Index).Set(reflect.ValueOf(c.Request.Body))
	} else if s.json {
		if err := decodeBody(c, in); err != nil {
			return err
		}
	}
	for _, f := range s.path {
		if err := setParameter(value.FieldByIndex(f.Index), f.Tag.Get("path"), c.Request.PathValue(f.Tag.Get("path"))); err != nil {
			return err
		}
	}
	query := c.Request.URL.Query()
	for _, f := range s.query {
		for _, text := range query[f.Tag.Get("query")] {
			if err := setParameter(value.FieldByIndex(f.Index), f.Tag.Get("query"), text); err != nil {
				return err
			}
		}
	}
	return nil
}

func decodeBody(c *Call, in any) error {
	body, err := io.ReadAll(http.MaxBytesReader(c.Response, c.Request.Body, limits.RequestBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return tooLarge("the request", limits.RequestBytes)
	}
	if err != nil {
		return Invalid("the request's body was cut short: %v", err)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(in)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Invalid("%s cannot be a JSON %s", strings.TrimSuffix("the body's "+mismatch.Field, "'s "), mismatch.Value)
	}
	if err != nil {
		return Invalid("the body is not what this route takes: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); err != io.EOF {
		return Invalid("the body goes on after its JSON object")
	}
	return nil
}

// storable reports whether PostgreSQL takes text as a value.
func storable(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

func setParameter(field reflect.Value, name, text string) error {
	if !storable(text) {
		return Invalid("%s is not UTF-8 text", name)
	}
	switch field.Kind() {
	case reflect.String:
		field.SetString(text)
	case reflect.Slice:
		field.Set(reflect.Append(field, reflect.ValueOf(text)))
	case reflect.Bool:
		b, err := strconv.ParseBool(text)
		if err != nil {
			return Invalid("%s is true or false, not %q", name, text)
		}
		field.SetBool(b)
	default:
		n, err := strconv.ParseInt(text, 10, field.Type().Bits())
		if err != nil {
			return Invalid("%s is a whole number, not %q", name, text)
		}
		field.SetInt(n)
	}
	return nil
}

// Encode lays out a request for the route: its path and query, and its body with that body's media type.
func (r Route[In, Out]) Encode(in In) (target string, body io.Reader, mediaType string, err error) {
	value := reflect.ValueOf(in)
	s, query := shapeOf(value.Type()), url.Values{}
	target = r.Path
	for _, f := range s.path {
		target = strings.Replace(target, "{"+f.Tag.Get("path")+"}", url.PathEscape(fmt.Sprint(value.FieldByIndex(f.Index))), 1)
	}
	for _, f := range s.query {
		field := value.FieldByIndex(f.Index)
		if texts, ok := field.Interface().([]string); ok {
			query[f.Tag.Get("query")] = texts
		} else if !field.IsZero() {
			query.Set(f.Tag.Get("query"), fmt.Sprint(field))
		}
	}
	target = strings.TrimSuffix(target+"?"+query.Encode(), "?")
	if s.stream != nil {
		body, _ = value.FieldByIndex(s.stream.Index).Interface().(io.Reader)
		return target, body, s.stream.Tag.Get("stream"), nil
	}
	if !s.json {
		return target, nil, "", nil
	}
	text, err := json.Marshal(in)
	return target, bytes.NewReader(text), jsonType, err
}
