package node

import (
	"time"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Event is an input of a node. Besides the types in this file, events come from a Request's Do and Fail.
type Event interface{ apply(*Node) }

// Start is a node's first event.
type Start struct{}

func (Start) apply(n *Node) { n.join() }

// Tick says only that time has passed. The driver sends it when Node.NextTimer is due.
type Tick struct{}

func (Tick) apply(*Node) {}

// Signal is a request to terminate, such as SIGTERM.
type Signal struct{ Name string }

func (e Signal) apply(n *Node) { n.signal(e.Name) }

// Halt asks the agent to halt the workspace, as the HTTP API does.
type Halt struct {
	By, Reason string
	// Recorded is called once the store has the halt. Confirmed follows, and says whether the runs ended in time.
	Recorded  func(*state.Halt)
	Confirmed func(ended bool)
}

func (e Halt) apply(n *Node) { n.halt(e) }

// Services describes what the process serves besides the load: the HTTP API, Prometheus metrics (Export) and proxies.
// It is sent whenever that changes.
type Services struct {
	API     state.API
	Export  state.PrometheusStatus
	Proxies state.Proxies
}

func (e Services) apply(n *Node) {
	old := n.services
	n.services = e
	sameProxies := old.Proxies.SameStatus(e.Proxies)
	// Nobody waits for a change in a fault's statistics, so it is sent with the next regular heartbeat.
	if inc := n.activeIncarnation(); inc != nil && (!sameProxies || old.API != e.API || old.Export != e.Export) {
		inc.heartbeat.sendSoon()
		inc.reconcile()
	}
}

// Sample is a sample of a run's figures from a runner's engine.
type Sample struct{ metrics.Sample }

func (e Sample) apply(n *Node) {
	if inc := n.current; inc != nil && e.IsRun() {
		inc.heartbeat.countClients(e.Progress)
		inc.queues.addSample(e.Sample)
	}
}

// ExportFlushed follows each sample with Export.Flushing set, after that has been stored.
type ExportFlushed struct {
	// Agent and Run are those of the sample.
	Agent, Run string
	Dropped    state.Dropped
}

func (e ExportFlushed) apply(n *Node) {
	if inc := n.activeIncarnation(); inc != nil && inc.id == e.Agent {
		inc.publisher.endFlush(e.Run, e.Dropped)
	}
}

// Prepared answers a Prepare effect. The task's Err is set if it failed.
type Prepared struct{ Task *reconciler.Task }

func (e Prepared) apply(n *Node) {
	if inc := n.activeIncarnation(); inc != nil && e.Task == inc.task { // the task may be an earlier incarnation's
		e.Task.Err = inc.noteCompiled(e.Task.Config, e.Task.Err)
		inc.prepared(e.Task)
	}
}

// PoolRequestsReady says that a runner's engine has requests for the pools.
type PoolRequestsReady struct{ Runner RunnerID }

func (e PoolRequestsReady) apply(n *Node) {
	if r := n.current.findRunner(e.Runner); r != nil {
		r.borrow(false)
	}
}

// QueueTrafficReady says that a runner's engine has queue traffic to collect. The node follows it with a command.
type QueueTrafficReady struct{ Runner RunnerID }

func (e QueueTrafficReady) apply(n *Node) {
	if r := n.current.findRunner(e.Runner); r != nil {
		r.inc.queues.noteTraffic(r)
	}
}

// RunnerStopped answers a StopRunner effect, after the runner's last sample. The driver hands over the halted engine,
// so that the node can give back its pool items. Now is the time on the engine's clock.
type RunnerStopped struct {
	Runner RunnerID
	Engine *engine.Engine
	Now    time.Duration
}

func (e RunnerStopped) apply(n *Node) {
	if r := n.current.findRunner(e.Runner); r != nil {
		r.stopped(e.Engine, e.Now)
	}
}

// callback is an event that continues the node's own work, unless its scope has ended meanwhile.
type callback struct {
	scope scope
	run   func()
}

func (e callback) apply(*Node) {
	if !e.scope.ended() {
		e.run()
	}
}
