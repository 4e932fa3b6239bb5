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
	// maxTransferWait is how long the arrivals of unassigned shards wait for a destination agent. After that they fall in
	// a gap, and are never sent.
	maxTransferWait = 3 * time.Second

	// lostIDMargin is more ids than an agent can use between its last sample and its death.
	lostIDMargin = 1_000_000_000
)

// maxShardOwners returns how many agents a run's limits can be divided among. A further agent would get arrivals but no
// part of max_clients, or a part of max_per_second but no client to use it.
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

// chooseOwners returns the cores of the agents that should have shards. If the run's limits allow fewer than all, those
// are the ones that rank highest. It reorders ids.
func (r *run) chooseOwners(ids []string, agents candidates, rank func(id string) int) map[string]int {
	if limit := r.maxShardOwners(); len(ids) > limit {
		slices.SortStableFunc(ids, func(a, b string) int { return rank(b) - rank(a) })
		ids = ids[:limit]
	}
	cores := make(map[string]int, len(ids))
	for _, id := range ids {
		cores[id] = agents.cores[id]
	}
	return cores
}

// deal divides the shards among owners by their cores. A small limit is divided in whole clients, at least one for each
// owner. So every owner gets at least one client's part of the shards, and with it that part of the arrivals and of
// max_per_second.
func (r *run) deal(held map[string]traffic.Share, owners map[string]int) map[string]traffic.Share {
	return traffic.Rebalance(held, owners, traffic.Shards/r.maxShardOwners())
}

// desiredShares returns the shards that each agent should have, moving as few as it can.
func (r *run) desiredShares(agents candidates) map[string]traffic.Share {
	ids := slices.DeleteFunc(r.activeAgents(), func(id string) bool {
		return !agents.isEligible(id) || r.isDraining(id) || r.Assignments[id].Dismissed
	})
	owners := r.chooseOwners(ids, agents, func(id string) int { return r.Assignments[id].Shards.Len() })
	held := make(map[string]traffic.Share, len(owners))
	for id := range owners {
		held[id] = traffic.Share(r.Assignments[id].Shards)
	}
	shares, limit := r.deal(held, owners), int64(r.maxShardOwners())
	for _, share := range shares {
		if share.Count(limit) == 0 { // it would get no part of the limit
			return r.deal(nil, owners)
		}
	}
	return shares
}

// moveShards assigns unassigned shards, and asks agents to give up those that belong elsewhere. A destination agent is
// first told to wait, so that it does not finish just before the arrivals reach it.
func (r *run) moveShards(clock time.Duration, next map[string]state.Assignment, agents candidates) {
	wanted, active := r.desiredShares(agents), r.activeAgents()
	// movable leaves out the shards of agents that are draining or done. notAwaited are the shards whose
	// destination has not acknowledged that it waits for them.
	var unassigned, notAwaited state.Shards
	for _, transfer := range r.Sharing.Unassigned {
		unassigned = unassigned.Union(transfer.Shards)
	}
	movable, inTransfer := unassigned, unassigned.Len()
	for _, id := range active {
		a := r.Assignments[id]
		inTransfer += a.Outgoing.Len()
		if !r.isDraining(id) {
			movable = movable.Union(a.OwnedOrOutgoing())
			if !a.Waiting || !r.hasAcked(id) {
				notAwaited = notAwaited.Union(state.Shards(wanted[id]))
			}
		}
	}
	r.expireTransfers(clock)
	revising := r.isRevising()
	for _, id := range active {
		a, want := next[id], state.Shards(wanted[id])
		if !r.hasAcked(id) || r.isDraining(id) || a.Dismissed {
			continue
		}
		if !revising {
			a.Incoming = r.takeUnassigned(want.Intersect(unassigned), inTransfer, clock)
			for _, transfer := range a.Incoming {
				a.Shards = a.Shards.Union(transfer.Shards)
			}
			// An agent never gives and takes shards at once, or its outgoing clients would fill the incoming room.
			if surplus := a.Shards.Minus(want); len(a.Incoming) == 0 && surplus.Intersect(notAwaited).Len() == 0 {
				a.Outgoing, a.Shards = surplus, a.Shards.Minus(surplus)
			}
		}
		a.Waiting = want.Minus(a.Shards).Intersect(movable).Len() > 0
		a.Dismissed = !agents.isEligible(id) && a.OwnedOrOutgoing().Len() == 0
		next[id] = a
	}
}

