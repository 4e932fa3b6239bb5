package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/base/schema"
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

	// mu is held across calls to providers, so the loops and a halt never take it.
	mu      sync.Mutex
	running map[providerKey]*provider
	// nextIndex is the index of the next provider. A template is an action's constant arguments, which are sent once.
	nextIndex      int
	lastTemplateID uint32
	// secrets holds the known secret values of every simulation so far.
	secrets []string
}

// providerKey identifies a process. A new binary gets a new process, while sessions still use the old one. So does a
// new target, so that a run that is being replaced drains at the target that it ran against.
type providerKey struct {
	blockName string
	binary    host.Binary
	// target counts the other targets that the block had before.
	target int
}

// provider holds a process, and the settings and templates that a replacement process would need.
type provider struct {
	providerKey
	index        int
	providerType string
	// ctx also ends when the provider is no longer needed.
	ctx  context.Context
	stop context.CancelFunc

	process *host.Process
	// streams counts the loops that have a stream to the process.
	streams  int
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

// launch starts a process for p and hands it to the loops. mu is held.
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
	streams := 0
	if err == nil {
		streams, err = ps.openStreams(p.index, process, 0)
	}
	if err != nil {
		process.Close()
		return err
	}
	p.process, p.streams = process, streams
	ps.runner.Do(func(e *engine.Engine, now time.Duration) { e.Resume(now, p.index) })
	return nil
}

// openStreams opens a stream for each loop that has none. opened is how many loops have one already, and it returns the
// new count. mu is held.
func (ps *providers) openStreams(provider int, process *host.Process, opened int) (int, error) {
	for _, l := range ps.runner.allLoops()[opened:] {
		stream, err := process.Open(l.index, l.deliver)
		if err != nil {
			return opened, err
		}
		l.setStream(provider, stream)
		opened++
	}
	return opened, nil
}

// addLoops starts loops until there are n, each with a stream to every provider.
func (ps *providers) addLoops(n int) (err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if err := ps.ctx.Err(); err != nil {
		return err
	}
	ps.runner.startLoops(n)
	for _, p := range ps.running {
		if p.streams, err = ps.openStreams(p.index, p.process, p.streams); err != nil {
			return err
		}
	}
	return nil
}

// supervise restarts a provider whenever it dies, until the runner stops.
func (ps *providers) supervise(p *provider) {
	for pause := minRestartDelay; ; {
		began := time.Now()
		err := awaitExit(p.ctx, p.process)
		ps.abandon(p, err != nil)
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

// abandon ends the calls of a process that is gone. It blocks until then, so that none reaches the next process.
func (ps *providers) abandon(p *provider, unexpected bool) {
	r := ps.runner
	for _, l := range r.allLoops() {
		l.setStream(p.index, nil) // the loop has then handled the last replies
	}
	silentSince := p.process.LastSeen().Sub(r.epoch)
	r.control.await(func(now time.Duration) {
		e := r.control.engine
		if unexpected {
			e.SuspendSince(now, silentSince, p.index, fmt.Sprintf("provider %s stopped unexpectedly", p.blockName))
			e.DiscardCalls(now, silentSince+host.MaxSilence, p.index)
		}
		e.AbandonCalls(now, p.index)
	})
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
			control := ps.runner.control
			control.post(func(time.Duration) { control.send(p.index, &batch) })
			if len(p.templates) == 0 && ps.superseded(p) {
				delete(ps.running, p.providerKey)
				p.stop()
			}
		}
	}()
}

// superseded reports whether a later apply has brought another binary or target for p's block. mu is held.
func (ps *providers) superseded(p *provider) bool {
	for _, other := range ps.running {
		if other.blockName == p.blockName && other.serial > p.serial {
			return true
		}
	}
	return false
}
