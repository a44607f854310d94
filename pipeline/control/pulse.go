package control

import (
	"cmp"
	"math"
	"time"
)

// Pulse is what a shard has noticed of how its records come, for the verdict on its tap's health. It goes by the
// records' load times, which a rebuild repeats. Those of one commit share theirs, and are called an arrival here.
type Pulse struct {
	// FirstAt and LastAt are the first and the latest arrival, in Unix milliseconds like every time below.
	FirstAt  int64 `json:"firstAt"`
	LastAt   int64 `json:"lastAt"`
	Arrivals int64 `json:"arrivals"`
	// Pauses has, for each length from shortestPause on by doubling, the ends of the last two pauses at least that long.
	Pauses [][2]int64 `json:"pauses,omitempty"`

	// TakenAt is the latest arrival of which some record was not refused, and Taken that record's place in the order of arrival.
	// Refusals has the places of the last few records of the arrivals since, the first of which was at RefusedAt.
	TakenAt   int64               `json:"takenAt"`
	Taken     int64               `json:"taken"`
	Refusals  [leastTelling]int64 `json:"refusals,omitzero"`
	RefusedAt int64               `json:"refusedAt,omitempty"`

	// Usual is of the records that came while nothing was amiss. Those of a run with more nulls stay out of it, so that a
	// rise which takes many small commits to show does not become the habit meanwhile. Such a run is Lately, up to its
	// last arrival with a null, then the Clean records of the arrivals since, and then the Latest arrival.
	Usual   Nulling `json:"usual,omitzero"`
	Lately  Nulling `json:"lately,omitzero"`
	Clean   float64 `json:"clean,omitempty"`
	Latest  Nulling `json:"latest,omitzero"`
	NullsAt int64   `json:"nullsAt,omitempty"` // the first of the arrivals before the latest that were amiss
}

// Nulling counts records, and those of them in which some value failed the check.
type Nulling struct {
	Records float64 `json:"records"`
	Nulled  float64 `json:"nulled,omitempty"`
}

// Share is the part of the records that had such a value.
func (n Nulling) Share() float64 { return n.Nulled / max(n.Records, 1) }

// plus adds o, and scales the sum down to at most so many records.
func (n Nulling) plus(o Nulling, most float64) Nulling {
	scale := min(1, most/max(n.Records+o.Records, 1))
	return Nulling{(n.Records + o.Records) * scale, (n.Nulled + o.Nulled) * scale}
}

// unlike reports whether chance hardly explains n, where the given share of records has such a value. It tests the
// logarithm of the likelihood ratio.
func (n Nulling) unlike(share float64) bool {
	const rarest, telling = 0.001, 12
	share = min(max(share, rarest), 1-rarest)
	evidence := func(records, expected float64) float64 {
		if records <= 0 {
			return 0
		}
		return records * math.Log(records/(expected*n.Records))
	}
	return n.Records >= leastTelling && evidence(n.Nulled, share)+evidence(n.Records-n.Nulled, 1-share) >= telling
}

const (
	// arrivalMillis covers the microseconds that set the repeats of a key apart within a commit.
	arrivalMillis = 10
	// Fewer than leastTelling records show nothing. latelyRecords and usualRecords are how many Lately and Usual stand for.
	leastTelling  = 3
	latelyRecords = 1000
	usualRecords  = 1e6
	// A share of nearlyAll is never the usual one of a new tap.
	nearlyAll = 0.9

	shortestPause = 5 * time.Minute
	pauseLengths  = 16
	pauseMemory   = 30 * 24 * time.Hour
	// A shard has a habit once it has had habitArrivals, over habitSpan. A single backfill makes none.
	habitArrivals = 10
	habitSpan     = 6 * time.Hour
)

// NoteTaken counts a message that was not refused, with its load time in Unix microseconds and its place in the order of arrival.
func (p *Pulse) NoteTaken(loadedAt, place int64) {
	p.arrive(loadedAt / 1000)
	p.TakenAt, p.Taken, p.Refusals, p.RefusedAt = p.LastAt, place, [leastTelling]int64{}, 0
}

// NoteValues follows NoteTaken for a message that has values, as a deletion has not. nulled says that one of them failed the check.
func (p *Pulse) NoteValues(nulled bool) {
	if p.Latest.Records++; nulled {
		p.Latest.Nulled++
	}
}

