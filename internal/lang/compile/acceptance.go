package compile

import (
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
)

const (
	defaultTestSeed    = 1
	defaultTestTimeout = time.Minute
	// testGrace is how long a client that is told to end has for the step that it is in.
	testGrace = 5 * time.Second
)

// Tests compiles test blocks against a program that had no errors. They may be
// run only if this gave none either.
func Tests(cfg *hclspec.Config, schemas map[string]*schema.Provider, prog *program.Program, blocks []*hclspec.Block) ([]*program.Test, hcl.Diagnostics) {
	c := newCompilerFor(prog, cfg, schemas)
	var tests []*program.Test
	for _, b := range blocks {
		tests = append(tests, c.test(b))
	}
	c.ReportAmbiguousFiles(c.secrets.MarkedSecrets())
	return tests, c.Sorted()
}

// newCompilerFor returns a compiler for more simulations that use a program's pools.
func newCompilerFor(program *program.Program, cfg *hclspec.Config, schemas map[string]*schema.Provider) *compiler {
	c := newCompiler(cfg, schemas)
	c.compileProviders()
	for _, pool := range program.Pools {
		c.pools[pool.Name] = pool
	}
	for _, d := range program.Dependencies {
		c.dependencies[d.Name] = d
	}
	return c
}

func (c *compiler) test(b *hclspec.Block) *program.Test {
	sim := &program.Simulation{Name: b.Name(), Seed: new(int64(defaultTestSeed)), Grace: testGrace, End: traffic.Never}
	t := &program.Test{Name: b.Name(), File: b.Range.Filename, Simulation: sim, Timeout: c.DurationOr(b, "timeout", rule.PositiveDuration, defaultTestTimeout)}
	in, before := c.enter(sim), c.ErrorCount
	in.test, in.anyParam = b.Address(), !c.params(sim, b)
	c.seed(sim, b)
	for _, block := range c.roleBlocks(b) {
		if r := c.role(in, block); r != nil {
			r.KeepsThinkTimes = r.Repeats || c.Bool(b, "think")
			t.Roles, sim.Populations = append(t.Roles, r), append(sim.Populations, r.Population)
		}
	}
	if len(t.Roles) > 0 && !slices.ContainsFunc(t.Roles, func(r *program.Role) bool { return !r.Repeats }) && c.ErrorCount == before && !b.Incomplete {
		c.Errorf(b.Range, "Test never ends", "A client with repeat = true goes on until the others have ended, so at least one must be without it.")
	}
	c.finish(in)
	known := c.ErrorCount == before && !b.Incomplete
	for _, faults := range b.Nested("faults") {
		t.Faults = c.testFaults(t, b, faults)
	}
	c.conditions.SetAssertions(t, b, known)
	return t
}

// roleBlocks returns a test's client blocks or, without any, the test itself.
func (c *compiler) roleBlocks(test *hclspec.Block) []*hclspec.Block {
	clients := test.Nested("client")
	if len(clients) == 0 {
		if test.Expr("behavior") == nil && !test.Incomplete {
			c.Errorf(test.Range, "Missing argument", "A test needs behavior = behavior.NAME, or a client block for each of its clients.")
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

// role is nil if its behavior is not known.
func (c *compiler) role(in *target, block *hclspec.Block) *program.Role {
	e := block.Expr("behavior")
	if e == nil {
		c.ErrorCount++ // it has been reported
		return nil
	}
	_, name, ok := c.Reference(e, "behavior")
	if !ok || c.FindBlock("behavior", name, e.Range()) == nil {
		return nil
	}
	r := &program.Role{Population: workload.NewPopulation(name), Repeats: c.Bool(block, "repeat"), ForcedExits: map[*program.Step]program.Exit{}}
	if block.Type == "client" {
		r.Name = block.Name()
	}
	b := c.bindMix(in, []decode.Entry{{Name: name, Range: e.Range()}})
	r.Client, r.Mix = b.client, []program.WeightedBehavior{{Behavior: b.mixBehavior(c.Blocks["behavior"][name]), Weight: 1}}
	c.setPool(r.Population, block, b)
	for _, area := range block.Nested("area") {
		c.workloads.SetArea(r.Population, area)
	}
	for _, force := range block.Nested("force") {
		if !force.Incomplete {
			c.force(r, force)
		}
	}
	return r
}

func (c *compiler) force(r *program.Role, b *hclspec.Block) {
	behavior := r.Mix[0].Behavior
	if e := b.Expr("behavior"); e != nil {
		if behavior = c.findReachableBehavior(r, e); behavior == nil {
			return
		}
	}
	e := b.Expr("step")
	switch step := c.findStep(behavior, e); {
	case step == nil:
	case len(step.Branches) == 0:
		c.Errorf(e.Range(), "Nothing to force", "step.%s of behavior.%s has no branch, so it makes no choice.", step.Name, behavior.Name)
	default:
		if _, twice := r.ForcedExits[step]; twice {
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
	c.Errorf(e.Range(), "Unknown behavior", "This client runs no behavior named %q.%s", name, suggest.Hint(name, slices.Sorted(slices.Values(reached.behaviorNames()))))
	return nil
}

func (c *compiler) findStep(b *program.Behavior, e hcl.Expression) *program.Step {
	_, name, ok := c.Reference(e, "step")
	if !ok {
		return nil
	}
	var names []string
	for _, step := range b.Steps {
		if names = append(names, step.Name); step.Name == name {
			return step
		}
	}
	c.Errorf(e.Range(), "Unknown step", "behavior.%s has no step named %q.%s For a step of a behavior that it calls, add behavior = behavior.NAME.",
		b.Name, name, suggest.Hint(name, names))
	return nil
}

// findExit finds the branch, or else the next, by which a step leads to the one that e names.
func (c *compiler) findExit(b *program.Behavior, from *program.Step, e hcl.Expression) program.Exit {
	var to *program.Step
	if !c.IsNull(e) {
		if to = c.findStep(b, e); to == nil {
			return program.Exit{}
		}
	}
	var ways []program.Exit
	for i, branch := range from.Branches {
		ways = append(ways, program.Exit{branch.To, program.ExitBranch + i})
	}
	var names []string
	for _, way := range append(ways, program.Exit{from.Next, program.ExitNext}) {
		switch way.To {
		case to:
			return way
		case nil:
			names = append(names, "null, for the end of the behavior")
		default:
			names = append(names, "step."+way.To.Name)
		}
	}
	c.Errorf(e.Range(), "No such branch", "step.%s does not lead there. It can go to %s.", from.Name, strings.Join(names, " or "))
	return program.Exit{}
}
