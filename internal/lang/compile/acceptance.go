package compile

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/lang/workload"
	"github.com/simload/simload/internal/state"
)

const (
	defaultTestSeed    = 1
	defaultTestTimeout = time.Minute
	// testGrace is how long a client that must stop has to finish its current step.
	testGrace = 5 * time.Second
)

// Tests compiles test blocks against a program without errors. The tests may run only if this reports none either.
func Tests(cfg *hclspec.Config, schemas map[string]*schema.Provider, prog *program.Program,
	blocks []*hclspec.Block) ([]*program.Test, hcl.Diagnostics) {
	c := newCompilerFor(prog, cfg, schemas)
	var tests []*program.Test
	for _, b := range blocks {
		tests = append(tests, c.compileTest(b))
	}
	c.ReportAmbiguousFiles(c.secrets.MarkedSecrets())
	return tests, c.Sorted()
}

// newCompilerFor returns a compiler for further simulations that share the pools of prog.
func newCompilerFor(prog *program.Program, cfg *hclspec.Config, schemas map[string]*schema.Provider) *compiler {
	c := newCompiler(cfg, schemas)
	c.compileProviders()
	for _, pool := range prog.Pools {
		c.pools[pool.Name] = pool
	}
	for _, q := range prog.Queues {
		c.queues[q.Name] = q
	}
	return c
}

func (c *compiler) compileTest(b *hclspec.Block) *program.Test {
	errorsBefore := c.ErrorCount
	simCtx := c.enterTest(b, new(int64(defaultTestSeed)))
	sim := simCtx.sim
	c.compileSeed(sim, b)
	t := &program.Test{Name: b.Name(), File: c.Config.RealRange(b.Range).Filename, Simulation: sim}
	for _, block := range c.roleBlocks(b) {
		if r := c.compileRole(simCtx, block); r != nil {
			r.KeepsThinkTimes = r.Repeats || c.Bool(b, "think")
			t.Roles = append(t.Roles, r)
			sim.Populations = append(sim.Populations, r.Population)
		}
	}
	allRepeat := !slices.ContainsFunc(t.Roles, func(r *program.Role) bool { return !r.Repeats })
	if len(t.Roles) > 0 && allRepeat && c.ErrorCount == errorsBefore && !b.Incomplete {
		c.Errorf(b.Range, "Test never ends",
			"A client with repeat = true goes on until the others have ended, so at least one must be without it.")
	}
	c.finish(simCtx)
	clientsValid := c.ErrorCount == errorsBefore && !b.Incomplete
	t.Timeout = c.DurationOr(b, "timeout", rule.PositiveDuration, defaultTestTimeout)
	for _, faults := range b.Nested("faults") {
		t.Faults = c.compileTestFaults(t, b, faults)
	}
	c.conditions.SetAssertions(t, b, clientsValid)
	return t
}

// enterTest makes a new simulation the current one, with the name and the params of a test block.
func (c *compiler) enterTest(test *hclspec.Block, seed *int64) *simulationContext {
	simCtx := c.enter(&program.Simulation{Name: test.Name(), Seed: seed, Grace: testGrace, End: traffic.Never})
	paramsKnown := c.compileParams(simCtx.sim, test)
	simCtx.test, simCtx.anyParam = test.Address(), !paramsKnown
	return simCtx
}

// roleBlocks returns a test's client blocks, or the test block itself if it has none.
func (c *compiler) roleBlocks(test *hclspec.Block) []*hclspec.Block {
	clients := test.Nested("client")
	if len(clients) == 0 {
		if test.Expr("behavior") == nil && !test.Incomplete {
			c.Errorf(test.Range, "Missing argument",
				"A test needs behavior = behavior.NAME, or a client block for each of its clients.")
		}
		return []*hclspec.Block{test}
	}
	const misplaced = "This test has client blocks, so %s goes inside the one that it is for."
	for _, name := range []string{"behavior", "pool"} {
		if attr := test.Arguments[name]; attr != nil {
			c.Errorf(attr.NameRange, "Conflicting arguments", misplaced, name)
		}
	}
	for _, b := range slices.Concat(test.Nested("area"), test.Nested("force")) {
		c.Errorf(b.Range, "Conflicting arguments", misplaced, b.Type)
	}
	return clients
}

