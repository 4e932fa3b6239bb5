package coordinator

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/state"
)

// chargeLost counts as used the sessions that a lost agent had claimed, which frees the rest of its allowance.
// It leaves out those that were booked, as leave adds them.
func (r *run) chargeLost(id string) {
	if !slices.Contains(r.dealt(), id) {
		return // it never had a part, or has left one that is accounted for
	}
	charged := map[string]int64{}
	for _, p := range r.counted() {
		stake := r.progress[id].Statuses[p.Name]
		charged[p.Name] = claimed(stake)
		r.Sharing.Used = with(r.Sharing.Used, p.Name, r.Sharing.Used[p.Name]+claimed(stake)-stake.Admitted)
	}
	if len(charged) > 0 {
		r.Sharing.Charged = with(r.Sharing.Charged, id, charged)
	}
}

// claimed takes the booked sessions for the claim of an agent that makes none.
func claimed(s state.PopulationStatus) int64 { return cmp.Or(s.Claimed, s.Admitted) }

// reportedLate counts the sessions that lost agents have told of beyond their charge. An agent that was
// cut off from the store delivers its last samples when it is back.
func (r *run) reportedLate(population string) (n int64) {
	for id, charged := range r.Sharing.Charged {
		if _, dealt := r.Assignments[id]; !dealt {
			n += max(claimed(r.progress[id].Statuses[population])-charged[population], 0)
		}
	}
	return n
}
