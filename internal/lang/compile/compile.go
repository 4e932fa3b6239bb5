// Package compile turns a configuration and its providers' schemas into a
// checked, immutable Program that the engine can run.
package compile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/condition"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/secretflow"
	"github.com/simload/simload/internal/lang/workload"
)

// Compile checks cfg against the schemas of its providers, by type, and binds
// each simulation. It is safe on a Config that had errors. The Program is never
// nil, but may be run only if neither loading nor compiling gave an error and no
// variable is unknown.
func Compile(cfg *hclspec.Config, schemas map[string]*schema.Provider) (*program.Program, hcl.Diagnostics) {
	return WithEnvironment(cfg, schemas, nil)
}

// WithEnvironment is Compile for a program in which getenv, unless it is nil, serves env(),
// whatever the expressions are evaluated against.
func WithEnvironment(
	cfg *hclspec.Config, schemas map[string]*schema.Provider, getenv program.Getenv,
) (*program.Program, hcl.Diagnostics) {
	c := newCompiler(cfg, schemas)
	c.Getenv = getenv
	p := &program.Program{Providers: c.compileProviders()}
	p.Dependencies = c.compileDependencies()
	c.workloads.CompileCurves()
	p.Pools = c.compilePools()
	simulations, _ := c.Expand(c.BlocksOfType("simulation"))
	populations := 0
	for _, i := range simulations {
		sim := c.simulation(i)
		if !i.Placeholder {
			p.Simulations = append(p.Simulations, sim)
		}
		if populations += len(sim.Populations); populations > decode.MaxInstances {
			c.Errorf(i.Range, "Too many populations", "All simulations together may have %d populations.", decode.MaxInstances)
			break
		}
	}
	slices.SortFunc(p.Simulations, func(x, y *program.Simulation) int { return cmp.Compare(x.Name, y.Name) })
	c.checkPoolSizes(p)
	c.checkUnused()
	c.ReportAmbiguousFiles(c.secrets.MarkedSecrets())
	p.Validations, p.HoldsSecrets = c.validations, c.secrets.HoldsSecrets(p)
	for _, sim := range p.Simulations {
		maskDefinitions(sim.Definitions, sim.Secrets)
	}
	for _, pool := range p.Pools {
		maskDefinitions(append(pool.Restoration.Definitions, program.Definition{Settings: pool.Settings}), pool.Restoration.Secrets)
	}
	return p, c.Sorted()
}

type compiler struct {
	*decode.Decoder
	secrets    *secretflow.Tracer
	workloads  *workload.Compiler
	conditions condition.Compiler
	// current is the simulation that blocks are being bound to.
	current *target

	providers    map[string]*program.Provider
	pools        map[string]*program.Pool
	dependencies map[string]*program.Dependency
	// sensitiveNames are the state names that some client lists as sensitive.
	sensitiveNames map[string]bool
	// bound marks the blocks that have been compiled at least once.
	bound map[*hclspec.Block]bool
	// recursive marks the calls that close a cycle of behaviors.
	recursive map[hcl.Range]bool
	// tooDeep is set once a chain of calls has been reported as too long.
	tooDeep bool
	// files holds the digest of each data file that a provider's argument has read.
	files map[dataFile]string
	// validations are the blocks for providers to validate, and checked keeps them distinct.
	validations   []program.Validation
	hasValidation map[validationKey]bool
}

// dataFile is a file's name, with the expression that gave it.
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
		conditions:     condition.Compiler{Decoder: d},
		providers:      map[string]*program.Provider{},
		pools:          map[string]*program.Pool{},
		dependencies:   map[string]*program.Dependency{},
		sensitiveNames: map[string]bool{},
		bound:          map[*hclspec.Block]bool{},
		recursive:      map[hcl.Range]bool{},
		files:          map[dataFile]string{},
		hasValidation:  map[validationKey]bool{},
	}
	d.BindShared = c.bindShared
	return c
}

// checkUnused compiles, for their diagnostics alone, the blocks that no
// simulation reaches.
func (c *compiler) checkUnused() {
	nowhere := c.enter(&program.Simulation{})
	nowhere.anyParam = true
	for _, b := range c.BlocksOfType("client") {
		if !c.bound[b] {
			c.bind(nowhere, b)
		}
	}
	// Those with a client go first, so that what they call is checked against it.
	for _, b := range c.BlocksOfType("behavior") {
		if client, _ := c.clientOf(b); client != nil && !c.bound[b] {
			c.bind(nowhere, client).behavior(b)
		}
	}
	anyone := c.bindAnyClient(nowhere)
	for _, b := range c.BlocksOfType("behavior") {
		if !c.bound[b] {
			anyone.behavior(b)
		}
	}
	for _, b := range c.BlocksOfType("action") {
		if !c.bound[b] {
			anyone.action(b, false)
		}
	}
}

func (c *compiler) compileProviders() []*program.Provider {
	blocks := maps.Collect(maps.All(c.Blocks["provider"]))
	for _, b := range c.blocksAndChecks() {
		if name := impliedProvider(b); name != "" && blocks[name] == nil {
			// An empty block, which stands at the first action to need it.
			at := b.LabelRanges[0]
			if b.Uses != "" {
				at = b.Expr("uses").Range()
			}
			blocks[name] = &hclspec.Block{Type: "provider", Labels: []string{name}, Range: at, LabelRanges: []hcl.Range{at}, Incomplete: c.Config.Incomplete}
		}
	}
	var providers []*program.Provider
	for _, name := range decode.SortedKeys(blocks) {
		b := blocks[name]
		p := &program.Provider{Address: name, Type: b.Labels[0]}
		s := c.Schemas[p.Type]
		if s == nil {
			c.unknownProvider(b)
			continue
		}
		p.Settings = c.arguments("", s.Settings.Args, []argumentBlock{{block: b, scope: c.Scope(b.Address(), expr.Environment)}}, true)
		c.secrets.MarkArguments(p.Settings)
		c.providers[name] = p
		c.addValidation(p, p.Settings)
		providers = append(providers, p)
	}
	return providers
}

// unknownProvider reports a provider block, written or implied, that has no schema.
func (c *compiler) unknownProvider(b *hclspec.Block) {
	name := b.Labels[0]
	remedy := suggest.Hint(name, decode.SortedKeys(c.Schemas)) + " If it is not built in, add it to required_providers in a simload block, and run simload init."
	if slices.ContainsFunc(c.Config.RequiredProviders(), func(p hclspec.RequiredProvider) bool { return p.Name == name }) {
		remedy = " It is in required_providers, and simload init installs it."
	} else if name == "proxy" {
		remedy = " simload's own proxy has no provider block or actions: declare it with a dependency block."
	}
	c.Errorf(b.LabelRanges[0], "Unknown provider", "There is no provider named %q.%s", name, remedy)
}

// blocksAndChecks returns the top-level blocks, and then the pools' checks.
func (c *compiler) blocksAndChecks() []*hclspec.Block {
	blocks := slices.Clone(c.Config.Blocks)
	for _, pool := range c.BlocksOfType("pool") {
		blocks = append(blocks, pool.Nested("check")...)
	}
	return blocks
}

// impliedProvider returns the provider of an action or a check that chooses no alias, or "".
func impliedProvider(b *hclspec.Block) string {
	if b.Uses == "" && (b.Type != "action" || b.Labels[0] == hclspec.SetAction) {
		return ""
	}
	if e := b.Expr("provider"); e != nil && hcl.ExprAsKeyword(e) != decode.ProviderOf(b) {
		return ""
	}
	return decode.ProviderOf(b)
}
