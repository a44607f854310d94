package api

import (
	"cmp"
	"encoding/base64"
	"slices"

	"github.com/taplake/taplake/pipeline/limits"
)

// Paging is the parameters of every list. A route's In embeds it.
type Paging struct {
	Cursor string `query:"cursor" json:"-" doc:"The nextCursor of the page before"`
	Limit  int    `query:"limit" json:"-" doc:"The most items to return"`
}

// SetCursor moves to the page that a nextCursor names.
func (p *Paging) SetCursor(cursor string) { p.Cursor = cursor }

// Page is one part of a list.
type Page[T any] struct {
	Items      []T     `json:"items"`
	NextCursor *string `json:"nextCursor" doc:"Null on the last page"`
}

func (p Paging) bounds() (after string, limit int, err error) {
	key, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil {
		return "", 0, Invalid("the cursor is not one that this list returned")
	}
	if p.Limit < 0 || p.Limit > limits.PageItems {
		return "", 0, Invalid("limit is from 1 to %d", limits.PageItems)
	}
	return string(key), cmp.Or(p.Limit, limits.DefaultPageItems), nil
}

// pageOf sorts items by a key that is unique among them, and cuts out one page. A cursor is the last
// key shown, so items that come or go meanwhile never make another repeat or go missing.
func pageOf[T any](p Paging, items []T, key func(T) string) (Page[T], error) {
	after, limit, err := p.bounds()
	if err != nil {
		return Page[T]{}, err
	}
	items = slices.DeleteFunc(append([]T{}, items...), func(item T) bool { return key(item) <= after })
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	return firstPage(items, limit, key), nil
}

// firstPage cuts a page from the start of items that are in their order.
func firstPage[T any](items []T, limit int, key func(T) string) Page[T] {
	if len(items) <= limit {
		return Page[T]{Items: items}
	}
	return Page[T]{items[:limit], new(base64.RawURLEncoding.EncodeToString([]byte(key(items[limit-1]))))}
}

// pageBuilder is pageOf for items that come one by one. Its memory stays that of two pages.
type pageBuilder[T any] struct {
	paging Paging
	key    func(T) string
	after  string
	limit  int
	best   []T
	cutoff string // no item from this key on can be on the page
}

func newPageBuilder[T any](p Paging, key func(T) string) (*pageBuilder[T], error) {
	after, limit, err := p.bounds()
	return &pageBuilder[T]{paging: p, key: key, after: after, limit: limit}, err
}

// wants reports whether an item with a key from least to greatest may still come onto the page.
func (b *pageBuilder[T]) wants(least, greatest string) bool {
	return greatest > b.after && (b.cutoff == "" || least < b.cutoff)
}

func (b *pageBuilder[T]) offer(item T) {
	if key := b.key(item); !b.wants(key, key) {
		return
	}
	if b.best = append(b.best, item); len(b.best) > 2*b.limit {
		slices.SortFunc(b.best, func(x, y T) int { return cmp.Compare(b.key(x), b.key(y)) })
		b.best, b.cutoff = b.best[:b.limit+1], b.key(b.best[b.limit])
	}
}

func (b *pageBuilder[T]) page() (Page[T], error) { return pageOf(b.paging, b.best, b.key) }

// mapped converts each item. It is never nil, so that an empty list is [] in JSON.
func mapped[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

// mapPage turns each item of a page into what the caller sees.
func mapPage[T, U any](page Page[T], convert func(T) (U, error)) (out Page[U], err error) {
	out = Page[U]{make([]U, len(page.Items)), page.NextCursor}
	for i, item := range page.Items {
		if out.Items[i], err = convert(item); err != nil {
			return Page[U]{}, err
		}
	}
	return out, nil
}
