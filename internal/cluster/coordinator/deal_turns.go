package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// turnLead is how far ahead a turn is set, so that every agent hears of it in time.
const turnLead = 250 * time.Millisecond

// noteHeading keeps what a joiner needs, from the first agent to have made each turn.
func (r *run) noteHeading(p state.Progress) {
	known := r.Sharing.Snapshot
	if p.Snapshot.Revision > 0 && (r.Assignments[p.Agent].Alone || p.Snapshot.Serial > known.Serial ||
		p.Snapshot.Serial == known.Serial && known.Populations == nil) {
		r.Sharing.Snapshot = p.Snapshot
	}
}

func (r *run) lastTurn() state.ScheduledUpdate {
	if turns := r.Sharing.Updates; len(turns) > 0 {
		return turns[len(turns)-1]
	}
	return r.Sharing.Snapshot.ScheduledUpdate
}

// turn sets a time for what has changed since the last turn.
func (r *run) turn(clock time.Duration) {
	if r.undecided() {
		return
	}
	if len(r.dealt()) == 0 && r.Sharing.Snapshot.Revision != r.order.Revision {
		r.startAfresh()
	}
	last := r.lastTurn()
	r.forgetTurns()
	next := state.ScheduledUpdate{
		Serial: last.Serial + 1, At: max(clock+turnLead, last.At),
		Revision: last.Revision, Hold: r.Phase == state.Holding, Clients: r.TargetClients,
	}
	if last.Revision < r.order.Revision && r.canRevise() {
		next.Revision = r.order.Revision
	}
	if next.Revision != last.Revision || next.Hold != last.Hold || !maps.Equal(next.Clients, last.Clients) {
		r.Sharing.Updates, r.changed = append(slices.Clone(r.Sharing.Updates), next), true
	}
}

// forgetTurns drops those that every agent has made.
func (r *run) forgetTurns() {
	made := r.Sharing.Snapshot.Serial
	for id, h := range r.Assignments {
		if h.Serial > 0 && !r.closing(id) {
			made = min(made, r.progress[id].Snapshot.Serial)
		}
	}
	for len(r.Sharing.Updates) > 0 && r.Sharing.Updates[0].Serial <= made {
		r.Sharing.Updates = r.Sharing.Updates[1:]
	}
}

// canRevise reports whether every agent has the newest revision ready, and no
// shard is on its way: a revision may replace the population whose numbers it goes by.
func (r *run) canRevise() bool {
	dealt := r.dealt()
	if len(dealt) == 0 || slices.ContainsFunc(r.Sharing.Unassigned, func(lot state.Transfer) bool { return !lot.Lost }) {
		return false
	}
	return !slices.ContainsFunc(dealt, func(id string) bool {
		h := r.Assignments[id]
		return !r.closing(id) && (r.progress[id].Prepared != r.order.Revision || h.Outgoing.Len()+len(h.Incoming) > 0)
	})
}

// revising reports whether an agent has yet to make a turn to another revision.
func (r *run) revising() bool {
	revision := r.lastTurn().Revision
	return slices.ContainsFunc(r.dealt(), func(id string) bool { return !r.closing(id) && r.progress[id].Revision < revision })
}

// startAfresh is for a run that was revised while it had no agent. Nobody can
// continue the old numbering, so ids go on from well beyond it.
func (r *run) startAfresh() {
	const beyond = 1000 * unreported
	old := r.Sharing.Snapshot
	heading := state.Snapshot{ScheduledUpdate: old.ScheduledUpdate, HeldAt: old.HeldAt, Delay: old.Delay, Populations: map[string]state.PopulationSnapshot{}}
	heading.Serial, heading.Revision = r.lastTurn().Serial+1, r.order.Revision
	for name := range r.Declared.Actions {
		heading.Populations[name] = state.PopulationSnapshot{FirstID: (old.Populations[name].FirstID/beyond + 1) * beyond}
	}
	loose := slices.Clone(r.Sharing.Unassigned)
	for i := range loose {
		loose[i].Lost = true
	}
	r.Sharing.Snapshot, r.Sharing.Updates, r.Sharing.Unassigned, r.changed = heading, nil, loose, true
}
