// Package revoked remembers revoked tokens outside the database, whose backups still hold them.
package revoked

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/objects"
)

const folder = "/revoked-tokens/"

// List is an empty file for each revoked token, named by its hash, in each of some stores. It is safe for
// concurrent use. It reads the stores once: while a process runs, the database knows of every revocation.
type List struct {
	stores []objects.Store
	hashes sync.Map
	read   atomic.Bool
}

// In makes a List. It makes no request yet.
func In(stores ...objects.Store) *List { return &List{stores: stores} }

// Add records a revocation in every store that takes it.
func (l *List) Add(ctx context.Context, hash string) (err error) {
	l.hashes.Store(hash, true)
	for _, store := range l.stores {
		err = errors.Join(err, store.Put(ctx, store.Root()+folder+hash))
	}
	return err
}

// AddDropped records the tokens that went with some drops. A process calls it when it starts, since the one that made a
// drop may have ended before it had.
func (l *List) AddDropped(ctx context.Context, drops ...control.Drop) error {
	for _, d := range drops {
		for _, hash := range d.Tokens {
			if err := l.Add(ctx, hash); err != nil {
				return err
			}
		}
	}
	return nil
}

// Has reports whether a token was revoked. It fails until it has read every store.
func (l *List) Has(ctx context.Context, hash string) (bool, error) {
	if !l.read.Load() {
		for _, store := range l.stores {
			err := store.List(ctx, store.Root()+folder, func(o objects.Object) error {
				l.hashes.Store(path.Base(o.Location), true)
				return nil
			})
			if err != nil {
				return false, fmt.Errorf("read the revoked tokens: %w", err)
			}
		}
		l.read.Store(true)
	}
	_, found := l.hashes.Load(hash)
	return found, nil
}
