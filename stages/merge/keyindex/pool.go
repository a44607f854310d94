package keyindex

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/taplake/taplake/pipeline/control"
)

// parkedFor is how long a parked index waits for its shard to come back to this worker.
const parkedFor = 24 * time.Hour

// Pool is the memory and the folder that the indexes of one process share.
type Pool struct {
	dir   string
	limit int64
	cache *pebble.Cache
	used  atomic.Int64
	open  atomic.Int64
}

// NewPool lets indexes hold limit bytes, and about a third as much again for finding what is in dir.
func NewPool(dir string, limit int64) *Pool {
	return &Pool{dir: dir, limit: limit, cache: pebble.NewCache(limit / 5)}
}

// Close frees the pool, once all its indexes are closed.
func (p *Pool) Close() { p.cache.Unref() }

// Open gives the index that was parked under name and stamp, and reports true, or else an empty one.
func (p *Pool) Open(name, stamp string) (index *Index, found bool) {
	index = &Index{pool: p, name: name, memory: newTable()}
	p.open.Add(1)
	if live := p.live(name); os.Rename(p.parked(name, stamp), live) == nil {
		index.disk, _ = p.reopenDisk(live) // one that does not open is read from the log again
	}
	p.tidy(index)
	return index, index.disk != nil
}

func (p *Pool) live(name string) string { return filepath.Join(p.dir, name+"+"+control.NewID()) }

func (p *Pool) parked(name, stamp string) string { return filepath.Join(p.dir, name+"@"+stamp) }

// tidy removes what earlier holders of the index left behind, and indexes that were parked long ago.
// A folder that stays costs only space, so errors are ignored.
func (p *Pool) tidy(index *Index) {
	folders, _ := os.ReadDir(p.dir)
	for _, folder := range folders {
		path := filepath.Join(p.dir, folder.Name())
		if index.disk != nil && path == index.disk.dir {
			continue
		}
		info, err := folder.Info()
		expired := err == nil && strings.Contains(folder.Name(), "@") && time.Since(info.ModTime()) > parkedFor
		if expired || strings.HasPrefix(folder.Name(), index.name+"+") || strings.HasPrefix(folder.Name(), index.name+"@") {
			_ = os.RemoveAll(path)
		}
	}
}
