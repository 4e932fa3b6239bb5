package coordinator

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/model"
)

// stranded reports whether an agent came to the run's old end before it heard of
// a revision or a hold under which another goes on. An agent never starts again.
func (r *run) stranded(id string) bool {
	if !r.Phase.Going() || !r.closing(id) {
		return false
	}
	own := r.progress[id].Heading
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
	shards := h.Shards.With(h.Giving)
	if shards.Len() == 0 || !r.stranded(id) {
		return
	}
	done, reason := p.Stage == model.StageDone, "agent "+id+" heard too late that the run goes on"
	gaps := slices.Clone(r.Sharing.PastGaps)
	if i := slices.IndexFunc(gaps, func(g model.Gap) bool { return g.Reason == reason }); i < 0 {
		r.noteGap(min(p.Elapsed, clock-1), clock, reason)
	} else if g := &gaps[i]; done || clock-g.At-g.For >= figuresEvery {
		g.For = clock - g.At
		r.Sharing.PastGaps, r.changed = gaps, true
		r.sumProgress()
	}
	if done {
		r.loosen(model.Lot{Shards: shards, From: unusedIDs(h, p), At: clock, Lost: true})
		r.setHand(id, model.Hand{Serial: h.Serial, Allowances: h.Allowances})
	}
}

// passedOver reports whether an agent has no more to do with the revision that the run is on.
func (r *run) passedOver(id string) bool {
	return r.closing(id) && r.Hands[id].Shards.Len() == 0 && r.progress[id].Revision < r.Sharing.Heading.Revision
}
