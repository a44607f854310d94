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

// ReasonInSize says why a full load of so many records is too small beside the last whole one, or is empty. If there was
// none, whole is zero and the tap's rows stand in.
func ReasonInSize(plan *tableplan.Tap, records int64, whole control.Load, rows int64) string {
	baseline, of, share := whole.Received, ofWholeLoad, holdBelow(plan)
	if whole.ID == 0 && rowsAreKeys(plan) {
		baseline, of = rows, ofRows
	}
	if baseline < leastBaseline || float64(records) >= share*float64(baseline) {
		return ""
	}
	return fmt.Sprintf(sizeReason, records, "", 100*share, baseline, of)
}

var sizeReasons = regexp.MustCompile(`^it has \d+ records.*, under \S+% of the \d+ (` + ofWholeLoad + `|` + ofRows + `)$`)

// HeldForSize reports whether a load was held only for being small beside what came before it.
func HeldForSize(reason string) bool { return sizeReasons.MatchString(reason) }
