// Package compile turns a configuration and its providers' schemas into a checked program.Program.
//
// It binds blocks together: each behavior and action is compiled once for every client that runs it in a simulation,
// since its expressions read that client's state and defaults. The parts that need no binding are compiled by the
// packages workload, condition and poolitems, and secretflow finds the secrets. All of them read arguments through one
// decode.Decoder.
//
// Compiling goes on after an error, to report as many as possible, but skips errors that follow from an earlier one.
package compile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/condition"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/secretflow"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/lang/workload"
)

// Compile checks cfg against the schemas of its providers, by type, and compiles each simulation and pool. cfg may have
// had errors. The Program is never nil, but may be run only if neither loading nor compiling gave an error and no
// variable is unknown.
func Compile(cfg *hclspec.Config, schemas map[string]*schema.Provider) (*program.Program, hcl.Diagnostics) {
	return WithEnvironment(cfg, schemas, nil)
}

// WithEnvironment is Compile with a fixed environment: getenv, unless it is nil, serves every call of env().
func WithEnvironment(
	cfg *hclspec.Config, schemas map[string]*schema.Provider, getenv program.Getenv,
) (*program.Program, hcl.Diagnostics) {
	c := newCompiler(cfg, schemas)
	c.Getenv = getenv
	p := &program.Program{Providers: c.compileProviders()}
	c.compileDependencies(p)
	p.OTLP = c.compileOTLP()
	c.workloads.CompileCurves()
	c.describeCurves()
	p.Queues = c.compileQueues()
	p.Pools = c.compilePools()
	simulations, known := c.Expand(c.BlocksOfType("simulation"))
	c.hasUnknownLoad = !known
	populations := 0
	for _, i := range simulations {
		sim := c.compileSimulation(i)
		if !i.Placeholder {
			p.Simulations = append(p.Simulations, sim)
		}
		populations += len(sim.Populations)
		if populations > limit.Instances {
			c.Errorf(i.Range, "Too many populations", "All simulations together may have %d populations.", limit.Instances)
			break
		}
	}
	slices.SortFunc(p.Simulations, func(x, y *program.Simulation) int { return cmp.Compare(x.Name, y.Name) })
	c.checkPoolSizes(p)
	c.checkUnused()
	c.checkQueues(p)
	c.ReportAmbiguousFiles(c.secrets.MarkedSecrets())
	p.Validations, p.HoldsSecrets = c.validations, c.secrets.HoldsSecrets(p)
	for _, sim := range p.Simulations {
		maskSettings(sim, sim.Settings)
	}
	for _, pool := range p.Pools {
		maskSettings(pool.CheckSimulation, pool.Settings)
	}
	return p, c.Sorted()
}

// compiler holds the state of compiling one configuration.
type compiler struct {
	*decode.Decoder
	secrets    *secretflow.Tracer
	workloads  *workload.Compiler
	conditions condition.Compiler
	// current is the simulation that blocks are being bound to.
	current *simulationContext

	providers map[string]*program.Provider
	pools     map[string]*program.Pool
	queues    map[string]*program.Queue
	// queueUses holds where each queue is first put to and taken from.
	queueUses map[queueUse]hcl.Range
	// These are set if an unknown variable hides the names in a `put`, or which populations there are.
	hasUnknownPuts, hasUnknownLoad bool
	// curveSettings holds the arguments of each curve instance that plans compare as text.
	curveSettings map[string][]program.Setting
	// sensitiveNames are the state names that are sensitive in some client.
	sensitiveNames map[string]bool
	// bound marks the blocks that have been compiled at least once.
	bound map[*hclspec.Block]bool
	// recursive marks the calls that close a cycle of behaviors.
	recursive map[hcl.Range]bool
	// tooDeep is set once a chain of calls has been reported as too long.
	tooDeep bool
	// files holds the digest of each data file that a provider's argument has read.
	files map[dataFile]string
	// validations are the blocks for providers to validate. hasValidation keeps out duplicates.
	validations   []program.Validation
	hasValidation map[validationKey]bool
}

// dataFile is a file's name, with the range of the expression that names it.
type dataFile struct {
	at   hcl.Range
	name string
}

func newCompiler(cfg *hclspec.Config, schemas map[string]*schema.Provider) *compiler {
	d := decode.New(cfg, schemas)
	c := &compiler{
		Decoder:        d,
		secrets:        secretflow.NewTracer(d),
		workloads:      workload.NewCompiler(d),
		conditions:     condition.NewCompiler(d),
		providers:      map[string]*program.Provider{},
		pools:          map[string]*program.Pool{},
		queues:         map[string]*program.Queue{},
		queueUses:      map[queueUse]hcl.Range{},
		curveSettings:  map[string][]program.Setting{},
		sensitiveNames: map[string]bool{},
		bound:          map[*hclspec.Block]bool{},
		recursive:      map[hcl.Range]bool{},
		files:          map[dataFile]string{},
		hasValidation:  map[validationKey]bool{},
	}
	d.BindShared = c.bindShared
	return c
}

