package compile

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/hclspec"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/traffic"
	"github.com/simload/simload/internal/value"
)

const defaultGrace = 30 * time.Second

func (c *compiler) simulation(b *hclspec.Block) *Simulation {
	sim := &Simulation{Name: b.Name(), Grace: defaultGrace}
	in := &setting{sim: sim, clients: map[*hclspec.Block]*binding{}}
	in.anyParam = !c.params(sim, b)
	if v, ok := c.constant("seed", argument(b, "seed"), orNull(isInt)); ok {
		if seed, err := v.AsInt(); err == nil {
			sim.Seed = &seed
		}
	}
	if grace, ok := c.duration("grace", argument(b, "grace"), orNull(atMostMaxLength(isDuration))); ok {
		sim.Grace = grace
	}
	for _, population := range nested(b, "population") {
		sim.Populations = append(sim.Populations, c.population(in, population))
	}
	if len(sim.Populations) == 0 && !b.Incomplete {
		c.errorf(b.Range, "Simulation has no population", "%s would send nothing. Give it a population block.", address(b))
	}
	slices.SortFunc(sim.Populations, func(x, y *Population) int { return cmp.Compare(x.Name, y.Name) })
	sim.End = c.end(sim, b)
	sim.Thresholds = c.thresholds(b)
	sim.Declared = declared(sim)
	sim.Definitions = c.definitions(sim, b)
	return sim
}

// params reports whether the names of the simulation's params are known.
func (c *compiler) params(sim *Simulation, b *hclspec.Block) bool {
	scope, e := c.scope(address(b), 0), argument(b, "params")
	entries, ok := c.entries("params", e, scope)
	slices.SortFunc(entries, func(x, y entry) int { return cmp.Compare(x.name, y.name) })
	for _, param := range entries {
		var v value.Value
		x := c.expression("params."+param.name, param.value, scope, nil)
		if x != nil {
			v, _ = x.Constant()
		}
		sim.ParamNames = append(sim.ParamNames, param.name)
		sim.Params = append(sim.Params, v)
		sim.ParamSensitive = append(sim.ParamSensitive, x != nil && x.Sensitive())
	}
	return ok && (e != nil || !b.Incomplete)
}

func (c *compiler) end(sim *Simulation, b *hclspec.Block) time.Duration {
	if d, ok := c.duration("duration", argument(b, "duration"), orNull(atMostMaxLength(isPositiveDuration))); ok {
		return d
	}
	var last time.Duration
	for _, p := range sim.Populations {
		if end, ends := p.Load.End(); ends {
			last = max(last, end)
		}
	}
	return cmp.Or(last, traffic.Never)
}

func declared(sim *Simulation) model.Declared {
	d := model.Declared{Actions: map[string][]string{}, Timings: map[string][]string{}}
	for _, p := range sim.Populations {
		d.Actions[p.Name] = keys(reachOf(p).actions)
	}
	for _, a := range sim.Actions {
		if len(a.Timings) > 0 {
			d.Timings[a.Name] = a.Timings
		}
		for _, outcome := range a.Outcomes {
			d.Outcomes = append(d.Outcomes, outcome.Name)
		}
	}
	slices.Sort(d.Outcomes)
	d.Outcomes = slices.Compact(d.Outcomes)
	return d
}
