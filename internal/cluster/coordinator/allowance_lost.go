package coordinator

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/state"
)

// chargeLost counts as used the sessions that a lost agent had claimed, which frees the rest of its allowance.
// It leaves out those that were booked, as leave adds them.
func (r *run) chargeLost(id string) {
	if !slices.Contains(r.activeAgents(), id) {
		return // it never had a part, or has left one that is accounted for
	}
	charged := map[string]int64{}
	for _, p := range r.populations() {
		status := r.progress[id].Statuses[p.Name]
		charged[p.Name] = claimed(status)
		r.Sharing.Used = withEntry(r.Sharing.Used, p.Name, r.Sharing.Used[p.Name]+claimed(status)-status.Admitted)
	}
	if len(charged) > 0 {
		r.Sharing.Charged = withEntry(r.Sharing.Charged, id, charged)
	}
}

// claimed takes the booked sessions for the claim of an agent that makes none.
func claimed(s state.PopulationStatus) int64 { return cmp.Or(s.Claimed, s.Admitted) }

// reportedLate counts the sessions that lost agents have told of beyond their charge. An agent that was
// cut off from the store delivers its last samples when it is back.
func (r *run) reportedLate(population string) (n int64) {
	for id, charged := range r.Sharing.Charged {
		if _, assigned := r.Assignments[id]; !assigned {
			n += max(claimed(r.progress[id].Statuses[population])-charged[population], 0)
		}
	}
	return n
}
