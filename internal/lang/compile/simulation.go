package compile

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/suggest"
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
	// maxSeries bounds the number of histograms that an agent keeps and stores each second.
	maxSeries = 5000
)

func (c *compiler) compileSimulation(i decode.Instance) *program.Simulation {
	defer c.UseConstants(i.Constants)()
	b := i.Block
	sim := &program.Simulation{Name: b.Name(), Grace: c.DurationOr(b, "grace", rule.Duration, defaultGrace)}
	simCtx := c.enter(sim)
	simCtx.anyParam = !c.compileParams(sim, b)
	c.compileSeed(sim, b)
	errorsBefore := c.ErrorCount
	populationsValid := c.compilePopulations(simCtx, b)
	c.hasUnknownLoad = c.hasUnknownLoad || !populationsValid
	populationsValid = populationsValid && c.ErrorCount == errorsBefore
	c.workloads.SetEnd(sim, b)
	c.workloads.SetLimits(sim, b)
	c.compileGuardrails(simCtx, b)
	c.compileRoutes(simCtx, b)
	c.compileFaults(sim, b)
	c.workloads.SetSchedule(sim, b, populationsValid)
	c.compileNotify(sim, b)
	c.compileTracing(sim, b)
	sim.Thresholds = c.conditions.Thresholds(b, sim.End)
	c.finish(simCtx)
	if c.ErrorCount == 0 && !c.Config.Incomplete && !c.hasUnknownLoad && !c.hasUnknownPuts {
		c.conditions.CheckQueuesRead(sim)
	}
	c.checkSeriesCount(sim, b)
	c.checkTargetOutcomes(sim, populationsValid)
	c.describeSimulation(sim, b)
	return sim
}

func (c *compiler) compileSeed(sim *program.Simulation, b *hclspec.Block) {
	v, _ := c.ConstantArgument(b, "seed", rule.OrNull(rule.Int))
	if seed, err := v.AsInt(); err == nil {
		sim.Seed = &seed
	}
}

// finish computes what depends on all of a simulation's clients: its secrets, metric names and need for items.
func (c *compiler) finish(simCtx *simulationContext) {
	defer c.UseConstants(c.Global)()
	var clients []secretflow.BoundClient
	for _, b := range simCtx.clients {
		client := secretflow.BoundClient{Client: b.client, Pools: b.pools, Scopes: b.scopes}
		client.Behaviors = slices.Collect(maps.Values(b.behaviors))
		clients = append(clients, client)
	}
	simCtx.sim.Queues = program.QueuesUsedBy(simCtx.sim.Actions)
	c.secrets.Trace(simCtx.sim, clients)
	maskBranches(simCtx.sim)
	simCtx.sim.MinFreeItems = program.MinFreeItems(simCtx.sim)
	simCtx.sim.Declared = declaredNames(simCtx.sim)
}

// maskBranches masks the secrets in the source text of branches. A digest of that text is stored in clear, and a guess
// at a secret could be tested against it.
func maskBranches(sim *program.Simulation) {
	secrets := redact.DropShort(sim.Secrets)
	for _, p := range sim.Populations {
		for b := range reachableFrom(p).behaviors {
			for _, step := range b.Steps {
				for i := range step.Branches {
					branch := &step.Branches[i]
					branch.WhenSource = redact.Values(branch.WhenSource, secrets)
					branch.PercentSource = redact.Values(branch.PercentSource, secrets)
				}
			}
		}
	}
}

func (c *compiler) checkSeriesCount(sim *program.Simulation, b *hclspec.Block) {
	series := 0
	for _, actions := range sim.Declared.Actions {
		series += len(actions) * max(1, len(sim.Declared.Routes))
	}
	if series > maxSeries {
		c.Errorf(b.Range, "Too many series",
			"%s has %d series, one for each action of each population on each route, and the limit is %d. "+
				"Let one action take its path from state or a list, or use fewer populations.",
			b.Address(), series, maxSeries)
	}
}

