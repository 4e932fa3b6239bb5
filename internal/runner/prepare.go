package runner

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/engine"
	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/schema"
)

// Schemas returns the schema of each type of provider, by starting it.
func (r *Runner) Schemas(kinds []string) (map[string]*schema.Provider, error) {
	ps := r.providers
	ps.mu.Lock()
	defer ps.mu.Unlock()
	schemas := map[string]*schema.Provider{}
	for _, kind := range kinds {
		p, err := ps.get(kind, kind)
		if err != nil {
			return nil, err
		}
		schemas[kind] = p.process.Schema()
	}
	return schemas, nil
}

// Prepare readies the providers and shared clients for a revision of a run, and
// fills in its bindings. Provider settings take effect at once, for every run.
// A run has one Prepare at a time.
func (r *Runner) Prepare(run string, seed int64, rev *engine.Revision) (err error) {
	if rev.Bindings, err = r.bind(run, rev.Simulation); err != nil {
		return err
	}
	primed, revision := make(chan error, 1), *rev
	r.post(func(l *loop, now time.Duration) {
		l.priming[run] = primed
		if l.engine.Prime(now, run, seed, revision); l.halted {
			l.engine.Halt(now)
		}
	})
	select {
	case err = <-primed:
		return err
	case <-r.done:
		return errors.New("the agent has stopped")
	}
}

func (r *Runner) bind(run string, sim *compile.Simulation) ([]engine.Binding, error) {
	ps := r.providers
	ps.mu.Lock()
	defer ps.mu.Unlock()
	configured := map[*compile.Provider]*provider{}
	bindings := make([]engine.Binding, len(sim.Actions))
	for i, a := range sim.Actions {
		if a.Provider == nil {
			continue
		}
		p := configured[a.Provider]
		if p == nil {
			var err error
			if p, err = ps.configure(a.Provider); err != nil {
				return nil, fmt.Errorf("provider %s: %w", a.Provider.Address, err)
			}
			configured[a.Provider] = p
		}
		ps.templates++
		id, template := ps.templates, a.Template(run)
		if err := refusal(p.process.Prepare(ps.ctx, id, template)); err != nil {
			return nil, fmt.Errorf("action %s: %w", a.Name, err)
		}
		p.templates[id], bindings[i] = template, engine.Binding{Provider: p.index, Template: id}
	}
	return bindings, nil
}

func (ps *providers) configure(spec *compile.Provider) (*provider, error) {
	p, err := ps.get(spec.Address, spec.Type)
	if err != nil {
		return nil, err
	}
	settings, err := spec.Settings.All(&expr.Env{Getenv: os.LookupEnv, NowNanos: time.Now().UnixNano()})
	if err != nil || bytes.Equal(settings, p.settings) {
		return p, err
	}
	if err := refusal(p.process.Configure(ps.ctx, settings)); err != nil {
		return nil, err
	}
	p.settings = settings
	return p, nil
}
