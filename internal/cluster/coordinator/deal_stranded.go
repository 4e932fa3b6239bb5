package coordinator

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// endedEarly reports whether an agent came to the run's old end before it heard of
// a revision or a hold under which another goes on. An agent never starts again.
func (r *run) endedEarly(id string) bool {
	return r.isDraining(id) && r.continuesPast(r.progress[id].Snapshot)
}

// continuesPast reports whether an agent is still sending under a later course than one that came to its end.
func (r *run) continuesPast(own state.Snapshot) bool {
	if !r.Phase.Active() {
		return false
	}
	for other := range r.Assignments {
		a := r.progress[other].Snapshot
		if !r.isDraining(other) && a.Serial > own.Serial && (a.Revision > own.Revision || a.Hold != own.Hold || a.Delay != own.Delay) {
			return true
		}
	}
	return false
}

// reclaimIfEndedEarly records the load that a stranded agent leaves unsent, and frees its
// shards once its clients are gone, so that the total never goes over.
func (r *run) reclaimIfEndedEarly(id string, clock time.Duration) {
	a, p := r.Assignments[id], r.progress[id]
	shards := a.Held()
	if shards.Len() == 0 || !r.endedEarly(id) {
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
		r.addUnassigned(state.Transfer{Shards: shards, From: unusedIDs(a, p), At: clock, Lost: true})
		r.setAssignment(id, state.Assignment{Serial: a.Serial, Quotas: a.Quotas})
	}
}

// keepFinishedShards sets aside the shards of an agent that is done and about to leave. They
// are not loose, as nothing is missing unless the run is extended before the others end.
func (r *run) keepFinishedShards(id string, clock time.Duration) {
	a, p := r.Assignments[id], r.progress[id]
	if shards := a.Held(); shards.Len() > 0 {
		transfer := state.Transfer{Shards: shards, From: unusedIDs(a, p), At: min(p.Elapsed, clock-1), Lost: true}
		p.Snapshot.Populations = nil
		r.Sharing.Finished = append(slices.Clone(r.Sharing.Finished), state.FinishedShards{Agent: id, Transfer: transfer, Snapshot: p.Snapshot})
	}
}

// releaseFinishedShards frees the shards that a run has gone on without.
func (r *run) releaseFinishedShards(clock time.Duration) {
	var kept []state.FinishedShards
	for _, finished := range r.Sharing.Finished {
		if !r.continuesPast(finished.Snapshot) {
			kept = append(kept, finished)
			continue
		}
		r.noteGap(finished.Transfer.At, clock, "agent "+finished.Agent+" had left before the run was extended")
		r.addUnassigned(finished.Transfer)
	}
	r.Sharing.Finished = kept
}

// skipsRevision reports whether an agent has no more to do with the revision that the run is on.
func (r *run) skipsRevision(id string) bool {
	return r.isDraining(id) && r.Assignments[id].Shards.Len() == 0 && r.progress[id].Revision < r.Sharing.Snapshot.Revision
}
