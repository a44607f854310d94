package finder

import (
	"cmp"
	"context"
	"slices"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// shown turns matching documents into hits. find gives the snippet of a text, if that still matches.
func (s *searching) shown(ctx context.Context, in sources, matches search.Ranking, find func(text string) (string, bool)) ranking {
	snippet := func(visible *search.Document) (string, bool) { return find(visible.Text()) }
	return func(yield func(Hit, error) bool) {
		for match, err := range matches {
			var hits []Hit
			if err == nil {
				hits, err = s.hitsOf(ctx, in[match.Source], match.ID, snippet)
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				yield(Hit{}, err)
				return
			}
			for _, hit := range hits {
				if !yield(hit, nil) {
					return
				}
			}
		}
	}
}

// hitsOf gives the hits of a document, if snippet finds that it still matches with only the parts that the reader can open.
// A part counts only while its row is at the version that was indexed, and that version's access is derived.
func (s *searching) hitsOf(ctx context.Context, src *source, id string, snippet func(visible *search.Document) (string, bool)) (hits []Hit, err error) {
	owner, keys, err := s.rowsOf(ctx, src, id)
	if len(keys) == 0 || err != nil {
		return nil, err
	}
	d, err := src.index.Document(id)
	if err != nil {
		return nil, err
	}
	versions := make([]access.Version, len(d.Parts))
	for i, part := range d.Parts {
		versions[i] = access.Version{Key: part.Key, LoadedAt: part.Version}
	}
	open, err := s.canOpen(ctx, src, versions)
	if err != nil {
		return nil, err
	}
	visible := &search.Document{ID: id}
	for i := range open {
		if open[i] {
			visible.Parts = append(visible.Parts, d.Parts[i])
		}
	}
	if text, found := snippet(visible); found {
		for _, key := range keys {
			hits = append(hits, Hit{owner.table(), key, text})
		}
	}
	return hits, nil
}

// rowsOf gives the rows that a document stands for and that the reader can open. It reads no text, so
// it is all that most of a reader's hidden matches cost.
func (s *searching) rowsOf(ctx context.Context, src *source, id string) (owner *source, keys []string, err error) {
	gather, value := src.spec.Subject(id)
	versions := []access.Version{{Key: value}}
	if owner = src; gather != nil {
		if owner = s.sources.find(src.tap.Connection, gather.Tap); owner == nil {
			return nil, nil, nil
		}
		ids, err := owner.index.Tagged(ctx, value)
		if err != nil {
			return nil, nil, err
		}
		versions = versions[:0]
		for _, id := range slices.Sorted(slices.Values(ids)) {
			versions = append(versions, access.Version{Key: embeds.KeyOf(id)})
		}
	}
	open, err := s.canOpen(ctx, owner, versions)
	for i := range open {
		if open[i] {
			keys = append(keys, versions[i].Key)
		}
	}
	return owner, keys, err
}

func (s *searching) canOpen(ctx context.Context, src *source, versions []access.Version) ([]bool, error) {
	if s.Reader == nil {
		return slices.Repeat([]bool{true}, len(versions)), nil
	}
	return s.Reader.CanOpen(ctx, src.tap.Connection, src.tap.Name, versions)
}
