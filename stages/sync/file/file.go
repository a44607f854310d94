// Package file is the transport that reads the files of a glob, on disk or in S3.
package file

import (
	"context"
	"fmt"
	"io"

	"github.com/taplake/taplake/pipeline/files"
	"github.com/taplake/taplake/stages/sync/feed"
)

// match is a file that the glob names.
type match struct {
	name string
	open func() (io.ReadCloser, error)
}

// Read is a feed.Transport. It reads the files in the order of their names, so the last one's
// version of a key wins. A glob that matches nothing is a failure, never an empty source.
func Read(ctx context.Context, call *feed.Call) (feed.Result, error) {
	glob, err := call.Scope.Glob(call.Option.File.Glob)
	if err != nil {
		return feed.Result{}, feed.Unavailable{Cause: err}
	}
	matches, err := expand(ctx, glob, call.Allowed)
	if err == nil && len(matches) == 0 {
		err = fmt.Errorf("no file matches %s where the sync stage runs", glob)
	}
	if err != nil {
		return feed.Result{}, feed.Unavailable{Cause: err}
	}
	for _, m := range matches {
		if err := readFile(call, m); err != nil {
			return feed.Result{}, err
		}
	}
	return feed.Result{}, nil
}

func readFile(call *feed.Call, m match) error {
	call.Requests.Add(1)
	content, err := m.open()
	if err != nil {
		return err
	}
	defer content.Close()
	c := call.Option.File
	r, err := files.Open(m.name, content, files.Options{
		Form: files.Form(c.Form), Encoding: c.Encoding, Records: call.Tap.ResponseExtraction.ResponsePath, Delimiter: c.Delimiter,
		HeaderRow: c.HeaderRow, DateOrder: c.DateOrder, DecimalMark: c.DecimalMark, Plan: call.Plan, Warn: call.Warn,
	})
	if err != nil {
		return err
	}
	cursor, since := feed.CursorOf(call.Tap, call.Plan), call.Window.Since
	return r.Each(func(item files.Item) error {
		if item.Kind != files.Record || item.Stream != "" && files.MatchName(item.Stream, []string{call.Tap.Name}) < 0 {
			return nil
		}
		if !since.IsZero() {
			if at := cursor.Of(item.Value); !at.IsZero() && at.Before(since) {
				return nil
			}
		}
		return call.Emit(item.Value)
	})
}
