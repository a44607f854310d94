package access

import (
	"container/list"
	"context"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/taplake/taplake/pipeline/limits"
)

// cache keeps what was made from files, which never change, until the least recently used must go.
// Its zero value is ready.
type cache struct {
	loading singleflight.Group

	mu     sync.Mutex
	byKey  map[string]*list.Element
	recent list.List // of *cacheItem, the latest first
	bytes  int
}

type cacheItem struct {
	key   string
	value any
	bytes int
}

// cached finds a value, or has load make it and say how large it is. Callers that want the same one
// share a load, which outlasts any that gives up.
func cached[T any](ctx context.Context, c *cache, key string, load func(context.Context) (T, int, error)) (none T, err error) {
	if value, ok := c.get(key); ok {
		return value.(T), nil
	}
	loaded := c.loading.DoChan(key, func() (any, error) {
		value, bytes, err := load(context.WithoutCancel(ctx))
		if err == nil {
			c.put(&cacheItem{key, value, bytes + len(key)})
		}
		return value, err
	})
	select {
	case outcome := <-loaded:
		return outcome.Val.(T), outcome.Err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *cache) get(key string) (any, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byKey[key]
	if element == nil {
		return nil, false
	}
	c.recent.MoveToFront(element)
	return element.Value.(*cacheItem).value, true
}

func (c *cache) put(item *cacheItem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKey == nil {
		c.byKey = map[string]*list.Element{}
	}
	if c.byKey[item.key] != nil {
		return
	}
	c.byKey[item.key], c.bytes = c.recent.PushFront(item), c.bytes+item.bytes
	for c.bytes > limits.AccessCacheBytes {
		oldest := c.recent.Remove(c.recent.Back()).(*cacheItem)
		delete(c.byKey, oldest.key)
		c.bytes -= oldest.bytes
	}
}
