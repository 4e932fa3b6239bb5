// Package config loads the configuration in the working folder, or from a saved plan. It reads the files,
// compiles them against their providers' schemas, and has the providers validate their blocks.
package config

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/environ"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/output/overview"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/plugin/builtin"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

// Diagnostics are the problems in a configuration, with their files. A *Diagnostics can be returned as an error.
type Diagnostics struct {
	hcl.Diagnostics
	Files map[string]*hcl.File
}

// NewDiagnostics pairs problems with the files of a configuration.
func NewDiagnostics(cfg *hclspec.Config, diags ...*hcl.Diagnostic) *Diagnostics {
	return &Diagnostics{Diagnostics: cfg.Locate(diags), Files: cfg.Files()}
}

// Loader loads configurations.
type Loader struct {
	// Workspace is the workspace to load the files for. "" means the one in their backend block, or else the default.
	Workspace string
	// Cache holds the binaries of the providers that are not built in.
	Cache install.Cache
	// Log receives what providers print.
	Log io.Writer
}

// Loaded is a configuration that has compiled and passed validation.
type Loaded struct {
	// Sources are the files and variables that were read, in the form that is stored.
	Sources *store.Sources
	Config  *hclspec.Config
	// Schemas and Binaries are by provider name. Built-in providers have no binary.
	Schemas  map[string]*schema.Provider
	Binaries map[string]host.Binary
	Program  *program.Program
	Warnings Diagnostics
	// Environment holds the values that the program's env() calls read in this process. It is never stored.
	Environment environ.Environment
	// HasSecrets is set if the sources must be sealed wherever they are stored.
	HasSecrets bool

	// targets are the network addresses that the providers will send to, sorted.
	targets   []string
	hosts     map[blockKey]blockHosts
	addresses addressMasker
}

// Load loads the working folder. With allowUnset, a variable without a value is unknown rather than an error.
func (ld Loader) Load(ctx context.Context, flagInputs []hclspec.Input, allowUnset bool) (*Loaded, error) {
	sources, cfg, diags := Read(ld.Workspace, flagInputs, allowUnset)
	diags = diags.Extend(verifyCheckouts(sources))
	binaries, problems, err := ld.LockedBinaries(cfg.RequiredProviders())
	if err != nil {
		return nil, err
	}
	l := &Loaded{Sources: sources, Config: cfg, Binaries: binaries}
	err = ld.compile(ctx, l, diags, problems)
	// Likely mistakes are errors here. In a saved plan, which has been reviewed, they stay warnings.
	hclspec.RejectLikelyMistakes(l.Warnings.Diagnostics)
	if l.Warnings.HasErrors() {
		return nil, &l.Warnings
	}
	return l, err
}

// LoadSaved loads the sources of a saved plan, with the provider binaries that the plan was made with.
func (ld Loader) LoadSaved(ctx context.Context, sources *store.Sources) (*Loaded, error) {
	cfg, diags := sources.Load()
	binaries, problems := ld.PlannedBinaries(cfg, sources.Providers)
	l := &Loaded{Sources: sources, Config: cfg, Binaries: binaries}
	return l, ld.compile(ctx, l, diags, problems)
}

