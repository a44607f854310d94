package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/sync/internal/fill"
	"github.com/taplake/taplake/stages/sync/internal/jsonpath"
	"github.com/taplake/taplake/stages/sync/internal/transport"
)

// run is a job under way.
type run struct {
	Job
	tap        *plugin.Tap
	plan       *tableplan.Tap
	cursor     transport.Cursor
	transports map[string]transport.Func
	secrets    *fill.Secrets
	memory     *transport.Memory
	began      time.Time

	reach  span
	ledger *ledger
	events *events

	// bounded is set once a bound in time has left anything out.
	bounded atomic.Bool
	// sawCursor and sawBlind are set by a record with a position, and by one without.
	sawCursor, sawBlind atomic.Bool
	emitting            sync.Mutex
}

// now is on the clock of the job's Start.
func (r *run) now() time.Time { return r.Start.Add(time.Since(r.began)) }

func (r *run) warn(message string) {
	if r.Warn != nil {
		r.Warn(r.secrets.Redact(message))
	}
}

// load reads the job's own tap.
func (r *run) load(ctx context.Context) (_ Outcome, err error) {
	if r.reach, err = r.span(ctx); err != nil {
		return Outcome{}, err
	}
	if r.events, err = r.recall(); err != nil {
		return Outcome{}, err
	}
	r.ledger = r.newLedger()
	err = r.eachParent(ctx, r.tap, func(ctx context.Context, p parent) (transport.Result, Bookmark, error) {
		return r.readOwn(ctx, p, r.ledger.bookmark(p))
	})
	if err != nil {
		return r.abandon(err)
	}
	if r.tap.Sync.CursorField != "" && r.sawBlind.Load() && !r.sawCursor.Load() {
		r.warn(fmt.Sprintf("no record has a time or an integer in the cursorField %s, so the watermark cannot move", r.tap.Sync.CursorField))
	}
	return r.conclude()
}

// abandon gives the outcome of a job whose load is not to be ended. No watermark moves.
func (r *run) abandon(err error) (Outcome, error) {
	mark := r.Mark
	mark.Format = cmp.Or(mark.Format, MarkFormat)
	mark.Parents, mark.Pass = r.ledger.withFailures(mark.Parents), r.nextPass(r.reach, false)
	if r.events != nil {
		mark.Sent = r.events.orphans(mark.Bookmark, true)
	}
	return Outcome{Mark: mark}, errors.Join(r.ledger.failure(), err)
}

// mayDelete reports whether the load is meant to delete by absence, and so can be held.
func (r *run) mayDelete() bool {
	return r.plan != nil && r.plan.Deletion == tableplan.ByAbsence && r.reach.everything && r.reach.floor.IsZero()
}

func (r *run) conclude() (Outcome, error) {
	l := r.ledger
	unread := l.close()
	deletes := r.mayDelete() && !r.bounded.Load()
	// With no parent read and none gone, the load has nothing to say of any row.
	idle := len(unread) > 0 && r.Progress.Parents.Load() == 0 && !l.anyGone(deletes)
	if idle && l.failed > 0 {
		return r.abandon(nil)
	}
	o := Outcome{Partial: l.top.Partial || l.top.Doubt != "" && !deletes, Failure: l.failure()}
	nameable := limits.UnreadParents * min(cmp.Or(r.MessageBytes, limits.RecordBytes), limits.RecordBytes) / limits.RecordBytes
	if len(unread) > nameable {
		r.warn(fmt.Sprintf("%d parents were not read, which is more than a load can name, so it deletes nothing", len(unread)))
		o.Partial = true
	}
	if !deletes || o.Partial {
		unread = append(unread, r.keepGone(nameable-len(unread))...)
	}
	if !o.Partial {
		o.End = r.loadEnd(unread, idle)
	}
	o.Partial = o.Partial || r.tap.Parent != "" && l.top.Doubt != "" // the load is held, and parents may be missing
	o.Mark = Mark{
		Format: MarkFormat, Reads: r.reach.reads, Gates: r.reach.gates, Bookmark: l.nextRoot, Parents: l.after,
		Pass: r.nextPass(r.reach, !o.Partial), Notes: r.memory.Notes(),
	}
	if o.Mark.UndoneAt = r.UndoneAt; r.events != nil && (l.failed > 0 || o.Partial) {
		o.Mark.UndoneAt = r.Mark.UndoneAt // what was not read must know the stored events next time too
	}
	if r.tap.Sync.Incremental() {
		o.Mark.Field = r.tap.Sync.CursorField
	}
	if len(r.Mark.Sharers) > 0 && (len(unread) > 0 || o.Partial) {
		o.Mark.Sharers, o.Mark.Bookmark = r.Mark.Sharers, l.root
		o.Mark.Option = l.nextRoot.Option
	}
	if r.tap.Parent != "" && r.events != nil && (len(unread) > 0 || o.Partial) {
		o.Mark.Sent = r.events.orphans(l.root, false)
	}
	return o, nil
}

