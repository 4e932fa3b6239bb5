package coordinator

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// candidates is who a run can be dealt to.
type candidates struct {
	// eligible are the agents that are live, and neither leaving, refused nor unable to run it.
	eligible []string
	// isReady reports whether an agent has prepared the run.
	isReady func(id string) bool
	// expired are the agents that are certain to send nothing more.
	expired []string
}

// rebalance moves a run's hands one step towards an even share for every able agent.
// Each step follows from the record and the agents' progress alone, so that a
// successor can take the next.
func (r *run) rebalance(now time.Time, agents candidates) {
	if r.Phase == state.Starting {
		r.assignInitial(agents.eligible)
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
	r.scheduleUpdate(clock)
	r.startReadyAgents(next, agents)
	r.moveShards(clock, next, agents)
	r.reserveRoom(next)
	r.updateQuotas(next)
	r.publishAssignments(next)
}

// assignInitial deals a run that has not started, in which nothing needs handing over.
func (r *run) assignInitial(eligible []string) {
	assignments, shares := map[string]state.Assignment{}, traffic.Rebalance(nil, eligible[:min(len(eligible), r.maxShardOwners())])
	for _, id := range eligible {
		assignments[id] = state.Assignment{Serial: 1, Shards: state.Shards(shares[id]), Alone: len(eligible) == 1}
	}
	sharing := state.Sharing{Shared: len(eligible) > 1, Snapshot: state.Snapshot{ScheduledUpdate: state.ScheduledUpdate{Revision: r.spec.Revision}}}
	if sharing.Shared {
		r.setInitialQuotas(assignments)
	}
	if len(assignments)+len(r.Assignments) > 0 && !reflect.DeepEqual(assignments, r.Assignments) || !reflect.DeepEqual(sharing, r.Sharing) {
		r.Assignments, r.Sharing, r.changed = assignments, sharing, true
	}
}

// activeAgents returns, in order, the agents whose samples are expected now.
func (r *run) activeAgents() []string {
	ids := make([]string, 0, len(r.Assignments))
	for id, a := range r.Assignments {
		if a.Held() != (state.Shards{}) || a.Serial > 0 && r.progress[id].Assignment > 0 {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// hasAcked reports whether an agent has taken up its hand, and so may be given the next.
func (r *run) hasAcked(id string) bool {
	serial := r.Assignments[id].Serial
	return serial > 0 && r.progress[id].Assignment >= serial
}

// isDraining reports whether an agent will start no more sessions.
func (r *run) isDraining(id string) bool { return r.progress[id].Stage >= state.StageDraining }

// setAssignment and removeAssignment leave the earlier map as it was, for those who still hold a record with it.
func (r *run) setAssignment(id string, a state.Assignment) {
	r.Assignments, r.changed = withEntry(r.Assignments, id, a), true
}

func (r *run) removeAssignment(id string) {
	r.Assignments, r.changed = maps.Clone(r.Assignments), true
	delete(r.Assignments, id)
	delete(r.progress, id)
	r.sumProgress()
}

// publishAssignments gives each agent its next hand, if that differs.
func (r *run) publishAssignments(next map[string]state.Assignment) {
	for id, a := range next {
		old := r.Assignments[id]
		if reflect.DeepEqual(a, old) {
			continue
		}
		a.Serial = old.Serial + 1
		r.setAssignment(id, a)
	}
}

// inviteAgents has newcomers prepare the run, and ends a lone agent's freedom once
// its shards have to move.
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
		eligible := slices.Contains(agents.eligible, id)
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

// startReadyAgents lets the newcomers that are ready start, with no shards yet.
func (r *run) startReadyAgents(next map[string]state.Assignment, agents candidates) {
	if r.awaitsLoneAgent() {
		return
	}
	for _, id := range agents.eligible {
		if next[id].Serial == 0 && agents.isReady(id) {
			next[id] = state.Assignment{Serial: 1, Waiting: true}
		}
	}
}

// awaitsLoneAgent reports whether an agent that was alone has yet to say where it had come.
func (r *run) awaitsLoneAgent() bool {
	for _, a := range r.Assignments {
		if a.Alone {
			return true
		}
	}
	return false
}

// applyAcks takes in what agents have answered, and lets go of those that are gone.
func (r *run) applyAcks(clock time.Duration, agents candidates) {
	for _, id := range slices.Sorted(maps.Keys(r.Assignments)) {
		r.reclaimIfEndedEarly(id, clock)
		a, p := r.Assignments[id], r.progress[id]
		if r.hasAcked(id) && (a.Outgoing.Len() > 0 || len(a.Incoming) > 0 || a.Alone && r.Sharing.Shared) {
			r.addUnassigned(state.Transfer{Shards: a.Outgoing, From: nextIDs(p), At: clock})
			a.Outgoing, a.Incoming, a.Alone = state.Shards{}, nil, false
			r.setAssignment(id, a)
		}
		eligible, started := slices.Contains(agents.eligible, id), a.Held().Len() > 0 || p.Assignment > 0
		switch done := p.Stage == state.StageDone; {
		case done && (a.Dismissed || !eligible && len(r.activeAgents()) > 1):
			r.keepFinishedShards(id, clock)
			r.removeAgent(id)
		case !done && slices.Contains(agents.expired, id):
			r.removeLostAgent(id, clock)
		case !eligible && !started:
			r.removeAgent(id)
		}
	}
	r.releaseFinishedShards(clock)
}