// compileParams compiles the `params` of b into sim, and reports whether their names are known.
func (c *compiler) compileParams(sim *program.Simulation, b *hclspec.Block) bool {
	scope := c.Scope(b.Address(), 0)
	entries, ok := c.Entries(b, "params", scope)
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
		sensitive := x != nil && x.Sensitive() || c.secrets.Credentials().Params[param.Name]
		sim.ParamSensitive = append(sim.ParamSensitive, sensitive)
	}
	return ok && (b.Expr("params") != nil || !b.Incomplete)
}

// declaredNames lists the names under which a run of sim reports figures.
func declaredNames(sim *program.Simulation) state.Declared {
	d := state.Declared{
		Actions: map[string][]string{}, Timings: map[string][]string{}, Counters: map[string][]string{},
		Edges: map[string][]state.Edge{},
	}
	for _, p := range sim.Populations {
		r := reachableFrom(p)
		sendsNothing := func(name string) bool { return r.actions[name].Args == nil }
		d.Actions[p.Name] = slices.DeleteFunc(decode.SortedKeys(r.actions), sendsNothing)
		d.Behaviors = append(d.Behaviors, r.behaviorNames()...)
		for b := range r.behaviors {
			if b.Name != "" && len(b.Steps) > 0 {
				d.Edges[b.Name] = b.DeclaredEdges()
			}
		}
		if p.Model == program.Open {
			d.Open = append(d.Open, p.Name)
		} else {
			d.Closed = append(d.Closed, p.Name)
		}
		if p.Model == program.Closed && p.Pace == 0 {
			d.Unpaced = append(d.Unpaced, p.Name)
		}
	}
	d.Invariants, d.Faults, d.Pools = declaredInvariants(sim), sim.Faults, decode.SortedKeys(sim.MinFreeItems)
	for _, q := range sim.Queues {
		d.Queues = append(d.Queues, q.Name)
	}
	if sim.Tracing != nil {
		d.TraceLink = sim.Tracing.Link
	}
	for _, r := range sim.Routes {
		d.Routes = append(d.Routes, r.Name, state.DefaultRoute)
	}
	for _, a := range sim.Actions {
		if a.Condition != nil {
			continue // a guardrail's probe
		}
		if a.Apart {
			d.Apart = append(d.Apart, a.Name)
		}
		if len(a.Timings) > 0 {
			d.Timings[a.Name] = a.Timings
		}
		if len(a.Counters) > 0 {
			d.Counters[a.Name] = a.Counters
		}
		onMessage := cmp.Or(a.OnMessage, new(program.OnMessage))
		for _, outcome := range slices.Concat(a.Outcomes, onMessage.Outcomes) {
			d.Outcomes = append(d.Outcomes, outcome.Name)
		}
		for _, measure := range slices.Concat(a.Measures, onMessage.Measures) {
			d.Measures = append(d.Measures, measure.Name)
		}
	}
	for _, names := range []*[]string{&d.Behaviors, &d.Outcomes, &d.Measures, &d.Routes, &d.Apart} {
		slices.Sort(*names)
		*names = slices.Compact(*names)
	}
	return d
}

// declaredInvariants returns the invariants of the populations' clients and of the shared clients.
func declaredInvariants(sim *program.Simulation) (invariants []state.Invariant) {
	clients := slices.Clone(sim.Shared)
	for _, p := range sim.Populations {
		clients = append(clients, cmp.Or(p.Client, new(program.Client)))
	}
	for _, client := range clients {
		for _, i := range client.Invariants {
			invariants = append(invariants, i.Invariant)
		}
	}
	slices.SortFunc(invariants, func(a, b state.Invariant) int { return a.Compare(b.InvariantKey) })
	return slices.Compact(invariants)
}

// reachable is a set of behaviors, with all the behaviors and actions that they run.
type reachable struct {
	behaviors map[*program.Behavior]bool
	actions   map[string]*program.Action
}

