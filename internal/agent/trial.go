package agent

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// A trial's verdict is in when its hold ends, so its sessions get a quarter of
// the hold to finish, and at least this long.
const shortestTrialGrace = time.Second

// Ordered returns the simulation that an order runs: the program's own, or with
// a trial a copy at that level.
func Ordered(program *program.Program, name string, trial *state.SearchStep) (*program.Simulation, error) {
	sim := program.Simulation(name)
	if sim == nil {
		return nil, fmt.Errorf("the applied configuration has no simulation %q", name)
	}
	if trial == nil {
		return sim, nil
	}
	sim, err := sim.AtLevel(trial.Population, trial.Level, trial.Hold)
	if err != nil {
		return nil, err
	}
	if short := max(trial.Hold/4, shortestTrialGrace); short < sim.Grace {
		sim.Grace, sim.FullGrace = short, sim.Grace
	}
	return sim, nil
}
