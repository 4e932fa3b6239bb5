// Package compile turns a configuration and its providers' schemas into a
// checked, immutable Program that the engine can run.
package compile

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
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
	c.getenv = getenv
	p := &program.Program{Providers: c.compileProviders()}
	p.Dependencies = c.compileDependencies()
	c.compileCurves()
	p.Pools = c.compilePools()
	simulations, _ := c.expand(c.all("simulation"))
	populations := 0
	for _, i := range simulations {
		sim := c.simulation(i)
		if !i.standIn {
			p.Simulations = append(p.Simulations, sim)
		}
		if populations += len(sim.Populations); populations > maxInstances {
			c.errorf(i.Range, "Too many populations", "All simulations together may have %d populations.", maxInstances)
			break
		}
	}
	slices.SortFunc(p.Simulations, func(x, y *program.Simulation) int { return cmp.Compare(x.Name, y.Name) })
	c.checkSizes(p)
	c.checkUnused()
	c.reportFileDoubts()
	p.Validations, p.HoldsSecrets = c.checks, c.holdsSecrets(p)
	for _, sim := range p.Simulations {
		maskDefinitions(sim.Definitions, sim.Secrets)
	}
	for _, pool := range p.Pools {
		maskDefinitions(append(pool.Restoration.Definitions, program.Definition{Settings: pool.Settings}), pool.Restoration.Secrets)
	}
	return p, c.sorted()
}

type compiler struct {
	problems
	cfg     *hclspec.Config
	schemas map[string]*schema.Provider
	getenv  program.Getenv
	// constants is global, with the each of the block being compiled if it has one.
	global, constants *hcl.EvalContext
	current           *setting
	sources           map[string]*hcl.File
	// blocks holds the top-level blocks by type, then by name.
	blocks    map[string]map[string]*hclspec.Block
	providers map[string]*program.Provider
	// curves holds nil for a curve with an error or an unknown value.
	curves map[string]*traffic.Curve
	// recordings holds the curves that have a series.
	recordings map[string]recording
	pools      map[string]*program.Pool
	// dependencies holds every dependency block, by name.
	dependencies map[string]*program.Dependency
	// named holds what instanceValues has returned, by type of block.
	named map[string]map[string]cty.Value
	// markedTexts returns the secrets in variables and locals.
	markedTexts func() program.SecretSet
	credentials func() credentials
	// stateOrigins returns how much of a reply each state name may hold.
	stateOrigins func() map[string]program.Origin
	// origins holds the source of each compiled expression.
	origins map[*expr.Expr]hcl.Expression
	// sensitiveNames are the state names that some client lists as sensitive.
	sensitiveNames map[string]bool
	// bound marks the blocks that have been compiled at least once.
	bound map[*hclspec.Block]bool
	// recursive marks the calls that close a circle of behaviors.
	recursive map[hcl.Range]bool
	// tooDeep says that a chain of calls has been reported for its length.
	tooDeep bool
	// files holds the digest of each data file that has been read.
	files   map[dataFile]string
	checks  []program.Validation
	checked map[checkKey]bool
}

// dataFile is a file's name, with the expression that gave it.
type dataFile struct {
	at   hcl.Range
	name string
}

func newCompiler(cfg *hclspec.Config, schemas map[string]*schema.Provider) *compiler {
	c := &compiler{
		problems:       problems{seen: map[problemKey]bool{}},
		cfg:            cfg,
		schemas:        schemas,
		global:         cfg.EvalContext(),
		origins:        map[*expr.Expr]hcl.Expression{},
		sensitiveNames: map[string]bool{},
		sources:        cfg.Files(),
		blocks:         map[string]map[string]*hclspec.Block{},
		providers:      map[string]*program.Provider{},
		curves:         map[string]*traffic.Curve{},
		recordings:     map[string]recording{},
		pools:          map[string]*program.Pool{},
		dependencies:   map[string]*program.Dependency{},
		named:          map[string]map[string]cty.Value{},
		bound:          map[*hclspec.Block]bool{},
		recursive:      map[hcl.Range]bool{},
		checked:        map[checkKey]bool{},
		files:          map[dataFile]string{},
	}
	c.constants, c.markedTexts = c.global, sync.OnceValue(c.gatherConstants)
	c.credentials, c.stateOrigins = sync.OnceValue(c.findCredentials), sync.OnceValue(c.findOrigins)
	for _, b := range cfg.Blocks {
		if c.blocks[b.Type] == nil {
			c.blocks[b.Type] = map[string]*hclspec.Block{}
		}
		c.blocks[b.Type][b.Name()] = b
	}
	return c
}

