package coordinator

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// stranded reports whether an agent came to the run's old end before it heard of
// a revision or a hold under which another goes on. An agent never starts again.
func (r *run) stranded(id string) bool {
	return r.closing(id) && r.goesOnPast(r.progress[id].Heading)
}

// goesOnPast reports whether an agent is still sending under a later course than one that came to its end.
func (r *run) goesOnPast(own state.Heading) bool {
	if !r.Phase.Going() {
		return false
	}
	for other := range r.Hands {
		h := r.progress[other].Heading
		if !r.closing(other) && h.Serial > own.Serial && (h.Revision > own.Revision || h.Hold != own.Hold || h.Delay != own.Delay) {
			return true
		}
	}
	return false
}

// rescue records the load that a stranded agent leaves unsent, and frees its
// shards once its clients are gone, so that the total never goes over.
func (r *run) rescue(id string, clock time.Duration) {
	h, p := r.Hands[id], r.progress[id]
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
		r.loosen(state.Lot{Shards: shards, From: unusedIDs(h, p), At: clock, Lost: true})
		r.setHand(id, state.Hand{Serial: h.Serial, Allowances: h.Allowances})
	}
}

// keepRemnant sets aside the shards of an agent that is done and about to leave. They
// are not loose, as nothing is missing unless the run is extended before the others end.
func (r *run) keepRemnant(id string, clock time.Duration) {
	h, p := r.Hands[id], r.progress[id]
	if shards := h.Held(); shards.Len() > 0 {
		lot := state.Lot{Shards: shards, From: unusedIDs(h, p), At: min(p.Elapsed, clock-1), Lost: true}
		p.Heading.Populations = nil
		r.Sharing.Remnants = append(slices.Clone(r.Sharing.Remnants), state.Remnant{Agent: id, Lot: lot, Heading: p.Heading})
	}
}

// loosenRemnants frees the shards that a run has gone on without.
func (r *run) loosenRemnants(clock time.Duration) {
	var kept []state.Remnant
	for _, left := range r.Sharing.Remnants {
		if !r.goesOnPast(left.Heading) {
			kept = append(kept, left)
			continue
		}
		r.noteGap(left.Lot.At, clock, "agent "+left.Agent+" had left before the run was extended")
		r.loosen(left.Lot)
	}
	r.Sharing.Remnants = kept
}

// passedOver reports whether an agent has no more to do with the revision that the run is on.
func (r *run) passedOver(id string) bool {
	return r.closing(id) && r.Hands[id].Shards.Len() == 0 && r.progress[id].Revision < r.Sharing.Heading.Revision
}
