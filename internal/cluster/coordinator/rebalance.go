package coordinator

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// candidates are the agents that a run can be assigned to.
type candidates struct {
	// eligible are the agents that are alive, are not leaving, were not refused by the cluster, and can run it.
	eligible []string
	// cores has the cores of each eligible agent.
	cores map[string]int
	// isReady reports whether an agent has prepared the run.
	isReady func(id string) bool
	// expired are the agents that are certain to send nothing more.
	expired map[string]bool
}

func (c candidates) isEligible(id string) bool {
	_, eligible := c.cores[id]
	return eligible
}

// rebalance moves a run's assignments one step towards a share for every eligible agent in proportion to its cores. A
// step depends only on the record and the agents' progress, so a new coordinator can take the next one.
func (r *run) rebalance(now time.Time, agents candidates) {
	if r.Phase == state.Starting {
		r.assignInitial(agents)
		return
	}
	clock := max(now.Sub(r.StartedAt), 0)
	r.applyAcks(clock, agents)
	if !r.Phase.Active() {
		return
	}
	r.inviteAgents(agents)
	if !r.Sharing.Shared {
		return
	}
	next := maps.Clone(r.Assignments)
	if !r.awaitsLoneAgent() {
		r.scheduleUpdate(clock)
		r.startReadyAgents(next, agents)
		r.moveShards(clock, next, agents)
	}
	r.reserveRoom(next)
	r.updateQuotas(next)
	r.publishAssignments(next)
}

// assignInitial assigns a run that has not started, and so needs no transfers.
func (r *run) assignInitial(agents candidates) {
	assignments, eligible := map[string]state.Assignment{}, agents.eligible
	mostCores := func(id string) int { return agents.cores[id] }
	shares := r.deal(nil, r.chooseOwners(slices.Clone(eligible), agents, mostCores))
	for _, id := range eligible {
		assignments[id] = state.Assignment{Serial: 1, Shards: state.Shards(shares[id]), Alone: len(eligible) == 1}
	}
	sharing := state.Sharing{Shared: len(eligible) > 1}
	sharing.Snapshot.Revision = r.spec.Revision
	if sharing.Shared {
		r.setInitialQuotas(assignments)
	}
	reassigned := len(assignments)+len(r.Assignments) > 0 && !reflect.DeepEqual(assignments, r.Assignments)
	if reassigned || !reflect.DeepEqual(sharing, r.Sharing) {
		r.Assignments, r.Sharing, r.assigned = assignments, sharing, nil
		r.changed, r.reassigned = true, true
	}
}

// assignedAgents returns the sorted ids of the agents that have an assignment. The caller must not change them.
func (r *run) assignedAgents() []string {
	if r.assigned == nil {
		r.assigned = slices.Sorted(maps.Keys(r.Assignments))
	}
	return r.assigned
}