// compile fills in the rest of l from its Sources, Config and Binaries. diags are from reading the files, and
// binaryProblems from finding the binaries. If the configuration is invalid, the error is &l.Warnings.
func (ld Loader) compile(ctx context.Context, l *Loaded, diags, binaryProblems hcl.Diagnostics) error {
	cfg := l.Config
	providers, failures, err := ld.startProviders(ctx, cfg, cfg.ProviderTypes(), l.Binaries)
	defer providers.close()
	if err != nil {
		return err
	}
	if binaryProblems.HasErrors() || failures.HasErrors() {
		// Without a schema, compiling would only add an error for each use of the provider.
		return l.addDiagnostics(slices.Concat(diags, binaryProblems, failures))
	}
	l.Schemas = providers.schemas()
	l.Sources.Providers = map[string]string{}
	for name, binary := range l.Binaries {
		l.Sources.Providers[name] = binary.Checksum
		l.Sources.Platform = agent.Platform
	}
	prog, more := compile.Compile(cfg, l.Schemas)
	l.Program, l.hosts = prog, map[blockKey]blockHosts{}
	diags = slices.Concat(diags, more, checkOTLPBlock(prog.OTLP))
	for _, c := range prog.Validations {
		process := providers[c.Provider.Type]
		process.SetSecrets(c.Secrets())
		validation, err := process.Validate(ctx, c.Block)
		if err != nil {
			return err
		}
		diags = diags.Extend(c.Args.Diagnostics(validation))
		l.targets = append(l.targets, maskTargets(validation.Targets, c)...)
		if l.hosts[keyOf(c.Args)], err = findHosts(ctx, process, c, validation.Targets); err != nil {
			return err
		}
	}
	slices.Sort(l.targets)
	l.targets = slices.Compact(l.targets)
	addDataFileHints(diags, l.Sources.Files)
	if err := l.addDiagnostics(diags); err != nil {
		return err
	}
	l.Sources.Destinations = prog.Destinations(os.LookupEnv)
	l.Environment = CaptureEnvironment(prog.EnvReads(os.LookupEnv))
	clearUndeclaredInputs(l.Sources, cfg)
	l.HasSecrets = HoldsSecrets(l.Sources, prog)
	return nil
}

// addDiagnostics adds diags to l.Warnings. If any has the severity error, it returns &l.Warnings.
func (l *Loaded) addDiagnostics(diags hcl.Diagnostics) error {
	all := slices.Concat(l.Warnings.Diagnostics, l.Config.Locate(diagnostics.Sorted(diags)))
	l.Warnings = Diagnostics{diagnostics.Sorted(all), l.Config.Files()}
	if l.Warnings.HasErrors() {
		return &l.Warnings
	}
	return nil
}

// CompileTests compiles the test files, and adds their warnings to the configuration's.
func (l *Loaded) CompileTests() ([]*program.Test, error) {
	blocks, diags := l.Config.LoadTests()
	tests, more := compile.Tests(l.Config, l.Schemas, l.Program, blocks)
	diags = append(diags, more...)
	hclspec.RejectLikelyMistakes(diags)
	return tests, l.addDiagnostics(diags)
}

// Desired describes the configuration to the planner.
func (l *Loaded) Desired() planner.Desired {
	desired := planner.NewDesired(l.Program, l.targets)
	for providerType, binary := range l.Binaries {
		if binary.Path != "" {
			desired.AddBinary(l.Program, providerType, binary.Checksum, !binary.NoTLS)
		}
	}
	return desired
}

// Overview returns the public summary that is stored beside sealed sources. It is nil if they are not sealed.
func (l *Loaded) Overview() (*overview.Overview, error) {
	if !l.HasSecrets {
		return nil, nil
	}
	return overview.New(l.Config, l.Program)
}

// RequireEnvironment fails if a simulation reads an environment variable that this process lacks.
func (l *Loaded) RequireEnvironment(simulations ...*program.Simulation) error {
	var diags hcl.Diagnostics
	for _, sim := range simulations {
		diags = diags.Extend(sim.EnvReads(os.LookupEnv).MissingErrors())
	}
	if len(diags) > 0 {
		return NewDiagnostics(l.Config, diagnostics.Sorted(diags)...)
	}
	return nil
}

// CaptureEnvironment returns this process's values of the variables that some env() calls read.
func CaptureEnvironment(reads program.EnvReads) environ.Environment {
	return reads.Selection().Capture(os.Environ(), os.LookupEnv)
}

// SimulationNames lists the simulations of a program.
func SimulationNames(p *program.Program) (names []string) {
	for _, s := range p.Simulations {
		names = append(names, s.Name)
	}
	return names
}

// UnknownSimulation returns the error for a simulation name that the program lacks.
func UnknownSimulation(p *program.Program, name string) error {
	return fmt.Errorf("there is no simulation named %q.%s", name, suggest.Hint(name, SimulationNames(p)))
}

