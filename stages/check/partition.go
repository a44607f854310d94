package check

import (
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/runtime/writers"
	"github.com/taplake/taplake/sinks/erasure"
)

// errRewound ends a reading, so that the next one starts from merge's commit.
var errRewound = errors.New("rewound")

// reading is one run through a source partition, from merge's commit onwards.
type reading struct {
	*stage
	tap       control.Tap
	partition int
	source    control.Source
	program   *program
	erased    *erasure.List // nil for a tap that has had no erasure
	schemas   writers.Live
	seat      *seat
	open      *work // nil unless a batch waits for more
	values    compress.Series
	// next is the offset after the last batch that every shard was sent.
	next int64
	// latestLoad is the greatest load that was noted.
	latestLoad int64
	unmet      unmet
	inFlight
}

func (s *stage) runPartition(ctx context.Context, tap control.Tap, partition int) error {
	for ctx.Err() == nil {
		p := &reading{stage: s, tap: tap, partition: partition}
		switch err := p.run(ctx); {
		case errors.Is(err, errNoSource):
			return missing(p.tap)
		case errors.Is(err, bus.ErrOutOfRange):
			return p.explainGap(ctx)
		case !errors.Is(err, errRewound):
			return err
		}
	}
	return nil
}

func (p *reading) run(ctx context.Context) error {
	p.seat = p.feeds.newSeat(p.tap.ID, sourcePartition{p.tap.Topic, p.partition})
	defer p.seat.leave()
	defer p.dropOpen()
	now, err := p.env.DB.Taps.Get(ctx, p.tap.ID)
	if errors.Is(err, control.ErrNotFound) || err == nil && (!now.Running() || now.Topic != p.tap.Topic) {
		return nil // the group is about to end this unit
	} else if err != nil {
		return err
	}
	p.tap = now
	if err := p.start(ctx); err != nil {
		return err
	}
	return p.read(ctx)
}

// start finds where to resume.
func (p *reading) start(ctx context.Context) error {
	var err error
	if p.source, err = pinSource(ctx, p.env, p.tap); err != nil {
		return err
	}
	p.schemas = writers.Live{DB: p.env.DB, Registry: p.env.Registry, Tap: p.tap, Partition: p.partition}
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
		if err := p.env.DB.Taps.ClearError(ctx, p.tap.ID, stale); err != nil {
			return err
		}
	}
	progress, err := p.env.DB.Progress.Get(ctx, p.tap)
	if err != nil {
		return err
	}
	committed := control.Committed(p.tap, progress, p.partition)
	p.next = max(committed, p.source.Origin(p.partition))
	p.inFlight = inFlight{committed: committed, movedAt: time.Now()}
	p.env.ShowOffset(Name, p.tap.Topic, p.partition, p.next)
	if committed < p.next {
		// An empty batch tells merge of the origin, which a load's end may be waiting for it to pass.
		return p.forward(ctx, &share{Fetched: bus.Fetched{From: p.next, To: p.next}, seat: p.seat, alone: true})
	}
	return nil
}

// adopt makes a tap's plan the one that the next record is checked with.
func (p *reading) adopt(ctx context.Context, tap control.Tap) (err error) {
	if p.program, err = p.programs.get(ctx, p.env, tap); err != nil {
		return err
	}
	if err := p.readErased(ctx, tap); err != nil {
		return err
	}
	if p.unmet == nil || tap.PlanVersion != p.tap.PlanVersion {
		p.unmet = unmet{}
	}
	p.tap, p.values.JSON = tap, !p.program.binary
	return p.env.DB.Plans.Use(ctx, tap.ID, p.partition, tap.PlanVersion)
}

// read checks records until ctx ends or something goes wrong.
func (p *reading) read(ctx context.Context) error {
	commits, unsubscribe := p.env.Notices.Subscribe(p.tap.ID, worker.Committed)
	defer unsubscribe()

	review, reviewed := time.NewTimer(0), time.Now()
	changed := p.env.Taps.Changed()
	err := p.follow(ctx)
	for err == nil {
		var unpaused <-chan time.Time
		if pause := time.Until(time.UnixMilli(p.tap.PausedUntil)); pause > 0 {
			unpaused = time.After(pause)
		}
		if unpaused != nil || p.full(0) {
			p.seat.leave()
		} else {
			p.seat.sit(p.source.TopicID, p.reached())
		}
		if review.Stop(); !p.settled() {
			review.Reset(time.Until(p.reviewAt(reviewed)))
		}
		var overdue <-chan time.Time
		if p.open != nil {
			overdue = time.After(p.tuning.linger)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			changed = p.env.Taps.Changed()
			err = p.follow(ctx)
		case <-overdue:
			err = p.closeOpen(ctx)
		case <-commits:
			err, reviewed = p.review(ctx), time.Now()
		case <-review.C:
			err, reviewed = p.review(ctx), time.Now()
		case <-unpaused:
		case s := <-p.seat.shares:
			err = p.step(ctx, s)
		}
	}
	return err
}

// follow acts on a change to the tap. The registry may be older than the tap that the reading began with,
// so only the database decides.
func (p *reading) follow(ctx context.Context) error {
	cached, _ := p.env.Taps.Get(p.tap.ID)
	if sameReading(cached, p.tap) && cached.PlanVersion == p.tap.PlanVersion && cached.PausedUntil == p.tap.PausedUntil &&
		cached.ErasuresAt == p.tap.ErasuresAt {
		return nil
	}
	return p.reread(ctx)
}

// reread takes up the tap as the database has it.
func (p *reading) reread(ctx context.Context) error {
	now, err := p.env.DB.Taps.Get(ctx, p.tap.ID)
	if err != nil && !errors.Is(err, control.ErrNotFound) {
		return err
	}
	if !sameReading(now, p.tap) {
		return errRewound
	}
	if p.open != nil && p.open.checker == nil { // it was checked with the plan before
		if err := p.closeOpen(ctx); err != nil {
			return err
		}
	}
	return p.adopt(ctx, now)
}

func sameReading(a, b control.Tap) bool {
	return a.Rewinds == b.Rewinds && a.Generation == b.Generation && a.Incarnation == b.Incarnation &&
		a.Shards == b.Shards && a.Topic == b.Topic && a.Attached == b.Attached
}

// step takes the tap's share of a fetch.
func (p *reading) step(ctx context.Context, s *share) error {
	defer s.finish()
	if s.err != nil { // what was checked may be the last copy of its records
		if err := p.closeOpen(ctx); err != nil {
			return err
		}
	}
	switch {
	case errors.Is(s.err, errUnseated):
		return nil
	case errors.Is(s.err, bus.ErrNoTopic):
		return errNoSource
	case s.err != nil:
		return s.err
	}
	if p.tap.FilledPlan == control.NoRecords && len(s.Messages) > 0 {
		if err := p.env.DB.Taps.Begin(ctx, p.tap.ID); err != nil {
			return err
		}
		if err := p.reread(ctx); err != nil {
			return err
		}
	}
	if err := p.resolve(ctx, s.Messages); err != nil {
		return errors.Join(err, p.closeOpen(ctx))
	}
	return p.forward(ctx, s)
}
