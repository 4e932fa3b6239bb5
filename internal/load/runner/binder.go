package runner

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/plugin/host"
)

// binder gives one revision's providers their settings, and a template (the constant arguments) for each action.
type binder struct {
	*providers
	options    PrepareOptions
	configured map[*program.Provider]*provider
	// substitutes are temporary processes that validate requests for providers that are down. The settings and templates
	// that a substitute accepts are recorded, and so reach the provider's next process.
	substitutes map[*provider]*host.Process
}

func (ps *providers) bind(options PrepareOptions, rev *engine.Revision) (err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	b := binder{ps, options, map[*program.Provider]*provider{}, map[*provider]*host.Process{}}
	defer b.closeSubstitutes()
	sim := rev.Simulation
	ps.addSecrets(sim.SecretsWithEnv(os.LookupEnv))
	if rev.Bindings, err = ps.bindActions(b, options.Run, sim, nil); err != nil {
		return err
	}
	rev.Routes = make([][]engine.Binding, len(sim.Routes))
	for i, route := range sim.Routes {
		if rev.Routes[i], err = ps.bindActions(b, options.Run, sim, route.Providers); err != nil {
			return fmt.Errorf("route %s: %w", route.Name, err)
		}
	}
	return nil
}

// bindActions prepares each action at its provider, or at the provider that a route block substitutes.
func (ps *providers) bindActions(b binder, run string, sim *program.Simulation,
	overrides map[string]*program.Provider) ([]engine.Binding, error) {
	bindings := make([]engine.Binding, len(sim.Actions))
	for i, a := range sim.Actions {
		if a.Provider == nil {
			continue
		}
		block := cmp.Or(overrides[a.Provider.Name], a.Provider)
		p, err := b.configure(block)
		if err != nil {
			return nil, fmt.Errorf("provider %s: %w", block.Name, err)
		}
		ps.lastTemplateID++
		id, template := ps.lastTemplateID, a.Template(run)
		if err := b.send(p, p.settings, func(process *host.Process) (schema.Report, error) {
			return process.Prepare(ps.ctx, id, template)
		}); err != nil {
			return nil, fmt.Errorf("action %s: %w", a.Name, err)
		}
		p.templates[id], bindings[i] = template, engine.Binding{Provider: p.index, Template: id}
	}
	return bindings, nil
}

func (b binder) configure(block *program.Provider) (*provider, error) {
	if p := b.configured[block]; p != nil {
		return p, nil
	}
	settings, err := block.Settings.EncodeAll(&expr.Env{Getenv: os.LookupEnv, NowNanos: time.Now().UnixNano()})
	p, startErr := b.getOrStart(b.keyFor(block, settings), block.Type)
	b.configured[block] = p
	if startErr != nil || b.options.Serial < p.serial {
		return p, startErr
	}
	p.serial = b.options.Serial
	if err != nil || bytes.Equal(settings, p.settings) {
		return p, err
	}
	if err := b.send(p, nil, func(process *host.Process) (schema.Report, error) {
		return process.Configure(b.ctx, settings)
	}); err != nil {
		return nil, err
	}
	p.settings = settings
	return p, nil
}

// send makes a request to p's process or, if that does not answer, to a substitute configured with settings. A request
// that itself carries new settings passes nil, since the old settings may be what crashes the provider.
func (b binder) send(p *provider, settings []byte, request func(*host.Process) (schema.Report, error)) error {
	if substitute := b.substitutes[p]; substitute != nil {
		return host.JoinErrors(request(substitute))
	}
	report, err := request(p.process)
	if !host.IsUnreachable(err) || b.ctx.Err() != nil {
		return host.JoinErrors(report, err)
	}
	p.process.Kill() // it has missed the request, so it must not go on
	substitute, err := b.startProcess(p)
	if err != nil {
		return err
	}
	b.substitutes[p] = substitute
	if settings != nil {
		if err := host.JoinErrors(substitute.Configure(b.ctx, settings)); err != nil {
			return err
		}
	}
	return host.JoinErrors(request(substitute))
}

func (b binder) closeSubstitutes() {
	for _, substitute := range b.substitutes {
		substitute.Close()
	}
}
