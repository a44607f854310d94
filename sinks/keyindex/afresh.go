package keyindex

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/taplake/taplake/pipeline/control"
)

// Afresh leaves the index only the entries that it keeps, and returns a new log of those, which the next commit must
// keep in place of the old. No byte of any other entry stays in memory or on disk, nor of a value that was replaced.
// If that commit fails, the index must be closed.
func (x *Index) Afresh(ctx context.Context, files Files, keeps func(key Digest, value []byte) bool) (log Log, err error) {
	next := &Index{pool: x.pool, name: x.name, memory: newTable()}
	x.pool.open.Add(1)
	unsaved := 0
	save := func() (err error) {
		unsaved = 0
		if log, err = next.Save(ctx, files, log, func([]byte) bool { return true }); err != nil {
			return err
		}
		return errors.Join(next.Shrink(), next.awaitSpill())
	}
	err = x.Each(func(key Digest, value []byte) error {
		if !keeps(key, value) {
			return nil
		}
		next.Put(key, value)
		if log.Keys, unsaved = log.Keys+1, unsaved+digestBytes+1+len(value); unsaved < segmentBytes {
			return nil
		}
		return save()
	})
	if err == nil {
		err = save()
	}
	if err == nil {
		*x, *next = *next, *x
	}
	return log, errors.Join(err, next.Close())
}

// Leftover is an index on disk that is not open: it was parked, or its process died.
type Leftover struct {
	Name    string
	Written time.Time
	path    string
}

// Remove deletes the index, unless another process that shares the folder has it open.
func (l Leftover) Remove() error {
	lock, err := pebble.LockDirectory(l.path, vfs.Default)
	if err != nil {
		return nil //nolint:nilerr // it is in use, or has gone
	}
	return errors.Join(os.RemoveAll(l.path), lock.Close())
}

// Leftovers lists those in the pool's folder. Removing one costs only the time to read its log again.
func (p *Pool) Leftovers() (all []Leftover) {
	folders, _ := os.ReadDir(p.dir) // there is none until an index spills
	for _, folder := range folders {
		if info, err := folder.Info(); err == nil && !strings.Contains(folder.Name(), "+"+process) {
			all = append(all, Leftover{folder.Name(), info.ModTime(), filepath.Join(p.dir, folder.Name())})
		}
	}
	return all
}

// process is in the folder's name of each index that this process has open.
var process = control.NewID()
