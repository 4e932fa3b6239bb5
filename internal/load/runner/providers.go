package runner

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/host"
)

// A dead provider is restarted after a pause that doubles each time. Staying up for stableAfter resets the pause.
const (
	minRestartDelay = 100 * time.Millisecond
	maxRestartDelay = 5 * time.Second
	stableAfter     = 10 * time.Second
)

// providers keeps one process alive for each provider block and binary.
type providers struct {
	runner *Runner
	// ctx ends with a halt or a close. Every process is tied to it.
	ctx         context.Context
	stop        context.CancelFunc
	supervisors sync.WaitGroup

	// mu is held across calls to providers, so the loop and a halt never take it.
	mu      sync.Mutex
	running map[providerKey]*provider
	// nextIndex is the index of the next provider. A template is an action's constant arguments, which are sent once.
	nextIndex      int
	lastTemplateID uint32
	// secrets holds the known secret values of every simulation so far.
	secrets []string
}

// providerKey identifies a process. A new binary gets a new process, while sessions still use the old one.
type providerKey struct {
	blockName string
	binary    host.Binary
}

// provider holds a process, and the settings and templates that a replacement process would need.
type provider struct {
	providerKey
	index        int
	providerType string
	// ctx also ends when the provider is no longer needed.
	ctx  context.Context
	stop context.CancelFunc

	process  *host.Process
	settings []byte
	// serial is the number of the apply that the settings came from.
	serial    int64
	templates map[uint32]schema.Template
}

func newProviders(r *Runner) *providers {
	ps := &providers{runner: r, running: map[providerKey]*provider{}}
	ps.ctx, ps.stop = context.WithCancel(context.Background())
	return ps
}

func (ps *providers) halt() { ps.stop() }

func (ps *providers) close() {
	ps.stop()
	ps.mu.Lock()
	clear(ps.running) // no supervisor is started past this point
	ps.mu.Unlock()
	ps.supervisors.Wait()
}

// getOrStart returns a provider, started if need be. mu is held.
func (ps *providers) getOrStart(id providerKey, providerType string) (*provider, error) {
	if err := ps.ctx.Err(); err != nil {
		return nil, err
	}
	if p := ps.running[id]; p != nil {
		return p, nil
	}
	p := &provider{
		providerKey: id, index: ps.nextIndex, providerType: providerType, templates: map[uint32]schema.Template{},
	}
	if err := ps.launch(p); err != nil {
		return nil, err
	}
	p.ctx, p.stop = context.WithCancel(ps.ctx)
	ps.running[id], ps.nextIndex = p, ps.nextIndex+1
	ps.supervisors.Go(func() { ps.supervise(p) })
	return p, nil
}

// startProcess returns a process of p's binary with no settings and no templates.
func (ps *providers) startProcess(p *provider) (*host.Process, error) {
	o := ps.runner.options
	process, err := host.Start(ps.ctx, host.Options{
		Name: p.providerType, Binary: p.binary, SocketDir: o.SocketDir, Log: o.Log,
	})
	if err == nil {
		process.SetSecrets(ps.secrets)
	}
	return process, err
}

// addSecrets adds to the secrets that are masked in the providers' output. mu is held.
func (ps *providers) addSecrets(secrets []string) {
	ps.secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(ps.secrets, secrets))))
	for _, p := range ps.running {
		p.process.SetSecrets(ps.secrets)
	}
}

// launch starts a process for p and hands it to the loop. mu is held.
func (ps *providers) launch(p *provider) error {
	process, err := ps.startProcess(p)
	if err != nil {
		return err
	}
	if p.settings != nil {
		err = host.JoinErrors(process.Configure(ps.ctx, p.settings))
	}
	for _, id := range slices.Sorted(maps.Keys(p.templates)) {
		if err == nil {
			err = host.JoinErrors(process.Prepare(ps.ctx, id, p.templates[id]))
		}
	}
	var stream *host.Stream
	if err == nil {
		stream, err = process.Open(0, ps.runner.deliver)
	}
	if err != nil {
		process.Close()
		return err
	}
	p.process = process
	ps.runner.post(func(l *loop, now time.Duration) {
		l.setStream(p.index, stream)
		l.engine.Resume(now, p.index)
	})
	return nil
}

// supervise restarts a provider whenever it dies, until the runner stops.
func (ps *providers) supervise(p *provider) {
	for pause := minRestartDelay; ; {
		began := time.Now()
		err := awaitExit(p.ctx, p.process)
		lastSeen := p.process.LastSeen()
		ps.runner.post(func(l *loop, now time.Duration) {
			l.setStream(p.index, nil)
			if err != nil {
				silentSince := lastSeen.Sub(l.epoch)
				reason := fmt.Sprintf("provider %s stopped unexpectedly", p.blockName)
				l.engine.SuspendSince(now, silentSince, p.index, reason)
				l.engine.DiscardCalls(now, silentSince+host.MaxSilence, p.index)
			}
			l.engine.AbandonCalls(now, p.index)
		})
		if err == nil {
			return
		}
		if time.Since(began) > stableAfter {
			pause = minRestartDelay
		}
		for ; err != nil; pause = min(2*pause, maxRestartDelay) {
			fmt.Fprintln(ps.runner.options.Log, err)
			select {
			case <-p.ctx.Done():
				return
			case <-time.After(pause):
			}
			ps.mu.Lock()
			err = ps.launch(p)
			ps.mu.Unlock()
		}
	}
}

// awaitExit waits until a process is gone, and returns the cause unless it was asked to exit.
func awaitExit(ctx context.Context, process *host.Process) error {
	select {
	case <-process.Done():
	case <-ctx.Done():
		process.Halt()
		<-process.Done()
	}
	return process.Err()
}

// forgetTemplates drops the templates of a run, without holding up the caller.
func (ps *providers) forgetTemplates(run string) {
	go func() {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		for _, p := range ps.running {
			var batch call.Batch
			for id, t := range p.templates {
				if t.Run == run {
					batch.ForgetTemplates = append(batch.ForgetTemplates, id)
					delete(p.templates, id)
				}
			}
			ps.runner.post(func(l *loop, _ time.Duration) { l.send(p.index, &batch) })
			if len(p.templates) == 0 && ps.superseded(p) {
				delete(ps.running, p.providerKey)
				p.stop()
			}
		}
	}()
}

// superseded reports whether a later apply has brought another binary for p's block. mu is held.
func (ps *providers) superseded(p *provider) bool {
	for _, other := range ps.running {
		if other.blockName == p.blockName && other.serial > p.serial {
			return true
		}
	}
	return false
}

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
	p, err := b.getOrStart(providerKey{block.Name, b.options.Binaries[block.Type]}, block.Type)
	b.configured[block] = p
	if err != nil || b.options.Serial < p.serial {
		return p, err
	}
	p.serial = b.options.Serial
	settings, err := block.Settings.EncodeAll(&expr.Env{Getenv: os.LookupEnv, NowNanos: time.Now().UnixNano()})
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
