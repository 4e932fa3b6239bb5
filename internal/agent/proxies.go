package agent

import (
	"context"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/fault/proxyctl"
	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/fault/window"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

const (
	// tendEvery spaces the renewals of faults, and the readings of what they have touched.
	tendEvery = 250 * time.Millisecond
	// listenAgain spaces the attempts at a port that is taken, as by another agent on this machine.
	listenAgain = 2 * time.Second
)

// proxies serves the workspace's dependencies. It outlasts an incarnation and a halt,
// since the service under test calls through them whether or not there is load.
type proxies struct {
	id      string
	log     *log.Logger
	news    atomic.Pointer[proxyNews]
	changed chan struct{}

	// The rest belongs to run.
	posts    map[string]*post
	book     window.Tracker
	opened   chan opening
	starting sync.WaitGroup
}

// proxyNews is what a member has heard. Nothing in it is changed afterwards.
type proxyNews struct {
	window.Input
	member *member
	// restoring is set while a closed pool is, which needs the service whole.
	restoring bool
	// last is set once the member hears no more.
	last bool
}

// post is one dependency at this agent.
type post struct {
	name  string
	order state.DependencySpec
	// proxy is nil unless it is up, and answer is zero until the order has been tried.
	proxy   *proxyctl.Proxy
	answer  state.ProxyStatus
	opening bool
	retry   time.Time
	// counted is the proxy's last reading.
	counted proxymsg.Counts
}

type opening struct {
	post  *post
	proxy *proxyctl.Proxy
	err   error
}

// serveProxies returns what closes them.
func (p *process) serveProxies(ctx context.Context) (stop func()) {
	ps := &p.proxies
	ps.id, ps.log = uuid.NewString()[:8], p.log
	ps.changed, ps.posts, ps.opened = make(chan struct{}, 1), map[string]*post{}, make(chan opening)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { ps.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (ps *proxies) follow(m *member, stored *state.Records) {
	news := &proxyNews{Input: window.Input{Workspace: stored.Workspace, Runs: map[string]*state.Run{}}, member: m}
	for i := range stored.Workspace.Specs {
		order := &stored.Workspace.Specs[i]
		news.Runs[order.Run] = stored.Run(order)
	}
	for name, order := range stored.Workspace.Pools {
		record := stored.Pools[name]
		news.restoring = news.restoring || order.Closed() && record != nil && (record.Busy || record.Revision < order.Revision)
	}
	ps.news.Store(news)
	notify(ps.changed)
}

// unfollow lifts every fault until another member follows.
func (ps *proxies) unfollow() {
	if news := ps.news.Load(); news != nil {
		last := *news
		last.last = true
		ps.news.Store(&last)
		notify(ps.changed)
	}
}

func (ps *proxies) run(ctx context.Context) {
	defer ps.starting.Wait()
	for due := (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			for _, p := range ps.posts {
				ps.close(p)
			}
			return
		case o := <-ps.opened:
			ps.admit(o)
		case <-ps.changed:
		case <-due:
		}
		news := ps.news.Load()
		// Faults come first, so that no halt waits for a proxy to close.
		next := ps.inject(ctx, news)
		ps.reconcile(ctx, news)
		ps.publish(news)
		if due = nil; len(ps.posts) > 0 {
			due = time.After(time.Until(next))
		}
	}
}

// reconcile closes before it opens, since a port may pass from one dependency to another.
func (ps *proxies) reconcile(ctx context.Context, news *proxyNews) {
	if !news.Workspace.EverApplied() {
		return // a store that was emptied must not cut a service off from its dependencies
	}
	orders := news.Workspace.Dependencies
	for name, p := range ps.posts {
		order, wanted := orders[name]
		displaced := slices.ContainsFunc(slices.Collect(maps.Values(orders)), func(o state.DependencySpec) bool { return o.Listen == p.order.Listen })
		switch {
		case wanted && order.Digest == p.order.Digest && (p.proxy != nil || order.Serial == p.order.Serial):
			p.order = order
		case !wanted && !displaced && (news.AnyDraining() || news.restoring):
		default:
			ps.close(p)
			delete(ps.posts, name)
		}
	}
	for name, order := range orders {
		if ps.posts[name] == nil {
			ps.posts[name] = &post{name: name, order: order}
		}
	}
	for _, p := range ps.posts {
		if p.proxy == nil && !p.opening && !time.Now().Before(p.retry) {
			ps.open(ctx, news.member, p)
		}
	}
}

func (ps *proxies) open(ctx context.Context, m *member, p *post) {
	p.opening = true
	config := p.order.Config
	ps.starting.Go(func() {
		proxy, err := m.startProxy(ctx, config, p.name)
		select {
		case ps.opened <- opening{p, proxy, err}:
		case <-ctx.Done():
			if err == nil {
				proxy.Close()
			}
		}
		if err == nil {
			<-proxy.Done()
			notify(ps.changed)
		}
	})
}

func (m *member) startProxy(ctx context.Context, config, name string) (*proxyctl.Proxy, error) {
	d, err := m.dependency(ctx, config, name)
	if err != nil {
		return nil, err
	}
	return proxyctl.Start(ctx, d, host.Options{SocketDir: m.private, Log: m.log.Writer()})
}

func (ps *proxies) admit(o opening) {
	p := o.post
	switch p.opening = false; {
	case ps.posts[p.name] != p:
		if o.err == nil {
			o.proxy.Close()
		}
	case o.err != nil:
		problem := strings.TrimPrefix(o.err.Error(), "dependency."+p.name+": ")
		if problem != p.answer.Problem {
			ps.log.Printf("dependency.%s is not served here: %s", p.name, problem)
		}
		p.answer, p.retry = state.ProxyStatus{Listen: p.order.Listen, Problem: problem}, time.Now().Add(listenAgain)
	default:
		ps.log.Printf("dependency.%s is served at %s", p.name, o.proxy.Address())
		p.proxy, p.answer, p.counted = o.proxy, state.ProxyStatus{Listen: o.proxy.Address()}, proxymsg.Counts{}
	}
}

// close ends a proxy, and its faults with it.
func (ps *proxies) close(p *post) {
	if p.proxy != nil {
		p.proxy.Close()
		p.proxy = nil
		ps.book.SetApplied(time.Now(), p.name, nil)
	}
}

// unserved reports whether this agent has yet to answer for a dependency.
func (m *member) unserved(w *state.Workspace) bool {
	served := m.pulse.standing().Proxies.Status
	for name, order := range w.Dependencies {
		if served[name].Serial != order.Serial {
			return true
		}
	}
	return false
}

// publish hurries the heartbeat only for what others wait on. Tolls go with the next.
func (ps *proxies) publish(news *proxyNews) {
	word := state.Proxies{Process: ps.id, Status: map[string]state.ProxyStatus{}, Runs: ps.book.Reports(news.Input)}
	for name, p := range ps.posts {
		if answer := p.answer; answer != (state.ProxyStatus{}) {
			answer.Serial = p.order.Serial
			word.Status[name] = answer
		}
	}
	pulse := news.member.pulse
	pulse.mu.Lock()
	was := pulse.record.Proxies
	pulse.record.Proxies = word
	pulse.mu.Unlock()
	if !maps.Equal(was.Status, word.Status) || !maps.EqualFunc(was.Runs, word.Runs, func(a, b state.FaultReport) bool { return a.Final == b.Final }) {
		notify(pulse.changed)
		notify(news.member.served)
	}
}
