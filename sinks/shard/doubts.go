package shard

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// A full load is held if it has under a share of the records of the last whole one, unless that was small.
const (
	defaultHoldBelow = 0.5
	leastBaseline    = 1000
)

// rowsBefore is the tap's rows without those that a load has added, as far as the other shards have committed
// them. It stands in for the last whole load of a tap that has had none, unless keys have many rows.
func (s *Shard) rowsBefore(ctx context.Context, l *load) (rows int64, err error) {
	if !rowsAreKeys(s.merger.plan) {
		return 0, nil
	}
	err = s.Lake.DB.View(ctx, func(tx control.Store) error {
		shards, err := tx.Progress.Get(ctx, s.Tap)
		rows = s.state.Progress.Rows - l.New
		for number, progress := range shards {
			if number == s.Number {
				continue
			}
			theirs, err := tx.Loads.OfShard(ctx, s.Tap.ID, s.Tap.Generation, number, l.ID)
			if err != nil && !errors.Is(err, control.ErrNotFound) {
				return err
			}
			rows += progress.Rows - theirs.New
		}
		return err
	})
	return rows, err
}

// activatesNothing reports whether a load activates a version that is active already, or an older one.
func (s *Shard) activatesNothing(l *load) bool {
	return l.end.Activates != nil && *l.end.Activates <= s.loads.ActiveVersion
}

func holdBelow(plan *tableplan.Tap) float64 {
	if planned := plan.HoldBelow; planned != nil {
		return *planned
	}
	return defaultHoldBelow
}

// rowsAreKeys is false for a tap whose keys may have many rows.
func rowsAreKeys(plan *tableplan.Tap) bool {
	return plan.DataKind != tableplan.Event || plan.DeduplicateAcrossLoads
}

// reasonInKeys holds a load that has enough records only because it repeats them. A shard knows only its
// own keys, so as one of several it allows for the chance by which it got few of them.
func (s *Shard) reasonInKeys(l *load, baseline int64) (why string, err error) {
	shards := float64(s.Tap.Shards)
	before := min(float64(s.state.Progress.Rows-l.New), float64(baseline)/shards)
	if before*shards < leastBaseline || !rowsAreKeys(s.merger.plan) || s.activatesNothing(l) {
		return "", nil
	}
	left, least := s.state.Progress.Rows, holdBelow(s.merger.writer.latest)*before
	err = s.merger.keys.each(l.ID-1, func(e *entry) {
		if l.lacks(&e.State) {
			left--
		}
	})
	if s.Tap.Shards > 1 {
		least -= 4 * math.Sqrt(least)
	}
	if float64(left) < least {
		why = fmt.Sprintf(repeatsReason, l.Received, 100*holdBelow(s.merger.writer.latest))
	}
	return why, err
}

// reasonToHold says why a full load may not show all that its source has, or is empty.
func (s *Shard) reasonToHold(l *load, keyless int64, whole *load) string {
	baseline, of := whole.census.Size, ofWholeLoad
	if whole.ID == 0 {
		of = ofRows
	}
	switch size, share := l.census.Size, holdBelow(s.merger.writer.latest); {
	case s.activatesNothing(l):
		return ""
	case keyless > 0:
		return fmt.Sprintf(keylessReason, keyless)
	case l.end.Doubt != "":
		return fmt.Sprintf("%.500s", strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, l.end.Doubt))
	case size == 0:
		return emptyReason
	case baseline >= leastBaseline && float64(size) < share*float64(baseline):
		var unread string
		if size > l.Received && len(l.end.Unread) > 0 {
			unread = fmt.Sprintf(" (and about %d under parents that it did not read)", size-l.Received)
			size = l.Received
		}
		return fmt.Sprintf(sizeReason, size, unread, 100*share, baseline, of)
	}
	return ""
}

const (
	keylessReason = "%d of its records had no readable key"
	emptyReason   = "it has no records"
	sizeReason    = "it has %d records%s, under %.4g%% of the %d %s"
	repeatsReason = "its %d records repeat their keys, and would leave under %.4g%% of the rows"
	ofWholeLoad   = "of the last whole load"
	ofRows        = "rows that the tap had"
)

// reasonOfOld is why a load was held before reasons were stored.
func reasonOfOld(l *load) string {
	if l.Keyless > 0 {
		return fmt.Sprintf(keylessReason, l.Keyless)
	}
	return emptyReason
}
