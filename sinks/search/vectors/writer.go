package vectors

import (
	"context"
	"errors"
	"slices"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/search"
)

// Writer adds to a set. Only one goroutine may use it. After any error, close it.
type Writer struct {
	set   *Set
	cache search.LocalCache
	to    search.Destination
	// opened has every segment whose vectors can be used, and kept those that the set will have.
	opened, kept Segments

	fresh      []entry
	freshBytes int
	byDigest   map[Digest]Vector // of fresh
}

// Write opens a set for a writer. If a file is lost, the set starts over with what the others have.
func (s *Set) Write(ctx context.Context, cache search.LocalCache, to search.Destination) (*Writer, error) {
	w := &Writer{set: s, cache: cache, to: to, byDigest: map[Digest]Vector{}}
	for _, f := range s.Files {
		switch segment, err := openSegment(ctx, cache, f, len(s.Model.Probe)); {
		case errors.Is(err, search.ErrLost):
			s.Places, s.Complete = nil, false
		case err != nil:
			w.Close()
			return nil, err
		default:
			w.opened = append(w.opened, segment)
		}
	}
	w.kept = slices.Clone(w.opened)
	return w, nil
}

// Close drops whatever is not saved.
func (w *Writer) Close() { w.opened.Close() }

// Reuse gives a document the vector that the set has for a passage, and reports whether it has one.
func (w *Writer) Reuse(ctx context.Context, id string, digest Digest) (bool, error) {
	known, wanted := w.byDigest[digest], []byte(id)
	for _, s := range w.opened {
		v, exact := s.find(digest, wanted)
		if exact && slices.Contains(w.kept, s) {
			return true, nil
		}
		if v != nil {
			known = v
		}
	}
	if known == nil {
		return false, nil
	}
	return true, w.Add(ctx, id, digest, known)
}

// Add gives a document a passage's vector.
func (w *Writer) Add(ctx context.Context, id string, digest Digest, v Vector) error {
	e := entry{digest, []byte(id), v}
	if w.fresh, w.freshBytes, w.byDigest[digest] = append(w.fresh, e), w.freshBytes+e.bytes(), v; w.freshBytes < limits.VectorFileBytes {
		return nil
	}
	return w.flush(ctx)
}

// Rewrite leaves the set nothing but the vectors of the passages that a search index has now.
func (w *Writer) Rewrite(ctx context.Context, index []search.Segment) error {
	if err := w.flush(ctx); err != nil || len(w.opened) == 0 {
		return err
	}
	w.kept = nil
	for _, segment := range index {
		for number := range segment.Numbers(0) {
			d, err := segment.Document(number)
			if err != nil {
				return err
			}
			for _, p := range Passages(d) {
				if _, err := w.Reuse(ctx, d.ID, p.Digest); err != nil {
					return err
				}
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	w.set.Lean = Size{}
	return nil
}

// Save stores what was added, and lists the files in the set.
func (w *Writer) Save(ctx context.Context) error {
	if err := w.flush(ctx); err != nil {
		return err
	}
	w.set.Files, w.set.Entries = nil, 0
	for _, s := range w.kept {
		w.set.Files, w.set.Entries = append(w.set.Files, s.File), w.set.Entries+int64(s.count)
	}
	return nil
}

// flush writes a file of the fresh entries. It takes in the latest files while they are not much larger, so a set has
// few small files, and an entry is written only a few times.
func (w *Writer) flush(ctx context.Context) error {
	if len(w.fresh) == 0 {
		return nil
	}
	for len(w.kept) > 0 {
		last := w.kept[len(w.kept)-1]
		if size := int(last.File.Size); size > 2*w.freshBytes || size+w.freshBytes > limits.VectorFileBytes {
			break
		}
		for i := range last.count {
			w.fresh = append(w.fresh, last.entry(i))
		}
		w.kept, w.freshBytes = w.kept[:len(w.kept)-1], w.freshBytes+int(last.File.Size)
	}
	width := len(w.fresh[0].vector)
	f, err := w.cache.Put(ctx, w.to, "vectors", encode(w.fresh))
	if err != nil {
		return err
	}
	s, err := openSegment(ctx, w.cache, f, width)
	if err != nil {
		return err
	}
	w.opened, w.kept, w.fresh, w.freshBytes = append(w.opened, s), append(w.kept, s), nil, 0
	clear(w.byDigest)
	return nil
}
