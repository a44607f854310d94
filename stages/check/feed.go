package check

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/worker"
)

// The taps that read one partition at the same place have seats at one feed, which fetches for them all.
//
// Each tap keeps a goroutine of its own for all that can wait or fail: its plan, its schemas and its sends. A feed
// goes in rounds. It gives every seat its share of a fetch, checks in one pass the work that the taps hand back,
// and lets them send. That pass does no I/O, so the feed only ever waits for a tap between the steps.
//
// It does not wait long. A tap that is paused or full leaves its seat, and one that keeps the others waiting for
// tuning.linger loses it, and finishes its share alone. Either then sits down where it has come to, at a new feed
// if none is there. A feed that finds another just behind it hands over its seats, which makes them one again.
// Where a tap sits changes what its records cost, and never what becomes of them.

const (
	// reachRounds is how many rounds a feed may be behind a tap that joins it.
	reachRounds = 8
	// A tap that is late twice within so many times tuning.linger stays alone for as long. So the others lose
	// little to one that is always slow.
	aloneLingers = 30
	// The feeds of a process that have caught up make smallFetches a second between them, and wait at most smallFetchWait.
	smallFetches   = 100
	smallFetchWait = 2 * time.Second
	// A round of up to smallRoundBytes mostly waits for Kafka's answer, and holds little memory meanwhile. So it gives its
	// turn back, and takes one of smallRounds. Hundreds of quiet taps would otherwise send their batches two at a time.
	smallRoundBytes = 256 << 10
	smallRounds     = 16
)

// errUnseated has a tap sit down again, since its feed failed at an offset that the tap had passed.
var errUnseated = errors.New("unseated")

type sourcePartition struct {
	topic     string
	partition int
}

// feeds is all the feeds of a process. Its lock covers them, their seats and their shares.
type feeds struct {
	env     *worker.Env
	turns   *worker.Turns // of the feeds that have records in hand
	small   *worker.Turns // of those that have only a few
	tuning  *tuning
	pace    *bus.Pace
	running sync.WaitGroup

	mu       sync.Mutex
	of       map[sourcePartition][]*feed
	starting map[sourcePartition]int // seats that have yet to sit down
	late     map[string]lateness     // by tap
}

type lateness struct{ at, aloneUntil time.Time }

func newFeeds(env *worker.Env, turns *worker.Turns, t *tuning) *feeds {
	return &feeds{
		env: env, turns: turns, small: worker.NewTurns(smallRounds, time.Second), tuning: t, pace: bus.NewPace(smallFetches, smallFetchWait),
		of: map[sourcePartition][]*feed{}, starting: map[sourcePartition]int{}, late: map[string]lateness{},
	}
}

// feed is one reader of a partition.
type feed struct {
	*feeds
	sourcePartition
	topicID string
	cancel  context.CancelFunc
	wake    chan struct{} // holds a signal when a seat or a share has changed

	seats []*seat
	// next is where its next round begins, and reach how far beyond that a tap may be and still join it.
	next, reach int64
	aloneUntil  time.Time
}

// takes reports whether a tap at an offset of a topic may join the feed.
func (f *feed) takes(topicID string, offset int64) bool {
	return f.topicID == topicID && f.next <= offset && offset <= f.next+f.reach && time.Now().After(f.aloneUntil)
}

func (f *feed) signal() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *feed) add(s *seat) {
	s.feed, f.seats = f, append(f.seats, s)
	f.signal()
}

// remove ends the feed with its last seat.
func (f *feed) remove(s *seat) {
	s.feed, f.seats = nil, slices.DeleteFunc(f.seats, func(other *seat) bool { return other == s })
	if f.signal(); len(f.seats) > 0 {
		return
	}
	f.cancel()
	if f.of[f.sourcePartition] = slices.DeleteFunc(f.of[f.sourcePartition], func(other *feed) bool { return other == f }); len(f.of[f.sourcePartition]) == 0 {
		delete(f.of, f.sourcePartition)
	}
}

// open starts a feed, which must get a seat before the lock is released.
func (fs *feeds) open(at sourcePartition, topicID string, offset int64) *feed {
	ctx, cancel := context.WithCancel(context.Background())
	f := &feed{feeds: fs, sourcePartition: at, topicID: topicID, cancel: cancel, wake: make(chan struct{}, 1), next: offset}
	fs.of[at] = append(fs.of[at], f)
	fs.running.Go(func() { f.run(ctx) })
	return f
}

