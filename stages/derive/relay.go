package derive

import (
	"context"
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/stages/derive/tables"
)

// A parcel is passed on once it has so many bytes, and so many may wait for the ledger.
const (
	parcelBytes  = 128 << 10
	parcelsAhead = 32
)

// job derives rows, and gives them to a sink. No two jobs write one table.
type job func(context.Context, tables.Sink) error

// relay runs each job on a goroutine of its own, and calls write on this one with what they derive, in
// each job's order. It returns when all have ended, with the first failure.
func relay(ctx context.Context, write func(t *tables.Table, owner []byte, rows [][]byte) error, jobs ...job) error {
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	full, spare := make(chan *parcel, parcelsAhead), make(chan *parcel, parcelsAhead)
	for _, j := range jobs {
		group.Go(func() error { return (&sender{ctx, &parcel{}, full, spare}).run(j) })
	}
	var failure error
	go func() {
		failure = group.Wait()
		close(full)
	}()
	defer func() {
		stop()
		_ = group.Wait() // either it is returned already, or write failed first
	}()
	for p := range full {
		if err := p.unpack(write); err != nil {
			return err
		}
		select {
		case spare <- p:
		default:
		}
	}
	return failure
}

// parcel is the rows of some owners.
type parcel struct {
	owners []ownerRows
	ends   []int // in data, of each owner and then each of its rows
	data   []byte
}

type ownerRows struct {
	table *tables.Table
	rows  int
}

func (p *parcel) add(piece []byte) {
	p.data = append(p.data, piece...)
	p.ends = append(p.ends, len(p.data))
}

// unpack leaves the parcel empty.
func (p *parcel) unpack(write func(*tables.Table, []byte, [][]byte) error) error {
	var pieces [][]byte
	start, ends, data := 0, p.ends, p.data
	for _, o := range p.owners {
		pieces = pieces[:0]
		for _, end := range ends[:1+o.rows] {
			pieces, start = append(pieces, data[start:end]), end
		}
		if err := write(o.table, pieces[0], pieces[1:]); err != nil {
			return err
		}
		ends = ends[1+o.rows:]
	}
	p.owners, p.ends, p.data = p.owners[:0], p.ends[:0], p.data[:0]
	return nil
}

// sender is one job's tables.Sink. Once its context has ended, it may drop what it is given.
type sender struct {
	ctx         context.Context
	filling     *parcel
	full, spare chan *parcel
}

func (s *sender) run(j job) (err error) {
	defer func() { // as a worker does for its own goroutine, so that one workspace cannot end the process
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
	}()
	if err := j(s.ctx, s); err != nil {
		return err
	}
	s.pass()
	return s.ctx.Err()
}

// Replace copies an owner's rows into the parcel.
func (s *sender) Replace(t *tables.Table, owner []byte, rows [][]byte) {
	p := s.filling
	p.owners = append(p.owners, ownerRows{t, len(rows)})
	p.add(owner)
	for _, data := range rows {
		p.add(data)
	}
	if len(p.data) >= parcelBytes {
		s.pass()
	}
}

func (s *sender) pass() {
	select {
	case s.full <- s.filling:
	case <-s.ctx.Done():
	}
	select {
	case s.filling = <-s.spare:
	default:
		s.filling = &parcel{}
	}
}
