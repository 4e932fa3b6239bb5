package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/environ"
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/fault/proxyctl"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/output/overview"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/providers/grpc"
	"github.com/simload/simload/providers/http"
	"github.com/simload/simload/providers/proxy"
	"github.com/simload/simload/providers/sql"
	"github.com/simload/simload/providers/websocket"
)

const VariablePrefix = "SIMLOAD_VAR_"

// BuiltIn serves each built-in provider, by name, in a child process.
var BuiltIn = map[string]func(version string){"grpc": grpc.Serve, "http": http.Serve, "sql": sql.Serve, "websocket": websocket.Serve}

// Served returns what serves a provider of simload's own, or nil. The proxy is
// not in BuiltIn, since a configuration reaches it through dependency blocks alone.
func Served(name string) func(version string) {
	if name == proxyctl.ProviderName {
		return proxy.Serve
	}
	return BuiltIn[name]
}

// Diagnostics are problems in a configuration, with the files that they point
// into. They are an error if any of them is.
type Diagnostics struct {
	hcl.Diagnostics
	Files map[string]*hcl.File
}

// loaded is a configuration that has passed every check.
type Loaded struct {
	Sources  *store.Sources
	Config   *hclspec.Config
	Schemas  map[string]*schema.Provider
	Binaries map[string]host.Binary
	Program  *program.Program
	targets  []string
	Warnings Diagnostics
	// environment holds what the program's env() reads here. It is never stored.
	Environment environ.Environment
	// secret says that the sources must be sealed wherever they are stored.
	Secret bool
}

// overview returns nil for sources that are stored in clear, which need none.
func (l *Loaded) Overview() (*overview.Overview, error) {
	if !l.Secret {
		return nil, nil
	}
	return overview.New(l.Config, l.Program)
}

// Validate checks the configuration and its tests, needing no variables and contacting nothing.
// It returns the warnings, or all the diagnostics as an error.
func (w Loader) Validate(ctx context.Context, inputs []hclspec.Input) (Diagnostics, error) {
	l, err := w.Load(ctx, inputs, true)
	if err == nil {
		_, err = l.CompileTests()
	}
	if err != nil {
		return Diagnostics{}, err
	}
	return l.Warnings, nil
}

func (w Loader) Load(ctx context.Context, flagInputs []hclspec.Input, allowUnset bool) (*Loaded, error) {
	sources, cfg, diags := Read(flagInputs, allowUnset)
	binaries, problems, err := w.LockedBinaries(cfg.RequiredProviders())
	if err != nil {
		return nil, err
	}
	l, err := w.Check(ctx, &Loaded{Sources: sources, Config: cfg, Binaries: binaries}, diags, problems)
	if err == nil {
		err = l.refuseGuesses()
	} else if refused, ok := errors.AsType[*Diagnostics](err); ok {
		hclspec.RejectLikelyMistakes(refused.Diagnostics)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// refuseGuesses is for the files in the folder. A saved plan has been reviewed, and only warns of them.
func (l *Loaded) refuseGuesses() error {
	hclspec.RejectLikelyMistakes(l.Warnings.Diagnostics)
	if l.Warnings.HasErrors() {
		return &l.Warnings
	}
	return nil
}

// read loads the files of the working folder, and checks no more than their structure.
func Read(flagInputs []hclspec.Input, allowUnset bool) (*store.Sources, *hclspec.Config, hcl.Diagnostics) {
	inputs := append(EnvironmentInputs(), flagInputs...)
	sources := &store.Sources{Files: map[string][]byte{}, Globs: map[string][]string{}}
	for _, in := range inputs {
		sources.Inputs = append(sources.Inputs, store.NewInput(in))
	}
	options := hclspec.Options{Inputs: inputs, AllowUnset: allowUnset, EnvNames: environmentNames()}
	cfg, diags := hclspec.Load(Recorder{sources}, options)
	return sources, cfg, diags
}

func environmentNames() (names []string) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	return names
}

func EnvironmentInputs() (inputs []hclspec.Input) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		if rest, ok := strings.CutPrefix(entry, VariablePrefix); ok {
			name, text, _ := strings.Cut(rest, "=")
			inputs = append(inputs, hclspec.Input{Name: name, Text: text, FromEnv: true})
		}
	}
	return inputs
}

