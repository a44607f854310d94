package control

import (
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

	// TakenAt is the latest arrival of which some record was not refused. Refused counts the records since, from RefusedAt on.
	TakenAt   int64 `json:"takenAt"`
	Refused   int64 `json:"refused,omitempty"`
	RefusedAt int64 `json:"refusedAt,omitempty"`

	// Latest is of the latest arrival, Lately of the few records before it, and Usual of all that came while nothing was amiss.
	Latest  Nulling `json:"latest,omitzero"`
	Lately  Nulling `json:"lately,omitzero"`
	Usual   Nulling `json:"usual,omitzero"`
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

const (
	// arrivalMillis covers the microseconds that set the repeats of a key apart within a commit.
	arrivalMillis = 10
	// Fewer than leastTelling records show nothing. latelyRecords and usualRecords are how many Lately and Usual stand for.
	leastTelling  = 3
	latelyRecords = 10
	usualRecords  = 1e6

	shortestPause = 5 * time.Minute
	pauseLengths  = 16
	pauseMemory   = 30 * 24 * time.Hour
	// A shard has a habit once it has had habitArrivals, over habitSpan. A single backfill makes none.
	habitArrivals = 10
	habitSpan     = 6 * time.Hour
)

// NoteTaken counts a record that was not refused, with its load time in Unix microseconds.
func (p *Pulse) NoteTaken(loadedAt int64, nulled bool) {
	p.arrive(loadedAt / 1000)
	p.TakenAt, p.Refused, p.RefusedAt = p.LastAt, 0, 0
	if p.Latest.Records++; nulled {
		p.Latest.Nulled++
	}
}

// NoteRefused is NoteTaken for a record that went to quarantine.
func (p *Pulse) NoteRefused(loadedAt int64) {
	if p.arrive(loadedAt / 1000); p.TakenAt == p.LastAt {
		return
	}
	if p.Refused++; p.Refused == 1 {
		p.RefusedAt = p.LastAt
	}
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
	if p.NullsAt = since; since == 0 {
		p.Usual = p.Usual.plus(p.Latest, usualRecords)
	}
	p.Pauses, p.Lately, p.Latest, p.LastAt = pauses, recent.plus(Nulling{}, latelyRecords), Nulling{}, at
}

// NullsSince is the time from which far more records than usual have had values that landed null, or 0.
// A share that was there from the first arrival on is the usual one, unless it is nearly all.
func (p *Pulse) NullsSince() (since int64, recent Nulling) {
	if recent = p.Latest; recent.Records < leastTelling {
		recent = p.Lately.plus(p.Latest, math.Inf(1))
	}
	const nearlyAll, leastRise = 0.9, 0.02
	usual, bound := p.Usual.Share(), nearlyAll
	if p.Usual.Records > 0 {
		chance := 0.5 / math.Sqrt(max(recent.Records, 1))
		bound = usual + min(usual, (1-usual)/2) + leastRise + chance
	}
	switch {
	case math.Ceil(recent.Nulled) < leastTelling || recent.Share() < bound:
		return 0, recent
	case p.NullsAt != 0:
		return p.NullsAt, recent
	}
	return p.LastAt, recent
}

// RefusedInARow counts the records of a tap that have been refused since any shard last took one, if they are enough to tell.
func RefusedInARow(shards []Pulse) (records, since int64) {
	var takenAt int64
	for _, p := range shards {
		takenAt = max(takenAt, p.TakenAt)
	}
	for _, p := range shards {
		if p.Refused > 0 && p.LastAt > takenAt {
			if records += p.Refused; since == 0 || p.RefusedAt < since {
				since = p.RefusedAt
			}
		}
	}
	if records < leastTelling && takenAt != 0 {
		return 0, 0
	}
	return records, max(since, takenAt)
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