// NoteRefused is NoteTaken for a message that went to quarantine.
func (p *Pulse) NoteRefused(loadedAt, place int64) {
	if p.arrive(loadedAt / 1000); p.TakenAt == p.LastAt {
		return
	}
	copy(p.Refusals[1:], p.Refusals[:])
	p.Refusals[0], p.RefusedAt = place, cmp.Or(p.RefusedAt, p.LastAt)
}

func (p *Pulse) arrive(at int64) {
	if at > p.LastAt+arrivalMillis {
		p.beginArrival(at)
	}
}

func (p *Pulse) beginArrival(at int64) {
	if p.Arrivals++; p.Arrivals == 1 {
		p.FirstAt, p.LastAt = at, at
		return
	}
	pauses := make([][2]int64, len(p.Pauses)) // a copy of the Pulse may have been handed out
	copy(pauses, p.Pauses)
	for i := 0; i < pauseLengths && at-p.LastAt >= shortestPause.Milliseconds()<<i; i++ {
		if i == len(pauses) {
			pauses = append(pauses, [2]int64{})
		}
		pauses[i] = [2]int64{pauses[i][1], at}
	}
	since, recent := p.NullsSince()
	bound := p.tooMany()
	if p.Usual.Records < latelyRecords { // too few to hold a run against
		bound = nearlyAll
	}
	switch {
	case since == 0 && recent.Share() < bound:
		p.Usual, p.Lately, p.Clean = p.Usual.plus(recent, usualRecords), Nulling{}, 0
	case p.Latest.Nulled == 0:
		p.Clean += p.Latest.Records
	default:
		p.Lately, p.Clean = recent.plus(Nulling{}, latelyRecords), 0
	}
	p.Pauses, p.NullsAt, p.Latest, p.LastAt = pauses, since, Nulling{}, at
}

// tooMany is the share of records with nulls that is amiss: about twice the usual one.
func (p *Pulse) tooMany() float64 {
	const leastRise = 0.02
	if p.Usual.Records == 0 {
		return nearlyAll
	}
	usual := p.Usual.Share()
	return usual + min(usual, (1-usual)/2) + leastRise
}

// NullsSince is the time from which far more records than usual have had values that landed null, or 0.
// The end of a run counts alone once it is plainly unlike the rest, so the verdict follows a break or a mend at once.
func (p *Pulse) NullsSince() (since int64, recent Nulling) {
	recent = Nulling{p.Clean + p.Latest.Records, p.Latest.Nulled}
	if turned := p.NullsAt != 0 || recent.Share() > p.Lately.Share(); !turned || !recent.unlike(p.Lately.Share()) {
		recent = p.Lately.plus(recent, math.Inf(1))
	}
	if math.Ceil(recent.Nulled) < leastTelling || recent.Share() < p.tooMany() || !recent.unlike(p.Usual.Share()) {
		return 0, recent
	}
	return cmp.Or(p.NullsAt, p.LastAt), recent
}

// RefusedSince is the time from which all of a tap's records have been refused, if they are enough to tell, or 0.
// Shards commit at times of their own, so it goes by the places of records.
func RefusedSince(shards []Progress) (since int64) {
	var taken, takenAt, stored int64
	for _, s := range shards { // the counts go back to before there was a pulse
		taken, takenAt, stored = max(taken, s.Pulse.Taken), max(takenAt, s.Pulse.TakenAt), stored+s.Counts.New
	}
	refused := 0
	for _, s := range shards {
		for _, place := range s.Pulse.Refusals {
			if place > taken {
				refused, since = refused+1, min(cmp.Or(since, s.Pulse.RefusedAt), s.Pulse.RefusedAt)
			}
		}
	}
	if refused < leastTelling && taken+stored > 0 {
		return 0
	}
	return max(since, takenAt)
}

// UsualPause is within half of the longest pause that has lately come twice, so one outage does not become the habit.
// It is 0 for a shard that has no habit yet.
func (p *Pulse) UsualPause() time.Duration {
	if p.Arrivals < habitArrivals || p.LastAt-p.FirstAt < habitSpan.Milliseconds() {
		return 0
	}
	for i := len(p.Pauses) - 1; i > 0; i-- {
		if length := shortestPause << i; p.Pauses[i][0] != 0 && p.LastAt-p.Pauses[i][0] <= max(pauseMemory, 8*length).Milliseconds() {
			return length
		}
	}
	return shortestPause
}
