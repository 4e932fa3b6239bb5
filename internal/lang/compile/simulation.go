package compile

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/secretflow"
	"github.com/simload/simload/internal/state"
)

const (
	defaultGrace = 30 * time.Second
	// maxSeries bounds the histograms that an agent keeps, and stores each second.
	maxSeries = 5000
)

func (c *compiler) simulation(i decode.Instance) *program.Simulation {
	defer c.UseConstants(i.Constants)()
	b := i.Block
	sim := &program.Simulation{Name: b.Name(), Grace: defaultGrace}
	in := c.enter(sim)
	in.anyParam = !c.params(sim, b)
	c.seed(sim, b)
	if grace, ok := c.Duration("grace", b.Expr("grace"), rule.OrNull(rule.NotTooLong(rule.Duration))); ok {
		sim.Grace = grace
	}
	before := c.ErrorCount
	known := c.populations(in, b) && c.ErrorCount == before
	c.workloads.SetEnd(sim, b)
	c.workloads.SetLimits(sim, b)
	c.guardrails(in, b)
	c.routes(in, b)
	c.faults(sim, b)
	c.workloads.SetSchedule(sim, b, known)
	c.notify(sim, b)
	sim.Thresholds = c.conditions.Thresholds(b, sim.End)
	c.finish(in)
	c.checkSeriesCount(sim, b)
	c.checkTargetOutcomes(sim, known)
	sim.Definitions = c.definitions(sim, b)
	return sim
}

func (c *compiler) seed(sim *program.Simulation, b *hclspec.Block) {
	if v, ok := c.ConstantArgument(b, "seed", rule.OrNull(rule.Int)); ok {
		if seed, err := v.AsInt(); err == nil {
			sim.Seed = &seed
		}
	}
}

// populations reports whether they are all known.
func (c *compiler) populations(in *target, b *hclspec.Block) bool {
	sim := in.sim
	instances, known := c.Expand(b.Nested("population"))
	for _, i := range instances {
		restore := c.UseConstants(i.Constants)
		if i.Placeholder { // what it binds must not become part of sim
			aside := c.enter(&program.Simulation{Name: sim.Name, ParamNames: sim.ParamNames})
			aside.anyParam = in.anyParam
			c.population(aside, i.Block)
			c.current = in
		} else {
			sim.Populations = append(sim.Populations, c.population(in, i.Block))
		}
		restore()
	}
	if len(sim.Populations) == 0 && known && !b.Incomplete {
		c.Errorf(b.Range, "Simulation has no population", "%s would send nothing. Give it a population block.", b.Address())
	}
	slices.SortFunc(sim.Populations, func(x, y *program.Population) int { return cmp.Compare(x.Name, y.Name) })
	return known && !b.Incomplete
}

// finish works out what follows from all of a simulation's clients together.
func (c *compiler) finish(in *target) {
	defer c.UseConstants(c.Global)()
	var clients []secretflow.BoundClient
	for _, b := range in.clients {
		clients = append(clients, secretflow.BoundClient{Client: b.client, Pools: b.pools, Behaviors: b.behaviors, Scopes: b.scopes})
	}
	c.secrets.Trace(in.sim, clients)
	in.sim.Declared, in.sim.MinFreeItems = declared(in.sim), program.MinFreeItems(in.sim)
}

func (c *compiler) checkSeriesCount(sim *program.Simulation, b *hclspec.Block) {
	series := 0
	for _, actions := range sim.Declared.Actions {
		series += len(actions) * max(1, len(sim.Declared.Routes))
	}
	if series > maxSeries {
		c.Errorf(b.Range, "Too many series",
			"%s has %d series, one for each action of each population on each route, and the limit is %d. Let one action take its path from state or a list, or use fewer populations.",
			b.Address(), series, maxSeries)
	}
}

// params reports whether the names of the simulation's params are known.
func (c *compiler) params(sim *program.Simulation, b *hclspec.Block) bool {
	scope, e := c.Scope(b.Address(), 0), b.Expr("params")
	entries, ok := c.ObjectEntries("params", e, scope)
	slices.SortFunc(entries, func(x, y decode.Entry) int { return cmp.Compare(x.Name, y.Name) })
	for _, param := range entries {
		var v value.Value
		x := c.CheckedExpr("params."+param.Name, param.Value, scope, nil)
		if x != nil {
			v, _ = x.Constant()
		}
		if constant, ok := c.Fold(param.Value); ok {
			(*program.SecretSet)(&sim.Secrets).AddMarked(constant)
		}
		sim.ParamNames = append(sim.ParamNames, param.Name)
		sim.Params = append(sim.Params, v)
		sim.ParamSensitive = append(sim.ParamSensitive, x != nil && x.Sensitive() || c.secrets.Credentials().Params[param.Name])
	}
	return ok && (e != nil || !b.Incomplete)
}

func declareFigures(d *state.Declared, e program.Effects) {
	for _, outcome := range e.Outcomes {
		d.Outcomes = append(d.Outcomes, outcome.Name)
	}
	for _, measure := range e.Measures {
		d.Measures = append(d.Measures, measure.Name)
	}
}

func declared(sim *program.Simulation) state.Declared {
	d := state.Declared{Actions: map[string][]string{}, Timings: map[string][]string{}, Edges: map[string][]state.Edge{}}
	for _, p := range sim.Populations {
		r := reachableFrom(p)
		d.Actions[p.Name] = slices.DeleteFunc(decode.SortedKeys(r.actions), func(name string) bool { return r.actions[name].Args == nil })
		d.Behaviors = append(d.Behaviors, r.behaviorNames()...)
		for b := range r.behaviors {
			if b.Name != "" && len(b.Steps) > 0 {
				d.Edges[b.Name] = b.DeclaredEdges()
			}
		}
		if p.Model == program.Closed && p.Pace == 0 {
			d.Unpaced = append(d.Unpaced, p.Name)
		}
	}
	d.Invariants, d.Faults = declaredInvariants(sim), sim.Faults
	for _, r := range sim.Routes {
		d.Routes = append(d.Routes, r.Name, state.DefaultRoute)
	}
	for _, a := range sim.Actions {
		if a.Condition != nil {
			continue
		}
		if len(a.Timings) > 0 {
			d.Timings[a.Name] = a.Timings
		}
		declareFigures(&d, a.Effects)
		if a.OnMessage != nil {
			declareFigures(&d, a.OnMessage.Effects)
		}
	}
	for _, names := range []*[]string{&d.Behaviors, &d.Outcomes, &d.Measures, &d.Routes} {
		slices.Sort(*names)
		*names = slices.Compact(*names)
	}
	return d
}