// checkUnused compiles the blocks that no simulation uses, only for their diagnostics.
func (c *compiler) checkUnused() {
	simCtx := c.enter(&program.Simulation{})
	simCtx.anyParam = true
	for _, b := range c.BlocksOfType("client") {
		if !c.bound[b] {
			c.bind(simCtx, b)
		}
	}
	// Behaviors with a client go first, so that the behaviors that they call are checked against that client.
	for _, b := range c.BlocksOfType("behavior") {
		if client, _ := c.clientOf(b); client != nil && !c.bound[b] {
			c.bind(simCtx, client).compileBehavior(b)
		}
	}
	anyClient := c.bindAnyClient(simCtx)
	for _, b := range c.BlocksOfType("behavior") {
		if !c.bound[b] {
			anyClient.compileBehavior(b)
		}
	}
	for _, b := range c.BlocksOfType("action") {
		if !c.bound[b] {
			anyClient.compileAction(b, false)
		}
	}
}

// Workload compiles how much load a simulation asks for and when, without the providers' schemas. The result has only
// its populations' loads, its end and its limits, and cannot run.
func Workload(cfg *hclspec.Config, simulation string) (*program.Simulation, hcl.Diagnostics) {
	c := newCompiler(cfg, nil)
	c.workloads.CompileCurves()
	b, diags := c.simulationNamed(simulation)
	if b == nil {
		return nil, diags
	}
	sim := &program.Simulation{Name: simulation}
	populations, _ := c.Expand(b.Nested("population"))
	for _, p := range populations {
		if !p.Placeholder {
			restore := c.UseConstants(p.Constants)
			sim.Populations = append(sim.Populations, c.workloads.Population(p.Block))
			restore()
		}
	}
	c.workloads.SetEnd(sim, b)
	c.workloads.SetLimits(sim, b)
	return sim, c.Sorted()
}

// simulationNamed returns the block of one simulation instance, and makes its `each` available from then on.
func (c *compiler) simulationNamed(name string) (*hclspec.Block, hcl.Diagnostics) {
	instances, _ := c.Expand(c.BlocksOfType("simulation"))
	for _, i := range instances {
		if !i.Placeholder && i.Name() == name {
			c.Constants = i.Constants
			return i.Block, nil
		}
	}
	return nil, unknownName("simulation", name, decode.InstanceNames(instances))
}

// Thresholds compiles the thresholds of one simulation, sorted by name, without the providers' schemas.
func Thresholds(cfg *hclspec.Config, simulation string) ([]*program.Threshold, hcl.Diagnostics) {
	c := newCompiler(cfg, nil)
	b, diags := c.simulationNamed(simulation)
	if b == nil {
		return nil, diags
	}
	thresholds := c.conditions.Thresholds(b, traffic.Never)
	return thresholds, c.Sorted()
}

func unknownName(kind, name string, known []string) hcl.Diagnostics {
	return hcl.Diagnostics{{
		Severity: hcl.DiagError,
		Summary:  "Unknown " + kind,
		Detail:   fmt.Sprintf("There is no %s named %q.%s", kind, name, suggest.Hint(name, known)),
	}}
}

// tryName names the simulation and the population of `simload try` if no population runs the behavior.
const tryName = "try"

// Try returns the simulation for `simload try`, in which one client runs one session of a behavior, or nil after an
// error. It copies its params, seed, area, pool, client and names from the first population that runs the behavior.
// Unless simulation is "", only that simulation is searched.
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
	source, candidates := &program.Simulation{Grace: defaultGrace}, prog.Simulations
	if simulation != "" {
		source = prog.Simulation(simulation)
		if source == nil {
			var names []string
			for _, s := range candidates {
				names = append(names, s.Name)
			}
			return nil, unknownName("simulation", simulation, names)
		}
		candidates = []*program.Simulation{source}
	}
	template := &program.Population{Name: tryName, Client: &program.Client{}}
	if s, p := findPopulationRunning(candidates, behavior); p != nil {
		source, template = s, p
	}
	sim := c.trySimulation(block, source, template)
	diags = c.Sorted()
	if diags.HasErrors() {
		return nil, diags
	}
	return sim, diags
}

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

func (c *compiler) trySimulation(behavior *hclspec.Block, source *program.Simulation,
	template *program.Population) *program.Simulation {
	sim := &program.Simulation{
		Name: source.Name, Seed: source.Seed, Grace: source.Grace, End: traffic.Never, EndsWithPopulations: true,
		ParamNames: source.ParamNames, Params: source.Params, ParamSensitive: source.ParamSensitive,
		Secrets: slices.Clone(source.Secrets), Tracing: source.Tracing,
	}
	simCtx := c.enter(sim)
	namedClient, _ := c.clientOf(behavior)
	b := c.bind(simCtx, cmp.Or(c.Blocks["client"][template.Client.Name], namedClient))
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
