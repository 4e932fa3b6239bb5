package compile

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/lang/workload"
)

// tryName names the simulation and the population of a try if the configuration has none that runs the behavior.
const tryName = "try"

// Try returns a simulation in which one client runs one session of a behavior, or nil after an error. Its params, seed,
// area, pool, client and names come from the first population that runs the behavior, in the named simulation unless
// that is "".
func Try(cfg *hclspec.Config, schemas map[string]*schema.Provider,
	behavior, simulation string) (*program.Simulation, hcl.Diagnostics) {
	prog, diags := Compile(cfg, schemas)
	if diags.HasErrors() {
		return nil, diags
	}
	c := newCompilerFor(prog, cfg, schemas)
	block := c.Blocks["behavior"][behavior]
	if block == nil {
		return nil, unknownName("behavior", behavior, decode.SortedKeys(c.Blocks["behavior"]))
	}
	from, candidates := &program.Simulation{Grace: defaultGrace}, prog.Simulations
	if simulation != "" {
		from = prog.Simulation(simulation)
		if from == nil {
			var names []string
			for _, s := range candidates {
				names = append(names, s.Name)
			}
			return nil, unknownName("simulation", simulation, names)
		}
		candidates = []*program.Simulation{from}
	}
	template := &program.Population{Name: tryName, Client: &program.Client{}}
	if s, p := findPopulationRunning(candidates, behavior); p != nil {
		from, template = s, p
	}
	sim := c.trySimulation(block, from, template)
	diags = c.Sorted()
	if diags.HasErrors() {
		return nil, diags
	}
	return sim, diags
}

// findPopulationRunning returns the first population that can run a behavior, or nil.
func findPopulationRunning(simulations []*program.Simulation,
	behavior string) (*program.Simulation, *program.Population) {
	for _, s := range simulations {
		for _, p := range s.Populations {
			if slices.Contains(reachableFrom(p).behaviorNames(), behavior) {
				return s, p
			}
		}
	}
	return nil, nil
}

func (c *compiler) trySimulation(behavior *hclspec.Block, from *program.Simulation,
	template *program.Population) *program.Simulation {
	sim := &program.Simulation{
		Name: from.Name, Seed: from.Seed, Grace: from.Grace, End: traffic.Never, EndsWithPopulations: true,
		ParamNames: from.ParamNames, Params: from.Params, ParamSensitive: from.ParamSensitive,
		Secrets: slices.Clone(from.Secrets),
	}
	simCtx := c.enter(sim)
	own, _ := c.clientOf(behavior)
	b := c.bind(simCtx, cmp.Or(own, c.Blocks["client"][template.Client.Name]))
	p := workload.NewPopulation(template.Name)
	p.Load, p.TotalSessions = traffic.Constant(1), 1
	p.Area, p.AreaSetting, p.Pool = template.Area, template.AreaSetting, template.Pool
	p.Client, p.Mix = b.client, []program.WeightedBehavior{{Behavior: b.compileBehavior(behavior), Weight: 1}}
	b.recordPools(p)
	if p.Pool == nil {
		reason := behavior.Address() + " runs in no population that has a pool. Put it in one with pool = pool.NAME"
		c.checkItemUse(itemSource{reason: reason}, p.Client, reachableFrom(p))
	}
	sim.Name, sim.Populations = cmp.Or(sim.Name, tryName), []*program.Population{p}
	c.finish(simCtx)
	return sim
}