// compileRole compiles a role, which is one client of a test. It returns nil if the behavior is not known.
func (c *compiler) compileRole(simCtx *simulationContext, block *hclspec.Block) *program.Role {
	e := block.Expr("behavior")
	if e == nil {
		c.ErrorCount++ // the missing argument has been reported
		return nil
	}
	behavior := c.ReferencedBlock(e, "behavior")
	if behavior == nil {
		return nil
	}
	r := &program.Role{Population: workload.NewPopulation(behavior.LocalName())}
	r.Repeats, r.ForcedExits = c.Bool(block, "repeat"), map[*program.Step]program.Exit{}
	if block.Type == "client" {
		r.Name = block.Name()
	}
	b := c.bindMix(simCtx, block, []mixEntry{{decode.Entry{Range: e.Range()}, behavior}})
	r.Client, r.Mix = b.client, []program.WeightedBehavior{{Behavior: b.mixBehavior(behavior), Weight: 1}}
	c.setPool(r.Population, block, b)
	c.workloads.SetArea(r.Population, block)
	for _, force := range block.Nested("force") {
		if !force.Incomplete {
			c.compileForce(r, force)
		}
	}
	return r
}

// compileForce compiles a force block, which fixes the branch (or the `next`) by which a step is left.
func (c *compiler) compileForce(r *program.Role, b *hclspec.Block) {
	behavior := r.Mix[0].Behavior
	if e := b.Expr("behavior"); e != nil {
		behavior = c.findReachableBehavior(r, e)
		if behavior == nil {
			return
		}
	}
	e := b.Expr("step")
	step := c.findStep(behavior, e)
	switch {
	case step == nil:
	case len(step.Branches) == 0:
		c.Errorf(e.Range(), "Nothing to force", "step.%s of behavior.%s has no branch, so it makes no choice.", step.Name,
			behavior.Name)
	default:
		if _, isDuplicate := r.ForcedExits[step]; isDuplicate {
			c.Errorf(e.Range(), "Duplicate force", "step.%s is already forced for this client.", step.Name)
		}
		r.ForcedExits[step] = c.findExit(behavior, step, b.Expr("to"))
	}
}

func (c *compiler) findReachableBehavior(r *program.Role, e hcl.Expression) *program.Behavior {
	_, name, ok := c.Reference(e, "behavior")
	if !ok {
		return nil
	}
	reached := reachableFrom(r.Population)
	for b := range reached.behaviors {
		if b.Name == name {
			return b
		}
	}
	hint := suggest.Hint(name, slices.Sorted(slices.Values(reached.behaviorNames())))
	c.Errorf(e.Range(), "Unknown behavior", "This client runs no behavior named %q.%s", name, hint)
	return nil
}

func (c *compiler) findStep(b *program.Behavior, e hcl.Expression) *program.Step {
	_, name, ok := c.Reference(e, "step")
	if !ok {
		return nil
	}
	var names []string
	for _, step := range b.Steps {
		if step.Name == name {
			return step
		}
		names = append(names, step.Name)
	}
	c.Errorf(e.Range(), "Unknown step",
		"behavior.%s has no step named %q.%s For a step of a behavior that it calls, add behavior = behavior.NAME.",
		b.Name, name, suggest.Hint(name, names))
	return nil
}

// findExit returns the branch, or else the `next`, by which a step leads to the step that e names.
func (c *compiler) findExit(b *program.Behavior, from *program.Step, e hcl.Expression) program.Exit {
	var to *program.Step
	if !c.IsNull(e) {
		to = c.findStep(b, e)
		if to == nil {
			return program.Exit{}
		}
	}
	var exits []program.Exit
	for i, branch := range from.Branches {
		exits = append(exits, program.Exit{To: branch.To, Index: program.ExitBranch + i})
	}
	var names []string
	for _, exit := range append(exits, program.Exit{To: from.Next, Index: program.ExitNext}) {
		switch exit.To {
		case to:
			return exit
		case nil:
			names = append(names, "null, for the end of the behavior")
		default:
			names = append(names, "step."+exit.To.Name)
		}
	}
	c.Errorf(e.Range(), "No such branch", "step.%s does not lead there. It can go to %s.", from.Name,
		strings.Join(names, " or "))
	return program.Exit{}
}

const (
	defaultMaxCases      = 10_000
	defaultFaultSessions = 20
	defaultRecovery      = time.Minute
	maxFaultCases        = 1_000_000
	maxFaultsAtOnce      = 8
	maxFaultSessions     = 1000
)

