package compile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/lang/workload"
)

// tryName stands for the simulation and the population where a trial has none to borrow from.
const tryName = "try"

// Try returns a simulation in which one client runs one session of a behavior.
// Its params, seed, area, pool, client and names come from a population that reaches
// the behavior, in the named simulation unless that is "". It is nil after an error.
func Try(cfg *hclspec.Config, schemas map[string]*schema.Provider, behavior, simulation string) (*program.Simulation, hcl.Diagnostics) {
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
		if from = prog.Simulation(simulation); from == nil {
			var names []string
			for _, s := range candidates {
				names = append(names, s.Name)
			}
			return nil, unknownName("simulation", simulation, names)
		}
		candidates = []*program.Simulation{from}
	}
	like := &program.Population{Name: tryName, Client: &program.Client{}}
	if s, p := findPopulationRunning(candidates, behavior); p != nil {
		from, like = s, p
	}
	sim := c.trySimulation(block, from, like)
	if diags = c.Sorted(); diags.HasErrors() {
		return nil, diags
	}
	return sim, diags
}

func unknownName(kind, name string, known []string) hcl.Diagnostics {
	return hcl.Diagnostics{{
		Severity: hcl.DiagError,
		Summary:  "Unknown " + kind,
		Detail:   fmt.Sprintf("There is no %s named %q.%s", kind, name, suggest.Hint(name, known)),
	}}
}

// findPopulationRunning returns the first population that can run a behavior, or nil.
func findPopulationRunning(simulations []*program.Simulation, behavior string) (*program.Simulation, *program.Population) {
	for _, s := range simulations {
		for _, p := range s.Populations {
			if slices.Contains(reachableFrom(p).behaviorNames(), behavior) {
				return s, p
			}
		}
	}
	return nil, nil
}

func (c *compiler) trySimulation(behavior *hclspec.Block, from *program.Simulation, like *program.Population) *program.Simulation {
	sim := &program.Simulation{
		Name: from.Name, Seed: from.Seed, Grace: from.Grace, End: traffic.Never, EndsWithPopulations: true,
		ParamNames: from.ParamNames, Params: from.Params, ParamSensitive: from.ParamSensitive, Secrets: slices.Clone(from.Secrets),
	}
	in := c.enter(sim)
	own, _ := c.clientOf(behavior)
	b := c.bind(in, cmp.Or(own, c.Blocks["client"][like.Client.Name]))
	p := workload.NewPopulation(like.Name)
	p.Load, p.TotalSessions, p.Area, p.AreaSetting = traffic.Constant(1), 1, like.Area, like.AreaSetting
	p.Client, p.Mix = b.client, []program.WeightedBehavior{{Behavior: b.behavior(behavior), Weight: 1}}
	p.Pool = like.Pool
	b.recordPools(p)
	if p.Pool == nil {
		reason := behavior.Address() + " runs in no population that has a pool. Put it in one with pool = pool.NAME"
		c.checkItemUse(itemSource{reason: reason}, p.Client, reachableFrom(p))
	}
	sim.Name, sim.Populations = cmp.Or(sim.Name, tryName), []*program.Population{p}
	c.finish(in)
	return sim
}
