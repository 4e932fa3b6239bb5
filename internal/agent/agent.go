// Package agent is the process that sends load. It runs a node.Node, which makes every decision, and carries out the
// node's effects with goroutines, sockets and real clocks.
package agent

import (
	"context"
	cryptorand "crypto/rand"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/output/otlp"
	"github.com/simload/simload/internal/output/webhook"
	"github.com/simload/simload/internal/state"
)

// Platform is the OS and architecture that a provider's binary must be built for.
const Platform = runtime.GOOS + "/" + runtime.GOARCH

// maxQueuedJobs is how many log lines, or notices, may wait to be written.
const maxQueuedJobs = 1024

// agent holds a process's resources, and drives its node.
type agent struct {
	// folder and socket are zero for an agent of a cluster.
	folder datadir.Folder
	// workspace is the name of the workspace that the agent works for.
	workspace string
	socket    *store.Socket

	log      *log.Logger
	store    *store.Store
	programs *programs
	api      *apiServer
	exporter exporter
	otlp     otlpExport
	proxies  *proxies
	webhooks *webhook.Sender
	gauges   gauges
	checks   *checkWriter

	deadline runner.Deadline
	// runners belongs to the goroutine that steps the node.
	runners map[node.RunnerID]*agentRunner
	// signalled is set once the process was asked to end.
	signalled bool
	// notReady is the latest result of Node.NotReadyReason.
	notReady atomic.Pointer[string]
	// workers is what each runner may use.
	workers runner.Workers
	// background counts the goroutines that carry out effects.
	background sync.WaitGroup
	// The log and the notices each have a worker, so that a full pipe cannot keep the node from halting.
	logWorker, noticeWorker *worker

	// mu guards the events that wait for the node, and the latest Services event.
	mu       sync.Mutex
	events   []node.Event
	services node.Services
	wakeups  chan struct{}
}

func newAgent(version string, logTo io.Writer) *agent {
	logger := log.New(logTo, "", log.LstdFlags|log.LUTC)
	return &agent{
		log: logger, webhooks: webhook.NewSender(logger), otlp: otlpExport{Exporter: otlp.New(version, logger)},
		runners: map[node.RunnerID]*agentRunner{}, wakeups: make(chan struct{}, 1),
	}
}

// run steps a node until it exits.
func (a *agent) run(o node.Options, signals <-chan os.Signal) node.Exit {
	var err error
	if a.workers, err = runner.WorkersFromEnv(); err != nil {
		return node.Exit{Err: err}
	}
	o.Random, o.Process = newRandom(), state.Agent{PID: os.Getpid(), Platform: Platform, Cores: a.workers.Most}
	o.Process.Host, _ = os.Hostname() // the heartbeat can do without it
	n := node.New(o)

	a.proxies = startProxies(a.programs, &a.deadline, func(p state.Proxies) {
		a.updateServices(func(s *node.Services) { s.Proxies = p })
	})
	a.exporter.start(a.log, func(e state.PrometheusStatus) { a.updateServices(func(s *node.Services) { s.Export = e }) })
	a.logWorker, a.noticeWorker = startWorker(), startWorker()
	a.checks = startCheckWriter(a.store, func(text string) { a.carryOut(node.Log{Text: text}) })
	defer func() {
		a.proxies.close()
		a.exporter.close()
		a.background.Wait()
		a.checks.close()
		a.noticeWorker.close()
		a.logWorker.close()
	}()
	a.updateServices(func(s *node.Services) { s.API = a.api.record() })
	a.post(node.Start{})

	timer := time.NewTimer(traffic.Never)
	defer timer.Stop()
	for {
		select {
		case <-a.wakeups:
		case <-timer.C:
			a.post(node.Tick{})
		case signal := <-signals:
			a.signalled = true
			a.post(node.Signal{Name: signal.String()})
		}
		for _, event := range a.takeEvents() {
			for _, effect := range n.Step(time.Now(), event) {
				if exit, isExit := effect.(node.Exit); isExit {
					return exit
				}
				a.carryOut(effect)
			}
		}
		a.notReady.Store(new(n.NotReadyReason()))
		if next, ok := n.NextTimer(); ok {
			timer.Reset(time.Until(next))
		}
	}
}

