package coordinator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

const (
	// freshFor is how long the arrivals of loose shards wait for a taker. After
	// that they have fallen in a gap, and are never sent.
	freshFor = 3 * time.Second

	// unreported is more ids than an agent can use between its last sample and its death.
	unreported = 1_000_000_000
)

// mostTakers is how many agents a run's limits leave something for. A further
// one would get arrivals and no room, or a part of max_per_second and no client.
func (r *run) mostTakers() int {
	most := traffic.Shards
	if r.simulation == nil {
		return most
	}
	limits, peak := r.simulation.Limits, 0
	for _, p := range r.simulation.Populations {
		if p.Model == program.Open {
			most, peak = min(most, p.MaxClients), traffic.Shards
		} else {
			peak = max(peak, p.PeakClients(r.simulation.End))
		}
	}
	if limits.MaxPerSecond > 0 {
		most = min(most, peak)
	}
	return max(min(most, cmp.Or(limits.MaxClients, most)), 1)
}

// takers returns the agents that are to have shards, those that hold most first.
func (r *run) takers(t table) []string {
	ids := slices.DeleteFunc(r.dealt(), func(id string) bool {
		return !slices.Contains(t.able, id) || r.closing(id) || r.Assignments[id].Dismissed
	})
	slices.SortStableFunc(ids, func(a, b string) int { return r.Assignments[b].Shards.Len() - r.Assignments[a].Shards.Len() })
	return ids[:min(len(ids), r.mostTakers())]
}

// wanted returns the shares that the hands are to come to.
func (r *run) wanted(takers []string) map[string]traffic.Share {
	most := int64(r.mostTakers())
	roomless := func(shares map[string]traffic.Share) bool {
		return slices.ContainsFunc(takers, func(id string) bool { return shares[id].Count(most) == 0 })
	}
	held, even := map[string]traffic.Share{}, 0
	for _, id := range takers {
		held[id] = traffic.Share(r.Assignments[id].Shards)
		if n := held[id].Len(); n == traffic.Shards/len(takers) || n == traffic.Shards/len(takers)+1 {
			even += n
		}
	}
	if even < traffic.Shards {
		held = traffic.Rebalance(held, takers)
	}
	if roomless(held) {
		return traffic.Rebalance(nil, takers)
	}
	return held
}

// moveShards hands loose shards to their takers, and asks givers for theirs. A
// taker is told to wait first, lest it end just before arrivals come its way.
func (r *run) moveShards(clock time.Duration, next map[string]state.Assignment, t table) {
	if r.undecided() {
		return
	}
	wanted, dealt := r.wanted(r.takers(t)), r.dealt()
	// movable leaves out the shards of agents that have come to their end, whether or not those are still there.
	var movable, unexpected state.Shards
	for _, lot := range r.Sharing.Unassigned {
		movable = movable.Union(lot.Shards)
	}
	for _, id := range dealt {
		if h := r.Assignments[id]; !r.closing(id) {
			if movable = movable.Union(h.Held()); !h.Waiting || !r.answered(id) {
				unexpected = unexpected.Union(state.Shards(wanted[id]))
			}
		}
	}
	r.spoil(clock)
	loose, revising := r.Sharing.Unassigned, r.revising()
	for _, id := range dealt {
		h, want := next[id], state.Shards(wanted[id])
		if !r.answered(id) || r.closing(id) || h.Dismissed {
			continue
		}
		if !revising {
			h.Incoming = r.take(want, loose, clock)
			for _, lot := range h.Incoming {
				h.Shards = h.Shards.Union(lot.Shards)
			}
			// Giving and gaining at once would count the gained seats against the given clients.
			if surplus := h.Shards.Minus(want); len(h.Incoming) == 0 && surplus.Intersect(unexpected).Len() == 0 {
				h.Outgoing, h.Shards = surplus, h.Shards.Minus(surplus)
			}
		}
		h.Waiting = want.Minus(h.Shards).Intersect(movable).Len() > 0
		h.Dismissed = !slices.Contains(t.able, id) && h.Held().Len() == 0
		next[id] = h
	}
}

