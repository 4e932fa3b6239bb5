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

// binder hands the settings and templates of one revision to its providers.
type binder struct {
	*providers
	purpose    Preparation
	configured map[*program.Provider]*provider
	// standIns answer for providers that are down. What they accept is recorded
	// as usual, and so reaches the process that is started next.
	standIns map[*provider]*host.Process
}

func (ps *providers) bind(purpose Preparation, rev *engine.Revision) (err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	b := binder{ps, purpose, map[*program.Provider]*provider{}, map[*provider]*host.Process{}}
	defer b.dismiss()
	sim := rev.Simulation
	ps.hide(sim.SecretsWithEnv(os.LookupEnv))
	if rev.Bindings, err = ps.bindActions(b, purpose.Run, sim, nil); err != nil {
		return err
	}
	rev.Routes = make([][]engine.Binding, len(sim.Routes))
	for i, route := range sim.Routes {
		if rev.Routes[i], err = ps.bindActions(b, purpose.Run, sim, route.Providers); err != nil {
			return fmt.Errorf("route %s: %w", route.Name, err)
		}
	}
	return nil
}

// bindActions prepares each action at its provider, or at the one that takes its place.
func (ps *providers) bindActions(b binder, run string, sim *program.Simulation, instead map[string]*program.Provider) ([]engine.Binding, error) {
	bindings := make([]engine.Binding, len(sim.Actions))
	for i, a := range sim.Actions {
		if a.Provider == nil {
			continue
		}
		spec := cmp.Or(instead[a.Provider.Address], a.Provider)
		p, err := b.configure(spec)
		if err != nil {
			return nil, fmt.Errorf("provider %s: %w", spec.Address, err)
		}
		ps.templates++
		id, template := ps.templates, a.Template(run)
		if err := b.ask(p, p.settings, func(to *host.Process) (schema.Report, error) { return to.Prepare(ps.ctx, id, template) }); err != nil {
			return nil, fmt.Errorf("action %s: %w", a.Name, err)
		}
		p.templates[id], bindings[i] = template, engine.Binding{Provider: p.index, Template: id}
	}
	return bindings, nil
}

func (b binder) configure(spec *program.Provider) (*provider, error) {
	if p := b.configured[spec]; p != nil {
		return p, nil
	}
	p, err := b.get(identity{spec.Address, b.purpose.Binaries[spec.Type]}, spec.Type)
	if b.configured[spec] = p; err != nil || b.purpose.Serial < p.serial {
		return p, err
	}
	p.serial = b.purpose.Serial
	settings, err := spec.Settings.All(&expr.Env{Getenv: os.LookupEnv, NowNanos: time.Now().UnixNano()})
	if err != nil || bytes.Equal(settings, p.settings) {
		return p, err
	}
	if err := b.ask(p, nil, func(to *host.Process) (schema.Report, error) { return to.Configure(b.ctx, settings) }); err != nil {
		return nil, err
	}
	p.settings = settings
	return p, nil
}

// ask puts a question to p's process or, if that gives no answer, to a stand-in
// with these settings. New settings need none: the old may be what crashes the provider.
func (b binder) ask(p *provider, settings []byte, question func(*host.Process) (schema.Report, error)) error {
	if standIn := b.standIns[p]; standIn != nil {
		return refusal(question(standIn))
	}
	report, err := question(p.process)
	if !host.IsUnreachable(err) || b.ctx.Err() != nil {
		return refusal(report, err)
	}
	p.process.Kill() // it has missed the question, so it must not go on
	standIn, err := b.start(p)
	if err != nil {
		return err
	}
	if b.standIns[p] = standIn; settings != nil {
		if err := refusal(standIn.Configure(b.ctx, settings)); err != nil {
			return err
		}
	}
	return refusal(question(standIn))
}

func (b binder) dismiss() {
	for _, standIn := range b.standIns {
		standIn.Close()
	}
}
