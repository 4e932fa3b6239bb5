package agent

import (
	"context"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/state"
)

// recoverFromLapses ends the embedded agent's runs whenever its right to send has lapsed, as after a
// freeze or a stalled disk. It lets the agent send again only once they have ended.
func (m *member) recoverFromLapses(ctx context.Context) error {
	for sleep(ctx, retryPause) {
		if m.pulse.lapsed() && m.endRuns(ctx) {
			m.pulse.reckon(func(now time.Time) { m.pulse.heartbeat.Recover(now) })
			notify(m.pulse.changed)
		}
	}
	return nil
}

// endRuns stops the runs that have started, and reports whether none is left.
func (m *member) endRuns(ctx context.Context) bool {
	stored, err := m.store.Read(ctx)
	if err != nil {
		return false // an agent whose store stays away ends with its heartbeat
	}
	sending := func(o state.RunSpec) bool {
		phase := stored.Run(&o).Phase
		return phase != state.Starting && !phase.Ended()
	}
	unstopped := func(o state.RunSpec) bool { return sending(o) && (o.Stop == nil || !o.Stop.Halt) }
	if !slices.ContainsFunc(stored.Workspace.Specs, unstopped) {
		return !slices.ContainsFunc(stored.Workspace.Specs, sending)
	}
	_, err = m.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		for i, o := range w.Specs {
			if unstopped(o) {
				w.Specs[i].RequestStop(state.LostStop(membership.Lapse))
			}
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		m.log.Printf("%s, and its runs could not be ended: %v", membership.Lapse, err)
	}
	return false
}
