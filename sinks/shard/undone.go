package shard

import (
	"context"
	"fmt"
	"regexp"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// reasonInUndos holds a full load that lost records to an undo while it was open. If its end has a count, that tells
// whether they were sent again.
func (s *Shard) reasonInUndos(ctx context.Context, d batch.Decision) (string, error) {
	if d.Count != nil {
		return "", nil
	}
	undos, err := s.Lake.DB.Undos.OfTap(ctx, s.Tap.ID)
	if err != nil || !undos.CutOpen(d.Load) {
		return "", err
	}
	return "an undo has taken back some of its records", nil
}

// Size is how many records a full load had, and how many rows it left.
type Size struct{ Records, Left int64 }

// ReasonInSize says why a full load is too small beside the last whole one, or is empty. If there was none, whole is
// nil and the tap's rows stand in.
func ReasonInSize(plan *tableplan.Tap, load Size, whole *Size, rows int64) string {
	baseline, of, share := Size{}, ofWholeLoad, holdBelow(plan)
	if whole != nil {
		baseline = *whole
	} else if rowsAreKeys(plan) {
		baseline, of = Size{rows, rows}, ofRows
	}
	short := func(has, had int64) bool { return had >= leastBaseline && float64(has) < share*float64(had) }
	switch {
	case short(load.Records, baseline.Records):
		return fmt.Sprintf(sizeReason, load.Records, "", 100*share, baseline.Records, of)
	case rowsAreKeys(plan) && short(load.Left, min(baseline.Left, baseline.Records)):
		return fmt.Sprintf(repeatsReason, load.Records, 100*share)
	}
	return ""
}

var (
	sizeReasons    = regexp.MustCompile(`^it has \d+ records.*, under \S+% of the \d+ (` + ofWholeLoad + `|` + ofRows + `)$`)
	repeatsReasons = regexp.MustCompile(`^its \d+ records repeat their keys, and would leave under \S+% of the rows$`)
)

// HeldForSize reports whether a load was held only for being small beside what came before it. One that repeats its keys
// counts only while it is held, since nothing says afterwards how many rows it would have left.
func HeldForSize(l control.Load) bool {
	return sizeReasons.MatchString(l.HeldBecause) || l.State == control.LoadHeld && repeatsReasons.MatchString(l.HeldBecause)
}
