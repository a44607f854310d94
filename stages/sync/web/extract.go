package web

import (
	"fmt"
	"net/http"
	"path"

	"github.com/go-faster/jx"
	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/files"
	"github.com/taplake/taplake/stages/sync/feed"
	"github.com/taplake/taplake/stages/sync/jsonpath"
)

// pageOfRecords is what paging needs to know of a page's records.
type pageOfRecords struct {
	count int
	hash  xxh3.Uint128
	// pastWindow is set if the last record, and so every later page, is older than the window.
	pastWindow bool
}

// extract emits the records of a response.
func (s *session) extract(got *response) (page pageOfRecords, err error) {
	hasher, cursor := xxh3.New(), feed.CursorOf(s.Tap, s.Plan)
	emit := func(record []byte) error {
		page.count++
		if s.Tap.Sync.NewestFirst {
			at := cursor.Of(record)
			page.pastWindow = !at.IsZero() && at.Before(s.Window.Since)
		}
		_, _ = hasher.Write(record) // never fails
		return s.Emit(record)
	}
	if got.export != nil {
		err = s.extractFile(got, emit)
	} else {
		err = s.extractJSON(got, emit)
	}
	page.hash = hasher.Sum128()
	return page, err
}

func (s *session) extractFile(got *response, emit func([]byte) error) error {
	defer got.export.Close()
	r, err := files.Open(path.Base(got.url.Path), got.export, files.Options{Plan: s.Plan, Warn: s.Warn})
	if err != nil {
		return err
	}
	return r.Each(func(item files.Item) error {
		if item.Kind != files.Record {
			return nil
		}
		return emit(item.Value)
	})
}

func (s *session) extractJSON(got *response, emit func([]byte) error) error {
	if got.status == http.StatusNoContent {
		return nil
	}
	where := s.Tap.ResponseExtraction
	if jx.DecodeBytes(got.body).Validate() != nil {
		return fmt.Errorf("the response is not JSON: %q", s.Scope.Secrets.Excerpt(string(got.body)))
	}
	found := jsonpath.Value(got.body, where.ResponsePath)
	switch {
	case found == nil && where.MissingPath == "empty":
		return nil
	case found != nil && found[0] == '{':
		return emit(found)
	case found == nil || found[0] != '[':
		return fmt.Errorf("the response has no records at the responsePath %q (for a source that leaves out an empty list, set missingPath: empty): %s",
			where.ResponsePath, s.Scope.Secrets.Excerpt(string(got.body)))
	}
	for _, record := range jsonpath.Elements(found) {
		if err := emit(record); err != nil {
			return err
		}
	}
	return nil
}
