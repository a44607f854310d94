package derive

import (
	"context"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/stages/derive/facts"
)

// repeated is why events are withheld that share a key and a version, but may differ in who can open them.
const repeated = "repeated"

// snapshot is all the rows of a tap, as of the workspace's moment.
func snapshot(lake *iceberg.Lake, w *scope.Workspace, t *scope.Tap) commitlog.Commit {
	metadata := map[string]string{}
	for _, table := range t.Plan.Tables {
		metadata[table.Name] = w.Metadata[t.Table(table.Name)]
	}
	return commitlog.Whole(lake, metadata)
}

// update is what a round takes of one tap.
type update struct {
	tap *scope.Tap // with its present plan
	// known is the tap as the deriver first saw it. The directory tells taps apart by this pointer.
	known   *scope.Tap
	commits []commitlog.Commit
	whole   commitlog.Commit
	// closed has the keys that are withheld, and changed those whose rows must be read again for that.
	closed, changed *keySet
	closure         control.Closure
	// doubtedGrants says that a tap of grants on these rows is closed, so any of them may have grants of its own.
	doubtedGrants bool
	// loads says that the rows' loads are needed. only, if set, picks the rows to take.
	loads bool
	only  func(*facts.Row) bool
}

// tapReader gives the facts of one tap's rows, less what those in doubt would give.
type tapReader struct {
	*facts.Reader
	tap           *scope.Tap
	closed        *keySet
	closure       control.Closure
	doubtedGrants bool
	put           func(r *facts.Row, gone bool)

	// changed, if it has any keys, gathers in met those of them that were read.
	changed *keySet
	met     keySet
	text    []byte
}

// take reads an update's commits, and then, unless those had them all, the rows whose doubt has come or gone.
func (u *update) take(ctx context.Context, put func(r *facts.Row, gone bool)) error {
	r := &tapReader{
		Reader: facts.NewReader(u.tap.Plan), tap: u.tap, put: put,
		closed: u.closed, changed: u.changed, closure: u.closure, doubtedGrants: u.doubtedGrants,
	}
	if u.loads {
		r.ReadLoads()
	}
	for _, commit := range u.commits {
		err := commit.Removed(ctx, r.Main.Table, r.Main.Fields, func(data []byte) error {
			r.keyOf(data)
			put(r.Gone(data), true)
			return nil
		})
		if err == nil {
			err = r.added(ctx, commit, nil)
		}
		if err != nil {
			return err
		}
	}
	if u.changed.size == 0 || r.met.size == u.changed.size && u.tap.Plan.DataKind != tableplan.Event {
		return nil
	}
	return r.added(ctx, u.whole, u.changed)
}

// keyOf spares the digest, and gives zero, where no key is or was in doubt.
func (r *tapReader) keyOf(data []byte) (key hashed.Key) {
	changes := r.changed != nil && r.changed.size > 0
	if changes || r.closed.size > 0 {
		key, r.text = keyIn(data, &r.Main.Fields[0], r.text[:0])
	}
	if changes && r.changed.reasons.Get(key) != 0 {
		r.met.add(key, unread)
	}
	return key
}

// added reads a commit's new rows, or only those of some keys.
func (r *tapReader) added(ctx context.Context, commit commitlog.Commit, only *keySet) error {
	var events keyHashes
	j := commitlog.Join{Commit: commit, Main: r.Main, Children: r.Children, Budget: limits.DeriveJoinBytes}
	return j.Run(ctx, func(data []byte, children []commitlog.Child) error {
		key := r.keyOf(data)
		if only != nil && only.reasons.Get(key) == 0 {
			return nil
		}
		said := r.Read(data, children)
		said.Restricted = said.Restricted || r.doubtedGrants
		switch why := r.closed.reasons.Get(key); {
		case r.closure != "":
			said.Withhold(string(r.closure))
		case why != 0:
			said.Withhold(reasons[why])
		case r.tap.Plan.DataKind == tableplan.Event && conflicts(&events, said, data, len(children) > 0):
			said.Withhold(repeated)
		}
		r.put(said, false)
		return nil
	})
}

// keyHashes has the hash of an event by that of its key and version.
type keyHashes = hashed.Map[uint64]

// conflicts reports whether another event of a commit has the same key and version, and may say something else.
// Merge keeps them apart, but its first release did not, and nor can it where a rebuild gives two keys one.
// No reader's condition could tell such events apart, so they open to nobody.
func conflicts(seen *keyHashes, said *facts.Row, data []byte, hasChildren bool) bool {
	const differing = 2 // the hash of a row is odd
	version, hash := xxh3.HashString128(said.Source), xxh3.Hash(data)|1
	if before := seen.Get(version); before != 0 && (before != hash || hasChildren) {
		hash = differing
	}
	seen.Set(version, hash)
	return hash == differing
}