// notInStage holds the arguments that each stage of a faults block does not take, with the reason for each.
var notInStage = map[program.Stage]map[string]string{
	program.StageIsolated: {"max_sessions": "is for the mechanism stage.",
		"recovery": "is how long a breaker may take to close, and the isolated stage runs without breakers."},
	program.StageMechanism:  {"at_once": "combines faults, and the mechanism stage fails one dependency at a time."},
	program.StageIntegrated: {"max_sessions": "is for the mechanism stage."},
}

func (c *compiler) compileTestFaults(t *program.Test, test, b *hclspec.Block) *program.TestFaults {
	stage := c.Text(b, "stage", rule.OneOf(program.StageIsolated, program.StageMechanism, program.StageIntegrated))
	c.ReportConflicts(b, notInStage[program.Stage(stage)])
	status, _ := c.NumberArgument(b, "status", rule.OrNull(rule.WholeBetween(400, 599)))
	f := &program.TestFaults{
		Stage:              cmp.Or(program.Stage(stage), program.StageIsolated),
		AllDependencies:    decode.SortedKeys(c.Blocks["dependency"]),
		Dependencies:       c.faultedDependencies(b),
		DependenciesListed: c.NonNull(b, "dependencies") != nil,
		Kinds:              c.testedKinds(b, program.Stage(stage)),
		Status:             int(status),
		Delay:              c.DurationOr(b, "delay", rule.PositiveDuration, 0),
		AtOnce:             int(c.CountOr(b, "at_once", maxFaultsAtOnce, 1)),
		MaxCases:           int(c.CountOr(b, "max_cases", maxFaultCases, defaultMaxCases)),
		MaxSessions:        int(c.CountOr(b, "max_sessions", maxFaultSessions, defaultFaultSessions)),
		Recovery:           c.DurationOr(b, "recovery", rule.PositiveDuration, defaultRecovery),
		ResilienceOff:      c.compileResilienceSwitch(t, test, b, "resilience_off"),
		ResilienceOn:       c.compileResilienceSwitch(t, test, b, "resilience_on"),
	}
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
		c.Warnf(b.Expr("resilience_off").Range(), "Resilience stays off",
			"Without resilience_on, nothing switches it back on after the test.")
	}
}

func (c *compiler) faultedDependencies(b *hclspec.Block) (names []string) {
	attr := c.NonNull(b, "dependencies")
	if attr == nil {
		if len(c.Blocks["dependency"]) == 0 {
			c.Errorf(b.Range, "Nothing to fail",
				"Faults are injected by the proxy of a dependency block, and this configuration has none.")
		}
		return decode.SortedKeys(c.Blocks["dependency"])
	}
	elements, _ := c.SplitList(attr.Expr)
	if len(elements) == 0 {
		c.Errorf(attr.Expr.Range(), "Invalid value",
			"dependencies must be a list of at least one, such as [dependency.pricing].")
	}
	for _, e := range elements {
		dependency := c.ReferencedBlock(e, "dependency")
		if dependency != nil && !slices.Contains(names, dependency.Name()) {
			names = append(names, dependency.Name())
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
	if v, isConstant := c.Fold(attr.Expr); len(elements) == 0 && (isList || !isConstant || v.IsKnown()) {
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

// compileResilienceSwitch compiles resilience_off or resilience_on: the actions that turn the service's retries and
// circuit breakers off or on. They run as a separate test, with the params of parent.
func (c *compiler) compileResilienceSwitch(parent *program.Test, test, faults *hclspec.Block,
	name string) *program.Test {
	if c.NonNull(faults, name) == nil {
		return nil
	}
	simCtx := c.enterTest(test, parent.Simulation.Seed)
	b := c.bind(simCtx, nil)
	actions := b.compileDoList(faults, name, "action")
	if actions == nil {
		return nil
	}
	actions.Name, actions.Steps[0].Name = name, name
	actions.NumberExits()
	p := workload.NewPopulation(name)
	p.Client, p.Mix = b.client, []program.WeightedBehavior{{Behavior: actions, Weight: 1}}
	c.checkItemUse(itemSource{reason: name + " runs in a client without a pool"}, b.client, reachableFrom(p))
	b.recordPools(p)
	simCtx.sim.Populations = []*program.Population{p}
	c.finish(simCtx)
	return &program.Test{
		Name: parent.Name, File: parent.File, Simulation: simCtx.sim,
		Roles: []*program.Role{{Population: p}}, Timeout: max(parent.Timeout, defaultTestTimeout),
	}
}
