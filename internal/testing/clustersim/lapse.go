package clustersim

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// noteRight takes in how far an agent's right to send reaches, on true time. If every earlier right has
// lapsed by more than clocks may differ, the runs that the store has a record of must never send again.
func (w *world) noteRight(until time.Duration) {
	if w.now > w.rightUntil+2*state.MaxSkew {
		for _, l := range w.target.runs {
			if w.store.Runs[l.id] != nil {
				l.silentFrom = min(l.silentFrom, w.now)
			}
		}
	}
	w.rightUntil = max(w.rightUntil, until)
}

// replaceLostRun waits until a coordinator has judged the latest run, and applies again if that is lost.
func (w *world) replaceLostRun() {
	w.pass(w.timeout) // an agent may yet lapse for the trouble before
	w.await(func() bool {
		return slices.ContainsFunc(w.machines, func(m *machine) bool {
			a := m.agent
			return a != nil && !a.ended() && a.grant.Covers(a.clock()) &&
				a.leader != nil && a.leader.coordinator != nil && !a.leader.writing
		})
	})
	stop := w.store.Run(w.store.Workspace.Latest("main")).Stop
	if stop != nil && stop.Lost {
		w.happen("lost run", "")
		w.apply()
	}
}
