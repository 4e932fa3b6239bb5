package clustersim

import (
	"time"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/state"
)

// leave is a SIGTERM: the agent hands its shards over and exits, and its machine is down for a time.
func (a *agent) leave(downFor time.Duration) {
	a.record.Leaving = true
	a.amend()
	a.every(checkEvery, func() {
		free := false
		a.ask(checkEvery, atStore(func() { free = !a.ended() && a.depart() }), func(answered bool) {
			if answered && free {
				a.duties.DropAll()
				a.stop("it has left")
				a.bidFarewell(true, func() { a.restart(downFor, a.skew) })
			}
		})
	})
}

// depart reports whether the agent may go. The last one drains every run first.
func (a *agent) depart() bool {
	self := a.store.Agents[a.record.ID]
	if self == nil || !self.Leaving {
		return false
	}
	var runs []*state.Run
	stopped := true
	for _, o := range a.store.Workspace.Specs {
		if r := a.store.Run(&o); !r.Phase.Ended() {
			runs, stopped = append(runs, r), stopped && o.Stop != nil
		}
	}
	d := membership.PeersOf(self, a.store.Agents).Depart(self, runs)
	if !stopped && (d.Last || len(d.Drain) > 0) {
		a.store.change(func(w *state.Workspace) { w.StopAll(state.Stop{Reason: "its last agent left", Early: true}) })
	}
	return d.Free || d.Last && len(runs) == 0
}