func (r *run) keepGone(room int) []record.Unread {
	if !r.expires() {
		room = 0
	} else if len(r.ledger.gone) > room {
		r.warn("more parents have gone than a load can name, so access to the rows of the earliest no longer expires; have a full load delete them")
	}
	return r.ledger.keepGone(room, r.now())
}

// expires reports whether the tap says anything about access that goes stale.
func (r *run) expires() bool {
	if r.plan == nil {
		return false
	}
	a := &r.plan.Access
	return a.Staleness() > 0 && (len(a.Fields) > 0 || len(a.Arrays) > 0 || a.OneAudience())
}

func (r *run) loadEnd(unread []record.Unread, idle bool) record.LoadEnd {
	top, alone := r.ledger.top, r.tap.Parent == ""
	whole := r.reach.everything || alone && top.Whole && r.events == nil
	end := record.LoadEnd{Full: whole && !r.bounded.Load() && !idle, Unread: unread, EveryParent: !alone && top.Doubt == ""}
	if end.Full {
		end.Doubt = r.secrets.Redact(r.ledger.doubt)
	}
	if end.Full && alone && !r.Full {
		end.Activates = top.Activates
	}
	return end
}

// request is what to read of a tap, and where its records go.
type request struct {
	// last is the Option of the bookmark.
	last uint64
	// prepare gives the window and the state for an option. Without it, all that the source keeps is read.
	prepare   func(choice) (transport.Window, []byte)
	startOver func() transport.Window
	emit      func(Record) error
}

// read reads a tap for one parent, through the first of its options that is available.
func (r *run) read(ctx context.Context, tap *plugin.Tap, p parent, asked request) (transport.Result, choice, error) {
	if len(tap.TransportOptions) == 0 {
		return transport.Result{}, choice{}, transport.Fatal{Cause: fmt.Errorf("%s has no transportOptions to read it with", tap.Name)}
	}
	var refusals error
	for _, option := range r.choices(tap, asked.last) {
		window, state := transport.Window{Since: retained(tap, r.Start)}, []byte(nil)
		if asked.prepare != nil {
			window, state = asked.prepare(option)
		}
		call := r.call(tap, option.TransportOption, p, window)
		call.State, call.StartOver, call.Everything = state, asked.startOver, r.reach.everything
		call.EmitSinger = func(record []byte, version int64, deleted bool) error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			return asked.emit(Record{Value: complete(tap, p, record), Version: version, Deleted: deleted})
		}
		call.Emit = func(record []byte) error { return call.EmitSinger(record, 0, false) }
		result, err := r.transports[option.APIType](ctx, call)
		if !errors.As(err, new(transport.Unavailable)) {
			if bounds(tap, option.TransportOption, window) {
				r.bounded.Store(true)
			}
			return result, option, err
		}
		refusals = errors.Join(refusals, err)
	}
	return transport.Result{}, choice{}, refusals
}

