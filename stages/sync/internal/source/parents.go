package source

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/stages/sync/internal/jsonpath"
	"github.com/taplake/taplake/stages/sync/internal/transport"
)

const (
	defaultConcurrency = 4
	// hurryAfter is how many parents fail in a row before the next ones get only one quick retry.
	hurryAfter = 4
	// longestKey is the longest key that stands in an ID as it is.
	longestKey = 80
)

// parent is a record for which a child tap is read. It is zero for a tap that has no parent.
type parent struct {
	// id is its key, after the ID of its own parent and a slash. name is what messages call it.
	id, name string
	// asks is a hash of the values that requests take from it, and gives one of those and of its context.
	asks, gives uint64
	record      []byte
	// context has a value for each of parentContextFields.
	context [][]byte
	// kept says that its records no longer change, so its rows stay if it is not read. unwanted leaves it unread.
	kept, unwanted bool
	// hurried is set while so many parents fail that patience with each would hold the sync up.
	hurried bool
}

// visitor reads a tap for one parent, and gives the bookmark that follows.
type visitor func(context.Context, parent) (transport.Result, Bookmark, error)

// eachParent calls visit for every parent of a tap, several at once, and settles each in the ledger. For a
// tap that has none it calls visit once. It fails only for what is no single parent's fault.
//
// The parents come from the source, and all of them whatever the parent tap's own watermark: a
// child can change while its parent does not. They are visited as they arrive, never held.
func (r *run) eachParent(ctx context.Context, tap *plugin.Tap, visit visitor) error {
	above := r.Plugin.Tap(tap.Parent)
	if above == nil {
		result, next, err := visit(ctx, parent{})
		r.ledger.settleRoot(result, next)
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cmp.Or(tap.Sync.Concurrency, defaultConcurrency) + 1) // one lists the parents
	picker, level := r.newPicker(tap, above), &level{run: r, own: tap == r.tap, visit: visit}
	group.Go(func() error {
		return r.eachParent(ctx, above, func(listing context.Context, grandparent parent) (transport.Result, Bookmark, error) {
			next := Bookmark{Option: r.ledger.bookmark(grandparent).Option}
			result, used, err := r.read(listing, above, grandparent, request{last: next.Option, emit: func(record Record) error {
				if record.Deleted {
					return nil
				}
				if p, ok := picker.pick(grandparent, record.Value); ok {
					group.Go(func() error { return level.read(ctx, p) })
				}
				return nil
			}})
			switch {
			case err != nil:
				err = fmt.Errorf("list the parents in %s: %w", above.Name, err)
			case used.worse:
				r.distrust(&result, above, grandparent, r.mayDelete())
			default:
				next.Option = used.hash
			}
			return result, next, err
		})
	})
	return group.Wait()
}

// level is the parents of one tap. When one after another fails, the fault is likely the source's or the
// credential's, so it first hurries and then gives up. Parents that failed in the sync before do not count
// towards giving up, so the next sync gets past those that are really at fault.
type level struct {
	*run
	// own says that they are the parents of the job's own tap.
	own   bool
	visit visitor
	// streak counts the failures since the last success, and surprises those among them that are new.
	streak, surprises atomic.Int64
	anyRead           atomic.Bool
}

func (l *level) read(ctx context.Context, p parent) error {
	if p.unwanted {
		l.ledger.settle(p, kept, l.ledger.bookmark(p), l.now())
		return nil
	}
	if l.surprises.Load() >= limits.FailingParents {
		fate := skipped
		if l.Mark.Parents[p.id].Fate == failed {
			fate = failed
		}
		l.ledger.settle(p, fate, l.ledger.bookmark(p), l.now())
		l.Progress.Skipped.Add(1)
		return nil
	}
	p.hurried = l.streak.Load() >= hurryAfter
	result, next, err := l.visit(ctx, p)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, new(transport.Fatal)):
		return err
	case errors.Is(err, transport.ErrSkipParent) && p.kept:
		l.ledger.settle(p, kept, next, l.now())
	case errors.Is(err, transport.ErrSkipParent) || err == nil && (result.Partial || result.Doubt != "" && (!l.own || !l.mayDelete())):
		if l.Progress.Skipped.Add(1); err != nil {
			l.warn(fmt.Sprintf("%s: %v", p.name, err))
		}
		l.ledger.settle(p, skipped, next, l.now())
	case err != nil:
		return l.fail(p, next, err)
	default:
		l.streak.Store(0)
		l.surprises.Store(0)
		if l.anyRead.Store(true); l.own {
			l.Progress.Parents.Add(1)
		}
		l.ledger.settle(p, readWhole, next, l.now())
		l.ledger.noteDoubt(result.Doubt)
	}
	return nil
}

var errGaveUp = fmt.Errorf("%d parents failed in a row, so the rest were not tried", limits.FailingParents)

