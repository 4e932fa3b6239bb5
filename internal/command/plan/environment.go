package plan

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// coveredSimulations returns the simulations that a plan is to run, and the checks of the pools that it is to keep.
func (p *Plan) coveredSimulations(current planner.Current) (simulations []*program.Simulation) {
	for _, name := range p.Desired.SelectedSimulations(current) {
		if sim := p.Loaded.Program.Simulation(name); sim != nil {
			simulations = append(simulations, sim)
		}
	}
	for _, name := range p.Desired.SelectedPools(current) {
		if pool := p.Loaded.Program.Pool(name); pool != nil {
			simulations = append(simulations, pool.Restoration)
		}
	}
	return simulations
}

// envComparison asks the embedded agent which values of env() differ from this process's.
type envComparison struct {
	store   *store.Store
	changes map[string][]string
	err     error
}

// envChanges returns a planner.Desired's EnvChanges. Nothing in the store depends on the values,
// so only a live agent can tell; without one, nothing is running that could have old values.
func envChanges(
	ctx context.Context, s *store.Store, stored *state.Records, p *program.Program,
) (map[string][]string, error) {
	if s.Shared() || s.OwnsServer() {
		return nil, nil
	}
	c := envComparison{store: s, changes: map[string][]string{}}
	w := stored.Workspace
	for _, sim := range p.Simulations {
		if spec := w.Latest(sim.Name); spec != nil && !stored.Phase(spec).Ended() {
			c.compareSimulation(ctx, "simulation."+sim.Name, sim, spec.Config)
		}
		if schedule, armed := w.Schedules[sim.Name]; armed {
			c.compareSimulation(ctx, "simulation."+sim.Name, sim, schedule.Spec.Config)
		}
	}
	for _, pool := range p.Pools {
		if spec, known := w.Pools[pool.Name]; known && !spec.Closed() {
			c.compareSimulation(ctx, state.PoolAddress(pool.Name), pool.Restoration, spec.Config)
		}
	}
	return c.changes, c.err
}

func (c *envComparison) compareSimulation(ctx context.Context, address string, sim *program.Simulation, config string) {
	c.compare(ctx, address, sim.EnvReads(os.LookupEnv), config)
	if len(c.changes[address]) == 0 {
		return
	}
	for _, provider := range sim.UsedProviders() {
		c.compare(ctx, address+".provider."+provider.Address, provider.EnvReads(os.LookupEnv), config)
	}
}

func (c *envComparison) compare(ctx context.Context, address string, reads program.EnvReads, digest string) {
	if len(reads) == 0 || c.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	var names []string
	request := store.EnvironmentRequest{Config: digest, Environment: config.CaptureEnvironment(reads)}
	names, c.err = c.store.CompareEnvironment(ctx, request)
	for _, name := range names {
		if label := reads.Label(name); !slices.Contains(c.changes[address], label) {
			c.changes[address] = append(c.changes[address], label)
		}
	}
}

// checkEnvChanges refuses a saved plan if applying it here would change other variables than it showed.
func checkEnvChanges(planned, now map[string][]string) error {
	var names []string
	for _, address := range slices.AppendSeq(slices.Collect(maps.Keys(planned)), maps.Keys(now)) {
		for _, name := range slices.Concat(planned[address], now[address]) {
			if slices.Contains(planned[address], name) != slices.Contains(now[address], name) {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return fmt.Errorf("%w: it was made with another value of %s in the environment, or with another agent running; "+
		"apply it with the same values, or plan again", ErrStale, strings.Join(slices.Compact(names), ", "))
}
