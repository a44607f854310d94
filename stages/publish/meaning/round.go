// Package meaning decides which passages of a search index are sent to be embedded, and when.
package meaning

import (
	"context"
	"maps"
	"time"

	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/sinks/search/vectors"
)

const (
	// roundTime is how long a round goes on sending. A crash loses no more work, and another tap waits no longer.
	roundTime = 4 * time.Second
	// Refused passages are sent again after a pause that doubles between these, since a passing fault can look like a refusal.
	firstRetry, lastRetry = 5 * time.Second, time.Hour
)

// Round changes an index of vectors as far as one commit should.
type Round struct {
	Words []search.Segment
	Index *vectors.Index
	Cache search.LocalCache
	To    search.Destination
	// Sender is nil if nothing is to be embedded.
	Sender *Sender
	// MaySend is asked before each wave, and ends the round with false.
	MaySend func(ctx context.Context, first bool) (bool, error)
	// Rewrite takes out the vectors of all text that Words lacks, whatever the endpoint does.
	Rewrite bool
	// Doubt has the endpoint say which model it serves, even with nothing to embed.
	Doubt bool
}

// Outcome is what a round came to.
type Outcome struct {
	// Embedded counts passages, and Waiting the documents that are left.
	Embedded int
	Waiting  int64
	// Restarted says that another model's set has come to lead.
	Restarted bool
	// Failure is the endpoint's. What the round did before it is kept.
	Failure error
}

// Run changes r.Index, and stores its new files. Its error is never the endpoint's.
func (r Round) Run(ctx context.Context) (o Outcome, err error) {
	if r.Sender != nil {
		o.Restarted = r.Index.Lead(vectors.Model{Name: r.Sender.Model()})
	}
	for _, set := range r.Index.Sets {
		if r.Rewrite && err == nil {
			err = r.rewrite(ctx, set)
		}
	}
	if r.Sender == nil || err != nil {
		return o, err
	}
	set := r.Index.Sets[0]
	p := &pass{Round: r, set: set, until: time.Now().Add(roundTime)}
	if err := r.change(ctx, set, p.run); err != nil {
		return o, err
	}
	if p.other != nil {
		o.Restarted = r.Index.Lead(*p.other)
		set = r.Index.Sets[0]
	}
	var documents int64
	for _, segment := range r.Words {
		documents, o.Waiting = documents+segment.Left(0), o.Waiting+segment.Left(set.Places[segment.Name].Document)
	}
	if o.Embedded, o.Failure = p.embedded, p.failure; o.Waiting == 0 {
		err = r.finish(ctx, set, documents)
	}
	return o, err
}

func (r Round) change(ctx context.Context, set *vectors.Set, edit func(context.Context, *vectors.Writer) error) error {
	w, err := set.Write(ctx, r.Cache, r.To)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := edit(ctx, w); err != nil {
		return err
	}
	return w.Save(ctx)
}

func (r Round) rewrite(ctx context.Context, set *vectors.Set) error {
	return r.change(ctx, set, func(ctx context.Context, w *vectors.Writer) error { return w.Rewrite(ctx, r.Words) })
}

// finish is for a set that has all the text.
func (r Round) finish(ctx context.Context, set *vectors.Set, documents int64) error {
	set.Complete, r.Index.Sets = true, r.Index.Sets[:1]
	switch {
	case set.Refused() == 0:
		set.RetryAt, set.Retries = 0, 0
	case set.RetryAt == 0:
		const enough = 20 // doublings, which must not overflow
		set.RetryAt = time.Now().Add(min(firstRetry<<min(set.Retries, enough), lastRetry)).UnixMilli()
		set.Retries++
	}
	if set.Bloated(documents) {
		if err := r.rewrite(ctx, set); err != nil {
			return err
		}
	}
	if set.Lean.Entries == 0 {
		set.Lean = vectors.Size{Documents: documents, Entries: set.Entries}
	}
	return nil
}

// places is how far a set has come in the segments that the search index still has. When it is time to send the refused
// passages again, their segments start over.
func (r Round) places(set *vectors.Set) map[string]vectors.Place {
	places := map[string]vectors.Place{}
	for _, segment := range r.Words {
		places[segment.Name] = set.Places[segment.Name]
	}
	if set.RetryAt != 0 && set.RetryAt <= time.Now().UnixMilli() {
		maps.DeleteFunc(places, func(_ string, place vectors.Place) bool { return place.Refused > 0 })
		set.RetryAt = 0
	}
	return places
}
