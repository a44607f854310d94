package finder

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/sinks/search/vectors"
)

// What a question is told when it was not answered by meaning in full. The log and the status say more.
const (
	noEndpoint = "ranked by words alone, since the embeddings endpoint gave no vector for the question"
	notYet     = "some text is ranked by its words alone, since it is not embedded yet"
)

// meaning is the vectors that one question is compared with.
type meaning struct {
	*Finder
	*searching
	by      time.Time // when the endpoint must have answered
	spaces  []*space
	notices []string
}

// space is the question as one model sees it, with the vectors of that model. There are two while a model is being changed.
type space struct {
	name  string
	model vectors.Model
	query vectors.Query // nil if the endpoint failed

	segments vectors.Segments
	sources  sources // of each segment
}

// openMeaning embeds the question, if there is one and there are vectors to compare it with. It fails only where a
// search by words would fail too. The caller must close the result.
func (f *Finder) openMeaning(ctx context.Context, s *searching) (*meaning, error) {
	m := &meaning{Finder: f, searching: s}
	if f.Embeddings == nil || s.Question == nil {
		return m, nil
	}
	stored, err := f.Env.DB.VectorIndexes.List(ctx, s.Workspace)
	for _, src := range s.sources.searchable() {
		if err == nil {
			err = m.add(ctx, src, stored[src.tap.ID])
		}
	}
	return m, err
}

func (m *meaning) close() {
	for _, sp := range m.spaces {
		sp.segments.Close()
	}
}

func (m *meaning) notice(text string) {
	if !slices.Contains(m.notices, text) {
		m.notices = append(m.notices, text)
	}
}

// add opens the first of a tap's sets whose model the endpoint serves.
func (m *meaning) add(ctx context.Context, src *source, stored control.VectorIndex) error {
	index, err := vectors.Decode(stored.Sets)
	if err != nil {
		return err
	}
	behind := stored.Seq < 0 || stored.Waiting > 0 || stored.Model != m.Embeddings.Model
	var lack string
	if behind {
		lack = notYet
	}
	for _, set := range index.Serving() {
		sp := m.space(ctx, set.Model.Name)
		switch {
		case sp.query == nil:
			lack = noEndpoint
		case sp.model.Is(set.Model):
			if behind {
				m.notice(notYet)
			}
			return m.open(ctx, sp, src, set, stored)
		default:
			if lack = notYet; !behind { // the name stands for another model now, of which publish may not know
				err = m.tellPublish(ctx, func(tx control.Store) error { return tx.VectorIndexes.Doubt(ctx, stored.TapID) })
			}
		}
	}
	if lack != "" {
		m.notice(lack)
	}
	return err
}

func (m *meaning) space(ctx context.Context, name string) *space {
	if at := slices.IndexFunc(m.spaces, func(sp *space) bool { return sp.name == name }); at >= 0 {
		return m.spaces[at]
	}
	if m.by.IsZero() {
		m.by = time.Now().Add(limits.QuestionEmbedWait)
	}
	model, query, err := m.Embeddings.Question(ctx, name, m.Question.Text, m.by)
	if err != nil && ctx.Err() == nil {
		m.Env.Metrics.UnembeddedQuestions.Inc()
		m.Env.Log.Warn("could not embed a question", zap.String("model", name), zap.Error(err))
	}
	m.spaces = append(m.spaces, &space{name: name, model: model, query: query})
	return m.spaces[len(m.spaces)-1]
}

func (m *meaning) open(ctx context.Context, sp *space, src *source, set *vectors.Set, stored control.VectorIndex) error {
	only, err := search.Source{Index: src.index, Open: m.openParts(ctx, src)}.FewOpen()
	if err != nil {
		return err
	}
	segments, err := set.Open(ctx, m.local(stored.TapID).Vectors())
	if errors.Is(err, search.ErrLost) {
		m.notice(notYet)
		m.Env.Log.Warn("some vectors are lost, and will be made again", zap.String("tap", src.tap.Label()), zap.Error(err))
		return m.tellPublish(ctx, func(tx control.Store) error { return tx.VectorIndexes.Lose(ctx, stored) })
	} else if err != nil {
		return err
	}
	for _, segment := range segments {
		segment.Only, sp.segments, sp.sources = only, append(sp.segments, segment), append(sp.sources, src)
	}
	if before, _ := m.vectorFiles.Swap(stored.TapID, stored.Sets); before != stored.Sets {
		index, _ := vectors.Decode(stored.Sets) // as add has
		m.local(stored.TapID).Vectors().KeepOnly(index.Files())
	}
	return nil
}

func (m *meaning) tellPublish(ctx context.Context, change func(control.Store) error) error {
	defer m.Env.Notices.Send(ctx, worker.Notice{Kind: worker.Published, Workspace: m.Workspace})
	return m.Env.DB.Update(ctx, change)
}

// beside adds to a ranking by words one for each model.
func (m *meaning) beside(ctx context.Context, words ranking) ranking {
	all := []ranking{words}
	for _, sp := range m.spaces {
		if len(sp.segments) > 0 {
			all = append(all, m.nearest(ctx, sp))
		}
	}
	return fuse(all...)
}

// nearest ranks rows by their best passage. A vector counts only if the reader can open its text, as the row has it now.
func (m *meaning) nearest(ctx context.Context, sp *space) ranking {
	type document struct {
		src *source
		id  string
	}
	return func(yield func(Hit, error) bool) {
		matches, err := sp.segments.Rank(ctx, sp.query)
		if err != nil {
			yield(Hit{}, err)
			return
		}
		// Of each document that was read, the passages that may yet make it a hit. So a long one is read twice at most.
		left := map[document][]vectors.Digest{}
		for match := range matches {
			d := document{sp.sources[match.Segment], match.ID}
			if digests, read := left[d]; read && !slices.Contains(digests, match.Digest) {
				continue
			}
			hits, err := m.hitsOf(ctx, d.src, d.id, func(visible *search.Document) (string, bool) {
				var digests []vectors.Digest
				for _, p := range vectors.Passages(visible) {
					if digests = append(digests, p.Digest); p.Digest == match.Digest {
						left[d] = nil
						return search.Opening(p.Text), true
					}
				}
				left[d] = digests
				return "", false
			})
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
