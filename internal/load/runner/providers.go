package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/host"
)

// A provider that died is started again after a pause that doubles, and that is reset
// once it has stayed up for stableAfter.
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
	// started counts the providers so far, and templates the templates.
	started   int
	templates uint32
	// secrets are the known ones of every simulation so far.
	secrets []string
}

// providerKey tells processes apart. A new binary gets its own, beside the one that sessions still use.
type providerKey struct {
	address string
	binary  host.Binary
}

// provider holds a process, and all that a new one must be told in order to replace it.
type provider struct {
	providerKey
	index int
	kind  string
	// ctx also ends when the provider is no longer needed.
	ctx  context.Context
	stop context.CancelFunc

	process  *host.Process
	settings []byte
	// serial is that of the apply which the settings came from.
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
	clear(ps.running) // and no watcher is added past this point
	ps.mu.Unlock()
	ps.supervisors.Wait()
}

// get returns a provider, started if need be. mu is held.
func (ps *providers) get(id providerKey, kind string) (*provider, error) {
	if err := ps.ctx.Err(); err != nil {
		return nil, err
	}
	if p := ps.running[id]; p != nil {
		return p, nil
	}
	p := &provider{providerKey: id, index: ps.started, kind: kind, templates: map[uint32]schema.Template{}}
	if err := ps.launch(p); err != nil {
		return nil, err
	}
	p.ctx, p.stop = context.WithCancel(ps.ctx)
	ps.running[id], ps.started = p, ps.started+1
	ps.supervisors.Go(func() { ps.supervise(p) })
	return p, nil
}

// start returns a process of p's binary with no settings and no templates.
func (ps *providers) start(p *provider) (*host.Process, error) {
	o := ps.runner.options
	process, err := host.Start(ps.ctx, host.Options{Name: p.kind, Binary: p.binary, SocketDir: o.SocketDir, Log: o.Log})
	if err == nil {
		process.SetSecrets(ps.secrets)
	}
	return process, err
}

// addSecrets has more secrets masked in what the providers print. mu is held.
func (ps *providers) addSecrets(secrets []string) {
	ps.secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(ps.secrets, secrets))))
	for _, p := range ps.running {
		p.process.SetSecrets(ps.secrets)
	}
}

// launch starts a process for p and hands it to the loop. mu is held.
func (ps *providers) launch(p *provider) error {
	process, err := ps.start(p)
	if err != nil {
		return err
	}
	if p.settings != nil {
		err = diagnosticsError(process.Configure(ps.ctx, p.settings))
	}
	for _, id := range slices.Sorted(maps.Keys(p.templates)) {
		if err == nil {
			err = diagnosticsError(process.Prepare(ps.ctx, id, p.templates[id]))
		}
	}
	if err == nil {
		err = process.Run(ps.runner.deliver)
	}
	if err != nil {
		process.Close()
		return err
	}
	p.process = process
	ps.runner.post(func(l *loop, now time.Duration) {
		l.setProcess(p.index, process)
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
			l.setProcess(p.index, nil)
			if err != nil {
				silentSince := lastSeen.Sub(l.epoch)
				reason := fmt.Sprintf("provider %s stopped unexpectedly", p.address)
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

// awaitExit waits until a process is gone, and returns the cause if it was not asked to go.
func awaitExit(ctx context.Context, process *host.Process) error {
	select {
	case <-process.Done():
	case <-ctx.Done():
		process.Halt()
		<-process.Done()
	}
	return process.Err()
}

// forget drops the templates of a run, without holding up the caller.
func (ps *providers) forget(run string) {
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
		if other.address == p.address && other.serial > p.serial {
			return true
		}
	}
	return false
}

// diagnosticsError makes an error of a provider's diagnostics.
func diagnosticsError(report schema.Report, err error) error {
	for _, d := range report.Diagnostics {
		if !d.Warning {
			err = errors.Join(err, errors.New(strings.TrimSpace(d.Summary+": "+d.Detail)))
		}
	}
	return err
}