// check compiles a configuration, and has its providers look it over. problems are
// those of finding their binaries.
func (w Loader) Check(ctx context.Context, l *Loaded, diags, problems hcl.Diagnostics) (*Loaded, error) {
	cfg := l.Config
	processes, failures, err := w.StartProviders(ctx, cfg, cfg.ProviderTypes(), l.Binaries)
	defer processes.Close()
	if err != nil {
		return nil, err
	}
	if problems = problems.Extend(failures); problems.HasErrors() {
		// Without a schema, compiling would only add an error for each use of the provider.
		return nil, &Diagnostics{Diagnostics: diagnostics.Sorted(diags.Extend(problems)), Files: cfg.Files()}
	}
	l.Schemas, l.Sources.Providers = processes.Schemas(), binaryChecksums(l.Binaries)
	if len(l.Binaries) > 0 {
		l.Sources.Platform = agent.Platform
	}
	prog, more := compile.Compile(cfg, l.Schemas)
	l.Program = prog
	diags = diags.Extend(more)
	for _, c := range prog.Checks() {
		process := processes[c.Provider.Type]
		process.SetSecrets(c.Secrets())
		report, err := process.Validate(ctx, c.Block)
		if err != nil {
			return nil, err
		}
		diags, l.targets = diags.Extend(c.Diagnostics(report)), append(l.targets, report.Targets...)
	}
	slices.Sort(l.targets)
	addDataFileHints(diags, l.Sources.Files)
	l.targets, l.Warnings = slices.Compact(l.targets), Diagnostics{diagnostics.Sorted(diags), cfg.Files()}
	if diags.HasErrors() {
		return nil, &l.Warnings
	}
	l.Sources.Destinations = prog.Destinations(os.LookupEnv)
	l.Environment = CaptureEnvironment(prog.EnvReads(os.LookupEnv))
	clearUndeclaredInputs(l.Sources, cfg)
	l.Secret = HoldsSecrets(l.Sources, prog)
	return l, nil
}

// clearUndeclaredInputs drops the values of the SIMLOAD_VAR_ variables that are meant for other configurations.
func clearUndeclaredInputs(sources *store.Sources, cfg *hclspec.Config) {
	for i, in := range sources.Inputs {
		if in.FromEnv && !cfg.Declares(in.Name) {
			sources.Inputs[i] = store.Input{Name: in.Name, FromEnv: true, Undeclared: true}
		}
	}
}

func SimulationNames(p *program.Program) (names []string) {
	for _, s := range p.Simulations {
		names = append(names, s.Name)
	}
	return names
}

func UnknownSimulation(p *program.Program, name string) error {
	return fmt.Errorf("there is no simulation named %q.%s", name, suggest.Hint(name, SimulationNames(p)))
}

// recorder is the real file system, and keeps a copy of all that is read from it.
type Recorder struct{ Sources *store.Sources }

func (r Recorder) ReadFile(name string) ([]byte, error) {
	data, ok := r.Sources.Files[name]
	if ok {
		return data, nil
	}
	data, err := fileio.ReadFile(filepath.FromSlash(name))
	if err == nil {
		r.Sources.Files[name] = data
	}
	return data, err
}

func (r Recorder) Glob(pattern string) ([]string, error) {
	matches, err := filepath.Glob(filepath.FromSlash(pattern))
	for i := range matches {
		matches[i] = filepath.ToSlash(matches[i])
	}
	r.Sources.Globs[pattern] = matches
	return matches, err
}

// holdsSecrets reports whether sources must be sealed wherever they are stored.
func HoldsSecrets(sources *store.Sources, prog *program.Program) bool {
	if prog.HoldsSecrets {
		return true
	}
	for name, content := range sources.Files {
		if redact.HoldsSecret(content) || fileio.IsSource(name) && hasBackendCredentials(content) {
			return true
		}
	}
	return slices.ContainsFunc(sources.Inputs, func(in store.Input) bool {
		return redact.HoldsSecret([]byte(in.Text)) || hasBackendCredentials([]byte(in.Text))
	})
}

func hasBackendCredentials(text []byte) bool {
	return bytes.Contains(text, []byte("@")) && !bytes.Equal(redact.MaskCredentials(text), text)
}

func CaptureEnvironment(reads program.EnvReads) environ.Environment {
	return reads.Selection().Capture(os.Environ(), os.LookupEnv)
}

// requireEnvironment refuses simulations that read a variable that this process lacks.
func (l *Loaded) RequireEnvironment(simulations ...*program.Simulation) error {
	var diags hcl.Diagnostics
	for _, sim := range simulations {
		diags = diags.Extend(sim.EnvReads(os.LookupEnv).Missing())
	}
	if len(diags) > 0 {
		return &Diagnostics{Diagnostics: diagnostics.Sorted(diags), Files: l.Config.Files()}
	}
	return nil
}

// tests compiles the test files, and adds their warnings to the configuration's.
func (l *Loaded) CompileTests() ([]*program.Test, error) {
	blocks, diags := l.Config.LoadTests()
	tests, more := compile.Tests(l.Config, l.Schemas, l.Program, blocks)
	diags = append(diags, more...)
	hclspec.RejectLikelyMistakes(diags)
	l.Warnings = Diagnostics{diagnostics.Sorted(slices.Concat(l.Warnings.Diagnostics, diags)), l.Config.Files()}
	if l.Warnings.HasErrors() {
		return nil, &l.Warnings
	}
	return tests, nil
}

func NewRunSpec(sim *program.Simulation) state.RunSpec {
	o := state.RunSpec{Simulation: sim.Name, CreatedAt: time.Now()}
	o.Run, o.Seed = agent.DrawRun(o.CreatedAt)
	if sim.Seed != nil {
		o.Seed = *sim.Seed
	}
	return o
}

// desired describes the loaded configuration to the planner.
func (l *Loaded) Desired() planner.Desired {
	desired := planner.NewDesired(l.Program, l.targets)
	for providerType, binary := range l.Binaries {
		if binary.Path != "" {
			desired.AddBinary(l.Program, providerType, binary.Checksum, !binary.NoTLS)
		}
	}
	return desired
}
