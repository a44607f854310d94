package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/files"
)

// sender turns files into loads: one of the named tap, or one for each stream of Singer output.
type sender struct {
	*app
	sendOptions
	client          *client.Client
	connection, tap string
	tapNames        []string
	loads           []*openLoad
	byStream        map[string]*openLoad
	streams         files.Streams
	progress        *progress
}

func (a *app) newSender(ctx context.Context, target string, size int64, o sendOptions) (_ *sender, err error) {
	s := &sender{app: a, sendOptions: o, byStream: map[string]*openLoad{}}
	s.connection, s.tap, _ = strings.Cut(target, ".")
	if s.client, err = a.connect(ctx); err != nil {
		return nil, err
	}
	found, err := client.Call(ctx, s.client, api.GetSendTarget, api.SendTargetRequest{Connection: s.connection, Tap: s.tap})
	if err != nil {
		return nil, err
	}
	s.tap, s.tapNames, s.files.Plan = found.Tap, found.Taps, found.Plan
	s.progress = newProgress(a.stderr, size)
	s.files.Warn = func(message string) {
		s.progress.clear()
		a.warn(message)
	}
	return s, nil
}

func (s *sender) readPath(ctx context.Context, path string) error {
	file, err := s.openInput(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if path == "-" {
		return s.read(ctx, "standard input", interruptible(ctx, file))
	}
	return s.read(ctx, path, file)
}

// interruptible ends a read that blocks when ctx does.
func interruptible(ctx context.Context, source io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, source)
		w.CloseWithError(err)
	}()
	return r
}

func (s *sender) read(ctx context.Context, name string, source io.Reader) error {
	r, err := files.Open(name, io.TeeReader(source, s.progress), s.files)
	if err != nil {
		return err
	}
	return r.Each(func(item files.Item) error {
		s.streams.Observe(item)
		load, err := s.loadOf(ctx, item)
		if err != nil || load == nil || item.Kind != files.Record {
			return err
		}
		s.progress.records++
		return load.upload.Add(item.Value)
	})
}

// loadOf finds or begins the load that an item belongs to. It is nil for one that is passed over.
func (s *sender) loadOf(ctx context.Context, item files.Item) (*openLoad, error) {
	if load, known := s.byStream[item.Stream]; known {
		return load, nil
	}
	tap := s.tap
	if item.Stream != "" {
		tap = ""
		if i := files.MatchName(item.Stream, s.tapNames); i >= 0 {
			tap = s.tapNames[i]
		}
	}
	switch {
	case s.tap != "" && tap != s.tap:
		s.files.Warn(fmt.Sprintf("the stream %q is left out, since it is not the tap %s", item.Stream, s.tap))
		s.byStream[item.Stream] = nil
		return nil, nil
	case tap == "" && item.Stream == "":
		return nil, usagef("only Singer output needs no tap; give %s.TAP, with one of: %s", s.connection, strings.Join(s.tapNames, ", "))
	case tap == "" && item.Kind != files.Record:
		return nil, nil
	case tap == "":
		return nil, fmt.Errorf("line %d: %s has no tap for the stream %q; `taplake infer` writes one", item.Line, s.connection, item.Stream)
	}
	load, err := s.begin(ctx, tap, item.Stream)
	s.byStream[item.Stream] = load
	return load, err
}
