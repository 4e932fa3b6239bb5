package coordinator

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// stranded reports whether an agent came to the run's old end before it heard of
// a revision or a hold under which another goes on. An agent never starts again.
func (r *run) stranded(id string) bool {
	return r.closing(id) && r.goesOnPast(r.progress[id].Snapshot)
}

// goesOnPast reports whether an agent is still sending under a later course than one that came to its end.
func (r *run) goesOnPast(own state.Snapshot) bool {
	if !r.Phase.Active() {
		return false
	}
	for other := range r.Assignments {
		h := r.progress[other].Snapshot
		if !r.closing(other) && h.Serial > own.Serial && (h.Revision > own.Revision || h.Hold != own.Hold || h.Delay != own.Delay) {
			return true
		}
	}
	return false
}

// rescue records the load that a stranded agent leaves unsent, and frees its
// shards once its clients are gone, so that the total never goes over.
func (r *run) rescue(id string, clock time.Duration) {
	h, p := r.Assignments[id], r.progress[id]
	shards := h.Held()
	if shards.Len() == 0 || !r.stranded(id) {
		return
	}
	done, reason := p.Stage == state.StageDone, "agent "+id+" heard too late that the run goes on"
	gaps := slices.Clone(r.Sharing.PastGaps)
	if i := slices.IndexFunc(gaps, func(g state.Gap) bool { return g.Reason == reason }); i < 0 {
		r.noteGap(min(p.Elapsed, clock-1), clock, reason)
	} else if g := &gaps[i]; done || clock-g.At-g.For >= figuresEvery {
		g.For = clock - g.At
		r.Sharing.PastGaps, r.changed = gaps, true
		r.sumProgress()
	}
	if done {
		r.loosen(state.Transfer{Shards: shards, From: unusedIDs(h, p), At: clock, Lost: true})
		r.setHand(id, state.Assignment{Serial: h.Serial, Quotas: h.Quotas})
	}
}

// keepRemnant sets aside the shards of an agent that is done and about to leave. They
// are not loose, as nothing is missing unless the run is extended before the others end.
func (r *run) keepRemnant(id string, clock time.Duration) {
	h, p := r.Assignments[id], r.progress[id]
	if shards := h.Held(); shards.Len() > 0 {
		lot := state.Transfer{Shards: shards, From: unusedIDs(h, p), At: min(p.Elapsed, clock-1), Lost: true}
		p.Snapshot.Populations = nil
		r.Sharing.Finished = append(slices.Clone(r.Sharing.Finished), state.FinishedShards{Agent: id, Transfer: lot, Snapshot: p.Snapshot})
	}
}

// loosenRemnants frees the shards that a run has gone on without.
func (r *run) loosenRemnants(clock time.Duration) {
	var kept []state.FinishedShards
	for _, left := range r.Sharing.Finished {
		if !r.goesOnPast(left.Snapshot) {
			kept = append(kept, left)
			continue
		}
		r.noteGap(left.Transfer.At, clock, "agent "+left.Agent+" had left before the run was extended")
		r.loosen(left.Transfer)
	}
	r.Sharing.Finished = kept
}

// passedOver reports whether an agent has no more to do with the revision that the run is on.
func (r *run) passedOver(id string) bool {
	return r.closing(id) && r.Assignments[id].Shards.Len() == 0 && r.progress[id].Revision < r.Sharing.Snapshot.Revision
}
