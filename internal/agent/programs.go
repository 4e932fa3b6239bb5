package agent

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// applied is a program, with the binaries of its outside providers by name.
type applied struct {
	program  *program.Program
	binaries map[string]host.Binary
	// getenv is what the program's env() reads.
	getenv program.Getenv
	// destinations are those of the apply.
	destinations map[string]string
}

// programs compiles sources, and keeps the last: all that an apply orders shares them.
type programs struct {
	mu     sync.Mutex
	config string
	last   applied
	// schemas are by a provider's name and checksum.
	schemas map[[2]string]*schema.Provider
	// environments has a lock of its own, so that a command does not wait for a compilation.
	environments environments
}

// program returns the program of the sources with that digest. It is safe for concurrent use.
func (m *member) program(ctx context.Context, config string) (*program.Program, error) {
	a, err := m.applied(ctx, config)
	return a.program, err
}

// dependency does without the key if it can, since a halt that has killed the agent brings the proxies back.
func (m *member) dependency(ctx context.Context, config, name string) (state.Dependency, error) {
	program, err := m.program(ctx, config)
	if keyring.IsKeyError(err) {
		o, _ := m.store.Overview(ctx, config) // it is empty after a failure
		if i := slices.IndexFunc(o.Dependencies, func(d state.Dependency) bool { return d.Name == name }); i >= 0 {
			return o.Dependencies[i], nil
		}
	}
	if err != nil {
		return state.Dependency{}, err
	}
	if d := program.Dependency(name); d != nil {
		return *d, nil
	}
	return state.Dependency{}, fmt.Errorf("the applied configuration has no dependency %q", name)
}

func (m *member) applied(ctx context.Context, config string) (applied, error) {
	ps := &m.programs
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.config == config {
		return ps.last, nil
	}
	var sources *store.Sources
	err := m.insist(ctx, func() (err error) {
		sources, err = m.store.Sources(ctx, config)
		return err
	})
	var a applied
	if err == nil {
		a, err = m.compile(ctx, sources, ps.environments.lookup(config))
	} else if !keyring.IsKeyError(err) {
		return applied{}, err
	}
	if ctx.Err() != nil {
		return applied{}, ctx.Err()
	}
	// These sources compiled where they were applied, so the trouble is this agent's.
	if m.pulse.tellUnreadable(config, err != nil); err != nil {
		if m.store.Shared() {
			err = fmt.Errorf("%w: %w", reconciler.ErrUnable, err)
		}
		return applied{}, err
	}
	ps.config, ps.last = config, a
	return a, nil
}

func (m *member) compile(ctx context.Context, sources *store.Sources, getenv program.Getenv) (_ applied, err error) {
	cfg, diags := sources.Load()
	binaries, schemas := map[string]host.Binary{}, map[string]*schema.Provider{}
	for _, r := range cfg.RequiredProviders() {
		if binaries[r.Name], err = m.binary(ctx, r, sources); err != nil {
			return applied{}, err
		}
	}
	for _, name := range cfg.ProviderTypes() {
		o := host.Options{Name: name, Binary: binaries[name], SocketDir: m.private, Log: m.log.Writer()}
		if schemas[name], err = m.programs.learn(ctx, o); err != nil {
			return applied{}, err
		}
	}
	program, more := compile.WithEnvironment(cfg, schemas, getenv)
	if diags = diags.Extend(more); diags.HasErrors() {
		return applied{}, fmt.Errorf("the agent cannot load the configuration, as may happen if it is another version of simload: %w", diags)
	}
	return applied{program, binaries, getenv, sources.Destinations}, nil
}

// learn starts a provider just long enough to get its schema.
func (ps *programs) learn(ctx context.Context, o host.Options) (*schema.Provider, error) {
	key := [2]string{o.Name, o.Binary.Checksum}
	if known := ps.schemas[key]; known != nil {
		return known, nil
	}
	p, err := host.Start(ctx, o)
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