// take removes from the loose shards those that an agent wants. all are those
// that were loose as the deal began, whose takers share spawn_rate.
func (r *run) take(want state.Shards, all []state.Transfer, clock time.Duration) (gains []state.Transfer) {
	var rest []state.Transfer
	gained, moving := 0, 0
	for _, lot := range r.Sharing.Unassigned {
		gain := lot
		if gain.Shards = lot.Shards.Intersect(want); gain.Shards.Len() > 0 {
			if gain.Lost {
				r.noteGap(lot.At, clock, noTaker)
				gain.At = clock
			}
			gains, gained = append(gains, gain), gained+gain.Shards.Len()
		}
		if lot.Shards = lot.Shards.Minus(want); lot.Shards.Len() > 0 {
			rest = append(rest, lot)
		}
	}
	for _, lot := range all {
		moving += lot.Shards.Len()
	}
	for _, h := range r.Assignments {
		moving += h.Outgoing.Len()
	}
	for i := range gains {
		gains[i].SpawnShare, r.Sharing.Unassigned = float64(gained)/float64(moving), rest
	}
	return gains
}

// reserve keeps takers out of the room that givers' clients have yet to leave.
func (r *run) reserve(next map[string]state.Assignment) {
	for id, h := range next {
		if !r.answered(id) || len(h.Incoming)+len(h.Reserved) == 0 {
			continue
		}
		h.Reserved = nil
		for other := range r.Assignments {
			for name, stake := range r.progress[other].Statuses {
				if other != id && stake.Stopping > 0 {
					h.Reserved = with(h.Reserved, name, h.Reserved[name]+stake.Stopping)
				}
			}
		}
		next[id] = h
	}
}

// with returns a copy of a map, with one entry set.
func with[V any](m map[string]V, key string, v V) map[string]V {
	next := make(map[string]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = v
	return next
}

func (r *run) loosen(lot state.Transfer) {
	if lot.Shards.Len() > 0 {
		r.Sharing.Unassigned, r.changed = append(slices.Clone(r.Sharing.Unassigned), lot), true
	}
}

// spoil gives up on the arrivals that have waited too long for a taker.
func (r *run) spoil(clock time.Duration) {
	for i, lot := range r.Sharing.Unassigned {
		if !lot.Lost && clock-lot.At > freshFor {
			r.Sharing.Unassigned, r.changed = slices.Clone(r.Sharing.Unassigned), true
			r.Sharing.Unassigned[i].Lost = true
		}
	}
}

func nextIDs(p state.Progress) map[string]int64 {
	ids := map[string]int64{}
	for name, stake := range p.Statuses {
		ids[name] = stake.NextID
	}
	return ids
}

// unusedIDs are above those known to be used in a hand, which its agent may not have taken up.
func unusedIDs(h state.Assignment, p state.Progress) map[string]int64 {
	ids := nextIDs(p)
	for _, lot := range h.Incoming {
		for name, from := range lot.From {
			ids[name] = max(ids[name], from)
		}
	}
	return ids
}

// leave lets go of an agent whose every session is accounted for.
func (r *run) leave(id string) {
	p := r.progress[id]
	for name, stake := range p.Statuses {
		r.Sharing.Used = with(r.Sharing.Used, name, r.Sharing.Used[name]+stake.Admitted)
	}
	for _, g := range p.Gaps {
		r.Sharing.PastGaps = state.WithGap(slices.Clone(r.Sharing.PastGaps), g)
	}
	r.dropHand(id)
}

// bury lets go of an agent that has died.
func (r *run) bury(id string, clock time.Duration) {
	h, p := r.Assignments[id], r.progress[id]
	ids := unusedIDs(h, p)
	for name := range r.Declared.Actions {
		ids[name] += unreported
	}
	if h.Alone {
		r.Sharing.Shared = true
	}
	r.chargeLost(id)
	shards, sending := h.Held(), false
	for _, level := range p.Populations {
		sending = sending || level.Active > 0
	}
	r.loosen(state.Transfer{Shards: shards, From: ids, At: clock, Lost: true})
	if r.leave(id); shards.Len() > 0 || sending {
		r.noteGap(min(p.Elapsed, clock-1), clock, "agent "+id+" was lost")
	}
}

// noTaker is the reason for a gap in which shards lay loose.
const noTaker = "no agent could take over the load"

// noteGap records a gap. Time for which shards lay loose lengthens the gap that loosened them.
func (r *run) noteGap(from, until time.Duration, reason string) {
	if until <= from {
		return
	}
	gaps := slices.Clone(r.Sharing.PastGaps)
	i := slices.IndexFunc(gaps, func(g state.Gap) bool { return reason == noTaker && g.At <= from && from <= g.At+g.For })
	if i >= 0 {
		gaps[i].For = max(gaps[i].For, until-gaps[i].At)
	} else {
		gaps = state.WithGap(gaps, state.Gap{At: from, For: until - from, Reason: reason})
	}
	r.Sharing.PastGaps, r.changed = gaps, true
	r.sumProgress()
}