func (l *level) fail(p parent, next Bookmark, err error) error {
	l.ledger.settle(p, failed, next, l.now())
	l.ledger.noteFailure(fmt.Errorf("%s: %w", p.name, err))
	l.streak.Add(1)
	if l.Mark.Parents[p.id].Fate == failed || l.surprises.Add(1) != limits.FailingParents {
		return nil
	}
	if !l.anyRead.Load() {
		return transport.Fatal{Cause: errGaveUp}
	}
	l.warn(errGaveUp.Error())
	return nil
}

// picker chooses the parents of a tap among records. Two that would lead to the same requests and
// the same records, as when a page repeats one, are one parent.
type picker struct {
	tap, above *plugin.Tap
	// key, asked and given are paths in a parent's record: to its key, to what requests take, and to that and its context.
	key, asked, given []string
	erased            func(depth int, key string) bool // or nil

	mu   sync.Mutex
	seen map[xxh3.Uint128]struct{}
	ids  map[uint64]struct{}
}

func (r *run) newPicker(tap, above *plugin.Tap) *picker {
	k := &picker{tap: tap, above: above, key: r.identity(above), erased: r.Erased, seen: map[xxh3.Uint128]struct{}{}, ids: map[uint64]struct{}{}}
	for _, placeholder := range plugin.PlaceholdersIn([]any{tap.TransportOptions, tap.Sync, r.Plugin.Auth}) {
		if placeholder.Root == plugin.RootParent {
			k.asked = append(k.asked, placeholder.Path)
		}
	}
	k.given = slices.Clone(k.asked)
	for _, field := range tap.ParentContextFields {
		k.given = append(k.given, field.From)
	}
	return k
}

// identity leads to the fields that tell a tap's records apart for good: its key or, with none, id.
func (r *run) identity(tap *plugin.Tap) []string {
	if key := keyPaths(r.Plans[tap.Name]); key != nil {
		return key
	}
	return []string{"id"}
}

// keyPaths leads to the fields that make a record's key. It is nil if they are unknown, or are all of them.
func keyPaths(plan *tableplan.Tap) (paths []string) {
	if plan == nil {
		return nil
	}
	if plan.SyntheticKey != nil {
		for _, field := range plan.SyntheticKey.Fields {
			paths = append(paths, strings.Join(field, "."))
		}
		return paths
	}
	for _, name := range plan.Main().MergeKey {
		paths = append(paths, strings.Join(plan.Main().Column(name).Path, "."))
	}
	return paths
}

func (k *picker) pick(grandparent parent, record []byte) (parent, bool) {
	where, keep := k.tap.Sync.ParentWhere, k.tap.Sync.ParentKeepWhere
	unwanted := where != nil && !jsonpath.Matches(record, where.Field, where.Equals)
	isKept := keep != nil && jsonpath.Matches(record, keep.Field, keep.Equals)
	if unwanted && !isKept {
		return parent{}, false
	}
	given := xxh3.Hash128(valuesAt(record, k.given))
	hash := given.Bytes()
	p := parent{
		record: slices.Clone(record), gives: binary.BigEndian.Uint64(hash[:]), kept: isKept, unwanted: unwanted,
		asks: xxh3.Hash(append(valuesAt(record, k.asked), k.tap.Name...)),
	}
	k.name(&p, grandparent)
	for _, field := range k.tap.ParentContextFields {
		value := jsonpath.Get(p.record, field.From)
		if value == nil {
			value = []byte("null")
		}
		p.context = append(p.context, value)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, repeated := k.seen[given]; repeated {
		return p, false
	}
	if _, taken := k.ids[xxh3.HashString(p.id)]; taken {
		p.id += fmt.Sprintf("#%016x", p.gives)
	}
	k.seen[given], k.ids[xxh3.HashString(p.id)] = struct{}{}, struct{}{}
	return p, true
}

// depth is how many parents lead to p, with itself.
func (p parent) depth() int { return min(len(p.id), 1) + strings.Count(p.id, "/") }

// name gives a parent its ID and its name. Only its key is spelled out: another field may hold a credential.
func (k *picker) name(p *parent, grandparent parent) {
	var parts []string
	for _, path := range k.key {
		parts = append(parts, jsonpath.Text(jsonpath.Value(p.record, path)))
	}
	key := strings.Join(parts, ",")
	switch p.id = url.PathEscape(key); {
	case strings.Trim(key, ",") == "":
		p.id = fmt.Sprintf("#%016x", p.asks)
		key = p.id
	case k.erased != nil && k.erased(grandparent.depth(), key):
		p.id = erasure.VeilAll(p.id)
		key = p.id
	case len(p.id) > longestKey:
		p.id = fmt.Sprintf("#%016x", xxh3.HashString(key))
	}
	p.name = fmt.Sprintf("%s %q", k.above.Name, key)
	if grandparent.id != "" {
		p.id, p.name = grandparent.id+"/"+p.id, p.name+" of "+grandparent.name
	}
}
