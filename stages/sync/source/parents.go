package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/stages/sync/feed"
	"github.com/taplake/taplake/stages/sync/jsonpath"
)

const defaultConcurrency = 4

// parentID is a hash of the values that a tap takes from a parent.
type parentID [16]byte

// parent is a record for which a child tap is read. It is zero for a tap that has no parent.
type parent struct {
	id     parentID
	record []byte
	// context has a value for each of parentContextFields.
	context [][]byte
}

// eachParent calls visit for every parent of a tap, several at once, or just once if it has none.
//
// The parents come from the source, and all of them whatever the parent tap's own watermark: a
// child can change while its parent does not. They are visited as they arrive, never held.
func (r *run) eachParent(ctx context.Context, tap *plugin.Tap, visit func(context.Context, parent) error) error {
	above := r.Plugin.Tap(tap.Parent)
	if above == nil {
		return visit(ctx, parent{})
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cmp.Or(tap.Sync.Concurrency, defaultConcurrency) + 1) // one lists the parents
	picker := r.newPicker(tap)
	take := func(record []byte) error {
		if p, ok := picker.pick(record); ok {
			group.Go(func() error { return r.skippable(visit(ctx, p)) })
		}
		return nil
	}
	group.Go(func() error {
		return r.eachParent(ctx, above, func(ctx context.Context, grandparent parent) error {
			_, err := r.read(ctx, above, grandparent, feed.Window{Since: retained(above, r.Start)}, nil, take)
			if err != nil {
				return fmt.Errorf("list the parents in %s: %w", above.Name, err)
			}
			return nil
		})
	})
	return group.Wait()
}

func (r *run) skippable(err error) error {
	if !errors.Is(err, feed.ErrSkipParent) {
		return err
	}
	r.partial.Store(true)
	r.Progress.Skipped.Add(1)
	r.warn(err.Error())
	return nil
}

// picker chooses the parents of a tap among records. Two that would lead to the same requests and
// the same records, as when a page repeats one, are one parent.
type picker struct {
	tap  *plugin.Tap
	used []string

	mu   sync.Mutex
	seen map[parentID]struct{}
}

func (r *run) newPicker(tap *plugin.Tap) *picker {
	p := &picker{tap: tap, seen: map[parentID]struct{}{}}
	for _, placeholder := range plugin.PlaceholdersIn([]any{tap.TransportOptions, tap.Sync, r.Plugin.Auth}) {
		if placeholder.Root == plugin.RootParent {
			p.used = append(p.used, placeholder.Path)
		}
	}
	for _, field := range tap.ParentContextFields {
		p.used = append(p.used, field.From)
	}
	return p
}

func (k *picker) pick(record []byte) (parent, bool) {
	if where := k.tap.Sync.ParentWhere; where != nil && !jsonpath.Matches(record, where.Field, where.Equals) {
		return parent{}, false
	}
	p := parent{record: slices.Clone(record)}
	var values []byte
	for _, path := range k.used {
		values = append(append(values, jsonpath.Get(record, path)...), 0)
	}
	p.id = xxh3.Hash128(values).Bytes()
	for _, field := range k.tap.ParentContextFields {
		value := jsonpath.Get(p.record, field.From)
		if value == nil {
			value = []byte("null")
		}
		p.context = append(p.context, value)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	_, repeated := k.seen[p.id]
	k.seen[p.id] = struct{}{}
	return p, !repeated
}
