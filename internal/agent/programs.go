package agent

import (
	"context"
	"fmt"
	"sync"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/host"
	"github.com/simload/simload/internal/schema"
)

// programs compiles sources, and keeps the last: all that an apply orders shares them.
type programs struct {
	mu      sync.Mutex
	config  string
	program *compile.Program
	// schemas are by type of provider.
	schemas map[string]*schema.Provider
}

// program returns the program of the sources with that digest. It is safe for concurrent use.
func (m *member) program(ctx context.Context, config string) (*compile.Program, error) {
	ps := &m.programs
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.config == config {
		return ps.program, nil
	}
	sources, err := m.store.Sources(ctx, config)
	if err != nil {
		return nil, err
	}
	cfg, diags := sources.Load()
	for _, name := range cfg.ProviderTypes() {
		if err := ps.learn(ctx, host.Options{Name: name, SocketDir: m.socket.Dir(), Log: m.log.Writer()}); err != nil {
			return nil, err
		}
	}
	program, more := compile.Compile(cfg, ps.schemas)
	if diags = diags.Extend(more); diags.HasErrors() {
		return nil, fmt.Errorf("the agent cannot load the configuration, as may happen if it is another version of simload: %w", diags)
	}
	ps.config, ps.program = config, program
	return program, nil
}

// learn starts a provider just long enough to get its schema.
func (ps *programs) learn(ctx context.Context, o host.Options) error {
	if ps.schemas[o.Name] != nil {
		return nil
	}
	p, err := host.Start(ctx, o)
	if err != nil {
		return err
	}
	defer p.Close()
	if ps.schemas == nil {
		ps.schemas = map[string]*schema.Provider{}
	}
	ps.schemas[o.Name] = p.Schema()
	return nil
}