// takeUnassigned removes the shards in want from the unassigned ones, and returns them as transfers. inTransfer
// counts the shards that were unassigned or outgoing when this rebalance began; their destinations share spawn_rate.
func (r *run) takeUnassigned(want state.Shards, inTransfer int, clock time.Duration) []state.Transfer {
	if want.Len() == 0 {
		return nil
	}
	var incoming, rest []state.Transfer
	taken := 0
	for _, transfer := range r.Sharing.Unassigned {
		part := transfer
		part.Shards = transfer.Shards.Intersect(want)
		if part.Shards.Len() > 0 {
			if part.Lost {
				r.noteGap(transfer.At, clock, noDestinationReason)
				part.At = max(clock, transfer.At)
			}
			incoming = append(incoming, part)
			taken += part.Shards.Len()
		}
		transfer.Shards = transfer.Shards.Minus(want)
		if transfer.Shards.Len() > 0 {
			rest = append(rest, transfer)
		}
	}
	for i := range incoming {
		incoming[i].SpawnShare, r.Sharing.Unassigned = float64(taken)/float64(inTransfer), rest
	}
	return incoming
}

// reserveRoom tells destination agents how much of max_clients the source agents' stopping clients still take up.
func (r *run) reserveRoom(next map[string]state.Assignment) {
	stopping := map[string]int{}
	for id := range r.Assignments {
		for name, status := range r.progress[id].Statuses {
			stopping[name] += status.Stopping
		}
	}
	for id, a := range next {
		if !r.hasAcked(id) || len(a.Incoming)+len(a.Reserved) == 0 {
			continue
		}
		a.Reserved = nil
		for name, all := range stopping {
			if others := all - r.progress[id].Statuses[name].Stopping; others > 0 {
				a.Reserved = withEntry(a.Reserved, name, others)
			}
		}
		next[id] = a
	}
}

