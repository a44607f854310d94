// Package verify checks that the warehouse has what the database says: that every file which a table, a search index or
// a key log names exists and decodes, and that each shard's rows agree with its key index. It changes nothing.
//
// It takes a tap's pointers and the state of its writers from one view of the database. They commit together and files
// never change, so records may flow meanwhile. Only the sweeper can get in the way, by deleting a file that has been
// replaced since. A fault therefore counts once a later view, taken after it was found, leads to it again.
package verify

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// The kinds of fault.
const (
	Missing    = "missing"
	Damaged    = "damaged"
	Unreadable = "unreadable" // the warehouse failed, so the file may be whole
	Miscounted = "miscounted"
	Foreign    = "foreign" // another program has written to the table
)

// Fault is one thing that is wrong.
type Fault struct {
	Kind    string `json:"kind" doc:"missing, damaged, unreadable, miscounted or foreign"`
	Subject string `json:"subject" doc:"The table, index or log"`
	File    string `json:"file,omitempty"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

func (f Fault) same(other Fault) bool {
	return f.Kind == other.Kind && f.Subject == other.Subject && f.File == other.File
}

// Report is what was checked, and what is wrong.
type Report struct {
	Taps      int64   `json:"taps"`
	Tables    int64   `json:"tables"`
	Snapshots int64   `json:"snapshots"`
	Files     int64   `json:"files"`
	Bytes     int64   `json:"bytes"`
	Faults    []Fault `json:"faults"`
	Unlisted  int64   `json:"unlisted,omitempty" doc:"Faults beyond those that are listed"`
}

func (r *Report) add(other Report) {
	r.Taps, r.Tables, r.Snapshots = r.Taps+other.Taps, r.Tables+other.Tables, r.Snapshots+other.Snapshots
	r.Files, r.Bytes, r.Unlisted = r.Files+other.Files, r.Bytes+other.Bytes, r.Unlisted+other.Unlisted
	for _, f := range other.Faults {
		r.note(f)
	}
}

func (r *Report) note(f Fault) {
	if len(r.Faults) < limits.VerifyFaults {
		r.Faults = append(r.Faults, f)
	} else {
		r.Unlisted++
	}
}

// Run checks the taps of a workspace or of one connection, with those that have left their plugin. For a workspace it
// also checks what derive and publish keep. A key index that outgrows its memory spills into a temporary folder.
func Run(ctx context.Context, lake *iceberg.Lake, e control.Extent) (report Report, err error) {
	report.Faults = []Fault{}
	var held control.Holdings
	err = lake.DB.View(ctx, func(tx control.Store) (err error) {
		held, err = tx.Drops.Holdings(ctx, e)
		return err
	})
	if err != nil {
		return report, err
	}
	dir, err := os.MkdirTemp("", "taplake-verify-")
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	v := verifier{lake, keyindex.NewPool(dir, limits.VerifyIndexBytes)}
	defer v.indexes.Close()
	var views []viewer
	for _, tap := range held.Taps {
		views = append(views, func(ctx context.Context, tx control.Store) (*view, error) { return viewOfTap(ctx, tx, tap.ID) })
	}
	if e.Connection == "" {
		views = append(views, func(ctx context.Context, tx control.Store) (*view, error) {
			return viewOfWorkspace(ctx, tx, e.Workspace)
		})
	}
	for _, look := range views {
		part, err := v.settle(ctx, look)
		if err != nil {
			return report, err
		}
		report.add(part)
	}
	return report, nil
}

type verifier struct {
	lake    *iceberg.Lake
	indexes *keyindex.Pool
}

// viewer gives nil for a tap that has been dropped.
type viewer func(context.Context, control.Store) (*view, error)

// settle checks later and later views, until one has no fault that the view before it lacked.
func (v verifier) settle(ctx context.Context, look viewer) (Report, error) {
	const mostPasses = 5
	whole := &fileSet{}
	var before []Fault
	for number := 1; ; number++ {
		var now *view
		err := v.lake.DB.View(ctx, func(tx control.Store) (err error) {
			now, err = look(ctx, tx)
			return err
		})
		if err != nil || now == nil {
			return Report{}, err
		}
		p := &pass{verifier: v, whole: whole}
		if err := p.check(ctx, now); err != nil {
			return Report{}, err
		}
		slices.SortFunc(p.report.Faults, compareFaults)
		unconfirmed := func(f Fault) bool { return f.File != "" && !slices.ContainsFunc(before, f.same) }
		if overflows := p.report.Unlisted > 0 && number > 1; overflows || !slices.ContainsFunc(p.report.Faults, unconfirmed) {
			return p.report, nil
		}
		if number == mostPasses {
			p.report.Faults = slices.DeleteFunc(p.report.Faults, unconfirmed)
			return p.report, nil
		}
		before = p.report.Faults
	}
}