// activeAgents returns the sorted ids of the agents that are expected to send samples.
func (r *run) activeAgents() []string {
	ids := make([]string, 0, len(r.Assignments))
	for _, id := range r.assignedAgents() {
		if r.isActive(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (r *run) isActive(id string) bool {
	a := r.Assignments[id]
	return a.OwnedOrOutgoing() != (state.Shards{}) || a.Serial > 0 && r.progress[id].Assignment > 0
}

// hasAcked reports whether an agent has applied its assignment, and so may be given the next.
func (r *run) hasAcked(id string) bool {
	serial := r.Assignments[id].Serial
	return serial > 0 && r.progress[id].Assignment >= serial
}

// isDraining reports whether an agent will start no more sessions.
func (r *run) isDraining(id string) bool { return r.progress[id].Stage >= state.StageDraining }

func (r *run) setAssignment(id string, a state.Assignment) {
	if r.Assignments == nil {
		r.Assignments = map[string]state.Assignment{}
	}
	if _, known := r.Assignments[id]; !known {
		r.assigned = nil
	}
	r.Assignments[id], r.changed, r.reassigned = a, true, true
}

// publishAssignments gives each agent its next assignment, if that differs from its current one.
func (r *run) publishAssignments(next map[string]state.Assignment) {
	for id, a := range next {
		if old := r.Assignments[id]; !reflect.DeepEqual(a, old) {
			a.Serial = old.Serial + 1
			r.setAssignment(id, a)
		}
	}
}

// inviteAgents gives each new agent an empty assignment, which makes it prepare the run. It marks the run as shared
// once the shards of its only agent have to move; from then on that agent must wait for scheduled updates.
func (r *run) inviteAgents(agents candidates) {
	for _, id := range agents.eligible {
		if _, has := r.Assignments[id]; !has {
			delete(r.progress, id)
			r.setAssignment(id, state.Assignment{})
		}
	}
	if r.Sharing.Shared {
		return
	}
	for id, a := range r.Assignments {
		eligible := agents.isEligible(id)
		if a.Alone && !eligible || !a.Alone && eligible && agents.isReady(id) {
			r.Sharing.Shared, r.changed = true, true
		}
	}
	for id, a := range r.Assignments {
		if a.Alone && r.Sharing.Shared {
			lone := map[string]state.Assignment{id: a}
			r.setInitialQuotas(lone)
			r.setAssignment(id, state.Assignment{Serial: a.Serial + 1, Shards: a.Shards, Alone: true, Quotas: lone[id].Quotas})
		}
	}
}

// startReadyAgents lets the invited agents that have prepared the run start it, with no shards yet.
func (r *run) startReadyAgents(next map[string]state.Assignment, agents candidates) {
	for _, id := range agents.eligible {
		if next[id].Serial == 0 && agents.isReady(id) {
			next[id] = state.Assignment{Serial: 1, Waiting: true}
		}
	}
}

// awaitsLoneAgent reports whether an agent that ran the run alone has yet to acknowledge that it is now shared.
func (r *run) awaitsLoneAgent() bool {
	for _, a := range r.Assignments {
		if a.Alone {
			return true
		}
	}
	return false
}

// applyAcks completes the transfers that agents have acknowledged, and removes the agents that are done or lost.
func (r *run) applyAcks(clock time.Duration, agents candidates) {
	sending := r.sendingSnapshots()
	for _, id := range r.assignedAgents() {
		r.reclaimIfEndedEarly(id, clock, sending)
		a, p := r.Assignments[id], r.progress[id]
		if r.hasAcked(id) && (a.Outgoing.Len() > 0 || len(a.Incoming) > 0 || a.Alone && r.Sharing.Shared) {
			r.addUnassigned(state.Transfer{Shards: a.Outgoing, From: nextIDs(p), At: clock})
			a.Outgoing, a.Incoming, a.Alone = state.Shards{}, nil, false
			r.setAssignment(id, a)
		}
		eligible, started := agents.isEligible(id), a.OwnedOrOutgoing().Len() > 0 || p.Assignment > 0
		switch done := p.Stage == state.StageDone; {
		case done && r.isFlushing(id) && !agents.expired[id]:
			// It stays, so that the run counts what its export drops.
		case done && (a.Dismissed || !eligible && len(r.activeAgents()) > 1):
			r.keepFinishedShards(id, clock)
			r.removeAgent(id)
		case !done && agents.expired[id]:
			r.removeLostAgent(id, clock)
		case !eligible && !started:
			r.removeAgent(id)
		}
	}
	r.releaseFinishedShards(clock, r.sendingSnapshots())
}

// updateDelay is how far ahead an update is scheduled, so that every agent learns of it in time.
const updateDelay = 250 * time.Millisecond

// noteSnapshot keeps the state that a joining agent starts from, as reported by the first agent to apply an update.
func (r *run) noteSnapshot(p state.Progress) {
	known := r.Sharing.Snapshot
	if p.Snapshot.Revision > 0 && (r.Assignments[p.Agent].Alone || p.Snapshot.Serial > known.Serial ||
		p.Snapshot.Serial == known.Serial && known.Populations == nil) {
		r.Sharing.Snapshot = p.Snapshot
	}
}

func (r *run) lastUpdate() state.ScheduledUpdate {
	if updates := r.Sharing.Updates; len(updates) > 0 {
		return updates[len(updates)-1]
	}
	return r.Sharing.Snapshot.ScheduledUpdate
}

// scheduleUpdate sets a time at which all agents apply the changes since the last update: a new revision, a hold, or
// the sizes of populations with a target.
func (r *run) scheduleUpdate(clock time.Duration) {
	if len(r.activeAgents()) == 0 && r.Sharing.Snapshot.Revision != r.spec.Revision {
		r.resetSnapshot()
	}
	last := r.lastUpdate()
	r.pruneUpdates()
	next := state.ScheduledUpdate{
		Serial: last.Serial + 1, At: max(clock+updateDelay, last.At),
		Revision: last.Revision, Hold: r.Phase == state.Holding, Clients: r.TargetClients,
	}
	if last.Revision < r.spec.Revision && r.canRevise() {
		next.Revision = r.spec.Revision
	}
	if next.Revision != last.Revision || next.Hold != last.Hold || !maps.Equal(next.Clients, last.Clients) {
		r.Sharing.Updates, r.changed = append(slices.Clone(r.Sharing.Updates), next), true
	}
}

// pruneUpdates drops the updates that every agent has applied.
func (r *run) pruneUpdates() {
	applied := r.Sharing.Snapshot.Serial
	for id, a := range r.Assignments {
		if a.Serial > 0 && !r.isDraining(id) {
			applied = min(applied, r.progress[id].Snapshot.Serial)
		}
	}
	for len(r.Sharing.Updates) > 0 && r.Sharing.Updates[0].Serial <= applied {
		r.Sharing.Updates = r.Sharing.Updates[1:]
	}
}

// canRevise reports whether every agent has prepared the newest revision and no shard is in transfer. A revision may
// replace the population whose client ids a transfer refers to.
func (r *run) canRevise() bool {
	active := r.activeAgents()
	if len(active) == 0 || slices.ContainsFunc(r.Sharing.Unassigned, func(t state.Transfer) bool { return !t.Lost }) {
		return false
	}
	return !slices.ContainsFunc(active, func(id string) bool {
		a := r.Assignments[id]
		return !r.isDraining(id) && (r.progress[id].Prepared != r.spec.Revision || a.Outgoing.Len()+len(a.Incoming) > 0)
	})
}

// isRevising reports whether an agent has yet to apply an update to a new revision.
func (r *run) isRevising() bool {
	revision := r.lastUpdate().Revision
	isBehind := func(id string) bool { return !r.isDraining(id) && r.progress[id].Revision < revision }
	return slices.ContainsFunc(r.activeAgents(), isBehind)
}

// resetSnapshot handles a run that was revised while it had no agent. Client ids restart far above the old ones.
func (r *run) resetSnapshot() {
	const idBlock = 1000 * lostIDMargin
	old := r.Sharing.Snapshot
	snapshot := old
	snapshot.Populations = map[string]state.PopulationSnapshot{}
	snapshot.Serial, snapshot.Revision = r.lastUpdate().Serial+1, r.spec.Revision
	for name := range r.Declared.Actions {
		firstID := (old.Populations[name].FirstID/idBlock + 1) * idBlock
		snapshot.Populations[name] = state.PopulationSnapshot{FirstID: firstID}
	}
	unassigned := slices.Clone(r.Sharing.Unassigned)
	for i := range unassigned {
		unassigned[i].Lost = true
	}
	r.Sharing.Snapshot, r.Sharing.Updates, r.Sharing.Unassigned, r.changed = snapshot, nil, unassigned, true
}
