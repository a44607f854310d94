package meaning

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/sinks/search/vectors"
)

// errOver ends a pass early, and keeps what it has done.
var errOver = errors.New("the round is over")

// pass goes through the passages that a set has not looked at, and sends those whose text is new to it.
type pass struct {
	Round
	set    *vectors.Set
	writer *vectors.Writer
	until  time.Time

	// reached is ahead of the set's places by the passages in the queue.
	reached map[string]vectors.Place
	queue   []wanted
	texts   []string // of the queue, each once
	waves   int

	embedded int
	failure  error
	other    *vectors.Model // which the endpoint now serves under the set's name
}

// wanted is a document's passage that waits for its vector.
type wanted struct {
	segment, id string
	digest      vectors.Digest
	text        int // its place in the texts
}

func (p *pass) run(ctx context.Context, w *vectors.Writer) (err error) {
	p.writer, p.set.Places = w, p.places(p.set)
	p.reached = maps.Clone(p.set.Places)
	for _, segment := range slices.Backward(p.Words) { // the latest rows do not wait for a backlog
		if err == nil {
			err = p.read(ctx, segment)
		}
	}
	if err == nil {
		err = p.flush(ctx)
	}
	if err == nil && p.Doubt && p.waves == 0 {
		err = p.checkModel(ctx)
	}
	if err != nil && !errors.Is(err, errOver) {
		return err
	}
	return ctx.Err()
}

func (p *pass) read(ctx context.Context, segment search.Segment) error {
	from := p.reached[segment.Name]
	for number := range segment.Numbers(from.Document) {
		d, err := segment.Document(number)
		if err != nil {
			return err
		}
		for i, passage := range vectors.Passages(d) {
			if number == from.Document && i < from.Passage {
				continue
			}
			if err := p.take(ctx, segment.Name, d.ID, passage); err != nil {
				return err
			}
			p.reach(segment.Name, number, i+1)
			if err := p.flushIfDue(ctx); err != nil {
				return err
			}
		}
		p.reach(segment.Name, number+1, 0)
	}
	return nil
}

func (p *pass) reach(segment string, document uint32, passage int) {
	p.reached[segment] = vectors.Place{Document: document, Passage: passage, Refused: p.reached[segment].Refused}
	if len(p.queue) == 0 {
		p.set.Places[segment] = p.reached[segment]
	}
}

// take finds a passage its vector, or else queues it.
func (p *pass) take(ctx context.Context, segment, id string, passage vectors.Passage) error {
	known, err := p.writer.Reuse(ctx, id, passage.Digest)
	if known || err != nil {
		return err
	}
	at := slices.Index(p.texts, passage.Text)
	if at < 0 {
		at, p.texts = len(p.texts), append(p.texts, passage.Text)
	}
	p.queue = append(p.queue, wanted{segment, id, passage.Digest, at})
	return nil
}

func (p *pass) flushIfDue(ctx context.Context) error {
	const longestQueue = 4096 // which only many rows with the same text reach
	if len(p.texts) < p.Sender.wave && len(p.queue) < longestQueue && time.Now().Before(p.until) {
		return nil
	}
	if err := p.flush(ctx); err != nil || time.Now().Before(p.until) {
		return err
	}
	return errOver
}

// flush sends the queue, and moves the set's places past it.
func (p *pass) flush(ctx context.Context) error {
	if len(p.queue) > 0 {
		if err := p.send(ctx); err != nil {
			return err
		}
	}
	p.queue, p.texts, p.set.Places = p.queue[:0], p.texts[:0], maps.Clone(p.reached)
	return ctx.Err()
}

func (p *pass) send(ctx context.Context) error {
	if err := p.checkModel(ctx); err != nil {
		return err
	}
	if may, err := p.MaySend(ctx, p.waves == 0); !may || err != nil {
		if err == nil {
			err = errOver
		}
		return err
	}
	var found []vectors.Vector
	found, p.failure = p.Sender.send(ctx, p.set.Model, p.texts)
	p.waves++
	for _, v := range found {
		if v != nil {
			p.embedded++
		}
	}
	for _, w := range p.queue {
		if found[w.text] == nil {
			place := p.reached[w.segment]
			place.Refused++
			p.reached[w.segment] = place
		} else if err := p.writer.Add(ctx, w.id, w.digest, found[w.text]); err != nil {
			return err
		}
	}
	if p.failure != nil {
		return errOver
	}
	return nil
}

// checkModel ends the pass unless the endpoint serves the set's model.
func (p *pass) checkModel(ctx context.Context) error {
	model, err := p.Sender.identify(ctx)
	switch {
	case err != nil:
		p.failure = err
	case p.set.Model.Probe == nil:
		p.set.Model = model
		return nil
	case p.set.Model.Is(model):
		return nil
	default:
		p.other = &model
	}
	return errOver
}
