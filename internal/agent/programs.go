package agent

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"

	"github.com/simload/simload/internal/base/environ"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

// programs compiles applied sources, and gets the binaries of their providers. It keeps the last result, since all the
// specs of one apply share their sources. It is safe for concurrent use.
type programs struct {
	store *store.Store
	log   *log.Logger
	// socketDir is a private folder for the providers' sockets.
	socketDir string
	binaries  install.Cache
	// providerDir and allowDownload are as in JoinOptions.
	providerDir   string
	allowDownload bool
	// environments has a lock of its own, so that a command does not wait for a compilation.
	environments environments

	mu sync.Mutex
	// last was compiled from the sources with the digest lastConfig.
	lastConfig string
	last       compiled
	// schemas are by a provider's name and checksum.
	schemas map[[2]string]*schema.Provider
}

// compiled is a program, with what is needed to run it.
type compiled struct {
	program *program.Program
	// binaries are those of the providers that are not built in, by name.
	binaries map[string]host.Binary
	// getenv is what its env() reads.
	getenv program.Getenv
	// destinations are the hosts of its providers, as they were when it was applied.
	destinations map[string]string
}

// load compiles the sources with a digest. They compiled where they were applied, so a failure to open or compile them
// is specific to this agent, and is a node.UnreadableError.
func (ps *programs) load(ctx context.Context, config string) (compiled, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.lastConfig == config {
		return ps.last, nil
	}
	sources, err := ps.store.Sources(ctx, config)
	var c compiled
	if err == nil {
		c, err = ps.compile(ctx, sources, ps.environments.lookup(config))
	} else if !keyring.IsKeyError(err) {
		return compiled{}, err
	}
	if ctx.Err() != nil {
		return compiled{}, ctx.Err()
	}
	if err != nil {
		return compiled{}, node.UnreadableError{Err: err}
	}
	if sources.Sealed {
		markSealed(c.program)
	}
	ps.lastConfig, ps.last = config, c
	return c, nil
}

func markSealed(p *program.Program) {
	for _, sim := range p.Simulations {
		sim.Sealed = true
	}
	for _, pool := range p.Pools {
		pool.CheckSimulation.Sealed = true
	}
}

func (ps *programs) compile(ctx context.Context, sources *store.Sources,
	getenv program.Getenv) (_ compiled, err error) {
	cfg, diags := sources.Load()
	binaries, schemas := map[string]host.Binary{}, map[string]*schema.Provider{}
	for _, r := range cfg.RequiredProviders() {
		if binaries[r.Name], err = ps.binary(ctx, r, sources); err != nil {
			return compiled{}, err
		}
	}
	for _, name := range cfg.ProviderTypes() {
		if schemas[name], err = ps.schema(ctx, name, binaries[name]); err != nil {
			return compiled{}, err
		}
	}
	prog, compileDiags := compile.WithEnvironment(cfg, schemas, getenv)
	diags = diags.Extend(compileDiags)
	if diags.HasErrors() {
		return compiled{}, fmt.Errorf(
			"the agent cannot load the configuration, as may happen if it is another version of simload: %w", diags)
	}
	return compiled{prog, binaries, getenv, sources.Destinations}, nil
}

// schema starts a provider just long enough to get its schema, unless that is known.
func (ps *programs) schema(ctx context.Context, name string, binary host.Binary) (*schema.Provider, error) {
	key := [2]string{name, binary.Checksum}
	if known := ps.schemas[key]; known != nil {
		return known, nil
	}
	p, err := host.Start(ctx, host.Options{Name: name, Binary: binary, SocketDir: ps.socketDir, Log: ps.log.Writer()})
	if err != nil {
		return nil, err
	}
	defer p.Close()
	if ps.schemas == nil {
		ps.schemas = map[[2]string]*schema.Provider{}
	}
	ps.schemas[key] = p.Schema()
	return p.Schema(), nil
}

// binary returns the binary of a provider that is not built in, with the plan's checksum. The embedded agent finds it
// where apply put it. Any other agent has to get it first.
func (ps *programs) binary(ctx context.Context, r hclspec.RequiredProvider, s *store.Sources) (host.Binary, error) {
	binary := ps.binaries.Binary(r, s.Providers[r.Name])
	if !ps.store.Shared() || binary.Verify() == nil {
		return binary, nil
	}
	if s.Platform != Platform {
		return binary, fmt.Errorf("provider %q was built for %s, and the agent is on %s; apply from that platform",
			r.Name, s.Platform, Platform)
	}
	if ps.providerDir != "" {
		found, err := ps.binaries.AddFromFolder(r, binary.Checksum, ps.providerDir)
		if found || err != nil {
			return binary, err
		}
	}
	if !ps.allowDownload {
		return binary, fmt.Errorf("it lacks provider %q (checksum %.12s); "+
			"start it with --allow-provider-download, or with that binary in --provider-dir", r.Name, binary.Checksum)
	}
	content, err := ps.store.Binary(ctx, binary.Checksum)
	if err == nil {
		defer content.Close()
		err = ps.binaries.Write(binary, content)
	}
	if err != nil {
		return binary, fmt.Errorf("downloading provider %q: %w", r.Name, err)
	}
	ps.log.Printf("downloaded provider %q (checksum %.12s)", r.Name, binary.Checksum)
	return binary, nil
}

// dependency returns a dependency's settings. If the sources cannot be unsealed it uses their unencrypted overview,
// since the proxies must come back after a halt that killed the agent.
func (ps *programs) dependency(ctx context.Context, config, name string) (state.Dependency, error) {
	c, err := ps.load(ctx, config)
	if keyring.IsKeyError(err) {
		o, _ := ps.store.Overview(ctx, config) // it is empty after a failure
		if i := slices.IndexFunc(o.Dependencies, func(d state.Dependency) bool { return d.Name == name }); i >= 0 {
			return o.Dependencies[i], nil
		}
	}
	if err != nil {
		return state.Dependency{}, err
	}
	if d := c.program.Dependency(name); d != nil {
		return *d, nil
	}
	return state.Dependency{}, fmt.Errorf("the applied configuration has no dependency %q", name)
}

// environments holds, in memory alone, what env() reads for each applied configuration. That is decided once: it is the
// values that the apply handed over or, if it did not, the agent's own environment. The agent's environment is used in
// a cluster, and for a pool that was applied before this agent started.
type environments struct {
	mu sync.Mutex
	// byConfig is by the digest of the sources. A nil entry means the agent's own environment.
	byConfig map[string]*environ.Environment
}

// choose returns a configuration's environment, after setting it to offered if none was chosen yet.
func (es *environments) choose(config string, offered *environ.Environment) *environ.Environment {
	es.mu.Lock()
	defer es.mu.Unlock()
	if chosen, ok := es.byConfig[config]; ok {
		return chosen
	}
	if es.byConfig == nil {
		es.byConfig = map[string]*environ.Environment{}
	}
	es.byConfig[config] = offered
	return offered
}

// lookup returns the function that serves env() for a configuration.
func (es *environments) lookup(config string) program.Getenv {
	if env := es.choose(config, nil); env != nil {
		return env.Lookup
	}
	return os.LookupEnv
}

// compare answers a command with the names of the variables whose values differ from the command's.
func (es *environments) compare(request store.EnvironmentRequest) []string {
	var offered *environ.Environment
	if request.Adopt {
		offered = &request.Environment
	}
	if env := es.choose(request.Config, offered); env != nil {
		return env.Differences(request.Environment)
	}
	agentEnv := request.Environment.Selection.Capture(os.Environ(), os.LookupEnv)
	return agentEnv.Differences(request.Environment)
}
