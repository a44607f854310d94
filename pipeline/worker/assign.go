package worker

import (
	"cmp"
	"maps"
	"slices"
)

// claim is what a member tells the leader.
type claim struct {
	// Known is the units that it can run. Members may differ on this for a moment after a change.
	Known unitList `json:"known"`
	// Held is the units that it was given and still has, and Draining those that it is giving up.
	Held     unitList `json:"held"`
	Draining unitList `json:"draining"`
	// Round differs each time. Kafka starts no rebalance for a member that joins again with the same claim.
	Round int `json:"round"`
}

// assign shares the units out: evenly for each owner, then evenly overall, and with few moves.
//
// A unit that has to move goes to nobody in this round. Its holder drains it and joins again, and the
// next round hands it on. So no unit ever runs in two members that the group knows of.
func assign(claims map[string]claim) map[string]unitList {
	p := newPlacement(claims)
	units := slices.SortedFunc(maps.Keys(p.able), func(a, b unitID) int {
		return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Topic, b.Topic))
	})
	var free, held []unitID
	for _, u := range units {
		if holder, ok := p.holder[u]; ok && slices.Contains(p.able[u], holder) {
			p.place(u, holder)
			held = append(held, u)
		} else {
			free = append(free, u)
		}
	}
	for _, u := range free {
		p.place(u, p.lightest(u))
	}
	for p.improve(free, len(free)) || p.improve(held, 1) { //nolint:revive // the condition does the work
	}
	shares := make(map[string]unitList, len(claims))
	for _, u := range units {
		if to := p.at[u]; p.holder[u] == to || p.busyOnlyIn(u, to) {
			shares[to] = append(shares[to], u)
		}
	}
	return shares
}

// placement is an assignment in the making.
type placement struct {
	able    map[unitID][]string // the members that know a unit
	holder  map[unitID]string
	busy    map[unitID][]string // the members in which it may still be running
	at      map[unitID]string
	total   map[string]int
	byOwner map[[2]string]int // by member and owner
}

func newPlacement(claims map[string]claim) *placement {
	p := &placement{
		able: map[unitID][]string{}, holder: map[unitID]string{}, busy: map[unitID][]string{},
		at: map[unitID]string{}, total: map[string]int{}, byOwner: map[[2]string]int{},
	}
	for _, member := range slices.Sorted(maps.Keys(claims)) {
		c := claims[member]
		for _, u := range c.Known {
			p.able[u] = append(p.able[u], member)
		}
		for _, u := range c.Held {
			p.holder[u] = member
		}
		for _, u := range slices.Concat(c.Held, c.Draining) {
			p.busy[u] = append(p.busy[u], member)
		}
	}
	return p
}

func (p *placement) busyOnlyIn(u unitID, member string) bool {
	return !slices.ContainsFunc(p.busy[u], func(other string) bool { return other != member })
}

func (p *placement) place(u unitID, member string) {
	if from, ok := p.at[u]; ok {
		p.total[from]--
		p.byOwner[[2]string{from, u.Owner}]--
	}
	p.at[u] = member
	p.total[member]++
	p.byOwner[[2]string{member, u.Owner}]++
}

// gaps is how many more units of u's owner, and how many more in all, member a has than b.
func (p *placement) gaps(u unitID, a, b string) (owner, total int) {
	return p.byOwner[[2]string{a, u.Owner}] - p.byOwner[[2]string{b, u.Owner}], p.total[a] - p.total[b]
}

func (p *placement) lightest(u unitID) string {
	return slices.MinFunc(p.able[u], func(a, b string) int { return cmp.Or(p.gaps(u, a, b)) })
}

// improve moves up to so many of the units, each of which makes the spread more even.
func (p *placement) improve(units []unitID, most int) bool {
	moves := 0
	for _, u := range units {
		if moves == most {
			break
		}
		to := p.lightest(u)
		if owner, total := p.gaps(u, p.at[u], to); owner > 1 || owner == 1 && total > 1 {
			p.place(u, to)
			moves++
		}
	}
	return moves > 0
}