func withEntry[V any](m map[string]V, key string, v V) map[string]V {
	next := make(map[string]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = v
	return next
}

func (r *run) addUnassigned(transfer state.Transfer) {
	if transfer.Shards.Len() > 0 {
		r.Sharing.Unassigned, r.changed = append(r.Sharing.Unassigned, transfer), true
	}
}

// addLost frees the shards of an agent that did not hand them over. If it missed an update, it may have gone on at a
// higher rate, and used the ids of arrivals that are still to come.
func (r *run) addLost(transfer state.Transfer, last state.Snapshot) {
	if transfer.Shards.Len() > 0 && last.Serial < r.lastUpdate().Serial {
		r.Sharing.IDShift += lostIDMargin
	}
	r.addUnassigned(transfer)
}

// expireTransfers marks as lost the transfers that have waited too long for a destination.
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

// unusedIDs returns, by population, an id above all that are known to be used in an assignment's shards. The agent may
// not have applied the assignment yet.
func unusedIDs(a state.Assignment, p state.Progress) map[string]int64 {
	ids := nextIDs(p)
	for _, transfer := range a.Incoming {
		for name, from := range transfer.From {
			ids[name] = max(ids[name], from)
		}
	}
	return ids
}

// removeAgent removes an agent from the run, and keeps the count of its sessions and its gaps.
func (r *run) removeAgent(id string) {
	p := r.progress[id]
	for name, status := range p.Statuses {
		r.Sharing.Used = withEntry(r.Sharing.Used, name, r.Sharing.Used[name]+status.Admitted)
	}
	for _, g := range p.Gaps {
		r.Sharing.PastGaps = state.WithGap(slices.Clone(r.Sharing.PastGaps), g)
	}
	r.assigned, r.changed, r.reassigned = nil, true, true
	delete(r.Assignments, id)
	delete(r.progress, id)
	r.sumProgress()
}

// removeLostAgent removes an agent that has died. Its shards become unassigned, and its silence a gap.
func (r *run) removeLostAgent(id string, clock time.Duration) {
	a, p := r.Assignments[id], r.progress[id]
	// An agent that shuts down expires at once. If its clock was ahead, it has sent arrivals that are not due here yet.
	clock = max(clock, p.Elapsed+1)
	ids := unusedIDs(a, p)
	for name := range r.Declared.Actions {
		ids[name] += lostIDMargin
	}
	if a.Alone {
		r.Sharing.Shared = true
	}
	r.countLostClaims(id)
	shards, sending := a.OwnedOrOutgoing(), false
	for _, level := range p.Populations {
		sending = sending || level.Active > 0
	}
	r.addLost(state.Transfer{Shards: shards, From: ids, At: clock, Lost: true}, p.Snapshot)
	r.removeAgent(id)
	if shards.Len() > 0 || sending {
		r.noteGap(min(p.Elapsed, clock-1), clock, "agent "+id+" was lost")
	}
}

// noDestinationReason is the reason for a gap in which shards were unassigned.
const noDestinationReason = "no agent could take over the load"

// noteGap records a gap. Time in which shards were unassigned extends the gap that freed them.
func (r *run) noteGap(from, until time.Duration, reason string) {
	if until <= from {
		return
	}
	gaps := slices.Clone(r.Sharing.PastGaps)
	i := slices.IndexFunc(gaps, func(g state.Gap) bool { return g.At <= from && from <= g.At+g.For })
	if i >= 0 && reason == noDestinationReason {
		gaps[i].For = max(gaps[i].For, until-gaps[i].At)
	} else {
		gaps = state.WithGap(gaps, state.Gap{At: from, For: until - from, Reason: reason})
	}
	r.Sharing.PastGaps, r.changed = gaps, true
	r.sumProgress()
}

// sendingSnapshots returns the snapshots of the agents that are still sending, one for each update that any is at.
func (r *run) sendingSnapshots() (snapshots []state.Snapshot) {
	if !r.Phase.Active() {
		return nil
	}
	for id := range r.Assignments {
		s := r.progress[id].Snapshot
		isSame := func(other state.Snapshot) bool {
			return s.Serial == other.Serial && s.Revision == other.Revision && s.Hold == other.Hold && s.Delay == other.Delay
		}
		if !r.isDraining(id) && !slices.ContainsFunc(snapshots, isSame) {
			snapshots = append(snapshots, s)
		}
	}
	return snapshots
}

// wasExtendedSince reports whether any agent is still sending under a later revision or hold than the snapshot's.
func wasExtendedSince(snapshot state.Snapshot, sending []state.Snapshot) bool {
	return slices.ContainsFunc(sending, func(s state.Snapshot) bool {
		differs := s.Revision > snapshot.Revision || s.Hold != snapshot.Hold || s.Delay != snapshot.Delay
		return s.Serial > snapshot.Serial && differs
	})
}

// reclaimIfEndedEarly handles an agent that reached the run's old end before it learned of a revision or a hold under
// which another agent continues. An agent never restarts a run, so its unsent load is recorded as a gap. Its shards are
// freed only once its clients are gone, so that the planned number of clients is never exceeded.
func (r *run) reclaimIfEndedEarly(id string, clock time.Duration, sending []state.Snapshot) {
	a, p := r.Assignments[id], r.progress[id]
	shards := a.OwnedOrOutgoing()
	if shards.Len() == 0 || !r.isDraining(id) || !wasExtendedSince(p.Snapshot, sending) {
		return
	}
	done, reason := p.Stage == state.StageDone, "agent "+id+" had stopped before it learned that the run was extended"
	clock = max(clock, p.Elapsed) // its clock may be ahead
	gaps := slices.Clone(r.Sharing.PastGaps)
	if i := slices.IndexFunc(gaps, func(g state.Gap) bool { return g.Reason == reason }); i < 0 {
		r.noteGap(min(p.Elapsed, clock-1), clock, reason)
	} else if g := &gaps[i]; done || clock-g.At-g.For >= figuresInterval {
		g.For = clock - g.At
		r.Sharing.PastGaps, r.changed = gaps, true
		r.sumProgress()
	}
	if done {
		r.addLost(state.Transfer{Shards: shards, From: unusedIDs(a, p), At: clock, Lost: true}, p.Snapshot)
		r.setAssignment(id, state.Assignment{Serial: a.Serial, Quotas: a.Quotas})
	}
}

// keepFinishedShards sets aside the shards of an agent that is done and about to leave. They are not unassigned, since
// no load is missing unless the run is extended before the other agents end.
func (r *run) keepFinishedShards(id string, clock time.Duration) {
	a, p := r.Assignments[id], r.progress[id]
	if shards := a.OwnedOrOutgoing(); shards.Len() > 0 {
		transfer := state.Transfer{Shards: shards, From: unusedIDs(a, p), At: min(p.Elapsed, clock-1), Lost: true}
		p.Snapshot.Populations = nil
		finished := state.FinishedShards{Agent: id, Transfer: transfer, Snapshot: p.Snapshot}
		r.Sharing.Finished = append(slices.Clone(r.Sharing.Finished), finished)
	}
}

// releaseFinishedShards makes finished shards unassigned if the run was extended after their agent left.
func (r *run) releaseFinishedShards(clock time.Duration, sending []state.Snapshot) {
	var kept []state.FinishedShards
	for _, finished := range r.Sharing.Finished {
		if !wasExtendedSince(finished.Snapshot, sending) {
			kept = append(kept, finished)
			continue
		}
		r.noteGap(finished.Transfer.At, clock, "agent "+finished.Agent+" had left before the run was extended")
		r.addLost(finished.Transfer, finished.Snapshot)
	}
	r.Sharing.Finished = kept
}

// skipsRevision reports whether an agent is draining without shards, and so will never apply the current revision.
func (r *run) skipsRevision(id string) bool {
	return r.isDraining(id) && r.Assignments[id].Shards.Len() == 0 && r.progress[id].Revision < r.Sharing.Snapshot.Revision
}
