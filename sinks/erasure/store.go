package erasure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// ErrChanged says that a tap has changed since its findings were made. Find them again.
var ErrChanged = errors.New("the tap has changed meanwhile")

// Store makes one erasure of the findings of some taps, and returns its ID. also runs in the same transaction.
// Tell the stages afterwards.
//
// Whatever else has the taps' rows and does not serve goes at once: what rebuilds have built, which they begin again,
// and tables that have left their plan. The rest is for the shards.
func Store(ctx context.Context, lake *iceberg.Lake, all []*Findings, also func(tx control.Store, id string) error) (id string, err error) {
	all = slices.SortedFunc(slices.Values(all), func(a, b *Findings) int { return strings.Compare(a.Tap.ID, b.Tap.ID) }) // for the order of locks
	keys := make([]control.ErasedKeys, len(all))
	for i, f := range all {
		key, err := ensureSecret(ctx, lake, f.Tap.ID)
		if err != nil {
			return "", err
		}
		keys[i] = control.ErasedKeys{PlanVersion: f.Tap.PlanVersion, Digests: key.seal(f.hashes), Places: f.encodePlaces(key)}
	}
	id, now := control.NewID(), time.Now().UnixMilli()
	return id, lake.DB.Update(ctx, func(tx control.Store) error {
		for i, f := range all {
			if err := f.clearAside(ctx, tx); err != nil {
				return err
			}
			e := control.Erasure{
				ID: id, TapID: f.Tap.ID, Workspace: f.Tap.Workspace, Connection: f.Tap.Connection, Tap: f.Tap.Name,
				RequestedAt: now, Keys: int64(f.Keys), Listed: int64(f.Keys), Messages: f.Messages,
			}
			if err := tx.Erasures.Add(ctx, &e, keys[i]); err != nil {
				return err
			}
		}
		return also(tx, id)
	})
}

func (f *Findings) clearAside(ctx context.Context, tx control.Store) error {
	rebuilds, err := tx.Rebuilds.Lock(ctx, f.Tap.ID)
	if err != nil {
		return err
	}
	tap, retired, err := TapOf(ctx, tx, f.Tap.ID)
	if err != nil {
		return err
	}
	if tap.Generation != f.Tap.Generation {
		return ErrChanged
	}
	if err := tx.Rebuilds.StartOver(ctx, tap, rebuilds); err != nil {
		return err
	}
	return DropUnplanned(ctx, tx, tap, retired)
}

// Failed reports whether a shard has failed at one of some pending erasures. Rebuilds then go ahead, since they mend the tap.
func Failed(pending []control.Erasure) bool {
	return slices.ContainsFunc(pending, func(e control.Erasure) bool { return e.Failure != "" })
}

// RestartMending is for the commit in which a shard does its part. If it had failed before, a rebuild may be reading raw
// as it was then. That must start over, as the places by which it leaves the messages out go when the erasure ends.
func RestartMending(ctx context.Context, tx control.Store, tap control.Tap) error {
	rebuilds, err := tx.Rebuilds.Lock(ctx, tap.ID)
	if err != nil {
		return err
	}
	pending, err := tx.Erasures.Pending(ctx, tap.ID)
	if err != nil || !Failed(pending) {
		return err
	}
	return tx.Rebuilds.StartOver(ctx, tap, rebuilds)
}

// DropUnplanned drops the tables that have left a tap's plan, in which no shard could purge a row. Lock the tap's rebuilds
// before reading it.
func DropUnplanned(ctx context.Context, tx control.Store, tap control.Tap, retired bool) error {
	plan, err := tx.Plans.Get(ctx, tap.ID, tap.PlanVersion)
	if err != nil {
		return err
	}
	kept := []control.TableName{tap.Withheld()}
	for _, table := range plan.AllTables() {
		if retired {
			kept = append(kept, tap.HiddenTable(table.Name))
		}
	}
	hidden, err := tx.Catalog.List(ctx, tap.Withheld().Catalog)
	for _, table := range hidden {
		if err == nil && table.Namespace == tap.ID && !slices.Contains(kept, table.TableName) {
			err = tx.Catalog.Drop(ctx, table.TableName)
		}
	}
	return err
}

// ErrPending says that keys cannot be let in again while their rows are still being deleted.
var ErrPending = errors.New("its rows are still being deleted; try again once `taplake erase status` shows them removed")

