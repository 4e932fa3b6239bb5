package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/state"
)

// leave waits until the agent is no longer staying, has its shards handed over, and returns errIdle.
func (a *agent) leave(ctx, staying context.Context, p *pulse) error {
	select {
	case <-ctx.Done():
		return nil
	case <-staying.Done():
	}
	why := context.Cause(staying)
	a.log.Printf("agent %s %v, and is leaving; another stops its load at once", a.id, why)
	p.amend(func(record *state.Agent) { record.Leaving = true })

	var stored *state.Records
	var updates <-chan state.Update
	err := a.insist(ctx, func() (err error) {
		stored, updates, err = a.store.Watch(ctx)
		return err
	})
	for err == nil {
		// Until its own word is in the store, it may yet be dealt shards.
		if self := stored.Agents[a.id]; self != nil && self.Leaving {
			if err = a.depart(ctx, stored, self, why); err != nil {
				break
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case u := <-updates:
			err = stored.Apply(u)
		}
	}
	return err
}

// depart drains what nobody else can carry on, and returns errIdle if the agent may go.
func (a *agent) depart(ctx context.Context, stored *state.Records, self *state.Agent, why error) error {
	var runs []*state.Run
	for i := range stored.Workspace.Specs {
		if r := stored.Run(&stored.Workspace.Specs[i]); !r.Phase.Ended() {
			runs = append(runs, r)
		}
	}
	d := membership.PeersOf(self, stored.Agents).Depart(self, runs)
	orphaned := func(o state.RunSpec) bool {
		return o.Stop == nil && (d.Last && !stored.Run(&o).Phase.Ended() || slices.Contains(d.Drain, o.Run))
	}
	if w := stored.Workspace; !slices.ContainsFunc(w.Specs, orphaned) && (!d.Last || len(w.Schedules) == 0) {
		if d.Free || d.Last && atRest(stored) {
			return errIdle
		}
		return nil
	}
	stop := state.Stop{Reason: fmt.Sprintf("its last agent %v", why), Early: true}
	return a.insist(ctx, func() error {
		w, err := a.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
			if d.Last {
				w.LoseSchedules()
			}
			for i, o := range w.Specs {
				if orphaned(o) {
					w.Specs[i].RequestStop(stop)
				}
			}
			return nil
		})
		if err == nil {
			stored.Workspace = w
		}
		return err
	})
}
