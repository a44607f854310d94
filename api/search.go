package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/publish/catalog"
)

// SearchTerms is what to search for.
type SearchTerms struct {
	Text       string `query:"q" json:"-" doc:"Words, and phrases in double quotes; a hit has them all"`
	Connection string `query:"connection" json:"-" doc:"Only in the connection with this name"`
	Limit      int    `query:"limit" json:"-" doc:"The most hits to return"`
	Cursor     string `query:"cursor" json:"-" doc:"The nextCursor of the page before"`
}

// SearchRequest is a search of rows, and whose rows it reads.
type SearchRequest struct {
	SearchTerms
	Ask bool   `query:"ask" json:"-" doc:"Take q as a question: a hit needs only some of its words, in any of their forms"`
	As  string `query:"as" json:"-" doc:"Find only what this email could open in the source"`
}

// Hits is a page of the hits of a search, the best first.
type Hits struct {
	Page[finder.Hit]
	Pending []string `json:"pending,omitempty" doc:"Tables that were left out, because their index is being built"`
	Notices []string `json:"notices,omitempty" doc:"What else explains the hits, such as a tap that no reader sees"`
}

// SearchRows searches the text that x-transformEmbed marks.
var SearchRows = Route[SearchRequest, Hits]{
	Name: "searchRows", Method: http.MethodGet, Path: "/api/search", Needs: Query,
	Summary: "Find rows by their text, the best first",
	Handle:  searchRows,
}

// SearchAllRows is SearchRows with no pages, each of which would rank from the top again. Its reply is a Hits.
var SearchAllRows = Route[SearchRequest, Written]{
	Name: "searchAllRows", Method: http.MethodGet, Path: "/api/search/all", Needs: Query,
	Summary: "Find every row with some text; the reply is that of searchRows, as one page that is sent as it is found",
	Handle:  searchAllRows,
}

// SearchCatalog searches the reader text of tables and columns.
var SearchCatalog = Route[SearchTerms, Hits]{
	Name: "searchCatalog", Method: http.MethodGet, Path: "/api/catalog/search", Needs: Read,
	Summary: "Find tables and columns by their names, titles, descriptions and purposes",
	Handle:  searchCatalog,
}

func searchRows(c *Call, in SearchRequest) (Hits, error) { return c.findRows(in, nil) }

func searchAllRows(c *Call, in SearchRequest) (Written, error) {
	if in.Limit != 0 || in.Cursor != "" {
		return Written{}, Invalid("this route gives every hit, so it takes neither limit nor cursor")
	}
	// A caller who stops reading must not hold the indexes open for good.
	deadline := time.Now().Add(limits.QueryTime)
	_ = http.NewResponseController(c.Response).SetWriteDeadline(deadline) // only a reply that is no connection lacks one
	ctx, cancel := context.WithDeadline(c.Context, deadline)
	defer cancel()
	bounded := *c
	bounded.Context = ctx

	const head = `{"items":[`
	c.Response.Header().Set("Content-Type", jsonType)
	out, comma := bufio.NewWriter(c.Response), ""
	_, _ = out.WriteString(head) // it stays in the buffer, so the search can still be refused
	hits, err := bounded.findRows(in, func(hit finder.Hit) error {
		text, _ := json.Marshal(hit) // it has only text
		_, err := fmt.Fprintf(out, "%s%s", comma, text)
		comma = ","
		return err
	})
	if err != nil {
		return Written{}, err
	}
	rest, _ := json.Marshal(hits) // the same
	fmt.Fprintf(out, "%s\n", bytes.TrimPrefix(rest, []byte(head)))
	return Written{}, out.Flush()
}

// findRows gives a page of hits. With each, it hands them all to that, and the page is empty.
func (c *Call) findRows(in SearchRequest, each func(finder.Hit) error) (Hits, error) {
	email, err := c.readerEmail(in.As)
	if err != nil {
		return Hits{}, err
	}
	which := []string{c.Workspace, in.Text, in.Connection, strconv.FormatBool(in.Ask), email}
	request, err := c.searchRequest(in.SearchTerms, in.Ask, which)
	if err == nil && email != "" {
		request.Reader, err = c.Access.Reader(c, c.Workspace, email)
	}
	if err != nil {
		return Hits{}, err
	}
	handed := 0
	if each != nil {
		request.Each = func(hit finder.Hit) error {
			handed++
			return each(hit)
		}
	}
	found, err := c.Finder.Search(c, request)
	hits := hitsOf(found, which)
	if request.Reader != nil && handed+len(hits.Items) == 0 && in.Cursor == "" {
		hits.Notices = append(hits.Notices, withoutAudience(request.Reader.Workspace(), in.Connection)...)
	}
	return hits, err
}

func searchCatalog(c *Call, in SearchTerms) (Hits, error) {
	which := []string{c.Workspace, in.Text, in.Connection}
	request, err := c.searchRequest(in, false, which)
	if err != nil {
		return Hits{}, err
	}
	var only []string
	if in.Connection != "" {
		only = []string{in.Connection}
	}
	now, err := scope.Read(c, c.DB, c.Taps, c.Workspace, only...)
	if err != nil {
		return Hits{}, err
	}
	found, err := request.After.Page(func(yield func(finder.Hit, error) bool) {
		for _, m := range catalog.Search(now, request.Query) {
			if !yield(finder.Hit{Table: m.SchemaName + "." + m.TableName, Key: m.Column, Snippet: m.Snippet}, nil) {
				return
			}
		}
	}, request.Limit)
	return hitsOf(found, which), err
}

// searchRequest checks the terms of a search. which tells that search from others, whose cursors it refuses.
func (c *Call) searchRequest(in SearchTerms, ask bool, which []string) (r finder.Request, err error) {
	r = finder.Request{Workspace: c.Workspace, Connection: in.Connection}
	if ask {
		r.Question, err = search.ParseQuestion(in.Text)
	} else {
		r.Query, err = search.ParseQuery(in.Text)
	}
	if err == nil {
		r.After, err = finder.ParseCursor(in.Cursor, which...)
	}
	if err != nil {
		return r, Invalid("%v", err)
	}
	if _, r.Limit, err = (Paging{Limit: in.Limit}).bounds(); err == nil && in.Connection != "" {
		_, err = c.findTaps(TapFilter{Connection: in.Connection})
	}
	return r, err
}

func hitsOf(found finder.Result, which []string) Hits {
	hits := Hits{Page: Page[finder.Hit]{Items: append([]finder.Hit{}, found.Hits...)}, Pending: found.Pending, Notices: found.Notices}
	if found.Next != nil {
		hits.NextCursor = new(found.Next.Encode(which...))
	}
	return hits
}