// bounds reports whether a window keeps an option from reading everything.
func bounds(tap *plugin.Tap, option *plugin.TransportOption, window transport.Window) bool {
	if window == (transport.Window{}) {
		return false
	}
	// Without a placeholder for it, a Singer tap never hears of the window.
	return option.APIType != "custom" || slices.ContainsFunc(plugin.PlaceholdersIn([]any{option, tap.Sync}), func(p plugin.Placeholder) bool {
		return p.Root == plugin.RootUntil || p.Root == plugin.RootSince && !window.Since.IsZero()
	})
}

// byPriority puts options that name no priority last.
func byPriority(options []plugin.TransportOption) []plugin.TransportOption {
	return slices.SortedStableFunc(slices.Values(options), func(a, b plugin.TransportOption) int {
		return cmp.Compare(cmp.Or(a.Priority, math.MaxInt), cmp.Or(b.Priority, math.MaxInt))
	})
}

func (r *run) scope(tap *plugin.Tap) fill.Scope {
	return fill.Scope{Configs: [][]byte{r.TapConfigs[tap.Name], r.Config, r.Plugin.ConfigDefaults}, Secrets: r.secrets}
}

// hurriedRetry still waits for as long as a source asks.
var hurriedRetry = plugin.Retry{Attempts: 2, Backoff: plugin.Duration(10 * time.Millisecond)}

func (r *run) call(tap *plugin.Tap, option *plugin.TransportOption, p parent, window transport.Window) *transport.Call {
	scope := r.scope(tap)
	scope.Parent, scope.Since, scope.Until = p.record, transport.SpellSince(tap, window.Since), transport.Spell(tap, endOfWindow(r.Start))
	call := &transport.Call{
		Connection: r.Connection, Tap: tap, Plan: r.Plans[tap.Name], Option: option, Auth: cmp.Or(option.Auth, r.Plugin.Auth),
		Scope: scope, Window: window, Allowed: r.Allowed, Warn: r.warn, Requests: &r.Progress.Requests,
		Parent: p.id, Memory: r.memory, Idle: r.Idle, MayDelete: r.mayDelete(),
	}
	if tap == r.tap && r.Filled != nil {
		call.Filled = func(fields [][]string) ([]string, error) { return r.Filled(withoutAdded(tap, option, fields)) }
	}
	if p.hurried && tap.Sync.Retry.Attempts != 1 {
		call.Tap = new(*tap)
		call.Tap.Sync.Retry = hurriedRetry
	}
	return call
}

// withoutAdded leaves out the fields that a sync adds to each record, which no file has.
func withoutAdded(tap *plugin.Tap, option *plugin.TransportOption, fields [][]string) [][]string {
	return slices.DeleteFunc(slices.Clone(fields), func(path []string) bool {
		name := strings.Join(path, ".") + "."
		overlaps := func(added string) bool {
			return strings.HasPrefix(name, added+".") || strings.HasPrefix(added+".", name)
		}
		return slices.ContainsFunc(tap.ParentContextFields, func(f plugin.ParentContextField) bool { return overlaps(f.To) }) ||
			slices.ContainsFunc(option.ComputedFields, func(f plugin.ComputedField) bool { return overlaps(f.Field) })
	})
}

// complete makes a record of a bare value, and adds the parent's fields. What is not an object
// stays as it is, for check to quarantine.
func complete(tap *plugin.Tap, p parent, record []byte) []byte {
	if name := tap.ResponseExtraction.WrapScalarAs; name != "" && len(record) > 0 && record[0] != '{' {
		record = fmt.Appendf(nil, "{%s:%s}", jsonpath.Quote(name), record)
	}
	for i, field := range tap.ParentContextFields {
		if string(record) == "null" {
			break
		}
		if completed, err := jsonpath.Set(record, field.To, p.context[i]); err == nil {
			record = completed
		}
	}
	return record
}
