package membership

import (
	"slices"

	"github.com/simload/simload/internal/state"
)

// Peers are the other agents that are alive and there to stay.
type Peers []*state.Agent

// PeersOf picks them from the records. An agent's own last heartbeat stands for the store's clock.
func PeersOf(self *state.Agent, agents map[string]*state.Agent) (peers Peers) {
	for id, a := range agents {
		if id != self.ID && !a.Leaving && a.Refused == "" && !a.Expired(self.Seen.Sub(a.Seen)) {
			peers = append(peers, a)
		}
	}
	return peers
}

// canRun reports whether any of them may take a run's shards.
func (p Peers) canRun(run string) bool {
	return slices.ContainsFunc(p, func(a *state.Agent) bool { return a.CannotRun[run] == "" })
}

// CanLead reports whether any of them may be able to compile all of these
// sources. A leader that cannot gives way to it; with none, it stays to fail the run.
func (p Peers) CanLead(configs []string) bool {
	return slices.ContainsFunc(p, func(a *state.Agent) bool { return Reads(a.Unreadable, configs) })
}

// Reads reports whether none of the configs is known to be unreadable.
func Reads(unreadable, configs []string) bool {
	return !slices.ContainsFunc(configs, func(c string) bool { return slices.Contains(unreadable, c) })
}

// Departure is what a leaving agent has yet to do.
type Departure struct {
	// Last is set if nobody stays: it drains everything, and sees that to its end.
	Last bool
	// Drain names the runs in which it holds shards that nobody else can take.
	Drain []string
	// Free is set if it may go now.
	Free bool
}

// Depart judges a leaving agent, given the runs that have not ended.
func (p Peers) Depart(self *state.Agent, runs []*state.Run) Departure {
	if len(p) == 0 && self.Refused == "" {
		return Departure{Last: true}
	}
	d := Departure{Free: true}
	for _, r := range runs {
		if !r.HasAssignment(self.ID) {
			continue
		}
		if d.Free = false; !p.canRun(r.ID) {
			d.Drain = append(d.Drain, r.ID)
		}
	}
	return d
}