func (a *agent) carryOut(effect node.Effect) {
	switch e := effect.(type) {
	case node.Request:
		a.background.Go(func() { a.serve(e) })
	case node.SetDeadline:
		a.deadline.Set(e.Until)
	case node.StartRunner:
		a.startRunner(e.Runner)
	case node.Prepare:
		a.prepare(a.runners[e.Runner], e.Task)
	case node.Command:
		a.command(a.runners[e.Runner], e)
	case node.Drain:
		a.runners[e.Runner].Drain(e.Run)
	case node.StopRunner:
		a.stopRunner(e)
	case node.UpdateServices:
		a.proxies.update(e)
		link := a.api.setWorkspace(e.Records.Workspace)
		a.updateServices(func(s *node.Services) { s.API.Link = link })
		a.exporter.setWorkspace(e.Records.Workspace)
		a.otlp.setWorkspace(e.Records.Workspace, a.programs)
	case node.Notify:
		a.noticeWorker.add(func() { a.notify(e) })
	case node.Reply:
		go e.Send()
	case node.Log:
		a.logWorker.add(func() { a.log.Print(e.Text) })
	}
}

func (a *agent) serve(r node.Request) {
	ctx := r.Context
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.Timeout)
		defer cancel()
	}
	a.post(r.Do(ctx, nodeIO{a.store, a}))
}

// post queues an event for the node, unless it is nil. It never blocks, and is safe for concurrent use.
func (a *agent) post(e node.Event) {
	if e != nil {
		a.mu.Lock()
		a.events = append(a.events, e)
		a.mu.Unlock()
		runner.Wake(a.wakeups)
	}
}

func (a *agent) takeEvents() []node.Event {
	a.mu.Lock()
	defer a.mu.Unlock()
	events := a.events
	a.events = nil
	return events
}

// updateServices posts a Services event if change makes it differ from the last.
func (a *agent) updateServices(change func(*node.Services)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.services
	change(&a.services)
	if !reflect.DeepEqual(a.services, old) {
		a.events = append(a.events, a.services)
		runner.Wake(a.wakeups)
	}
}

func (a *agent) notify(e node.Notify) {
	e.Notice.Workspace = a.workspace
	if e.Workspace != nil {
		e.Notice.Dashboard = a.api.DashboardLink(a.api.token.Link(e.Workspace))
	}
	env := &expr.Env{Params: e.Simulation.Params, Getenv: os.LookupEnv, NowNanos: time.Now().UnixNano()}
	for _, block := range e.Simulation.Notify {
		var address string
		v, err := block.URL.Eval(env)
		if err == nil {
			address, err = v.AsString()
		}
		if err != nil {
			// The error could quote the URL, which is a secret.
			a.log.Printf("simulation %s: notify %q: the url at %s cannot be evaluated; is its env() set?",
				e.Simulation.Name, block.Kind, block.URL.Range())
			continue
		}
		hook := webhook.Endpoint{
			Kind: block.Kind, URL: strings.TrimSpace(address), Mention: block.Mention, Links: block.Links,
		}
		a.webhooks.Send(hook, e.Notice)
	}
}

// worker runs jobs in order, on a goroutine of its own.
type worker struct {
	jobs chan func()
	done chan struct{}
}

func startWorker() *worker {
	w := &worker{jobs: make(chan func(), maxQueuedJobs), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		for job := range w.jobs {
			job()
		}
	}()
	return w
}

// add drops the job if the queue is full.
func (w *worker) add(job func()) {
	select {
	case w.jobs <- job:
	default:
	}
}

// close waits a moment for the jobs that are left.
func (w *worker) close() {
	close(w.jobs)
	select {
	case <-w.done:
	case <-time.After(time.Second):
	}
}

// newRandom returns a cryptographically secure source.
func newRandom() *rand.Rand {
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // it never fails
	return rand.New(rand.NewChaCha8(seed))
}

// NewRunIDAndSeed returns an id and a seed for a new run.
func NewRunIDAndSeed(now time.Time) (id string, seed int64) {
	return node.NewRunIDAndSeed(now, newRandom())
}
