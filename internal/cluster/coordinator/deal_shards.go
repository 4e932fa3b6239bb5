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
	// maxTransferWait is how long the arrivals of loose shards wait for a taker. After
	// that they have fallen in a gap, and are never sent.
	maxTransferWait = 3 * time.Second

	// lostIDMargin is more ids than an agent can use between its last sample and its death.
	lostIDMargin = 1_000_000_000
)

// maxShardOwners is how many agents a run's limits leave something for. A further
// one would get arrivals and no room, or a part of max_per_second and no client.
func (r *run) maxShardOwners() int {
	limit := traffic.Shards
	if r.simulation == nil {
		return limit
	}
	limits, peak := r.simulation.Limits, 0
	for _, p := range r.simulation.Populations {
		if p.Model == program.Open {
			limit, peak = min(limit, p.MaxClients), traffic.Shards
		} else {
			peak = max(peak, p.PeakClients(r.simulation.End))
		}
	}
	if limits.MaxPerSecond > 0 {
		limit = min(limit, peak)
	}
	return max(min(limit, cmp.Or(limits.MaxClients, limit)), 1)
}

// owners returns the agents that are to have shards, those that hold most first.
func (r *run) owners(agents candidates) []string {
	ids := slices.DeleteFunc(r.activeAgents(), func(id string) bool {
		return !slices.Contains(agents.eligible, id) || r.isDraining(id) || r.Assignments[id].Dismissed
	})
	slices.SortStableFunc(ids, func(a, b string) int { return r.Assignments[b].Shards.Len() - r.Assignments[a].Shards.Len() })
	return ids[:min(len(ids), r.maxShardOwners())]
}

// desiredShares returns the shares that the hands are to come to.
func (r *run) desiredShares(owners []string) map[string]traffic.Share {
	limit := int64(r.maxShardOwners())
	leavesNoRoom := func(shares map[string]traffic.Share) bool {
		return slices.ContainsFunc(owners, func(id string) bool { return shares[id].Count(limit) == 0 })
	}
	held, even := map[string]traffic.Share{}, 0
	for _, id := range owners {
		held[id] = traffic.Share(r.Assignments[id].Shards)
		if n := held[id].Len(); n == traffic.Shards/len(owners) || n == traffic.Shards/len(owners)+1 {
			even += n
		}
	}
	if even < traffic.Shards {
		held = traffic.Rebalance(held, owners)
	}
	if leavesNoRoom(held) {
		return traffic.Rebalance(nil, owners)
	}
	return held
}

// moveShards hands loose shards to their takers, and asks givers for theirs. A
// taker is told to wait first, lest it end just before arrivals come its way.
func (r *run) moveShards(clock time.Duration, next map[string]state.Assignment, agents candidates) {
	if r.awaitsLoneAgent() {
		return
	}
	wanted, active := r.desiredShares(r.owners(agents)), r.activeAgents()
	// movable leaves out the shards of agents that have come to their end, whether or not those are still there.
	var movable, notAwaited state.Shards
	for _, transfer := range r.Sharing.Unassigned {
		movable = movable.Union(transfer.Shards)
	}
	for _, id := range active {
		if a := r.Assignments[id]; !r.isDraining(id) {
			if movable = movable.Union(a.Held()); !a.Waiting || !r.hasAcked(id) {
				notAwaited = notAwaited.Union(state.Shards(wanted[id]))
			}
		}
	}
	r.expireTransfers(clock)
	unassigned, revising := r.Sharing.Unassigned, r.isRevising()
	for _, id := range active {
		a, want := next[id], state.Shards(wanted[id])
		if !r.hasAcked(id) || r.isDraining(id) || a.Dismissed {
			continue
		}
		if !revising {
			a.Incoming = r.takeUnassigned(want, unassigned, clock)
			for _, transfer := range a.Incoming {
				a.Shards = a.Shards.Union(transfer.Shards)
			}
			// Giving and gaining at once would count the gained seats against the given clients.
			if surplus := a.Shards.Minus(want); len(a.Incoming) == 0 && surplus.Intersect(notAwaited).Len() == 0 {
				a.Outgoing, a.Shards = surplus, a.Shards.Minus(surplus)
			}
		}
		a.Waiting = want.Minus(a.Shards).Intersect(movable).Len() > 0
		a.Dismissed = !slices.Contains(agents.eligible, id) && a.Held().Len() == 0
		next[id] = a
	}
}

