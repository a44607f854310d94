package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
)

// openLoad is a load that `send` has begun.
type openLoad struct {
	path    api.LoadPath
	streams []string // the Singer streams that feed it; other files are the stream ""
	upload  *client.Upload
	count   int64
}

func (s *sender) begin(ctx context.Context, tap, stream string) (*openLoad, error) {
	if i := slices.IndexFunc(s.loads, func(l *openLoad) bool { return l.path.Tap == tap }); i >= 0 {
		s.loads[i].streams = append(s.loads[i].streams, stream)
		return s.loads[i], nil
	}
	records := api.Records{Delete: s.tombstones}
	records.Connection, records.Tap, records.Load = s.connection, tap, s.load
	if records.Load == 0 {
		begun, err := client.Call(ctx, s.client, api.BeginLoad, records.TapPath)
		if err != nil {
			return nil, err
		}
		records.Load, records.Seq = begun.Load, 1
	}
	load := &openLoad{path: records.LoadPath, streams: []string{stream}, upload: client.NewUpload(ctx, s.client, records)}
	s.loads = append(s.loads, load)
	return load, nil
}

// finish ends the loads and reports on them. After a failure to read it ends none, so none deletes.
func (s *sender) finish(ctx context.Context, err error) error {
	if err == nil && len(s.loads) == 0 {
		err = s.beginEmpty(ctx)
	}
	var sent int64
	for _, load := range s.loads {
		count, closeErr := load.upload.Close()
		load.count, sent, err = count, sent+count, cmp.Or(err, closeErr)
	}
	s.progress.clear()
	if err != nil && sent > 0 {
		return fmt.Errorf("%w\nThe %d records before that were sent. The load was not ended, so nothing is deleted by absence", err, sent)
	}
	if err != nil {
		return err
	}
	for _, load := range s.loads {
		full := s.full || !s.tombstones && !slices.ContainsFunc(load.streams, func(stream string) bool { return !s.streams.Ended(stream) })
		if _, err := client.Call(ctx, s.client, api.EndLoad, api.LoadEnd{LoadPath: load.path, Full: full, Count: load.count}); err != nil {
			return err
		}
	}
	for _, load := range s.loads {
		err = errors.Join(err, s.report(ctx, load))
	}
	return err
}

// beginEmpty makes a load of files that held no record.
func (s *sender) beginEmpty(ctx context.Context) error {
	switch {
	case s.tap == "":
		s.warn("the files hold no stream of " + s.connection)
		return nil
	case len(s.byStream) > 0:
		return fmt.Errorf("the Singer output has no stream %q", s.tap)
	}
	_, err := s.begin(ctx, s.tap, "")
	return err
}

func (s *sender) report(ctx context.Context, load *openLoad) error {
	if s.noWait {
		_, err := fmt.Fprintf(s.stdout, "%s: load %d: %d sent\n", printable(load.path.String()), load.path.Load, load.count)
		return err
	}
	return s.awaitLoad(ctx, s.client, load.path)
}