// Relisting is a change to a tap's list that lets keys in again.
type Relisting struct {
	// Keys is how many it lets in, and Unmatched has the indexes of those of the request that are not on the list.
	Keys      int64
	Unmatched []int

	tapID string
	at    int64
	left  map[int64][]byte // the digests that stay, by erasure
}

// ForgetErasure works out how to let in all the keys of one erasure. It needs no secret.
func ForgetErasure(e control.Erasure) (*Relisting, error) {
	if e.RemovedAt == 0 {
		return nil, fmt.Errorf("%s.%s: %w", e.Connection, e.Tap, ErrPending)
	}
	return &Relisting{Keys: e.Listed, tapID: e.TapID, left: map[int64][]byte{e.Number: nil}}, nil
}

// ForgetKeys works out how to let in some keys, as a person has typed them, whichever erasures have listed them.
func ForgetKeys(ctx context.Context, lake *iceberg.Lake, tap control.Tap, typed []string) (r *Relisting, err error) {
	r = &Relisting{tapID: tap.ID, left: map[int64][]byte{}}
	if r.at, err = lake.DB.Erasures.ChangedAt(ctx, tap.ID); err != nil {
		return nil, err
	}
	stored, err := lake.DB.Erasures.Keys(ctx, tap.ID)
	if err != nil {
		return nil, err
	}
	var key secret
	if len(stored) > 0 {
		if key, err = secretOf(ctx, lake, tap.ID); err != nil {
			return nil, err
		}
	}
	matched, forgotten, byVersion := map[int]bool{}, map[keyindex.Digest]bool{}, map[int64]map[keyindex.Digest][]int{}
	for _, keys := range stored {
		if byVersion[keys.PlanVersion] == nil {
			if byVersion[keys.PlanVersion], err = hashesUnder(ctx, lake.DB, tap.ID, keys.PlanVersion, typed); err != nil {
				return nil, err
			}
		}
		hashes := key.open(keys.Digests)
		stay := slices.DeleteFunc(hashes, func(hash keyindex.Digest) bool {
			indexes := byVersion[keys.PlanVersion][hash]
			for _, index := range indexes {
				matched[index], forgotten[hash] = true, true
			}
			return indexes != nil
		})
		if len(stay) == len(hashes) {
			continue
		}
		if len(keys.Places) > 0 {
			return nil, fmt.Errorf("%s.%s: %w", tap.Connection, tap.Name, ErrPending)
		}
		r.left[keys.Number] = key.seal(stay)
	}
	for index := range typed {
		if !matched[index] {
			r.Unmatched = append(r.Unmatched, index)
		}
	}
	r.Keys = int64(len(forgotten))
	return r, nil
}

// hashesUnder spells keys under a version of the plan, and gives each hash with the indexes of the keys that have it.
func hashesUnder(ctx context.Context, db *control.DB, tapID string, version int64, typed []string) (map[keyindex.Digest][]int, error) {
	reader, err := ReaderOf(ctx, db, tapID, version)
	if err != nil {
		return nil, err
	}
	hashes := map[keyindex.Digest][]int{}
	for index, text := range typed {
		for _, key := range reader.Spell(text) {
			hash := keyindex.DigestOf(key)
			hashes[hash] = append(hashes[hash], index)
		}
	}
	return hashes, nil
}

// ReaderOf makes a reader of the keys of a version of a tap's plan.
func ReaderOf(ctx context.Context, db *control.DB, tapID string, version int64) (*checker.KeyReader, error) {
	plan, err := db.Plans.Get(ctx, tapID, version)
	if err != nil {
		return nil, err
	}
	return checker.NewKeyReader(plan)
}

// Apply makes the change. It returns ErrChanged if the list is no longer the one that it was worked out from.
func (r *Relisting) Apply(ctx context.Context, tx control.Store) error {
	if err := tx.Erasures.Lock(ctx, r.tapID); err != nil {
		return err
	}
	at, err := tx.Erasures.ChangedAt(ctx, r.tapID)
	if err != nil {
		return err
	}
	if r.at != 0 && at != r.at {
		return ErrChanged
	}
	for number, digests := range r.left {
		if err := tx.Erasures.Relist(ctx, r.tapID, number, digests, int64(len(digests)/len(keyindex.Digest{}))); err != nil {
			return err
		}
	}
	return nil
}
