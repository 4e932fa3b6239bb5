package compile

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/lang/workload"
	"github.com/simload/simload/internal/state"
)

const (
	defaultMaxCases      = 10_000
	defaultFaultSessions = 20
	defaultRecovery      = time.Minute
	maxFaultCases        = 1_000_000
	maxFaultsAtOnce      = 8
	maxFaultSessions     = 1000
)

var notInStage = map[program.Stage]map[string]string{
	program.StageIsolated:   {"max_sessions": "is for the mechanism stage.", "recovery": "is how long a breaker may take to close, and the isolated stage runs without breakers."},
	program.StageMechanism:  {"at_once": "combines faults, and the mechanism stage fails one dependency at a time."},
	program.StageIntegrated: {"max_sessions": "is for the mechanism stage."},
}

func (c *compiler) testFaults(t *program.Test, test, b *hclspec.Block) *program.TestFaults {
	f := &program.TestFaults{Stage: program.StageIsolated, AllDependencies: decode.SortedKeys(c.dependencies)}
	if stage := c.Text(b, "stage", rule.OneOf(program.StageIsolated, program.StageMechanism, program.StageIntegrated)); stage != "" {
		f.Stage = program.Stage(stage)
		c.ReportConflicts(b, notInStage[f.Stage])
	}
	f.Dependencies, f.Kinds = c.faultedDependencies(b), c.testedKinds(b, f.Stage)
	f.DependenciesListed = c.NonNull(b, "dependencies") != nil
	status, _ := c.NumberArgument(b, "status", rule.OrNull(rule.WholeBetween(400, 599)))
	f.Status, f.Delay = int(status), c.DurationOr(b, "delay", rule.PositiveDuration, 0)
	f.AtOnce, f.MaxCases = int(c.CountOr(b, "at_once", maxFaultsAtOnce, 1)), int(c.CountOr(b, "max_cases", maxFaultCases, defaultMaxCases))
	f.MaxSessions = int(c.CountOr(b, "max_sessions", maxFaultSessions, defaultFaultSessions))
	f.Recovery = c.DurationOr(b, "recovery", rule.PositiveDuration, defaultRecovery)
	f.ResilienceOff, f.ResilienceOn = c.resilienceSwitch(t, test, b, "resilience_off"), c.resilienceSwitch(t, test, b, "resilience_on")
	if !b.Incomplete {
		c.checkTestFaults(f, b)
	}
	return f
}

func (c *compiler) checkTestFaults(f *program.TestFaults, b *hclspec.Block) {
	if delays := slices.Contains(f.Kinds, state.FaultDelay); delays && c.NonNull(b, "delay") == nil {
		c.Errorf(b.Range, "Missing argument", `The kind "delay" needs to know for how long, such as delay = "2s".`)
	} else if !delays {
		c.ReportConflicts(b, map[string]string{"delay": `is for the kind "delay", which is not among kinds.`})
	}
	if f.ResilienceOff != nil && f.ResilienceOn == nil && f.Stage == program.StageIsolated {
		c.Warnf(b.Expr("resilience_off").Range(), "Resilience stays off", "Without resilience_on, nothing switches it back on after the test.")
	}
}

func (c *compiler) faultedDependencies(b *hclspec.Block) (names []string) {
	attr := c.NonNull(b, "dependencies")
	if attr == nil {
		if len(c.dependencies) == 0 {
			c.Errorf(b.Range, "Nothing to fail", "Faults are injected by the proxy of a dependency block, and this configuration has none.")
		}
		return decode.SortedKeys(c.dependencies)
	}
	elements, _ := c.SplitList(attr.Expr)
	if len(elements) == 0 {
		c.Errorf(attr.Expr.Range(), "Invalid value", "dependencies must be a list of at least one, such as [dependency.pricing].")
	}
	for _, e := range elements {
		if _, name, ok := c.Reference(e, "dependency"); ok && c.FindBlock("dependency", name, e.Range()) != nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (c *compiler) testedKinds(b *hclspec.Block, stage program.Stage) (kinds []state.FaultKind) {
	attr := c.NonNull(b, "kinds")
	if attr == nil && stage == program.StageMechanism {
		return []state.FaultKind{state.FaultError}
	} else if attr == nil {
		return []state.FaultKind{state.FaultError, state.FaultReset, state.FaultTimeout, state.FaultOpenCircuit}
	}
	elements, isList := c.SplitList(attr.Expr)
	if v, folds := c.Fold(attr.Expr); len(elements) == 0 && (isList || !folds || v.IsKnown()) {
		c.Errorf(attr.Expr.Range(), "Invalid value", `kinds must be a list of at least one, such as ["error", "reset"].`)
	}
	for _, e := range elements {
		v, ok := c.Constant("a kind", e, rule.OneOf(state.FaultKinds...))
		if kind, _ := v.AsString(); ok && !slices.Contains(kinds, state.FaultKind(kind)) {
			kinds = append(kinds, state.FaultKind(kind))
		}
	}
	return kinds
}

// resilienceSwitch compiles a list of actions as a test of its own, with the params of the one that it serves.
func (c *compiler) resilienceSwitch(of *program.Test, test, faults *hclspec.Block, name string) *program.Test {
	if c.NonNull(faults, name) == nil {
		return nil
	}
	sim := &program.Simulation{Name: of.Name, Seed: of.Simulation.Seed, Grace: testGrace, End: traffic.Never}
	in := c.enter(sim)
	in.test, in.anyParam = test.Address(), !c.params(sim, test)
	b := c.bind(in, nil)
	actions := b.doList(faults, name, "action")
	if actions == nil {
		return nil
	}
	actions.Name, actions.Steps[0].Name = name, name
	actions.NumberExits()
	p := workload.NewPopulation(name)
	p.Client, p.Mix = b.client, []program.WeightedBehavior{{Behavior: actions, Weight: 1}}
	c.checkItemUse(itemSource{nil, name + " runs in a client without a pool"}, b.client, reachableFrom(p))
	b.recordPools(p)
	sim.Populations = []*program.Population{p}
	c.finish(in)
	return &program.Test{Name: of.Name, File: of.File, Simulation: sim, Roles: []*program.Role{{Population: p}}, Timeout: max(of.Timeout, defaultTestTimeout)}
}
