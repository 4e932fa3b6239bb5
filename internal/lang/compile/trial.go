package compile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/traffic"
)

// trialName stands for the simulation and the population where a trial has none to borrow from.
const trialName = "try"

// Trial returns a simulation in which one client runs one session of a behavior.
// Its params, seed, area, pool, client and names come from a population that reaches
// the behavior, in the named simulation unless that is "". It is nil after an error.
func Trial(cfg *hclspec.Config, schemas map[string]*schema.Provider, behavior, simulation string) (*Simulation, hcl.Diagnostics) {
	program, diags := Compile(cfg, schemas)
	if diags.HasErrors() {
		return nil, diags
	}
	c := compilerBeside(program, cfg, schemas)
	block := c.blocks["behavior"][behavior]
	if block == nil {
		return nil, unknownName("behavior", behavior, keys(c.blocks["behavior"]))
	}
	from, candidates := &Simulation{Grace: defaultGrace}, program.Simulations
	if simulation != "" {
		if from = program.Simulation(simulation); from == nil {
			var names []string
			for _, s := range candidates {
				names = append(names, s.Name)
			}
			return nil, unknownName("simulation", simulation, names)
		}
		candidates = []*Simulation{from}
	}
	like := &Population{Name: trialName, Client: &Client{}}
	if s, p := reaching(candidates, behavior); p != nil {
		from, like = s, p
	}
	sim := c.trial(block, from, like)
	if diags = c.sorted(); diags.HasErrors() {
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

// reaching returns the first population that can run a behavior, or nil.
func reaching(simulations []*Simulation, behavior string) (*Simulation, *Population) {
	for _, s := range simulations {
		for _, p := range s.Populations {
			if slices.Contains(reachOf(p).behaviorNames(), behavior) {
				return s, p
			}
		}
	}
	return nil, nil
}

func (c *compiler) trial(behavior *hclspec.Block, from *Simulation, like *Population) *Simulation {
	sim := &Simulation{
		Name: from.Name, Seed: from.Seed, Grace: from.Grace, End: traffic.Never, EndsWithPopulations: true,
		ParamNames: from.ParamNames, Params: from.Params, ParamSensitive: from.ParamSensitive, Secrets: slices.Clone(from.Secrets),
	}
	in := c.enter(sim)
	own, _ := c.clientOf(behavior)
	b := c.bind(in, cmp.Or(own, c.blocks["client"][like.Client.Name]))
	p := newPopulation(like.Name)
	p.Load, p.TotalSessions, p.Area, p.AreaSetting = traffic.Constant(1), 1, like.Area, like.AreaSetting
	p.Client, p.Mix = b.client, []Weighted{{Behavior: b.behavior(behavior), Weight: 1}}
	p.Pool = like.Pool
	b.lend(p)
	if p.Pool == nil {
		reason := address(behavior) + " runs in no population that has a pool. Put it in one with pool = pool.NAME"
		c.checkItemUse(holder{reason: reason}, p.Client, reachOf(p))
	}
	sim.Name, sim.Populations = cmp.Or(sim.Name, trialName), []*Population{p}
	c.finish(in)
	return sim
}