// takeUnassigned removes from the loose shards those that an agent wants. all are those
// that were loose as the deal began, whose takers share spawn_rate.
func (r *run) takeUnassigned(want state.Shards, all []state.Transfer, clock time.Duration) (incoming []state.Transfer) {
	var rest []state.Transfer
	gained, moving := 0, 0
	for _, transfer := range r.Sharing.Unassigned {
		part := transfer
		if part.Shards = transfer.Shards.Intersect(want); part.Shards.Len() > 0 {
			if part.Lost {
				r.noteGap(transfer.At, clock, noDestination)
				part.At = clock
			}
			incoming, gained = append(incoming, part), gained+part.Shards.Len()
		}
		if transfer.Shards = transfer.Shards.Minus(want); transfer.Shards.Len() > 0 {
			rest = append(rest, transfer)
		}
	}
	for _, transfer := range all {
		moving += transfer.Shards.Len()
	}
	for _, a := range r.Assignments {
		moving += a.Outgoing.Len()
	}
	for i := range incoming {
		incoming[i].SpawnShare, r.Sharing.Unassigned = float64(gained)/float64(moving), rest
	}
	return incoming
}

// reserveRoom keeps takers out of the room that givers' clients have yet to leave.
func (r *run) reserveRoom(next map[string]state.Assignment) {
	for id, a := range next {
		if !r.hasAcked(id) || len(a.Incoming)+len(a.Reserved) == 0 {
			continue
		}
		a.Reserved = nil
		for other := range r.Assignments {
			for name, status := range r.progress[other].Statuses {
				if other != id && status.Stopping > 0 {
					a.Reserved = withEntry(a.Reserved, name, a.Reserved[name]+status.Stopping)
				}
			}
		}
		next[id] = a
	}
}

// withEntry returns a copy of a map, with one entry set.
func withEntry[V any](m map[string]V, key string, v V) map[string]V {
	next := make(map[string]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = v
	return next
}

func (r *run) addUnassigned(transfer state.Transfer) {
	if transfer.Shards.Len() > 0 {
		r.Sharing.Unassigned, r.changed = append(slices.Clone(r.Sharing.Unassigned), transfer), true
	}
}

// expireTransfers gives up on the arrivals that have waited too long for a taker.
func (r *run) expireTransfers(clock time.Duration) {
	for i, transfer := range r.Sharing.Unassigned {
		if !transfer.Lost && clock-transfer.At > maxTransferWait {
			r.Sharing.Unassigned, r.changed = slices.Clone(r.Sharing.Unassigned), true
			r.Sharing.Unassigned[i].Lost = true
		}
	}
}

func nextIDs(p state.Progress) map[string]int64 {
	ids := map[string]int64{}
	for name, status := range p.Statuses {
		ids[name] = status.NextID
	}
	return ids
}

// unusedIDs are above those known to be used in a hand, which its agent may not have taken up.
func unusedIDs(a state.Assignment, p state.Progress) map[string]int64 {
	ids := nextIDs(p)
	for _, transfer := range a.Incoming {
		for name, from := range transfer.From {
			ids[name] = max(ids[name], from)
		}
	}
	return ids
}

// removeAgent lets go of an agent whose every session is accounted for.
func (r *run) removeAgent(id string) {
	p := r.progress[id]
	for name, status := range p.Statuses {
		r.Sharing.Used = withEntry(r.Sharing.Used, name, r.Sharing.Used[name]+status.Admitted)
	}
	for _, g := range p.Gaps {
		r.Sharing.PastGaps = state.WithGap(slices.Clone(r.Sharing.PastGaps), g)
	}
	r.removeAssignment(id)
}

// removeLostAgent lets go of an agent that has died.
func (r *run) removeLostAgent(id string, clock time.Duration) {
	a, p := r.Assignments[id], r.progress[id]
	ids := unusedIDs(a, p)
	for name := range r.Declared.Actions {
		ids[name] += lostIDMargin
	}
	if a.Alone {
		r.Sharing.Shared = true
	}
	r.chargeLost(id)
	shards, sending := a.Held(), false
	for _, level := range p.Populations {
		sending = sending || level.Active > 0
	}
	r.addUnassigned(state.Transfer{Shards: shards, From: ids, At: clock, Lost: true})
	if r.removeAgent(id); shards.Len() > 0 || sending {
		r.noteGap(min(p.Elapsed, clock-1), clock, "agent "+id+" was lost")
	}
}

// noDestination is the reason for a gap in which shards lay loose.
const noDestination = "no agent could take over the load"

// noteGap records a gap. Time for which shards lay loose lengthens the gap that loosened them.
func (r *run) noteGap(from, until time.Duration, reason string) {
	if until <= from {
		return
	}
	gaps := slices.Clone(r.Sharing.PastGaps)
	i := slices.IndexFunc(gaps, func(g state.Gap) bool { return reason == noDestination && g.At <= from && from <= g.At+g.For })
	if i >= 0 {
		gaps[i].For = max(gaps[i].For, until-gaps[i].At)
	} else {
		gaps = state.WithGap(gaps, state.Gap{At: from, For: until - from, Reason: reason})
	}
	r.Sharing.PastGaps, r.changed = gaps, true
	r.sumProgress()
}
