// Package singer is the custom transport: it runs a Singer tap, and takes one of its streams.
package singer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/files"
	"github.com/taplake/taplake/stages/sync/feed"
)

// Read is a feed.Transport. Only a tap that exits 0 has sent all that it meant to.
func Read(ctx context.Context, call *feed.Call) (result feed.Result, err error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	tap, err := start(running, call)
	if err != nil {
		return result, feed.Unavailable{Cause: err}
	}
	call.Requests.Add(1)
	stream := cmp.Or(call.Option.Custom.Stream, call.Tap.Name)
	streams, state, readErr := readOutput(call, tap.output, stream)
	if readErr != nil {
		stop()
	}
	exitErr := tap.wait()
	// A tap that dies leaves half a line, and then its own words say more than the line does.
	exit, exited := errors.AsType[*exec.ExitError](exitErr)
	switch {
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	case readErr != nil && (!exited || !exit.Exited()):
		return result, readErr
	case exitErr != nil:
		return result, fmt.Errorf("%s: %w: %s", call.Option.Custom.Command[0], exitErr, tap.lastWords(call.Scope.Secrets))
	}
	names := streams.Names()
	i := files.MatchName(stream, names)
	if i < 0 {
		return result, fmt.Errorf("the tap sent no stream %s, only [%s]; set customConfig.stream, or select it in customConfig.catalog",
			stream, strings.Join(names, ", "))
	}
	// Taps announce a version before the changes since their state too, which are not the whole stream.
	result.Whole = streams.Ended(names[i]) || streams.Activated(names[i]) && call.State == nil
	result.State = state
	return result, nil
}

func readOutput(call *feed.Call, output io.Reader, stream string) (streams files.Streams, state []byte, err error) {
	r, err := files.Open("the tap's output", output, files.Options{
		Form: files.Singer, Encoding: "utf-8", Warn: call.Warn,
		State: func(value []byte) { state = slices.Clone(value) },
	})
	if err != nil {
		return streams, nil, err
	}
	wanted := map[string]bool{}
	err = r.Each(func(item files.Item) error {
		streams.Observe(item)
		if _, known := wanted[item.Stream]; !known {
			wanted[item.Stream] = files.MatchName(item.Stream, []string{stream}) == 0
		}
		if item.Kind != files.Record || !wanted[item.Stream] {
			return nil
		}
		return call.Emit(item.Value)
	})
	return streams, state, err
}
