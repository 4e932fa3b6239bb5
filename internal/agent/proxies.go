package agent

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/fault/proxyctl"
	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/fault/window"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

const (
	// faultInterval is the time between two renewals of the faults, and between two readings of the proxies' counts.
	faultInterval = 250 * time.Millisecond
	// listenRetryInterval is the time between two attempts to listen on a port that is in use, perhaps by another agent.
	listenRetryInterval = 2 * time.Second
	// proxyTimeout is how long a proxy has to answer, in each of two attempts. A proxy that does not answer may still be
	// injecting its last faults, and is replaced.
	proxyTimeout = time.Second
)

// proxies keeps a proxy process running for each dependency, and gives it the faults that package window says are
// active. The proxies outlast an incarnation and a halt, since the service under test calls through them whether or
// not there is load.
type proxies struct {
	// id distinguishes this process's proxies from those of other agents.
	id       string
	programs *programs
	deadline *runner.Deadline
	report   func(state.Proxies)

	input   atomic.Pointer[proxyInput]
	wakeups chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup

	// The rest belongs to the goroutine of run.
	dependencies map[string]*dependency
	tracker      window.Tracker
	started      chan startResult
}

// proxyInput is a copy of what the proxies need of a node.UpdateServices effect.
type proxyInput struct {
	window.Input
	injectFaults bool
	// restoringPool is set while a destroyed pool's checks still call the target, which needs its dependencies.
	restoringPool bool
}

// dependency is the state of one dependency's proxy.
type dependency struct {
	name string
	spec state.DependencySpec
	// proxy is nil unless it is up. status is zero until starting it has been tried.
	proxy    *proxyctl.Proxy
	status   state.ProxyStatus
	starting bool
	retryAt  time.Time
	// counts is the proxy's last reading.
	counts proxymsg.Counts
}

type startResult struct {
	dependency *dependency
	proxy      *proxyctl.Proxy
	err        error
}

// startProxies calls report with their status whenever that may have changed.
func startProxies(programs *programs, deadline *runner.Deadline, report func(state.Proxies)) *proxies {
	ctx, cancel := context.WithCancel(context.Background())
	ps := &proxies{
		id: uuid.NewString()[:8], programs: programs, deadline: deadline, report: report, cancel: cancel,
		wakeups: make(chan struct{}, 1), dependencies: map[string]*dependency{}, started: make(chan startResult),
	}
	report(state.Proxies{Process: ps.id})
	ps.running.Go(func() { ps.run(ctx) })
	return ps
}

func (ps *proxies) close() {
	ps.cancel()
	ps.running.Wait()
}

func (ps *proxies) update(e node.UpdateServices) {
	w := e.Records.Workspace
	in := &proxyInput{Input: window.Input{Workspace: w, Runs: map[string]*state.Run{}}, injectFaults: e.InjectFaults}
	for _, spec := range w.Specs {
		in.Runs[spec.Run] = e.Records.Run(&spec)
	}
	for name, spec := range w.Pools {
		status := e.Records.Pools[name]
		in.restoringPool = in.restoringPool ||
			spec.Closed() && status != nil && (status.Busy || status.Revision < spec.Revision)
	}
	ps.input.Store(in)
	runner.Wake(ps.wakeups)
}

func (ps *proxies) run(ctx context.Context) {
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			for _, d := range ps.dependencies {
				ps.stop(d)
			}
			return
		case result := <-ps.started:
			ps.finishStart(result)
		case <-ps.wakeups:
		case <-due:
		}
		in := ps.input.Load()
		// Faults come first, so that no halt waits for a proxy to close.
		next := ps.injectFaults(ctx, in)
		ps.reconcile(ctx, in)
		ps.reportStatus(in)
		due = nil
		if len(ps.dependencies) > 0 {
			due = time.After(time.Until(next))
		}
	}
}

// reconcile stops proxies before it starts any, since a port may pass from one dependency to another.
func (ps *proxies) reconcile(ctx context.Context, in *proxyInput) {
	if !in.Workspace.EverApplied() {
		return // a store that was emptied must not cut a service off from its dependencies
	}
	specs := in.Workspace.Dependencies
	for name, d := range ps.dependencies {
		spec, wanted := specs[name]
		hasPort := func(other state.DependencySpec) bool { return other.Listen == d.spec.Listen }
		portWanted := slices.ContainsFunc(slices.Collect(maps.Values(specs)), hasPort)
		switch {
		case wanted && spec.Digest == d.spec.Digest && (d.proxy != nil || spec.Serial == d.spec.Serial):
			d.spec = spec
		case !wanted && !portWanted && (in.AnyDraining() || in.restoringPool):
			// The dependency was removed, but its proxy stays until the runs have drained and the pools are restored.
		default:
			ps.stop(d)
			delete(ps.dependencies, name)
		}
	}
	for name, spec := range specs {
		if ps.dependencies[name] == nil {
			ps.dependencies[name] = &dependency{name: name, spec: spec}
		}
	}
	for _, d := range ps.dependencies {
		if d.proxy == nil && !d.starting && !time.Now().Before(d.retryAt) {
			ps.start(ctx, d)
		}
	}
}

