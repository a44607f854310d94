// Package spare keeps values of several megabytes for reuse.
//
// A sync.Pool hides one value for each processor from the others. Where only a few are in use at once, as with
// batches, it therefore holds about twice what is needed, and keeps dropping and making again the ones in excess.
package spare

import (
	"runtime"
	"slices"
	"sync"
)

// Pool gives out the value that came back last, which is the likeliest to be in the processor's cache. It
// drops those that nobody needed from one garbage collection to the next. The zero Pool is ready.
type Pool[T any] struct {
	mu     sync.Mutex
	values []*T
	// unused is how many of the first values have stayed here since the last collection.
	unused   int
	watching bool
}

// Get returns a value as it was put, or else a zero one.
func (p *Pool[T]) Get() *T {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.values) - 1
	if last < 0 {
		return new(T)
	}
	value := p.values[last]
	p.values, p.unused = slices.Delete(p.values, last, last+1), min(p.unused, last)
	return value
}

// Put keeps a value, which the caller must not use again.
func (p *Pool[T]) Put(value *T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values = append(p.values, value); !p.watching {
		p.watch()
	}
}

// watch has thin run after the next collection, which finds the bait unreachable.
func (p *Pool[T]) watch() {
	p.watching = true
	bait := new([32]byte) // large enough not to share a block with live objects
	runtime.AddCleanup(bait, (*Pool[T]).thin, p)
}

func (p *Pool[T]) thin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.values = slices.Delete(p.values, 0, p.unused)
	if p.unused, p.watching = len(p.values), false; p.unused > 0 {
		p.watch()
	}
}