// all returns the top-level blocks of one type, sorted by name.
func (c *compiler) all(blockType string) []*hclspec.Block {
	return slices.SortedFunc(maps.Values(c.blocks[blockType]), func(a, b *hclspec.Block) int {
		return cmp.Compare(a.Name(), b.Name())
	})
}

// find returns a top-level block, or reports that there is none and returns nil.
func (c *compiler) find(blockType, name string, at hcl.Range) *hclspec.Block {
	b := c.blocks[blockType][name]
	if b == nil && !c.cfg.Incomplete {
		c.errorf(at, "Unknown "+blockType, "There is no %s named %q.%s", blockType, name, suggest.HintFromKeys(name, c.blocks[blockType]))
	}
	return b
}

// checkUnused compiles, for their diagnostics alone, the blocks that no
// simulation reaches.
func (c *compiler) checkUnused() {
	nowhere := c.enter(&program.Simulation{})
	nowhere.anyParam = true
	for _, b := range c.all("client") {
		if !c.bound[b] {
			c.bind(nowhere, b)
		}
	}
	// Those with a client go first, so that what they call is checked against it.
	for _, b := range c.all("behavior") {
		if client, _ := c.clientOf(b); client != nil && !c.bound[b] {
			c.bind(nowhere, client).behavior(b)
		}
	}
	anyone := c.bindAnyone(nowhere)
	for _, b := range c.all("behavior") {
		if !c.bound[b] {
			anyone.behavior(b)
		}
	}
	for _, b := range c.all("action") {
		if !c.bound[b] {
			anyone.action(b, false)
		}
	}
}

func (c *compiler) compileProviders() []*program.Provider {
	blocks := maps.Collect(maps.All(c.blocks["provider"]))
	for _, b := range c.withChecks() {
		if name := impliedProvider(b); name != "" && blocks[name] == nil {
			// An empty block, which stands at the first action to need it.
			at := b.LabelRanges[0]
			if b.Uses != "" {
				at = b.Expr("uses").Range()
			}
			blocks[name] = &hclspec.Block{Type: "provider", Labels: []string{name}, Range: at, LabelRanges: []hcl.Range{at}, Incomplete: c.cfg.Incomplete}
		}
	}
	var providers []*program.Provider
	for _, name := range keys(blocks) {
		b := blocks[name]
		p := &program.Provider{Address: name, Type: b.Labels[0]}
		s := c.schemas[p.Type]
		if s == nil {
			c.unknownProvider(b)
			continue
		}
		p.Settings = c.arguments("", s.Settings.Args, []body{{block: b, scope: c.scope(b.Address(), expr.Environment)}}, true)
		flow{compiler: c}.mark(p.Settings)
		c.providers[name] = p
		c.addCheck(p, p.Settings)
		providers = append(providers, p)
	}
	return providers
}

// unknownProvider reports a provider block, written or implied, that has no schema.
func (c *compiler) unknownProvider(b *hclspec.Block) {
	name := b.Labels[0]
	remedy := suggest.Hint(name, keys(c.schemas)) + " If it is not built in, add it to required_providers in a simload block, and run simload init."
	if slices.ContainsFunc(c.cfg.RequiredProviders(), func(p hclspec.RequiredProvider) bool { return p.Name == name }) {
		remedy = " It is in required_providers, and simload init installs it."
	} else if name == "proxy" {
		remedy = " simload's own proxy has no provider block or actions: declare it with a dependency block."
	}
	c.errorf(b.LabelRanges[0], "Unknown provider", "There is no provider named %q.%s", name, remedy)
}

// withChecks returns the top-level blocks, and then the pools' checks.
func (c *compiler) withChecks() []*hclspec.Block {
	blocks := slices.Clone(c.cfg.Blocks)
	for _, pool := range c.all("pool") {
		blocks = append(blocks, pool.Nested("check")...)
	}
	return blocks
}

// impliedProvider returns the provider of an action or a check that chooses no alias, or "".
func impliedProvider(b *hclspec.Block) string {
	if b.Uses == "" && (b.Type != "action" || b.Labels[0] == hclspec.SetAction) {
		return ""
	}
	if e := b.Expr("provider"); e != nil && hcl.ExprAsKeyword(e) != providerOf(b) {
		return ""
	}
	return providerOf(b)
}

func keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