// reachableFrom returns the behaviors and actions that a population can run.
func reachableFrom(p *program.Population) reachable {
	r := reachableFromClient(p.Client)
	for _, w := range p.Mix {
		r.visit(w.Behavior)
	}
	return r
}

// reachableFromClient returns what a client runs outside its sessions.
func reachableFromClient(c *program.Client) reachable {
	r := reachable{map[*program.Behavior]bool{}, map[string]*program.Action{}}
	r.visit(c.OnStart)
	r.visit(c.OnStop)
	for _, background := range c.Backgrounds {
		r.visit(background.Do)
	}
	return r
}

func (r reachable) behaviorNames() (names []string) {
	for b := range r.behaviors {
		if b.Name != "" {
			names = append(names, b.Name)
		}
	}
	return names
}

func (r reachable) visit(b *program.Behavior) {
	if b == nil || r.behaviors[b] {
		return
	}
	r.behaviors[b] = true
	for _, step := range b.Steps {
		for _, entry := range step.Do {
			r.visit(entry.Behavior)
			for _, a := range entry.Actions {
				r.actions[a.Name] = a
			}
		}
	}
}

// compilePopulations compiles a simulation's populations, sorted by name, and reports whether they are all known.
func (c *compiler) compilePopulations(simCtx *simulationContext, b *hclspec.Block) bool {
	sim := simCtx.sim
	instances, known := c.Expand(b.Nested("population"))
	for _, i := range instances {
		restore := c.UseConstants(i.Constants)
		if i.Placeholder { // bind it in a scratch simulation, so that its actions do not become part of sim
			scratch := c.enter(&program.Simulation{Name: sim.Name, ParamNames: sim.ParamNames})
			scratch.anyParam = simCtx.anyParam
			c.compilePopulation(scratch, i.Block)
			c.current = simCtx
		} else {
			sim.Populations = append(sim.Populations, c.compilePopulation(simCtx, i.Block))
		}
		restore()
	}
	if len(sim.Populations) == 0 && known && !b.Incomplete {
		c.Errorf(b.Range, "Simulation has no population", "%s would send nothing. Give it a population block.", b.Address())
	}
	slices.SortFunc(sim.Populations, func(x, y *program.Population) int { return cmp.Compare(x.Name, y.Name) })
	return known && !b.Incomplete
}

func (c *compiler) compilePopulation(simCtx *simulationContext, b *hclspec.Block) *program.Population {
	p := c.workloads.Population(b)
	c.setPool(p, b, c.compileMix(simCtx, p, b))
	c.workloads.SetArea(p, b)
	_, curve := p.Shape()
	p.Settings = append(c.describeRest("", b), c.curveSettings[curve]...)
	return p
}

// checkTargetOutcomes reports each target block whose outcome no action counts.
func (c *compiler) checkTargetOutcomes(sim *program.Simulation, populationsValid bool) {
	defer c.UseConstants(c.Global)()
	hasNoBehavior := func(p *program.Population) bool { return len(p.Mix) == 0 }
	populationsValid = populationsValid && !slices.ContainsFunc(sim.Populations, hasNoBehavior)
	for _, p := range sim.Populations {
		t := p.Target
		if t == nil || t.Outcome == "" || c.Config.Incomplete {
			continue
		}
		switch counted, ok := c.conditions.FigureNames("outcomes"); {
		case !ok:
		case !slices.Contains(counted, t.Outcome):
			c.Errorf(t.OutcomeRange, "Unknown outcome", "No action has an outcome named %q.%s", t.Outcome,
				suggest.Hint(t.Outcome, counted))
		case populationsValid && !slices.Contains(sim.Declared.Outcomes, t.Outcome):
			c.Errorf(t.OutcomeRange, "Outcome is never counted",
				"This simulation runs no action with the outcome %q, so no number of clients would reach the target.", t.Outcome)
		}
	}
}
