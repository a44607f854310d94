package check

import (
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/compress"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

// errRewound ends a pass, so that the next one starts from merge's commit.
var errRewound = errors.New("rewound")

// pass is one reading of a source partition, from merge's commit onwards.
type pass struct {
	*stage
	tap       control.Tap
	partition int
	source    control.Source
	program   *program
	values    compress.Series
	// next is the offset after the last batch that every shard was sent.
	next int64
	ledger
}

func (s *stage) runPartition(ctx context.Context, tap control.Tap, partition int) error {
	for ctx.Err() == nil {
		now, err := s.env.DB.Tap(ctx, tap.ID)
		if errors.Is(err, control.ErrNotFound) || err == nil && !now.Running() {
			return nil // the group is about to end this unit
		} else if err != nil {
			return err
		}
		p := &pass{stage: s, tap: now, partition: partition, values: compress.Series{JSON: true}}
		if err = p.start(ctx); err == nil {
			err = p.read(ctx)
		}
		switch {
		case errors.Is(err, errNoSource):
			return missing(now)
		case errors.Is(err, bus.ErrOutOfRange):
			return p.explainGap(ctx)
		case !errors.Is(err, errRewound):
			return err
		}
	}
	return nil
}

// start finds where to resume.
func (p *pass) start(ctx context.Context) error {
	var err error
	if p.source, err = pinSource(ctx, p.env, p.tap); err != nil {
		return err
	}
	if err := p.adopt(ctx, p.tap); err != nil {
		return err
	}
	if len(p.source.Origins) == 0 {
		return errNoSource
	}
	if err := p.env.CreateTopics(ctx, p.tap, 0); err != nil {
		return err
	}
	if stale := Name + ": " + missing(p.tap).Error(); p.tap.LastError == stale {
		if err := p.env.DB.ClearTapError(ctx, p.tap.ID, stale); err != nil {
			return err
		}
	}
	progress, err := p.env.DB.Progress(ctx, p.tap)
	if err != nil {
		return err
	}
	committed := control.Committed(p.tap, progress, p.partition)
	p.next = max(committed, p.source.Origin(p.partition))
	p.ledger = ledger{committed: committed, movedAt: time.Now()}
	p.env.ShowOffset(Name, p.tap.Topic, p.partition, p.next)
	if committed < p.next {
		// An empty batch tells merge of the origin, which a load's end may be waiting for it to pass.
		return p.forward(ctx, bus.Fetched{From: p.next, To: p.next})
	}
	return nil
}

// adopt makes a tap's plan the one that the next record is checked with.
func (p *pass) adopt(ctx context.Context, tap control.Tap) (err error) {
	if p.program, err = p.programs.get(ctx, p.env, tap); err != nil {
		return err
	}
	p.tap = tap
	return p.env.DB.UsePlan(ctx, tap.ID, p.partition, tap.PlanVersion)
}

// read checks records until ctx ends or something goes wrong.
func (p *pass) read(ctx context.Context) error {
	reader := p.env.Bus.Reader(p.tap.Topic, p.partition, p.next)
	defer reader.Close()
	reader.Expect(p.source.TopicID)
	commits, unsubscribe := p.env.Notices.Subscribe(p.tap.ID, worker.Committed)
	defer unsubscribe()

	var review <-chan time.Time
	changed := p.env.Taps.Changed()
	err := p.follow(ctx)
	for err == nil {
		ready := reader.Ready()
		if p.full(0) {
			ready = nil
		}
		var unpaused <-chan time.Time
		if pause := time.Until(time.UnixMilli(p.tap.PausedUntil)); pause > 0 {
			ready, unpaused = nil, time.After(pause)
		}
		if review == nil && !p.settled() {
			review = time.After(p.tuning.review)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			changed = p.env.Taps.Changed()
			err = p.follow(ctx)
		case <-commits:
			err, review = p.review(ctx), nil
		case <-review:
			err, review = p.review(ctx), nil
		case <-unpaused:
		case <-ready:
			err = p.step(ctx, reader)
		}
	}
	return err
}

// follow acts on a change to the tap. The registry may be older than the tap that the pass began with,
// so only the database decides.
func (p *pass) follow(ctx context.Context) error {
	cached, _ := p.env.Taps.Get(p.tap.ID)
	if sameReading(cached, p.tap) && cached.PlanVersion == p.tap.PlanVersion && cached.PausedUntil == p.tap.PausedUntil {
		return nil
	}
	now, err := p.env.DB.Tap(ctx, p.tap.ID)
	if err != nil && !errors.Is(err, control.ErrNotFound) {
		return err
	}
	if !sameReading(now, p.tap) {
		return errRewound
	}
	return p.adopt(ctx, now)
}

func sameReading(a, b control.Tap) bool {
	return a.Rewinds == b.Rewinds && a.Generation == b.Generation && a.Incarnation == b.Incarnation &&
		a.Shards == b.Shards && a.Topic == b.Topic && a.Attached == b.Attached
}

// step takes what the reader has ready.
func (p *pass) step(ctx context.Context, reader *bus.Reader) error {
	endTurn, err := p.turns.Take(ctx, 1)
	if err != nil {
		return err
	}
	defer endTurn()
	fetched, err := reader.Fetch(ctx)
	if errors.Is(err, bus.ErrNoTopic) {
		return errNoSource
	} else if err != nil {
		return err
	}
	return p.forward(ctx, fetched)
}
