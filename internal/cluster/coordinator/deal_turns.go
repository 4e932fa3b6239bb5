package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// updateDelay is how far ahead a turn is set, so that every agent hears of it in time.
const updateDelay = 250 * time.Millisecond

// noteSnapshot keeps what a joiner needs, from the first agent to have made each turn.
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

// scheduleUpdate sets a time for what has changed since the last turn.
func (r *run) scheduleUpdate(clock time.Duration) {
	if r.awaitsLoneAgent() {
		return
	}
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

// pruneUpdates drops those that every agent has made.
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

// canRevise reports whether every agent has the newest revision ready, and no
// shard is on its way: a revision may replace the population whose numbers it goes by.
func (r *run) canRevise() bool {
	active := r.activeAgents()
	if len(active) == 0 || slices.ContainsFunc(r.Sharing.Unassigned, func(transfer state.Transfer) bool { return !transfer.Lost }) {
		return false
	}
	return !slices.ContainsFunc(active, func(id string) bool {
		a := r.Assignments[id]
		return !r.isDraining(id) && (r.progress[id].Prepared != r.spec.Revision || a.Outgoing.Len()+len(a.Incoming) > 0)
	})
}

// isRevising reports whether an agent has yet to make a turn to another revision.
func (r *run) isRevising() bool {
	revision := r.lastUpdate().Revision
	return slices.ContainsFunc(r.activeAgents(), func(id string) bool { return !r.isDraining(id) && r.progress[id].Revision < revision })
}

// resetSnapshot is for a run that was revised while it had no agent. Nobody can
// continue the old numbering, so ids go on from well beyond it.
func (r *run) resetSnapshot() {
	const idBlock = 1000 * lostIDMargin
	old := r.Sharing.Snapshot
	snapshot := state.Snapshot{ScheduledUpdate: old.ScheduledUpdate, HeldAt: old.HeldAt, Delay: old.Delay, Populations: map[string]state.PopulationSnapshot{}}
	snapshot.Serial, snapshot.Revision = r.lastUpdate().Serial+1, r.spec.Revision
	for name := range r.Declared.Actions {
		snapshot.Populations[name] = state.PopulationSnapshot{FirstID: (old.Populations[name].FirstID/idBlock + 1) * idBlock}
	}
	unassigned := slices.Clone(r.Sharing.Unassigned)
	for i := range unassigned {
		unassigned[i].Lost = true
	}
	r.Sharing.Snapshot, r.Sharing.Updates, r.Sharing.Unassigned, r.changed = snapshot, nil, unassigned, true
}