// NewRunSpec returns the spec of a new run, with a new ID. The seed is random unless the simulation sets one.
func NewRunSpec(sim *program.Simulation) state.RunSpec {
	spec := state.RunSpec{Simulation: sim.Name, CreatedAt: time.Now()}
	spec.Run, spec.Seed = agent.NewRunIDAndSeed(spec.CreatedAt)
	if sim.Seed != nil {
		spec.Seed = *sim.Seed
	}
	return spec
}

// LockedBinaries finds the binaries that the lock file names for the required providers.
func (ld Loader) LockedBinaries(required []hclspec.RequiredProvider) (map[string]host.Binary, hcl.Diagnostics, error) {
	if len(required) == 0 {
		return nil, nil, nil
	}
	lock, err := install.ReadLock()
	if err != nil {
		return nil, nil, err
	}
	binaries, problems := findBinaries(required, func(r hclspec.RequiredProvider) (host.Binary, error) {
		return ld.Cache.Find(r, lock)
	})
	return binaries, problems, nil
}

// PlannedBinaries finds the binaries with the checksums that stored sources name.
func (ld Loader) PlannedBinaries(cfg *hclspec.Config,
	checksums map[string]string) (map[string]host.Binary, hcl.Diagnostics) {
	return findBinaries(cfg.RequiredProviders(), func(r hclspec.RequiredProvider) (host.Binary, error) {
		return ld.Cache.FindByChecksum(r, checksums[r.Name])
	})
}

func findBinaries(required []hclspec.RequiredProvider,
	find func(hclspec.RequiredProvider) (host.Binary, error)) (binaries map[string]host.Binary, problems hcl.Diagnostics) {
	binaries = map[string]host.Binary{}
	for _, r := range required {
		if b, err := find(r); err != nil {
			problems = problems.Append(ProviderDiagnostic(r, err))
		} else {
			binaries[r.Name] = b
		}
	}
	return binaries, problems
}

// ProviderDiagnostic reports an error at the line that requires a provider.
func ProviderDiagnostic(r hclspec.RequiredProvider, err error) *hcl.Diagnostic {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = termfmt.Safe(strings.ReplaceAll(line, "\t", "  "))
	}
	return &hcl.Diagnostic{
		Severity: hcl.DiagError, Subject: &r.Range,
		Summary: fmt.Sprintf("Provider %q cannot be used", r.Name), Detail: strings.Join(lines, "\n  "),
	}
}

// Schemas briefly starts the named providers to read their schemas. The diagnostics are for binaries that failed.
func (ld Loader) Schemas(ctx context.Context, cfg *hclspec.Config, names []string,
	binaries map[string]host.Binary) (map[string]*schema.Provider, hcl.Diagnostics, error) {
	providers, failures, err := ld.startProviders(ctx, cfg, names, binaries)
	defer providers.close()
	return providers.schemas(), failures, err
}

// processes are running providers, by name.
type processes map[string]*host.Process

// startProviders starts the named providers that are built in or have a binary. Close them even after an error.
func (ld Loader) startProviders(ctx context.Context, cfg *hclspec.Config, names []string,
	binaries map[string]host.Binary) (processes, hcl.Diagnostics, error) {
	started, required := processes{}, cfg.RequiredProviders()
	var failures hcl.Diagnostics
	for _, name := range names {
		b, outside := binaries[name]
		if !outside && !slices.Contains(builtin.Names(), name) {
			continue
		}
		p, err := host.Start(ctx, host.Options{Name: name, Binary: b, Log: ld.Log})
		switch {
		case err == nil:
			started[name] = p
		case outside:
			i := slices.IndexFunc(required, func(r hclspec.RequiredProvider) bool { return r.Name == name })
			failures = failures.Append(ProviderDiagnostic(required[i], err))
		default:
			return started, nil, err
		}
	}
	return started, failures, nil
}

func (ps processes) schemas() map[string]*schema.Provider {
	schemas := map[string]*schema.Provider{}
	for name, p := range ps {
		schemas[name] = p.Schema()
	}
	return schemas
}

func (ps processes) close() {
	var closing sync.WaitGroup
	for _, p := range ps {
		closing.Go(p.Close)
	}
	closing.Wait()
}
