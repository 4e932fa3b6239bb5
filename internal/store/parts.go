package store

import (
	"cmp"
	"strings"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/traffic"
)

// Coordinates reports whether an agent holds the coordinator's lease.
func (st *State) Coordinates(agent string) bool {
	return st.Lease != nil && st.Lease.Agent == agent && !st.Lease.Resigned
}

// Part returns an agent's share of the shards of the runs that have not ended,
// from 0 to 1, and why it takes none, of all runs or of some.
func (st *State) Part(a *model.Agent) (share float64, idle string) {
	var held, all int
	var reasons []string
	for i := range st.Workspace.Orders {
		run := st.Run(&st.Workspace.Orders[i])
		if why := a.Unable[run.ID]; why != "" {
			reasons = append(reasons, "simulation."+run.Simulation+": "+why)
		}
		if !run.Phase.Ended() {
			held, all = held+run.Hands[a.ID].Shards.Len(), all+traffic.Shards
		}
	}
	if a.Leaving {
		reasons = []string{"it is leaving"}
	}
	return float64(held) / float64(max(all, 1)), cmp.Or(a.Refused, strings.Join(reasons, "; "))
}