func (f *feed) run(ctx context.Context) {
	// Taps that start together would otherwise be as far apart as their starts took.
	f.await(func() (done, waiting bool) { return f.starting[f.sourcePartition] == 0 || len(f.seats) == 0, true })
	var reader *bus.Reader
	for f.handOver(); ctx.Err() == nil; f.handOver() {
		if reader == nil {
			reader = f.env.Bus.Reader(f.topic, f.partition, f.next)
			reader.Expect(f.topicID)
			reader.SetPace(f.pace)
		}
		select {
		case <-ctx.Done():
		case <-reader.Ready():
			if kept := f.round(ctx, reader); !kept {
				reader = nil
			}
		}
	}
	if reader != nil {
		reader.Close()
	}
}

// handOver gives the seats to a feed that is at the same place, or nearly.
func (f *feed) handOver() {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := f.of[f.sourcePartition]
	i := slices.IndexFunc(all, func(other *feed) bool { return other != f && other.takes(f.topicID, f.next) })
	if i < 0 || time.Now().Before(f.aloneUntil) {
		return
	}
	to := all[i]
	for _, s := range slices.Clone(f.seats) {
		f.remove(s)
		to.add(s)
	}
}

// await returns once state, which runs under the lock, is done, or has said for tuning.linger that a tap is waiting.
func (f *feed) await(state func() (done, waiting bool)) {
	var overdue <-chan time.Time
	for {
		f.mu.Lock()
		done, waiting := state()
		f.mu.Unlock()
		if done {
			return
		}
		if waiting && overdue == nil {
			overdue = time.After(f.tuning.linger)
		}
		select {
		case <-f.wake:
		case <-overdue:
			return
		}
	}
}

// round takes what the reader has ready through the taps. Its messages are the reader's memory, so a tap that
// still has them afterwards keeps the reader, and round reports false.
func (f *feed) round(ctx context.Context, reader *bus.Reader) (kept bool) {
	endTurn, err := f.turns.Take(ctx, 1)
	if err != nil {
		return true
	}
	defer endTurn()
	var fetched bus.Fetched
	panicked := guarded(f.env.Log, func() { fetched, err = reader.Fetch(ctx) })
	if err = errors.Join(panicked, err); err != nil {
		f.fail(err)
		return true
	}
	if fetched.Bytes <= smallRoundBytes {
		endSmall, err := f.small.Take(ctx, 1)
		if err != nil {
			return true // the feed has ended
		}
		defer endSmall()
		endTurn()
	}
	r := f.deal(fetched)

	f.awaitShares(r, handedBack)
	f.checkShares(r)
	f.awaitShares(r, finished)

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reach = reachRounds * (fetched.To - fetched.From); r.unfinished > 0 {
		r.reader = reader
	}
	return r.reader == nil
}

// fail ends the feed with an error for the taps that needed its next offset.
func (f *feed) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range slices.Clone(f.seats) {
		failed := &share{seat: s, round: &round{feed: f, unfinished: 1}, err: err}
		if s.next > f.next {
			failed.err = errUnseated
		}
		s.shares <- failed
		f.remove(s)
	}
}

// deal gives each seat the part of a fetch that it has not had.
func (f *feed) deal(fetched bus.Fetched) *round {
	for i := range fetched.Messages {
		fetched.Messages[i].Partition = f.partition
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	r := &round{feed: f}
	for _, s := range f.seats {
		if s.next < fetched.To {
			r.shares = append(r.shares, s.give(r, fetched))
		}
	}
	f.next, r.unfinished = fetched.To, len(r.shares)
	return r
}

// awaitShares waits for the seated taps to bring their shares to a state, and unseats those that are late.
func (f *feed) awaitShares(r *round, wanted shareState) {
	behind := func() []*share {
		return slices.DeleteFunc(slices.Clone(r.shares), func(s *share) bool { return s.state >= wanted || s.alone })
	}
	f.await(func() (done, waiting bool) {
		n := len(behind())
		return n == 0, n < len(f.seats)
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range behind() {
		f.noteLate(s.seat.tapID)
		s.unseat()
	}
}

func (fs *feeds) noteLate(tapID string) {
	now, memory := time.Now(), aloneLingers*fs.tuning.linger
	for id, l := range fs.late {
		if now.Sub(l.at) > 2*memory {
			delete(fs.late, id)
		}
	}
	switch l, again := fs.late[tapID]; {
	case !again:
		fs.late[tapID] = lateness{at: now}
	case now.Sub(l.at) >= fs.tuning.linger: // or else it is the same delay, in another partition
		fs.late[tapID] = lateness{now, now.Add(memory)}
	}
}

// checkShares checks the work that was handed back in time.
func (f *feed) checkShares(r *round) {
	f.mu.Lock()
	shares := slices.DeleteFunc(slices.Clone(r.shares), func(s *share) bool { return s.state != handedBack })
	f.mu.Unlock()
	works := make([]*work, len(shares))
	for i, s := range shares {
		works[i] = s.work
	}
	checkTogether(works...)
	for _, s := range shares {
		close(s.checked)
	}
}
