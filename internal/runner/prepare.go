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
)

// Preparation says what a revision is being prepared for.
type Preparation struct {
	Run  string
	Seed int64
	// Serial orders applies, so that an earlier one's settings never replace a later one's.
	Serial int64
}

// Prepare readies the providers and shared clients for a revision of a run, and
// fills in its bindings. Provider settings take effect at once, for every run.
// A run has one Prepare at a time.
func (r *Runner) Prepare(p Preparation, rev *engine.Revision) (err error) {
	if rev.Bindings, err = r.bind(p, rev.Simulation); err != nil {
		return err
	}
	primed, revision := make(chan error, 1), *rev
	r.post(func(l *loop, now time.Duration) {
		l.priming[p.Run] = primed
		if l.engine.Prime(now, p.Run, p.Seed, revision); l.halted {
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

func (r *Runner) bind(purpose Preparation, sim *compile.Simulation) ([]engine.Binding, error) {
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
			if p, err = ps.configure(a.Provider, purpose.Serial); err != nil {
				return nil, fmt.Errorf("provider %s: %w", a.Provider.Address, err)
			}
			configured[a.Provider] = p
		}
		ps.templates++
		id, template := ps.templates, a.Template(purpose.Run)
		if err := refusal(p.process.Prepare(ps.ctx, id, template)); err != nil {
			return nil, fmt.Errorf("action %s: %w", a.Name, err)
		}
		p.templates[id], bindings[i] = template, engine.Binding{Provider: p.index, Template: id}
	}
	return bindings, nil
}

func (ps *providers) configure(spec *compile.Provider, serial int64) (*provider, error) {
	p, err := ps.get(spec.Address, spec.Type)
	if err != nil || serial < p.serial {
		return p, err
	}
	p.serial = serial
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