func (ps *proxies) start(ctx context.Context, d *dependency) {
	d.starting = true
	config := d.spec.Config
	ps.running.Go(func() {
		var proxy *proxyctl.Proxy
		settings, err := ps.programs.dependency(ctx, config, d.name)
		if err == nil {
			options := host.Options{SocketDir: ps.programs.socketDir, Log: ps.programs.log.Writer()}
			proxy, err = proxyctl.Start(ctx, settings, options)
		}
		select {
		case ps.started <- startResult{d, proxy, err}:
		case <-ctx.Done():
			if err == nil {
				proxy.Close()
			}
		}
		if err == nil {
			<-proxy.Done()
			runner.Wake(ps.wakeups)
		}
	})
}

func (ps *proxies) finishStart(r startResult) {
	d := r.dependency
	d.starting = false
	switch {
	case ps.dependencies[d.name] != d: // it was removed or replaced meanwhile
		if r.err == nil {
			r.proxy.Close()
		}
	case r.err != nil:
		problem := strings.TrimPrefix(r.err.Error(), "dependency."+d.name+": ")
		if problem != d.status.Problem {
			ps.programs.log.Printf("dependency.%s is not served here: %s", d.name, problem)
		}
		d.status = state.ProxyStatus{Listen: d.spec.Listen, Problem: problem}
		d.retryAt = time.Now().Add(listenRetryInterval)
	default:
		ps.programs.log.Printf("dependency.%s is served at %s", d.name, r.proxy.Address())
		d.proxy, d.status, d.counts = r.proxy, state.ProxyStatus{Listen: r.proxy.Address()}, proxymsg.Counts{}
	}
}

// stop ends a proxy, and its faults with it.
func (ps *proxies) stop(d *dependency) {
	if d.proxy != nil {
		d.proxy.Close()
		d.proxy = nil
		ps.tracker.SetApplied(time.Now(), d.name, nil)
	}
}

func (ps *proxies) reportStatus(in *proxyInput) {
	report := state.Proxies{Process: ps.id, Status: map[string]state.ProxyStatus{}, Runs: ps.tracker.Reports(in.Input)}
	for name, d := range ps.dependencies {
		if status := d.status; status != (state.ProxyStatus{}) {
			status.Serial = d.spec.Serial
			report.Status[name] = status
		}
	}
	ps.report(report)
}

// injectFaults gives each proxy the faults that are active, and returns when to do so again.
func (ps *proxies) injectFaults(ctx context.Context, in *proxyInput) time.Time {
	now := time.Now()
	next := now.Add(faultInterval)
	var active []window.ActiveFault
	if in.injectFaults {
		var nextStart time.Time
		active, nextStart = in.ActiveFaults(now, now.Add(-ps.deadline.Overdue()))
		if !nextStart.IsZero() && nextStart.Before(next) {
			next = nextStart
		}
	}
	for _, f := range active {
		if f.Until.Before(next) {
			next = f.Until
		}
	}
	for _, d := range ps.dependencies {
		if d.proxy == nil {
			continue
		}
		faults := slices.DeleteFunc(slices.Clone(active), func(f window.ActiveFault) bool { return f.Dependency != d.name })
		if err := ps.setFaults(ctx, d, faults); err != nil && ctx.Err() == nil {
			ps.programs.log.Printf("%v; restarting its proxy", err)
			for _, f := range ps.tracker.Applied(d.name) {
				ps.tracker.AddStats(f, state.FaultStats{Crashes: 1})
			}
			ps.stop(d)
		}
	}
	return next
}

// setFaults reads the counts before and after the change, so that no call is missing from a fault's statistics.
func (ps *proxies) setFaults(ctx context.Context, d *dependency, faults []window.ActiveFault) error {
	old := ps.tracker.Applied(d.name)
	if len(old)+len(faults) == 0 {
		return d.proxy.Err()
	}
	if err := ps.readCounts(ctx, d, old); err != nil {
		return err
	}
	var rules []proxymsg.Rule
	now := time.Now()
	for _, f := range faults {
		if rule := f.Rule(now); rule.Lifetime > 0 {
			rules = append(rules, rule)
		}
	}
	if err := askProxy(ctx, func(ctx context.Context) error { return d.proxy.SetRules(ctx, rules) }); err != nil {
		return err
	}
	ps.tracker.SetApplied(now, d.name, faults)
	lifted := slices.DeleteFunc(slices.Clone(old), func(o window.ActiveFault) bool {
		return slices.ContainsFunc(faults, func(f window.ActiveFault) bool { return f.Key() == o.Key() })
	})
	return ps.readCounts(ctx, d, append(lifted, faults...))
}

// readCounts adds a proxy's counts since the last reading to the statistics of the faults that were active meanwhile.
func (ps *proxies) readCounts(ctx context.Context, d *dependency, faults []window.ActiveFault) error {
	return askProxy(ctx, func(ctx context.Context) error {
		counts, err := d.proxy.Counts(ctx)
		if err != nil {
			return err
		}
		for _, f := range faults {
			ps.tracker.AddStats(f, f.StatsBetween(d.counts, counts))
		}
		d.counts = counts
		return nil
	})
}

// askProxy tries a request twice, since a freeze of the agent makes it time out even if the proxy is healthy.
func askProxy(ctx context.Context, request func(context.Context) error) error {
	try := func() error {
		ctx, cancel := context.WithTimeout(ctx, proxyTimeout)
		defer cancel()
		return request(ctx)
	}
	if err := try(); err == nil {
		return nil
	}
	return try()
}
