package apply

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// disarm removes the schedules that the plan covers and does not want.
func disarm(p *plan.Plan, w *state.Workspace) {
	for _, name := range slices.Concat(w.LostSchedules, slices.Collect(maps.Keys(w.Disarmed)), slices.Collect(maps.Keys(w.Schedules))) {
		_, changes := p.SimulationAction(name)
		if covered := changes || len(p.Desired.Only) == 0; covered && p.Desired.Simulations[name].Schedule == nil {
			w.Disarm(name)
		}
	}
}

// arm sets what a simulation's firings run, and changes a run that is under way.
// It starts none, and the apply does not stay for one.
func (c *commit) arm(stored *state.Records, sim *program.Simulation) (err error) {
	action, changes := c.plan.SimulationAction(sim.Name)
	if !changes {
		return nil
	}
	w := stored.Workspace
	s := w.Schedules[sim.Name]
	// A line that is unchanged keeps its place, so that a firing that is due is not lost.
	if s.Cron != sim.Schedule.Cron || s.Timezone != sim.Schedule.Timezone {
		if s.Next, err = cron.Next(sim.Schedule.Cron, sim.Schedule.Timezone, time.Now()); err != nil {
			return fmt.Errorf("the schedule of simulation %s: %w", sim.Name, err)
		}
	}
	s.Cron, s.Timezone, s.Announce = sim.Schedule.Cron, sim.Schedule.Timezone, sim.Schedule.Announce
	s.Spec, s.FixedSeed = state.RunSpec{Simulation: sim.Name, CreatedAt: time.Now()}, sim.Seed != nil
	if s.FixedSeed {
		s.Spec.Seed = *sim.Seed
	}
	c.updateSpec(w, &s.Spec, sim)
	s.Spec.Changes, s.Spec.Generations = nil, nil
	w.Disarm(sim.Name)
	w.Schedules = maps.Collect(maps.All(w.Schedules))
	w.Schedules[sim.Name] = s

	if o := w.Latest(sim.Name); o != nil && action == planner.Update {
		if now := stored.Phase(o); !now.Ended() && now != state.Draining {
			c.updateSpec(w, o, sim)
			c.waits = append(c.waits, &runWait{run: o.Run, revision: o.Revision, goal: untilStarted, scheduled: true})
		}
	}
	return nil
}
