package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// sharedClientGrace is how long an agent that exits in good order waits for the on_stop of its shared clients.
const sharedClientGrace = state.EmbeddedTimeout / 2

// errIdle ends an incarnation in good order.
var errIdle = errors.New("nothing is left to run")

// incarnation is a node's membership of the workspace under one id. Its scope ends when it stops working.
// On a shared store it then signs off, and the node joins again under a new id.
type incarnation struct {
	scope
	id string
	// since is when it began to have the right to send.
	since time.Time
	// records follows the store, without heartbeats.
	records *state.Records
	// confirmed is the latest time at which the workspace record was known to be the store's current one.
	confirmed time.Time
	// started is set once it sends heartbeats and runs load.
	started bool

	heartbeat  heartbeat
	publisher  publisher
	election   election
	reconciler *reconciler.Reconciler
	// runner is nil until it is needed, and again after a halt. runners also holds those that are stopping.
	runner  *runner
	runners []*runner
	// task is the one that is being prepared, or nil.
	task *reconciler.Task

	// cause is why it stopped working, and finished is set once the runners and the term have ended too.
	cause    error
	finished bool
}

// join begins an incarnation: it opens the workspace, watches its records, and reads the store's clock.
func (n *Node) join() {
	inc := &incarnation{scope: n.process.child(), id: n.newID()}
	n.onLeave = func() { n.exit(Exit{}) } // it has nothing to hand over yet
	if !n.options.SharedStore {
		inc.openWatch()
		return
	}
	request(inc.scope, write("reopen", func(ctx context.Context, h IO) error {
		if err := h.Reopen(ctx); err != nil {
			return err
		}
		return h.CheckPermissions(ctx)
	}), func(_ none, err error) {
		if err != nil {
			inc.failToJoin(err)
			return
		}
		inc.openWatch()
	})
}

func (inc *incarnation) openWatch() {
	inc.watch(false, func(records *state.Records, err error) {
		if err != nil {
			inc.failToJoin(err)
			return
		}
		inc.records = records
		inc.readClock(func(c clockReading, err error) {
			if err != nil {
				inc.failToJoin(err)
				return
			}
			inc.begin(c)
		})
	}, inc.onUpdate)
}

// failToJoin tries again, unless waiting cannot help.
func (inc *incarnation) failToJoin(err error) {
	n := inc.node
	inc.end()
	if !inc.shared() || errors.Is(err, state.ErrNewerFormat) {
		n.exit(Exit{Err: err})
		return
	}
	if err.Error() != n.joinError {
		n.joinError = err.Error()
		inc.logf("waiting for the store: %v", err)
	}
	n.process.after(rejoinPause, n.join)
}

func (inc *incarnation) begin(clock clockReading) {
	n := inc.node
	n.current, n.joinError, n.onLeave = inc, "", inc.leave
	inc.since = inc.now()
	inc.reconciler = reconciler.New(inc.id, inc)
	inc.heartbeat.init(inc)
	inc.publisher.init(inc)
	inc.election.init(inc, clock.store)
	// The embedded agent starts once its term is ready for the first command, sample or heartbeat.
	if inc.shared() {
		inc.heartbeat.judgeClock(clock)
		inc.logf("agent %s has joined", inc.id)
		inc.start()
	}
	inc.election.campaignIfDue()
}

func (inc *incarnation) start() {
	inc.started = true
	inc.updateServices()
	inc.reconcile()
	inc.heartbeat.start()
	inc.checkRoom(false)
}

func (inc *incarnation) onUpdate(u state.Update) {
	oldTimeout := inc.timeout()
	err := inc.records.Apply(u)
	switch joined := inc.node.current == inc; {
	case err != nil && joined:
		inc.stop(err)
		return
	case err != nil:
		inc.failToJoin(err)
		return
	case !joined:
		return
	}
	if !u.Current.IsZero() {
		inc.confirmed = u.Current
		inc.heartbeat.confirm(u.Current)
	} else {
		inc.updateServices()
	}
	if inc.timeout() != oldTimeout {
		inc.heartbeat.sendSoon()
	}
	if u.Pool != nil && inc.runner != nil {
		inc.runner.poolChanged(u.Pool)
	}
	inc.reconcile()
	inc.election.onUpdate(u)
}

// timeout is the workspace's heartbeat_timeout.
func (inc *incarnation) timeout() time.Duration { return inc.records.Workspace.Timeout(inc.shared()) }

// outlastElection returns a timeout for a request that must ride out an election among a shared store's servers.
// The embedded store has no elections, and its requests get no timeout.
func (inc *incarnation) outlastElection(more time.Duration) time.Duration {
	if !inc.shared() {
		return 0
	}
	return inc.timeout() + more
}

// updateServices forbids faults at an agent whose clock is wrong, since it cannot tell when their windows are.
func (inc *incarnation) updateServices() {
	if inc.started {
		inc.emit(UpdateServices{Records: inc.records, InjectFaults: !inc.ended() && inc.heartbeat.record.Refused == ""})
	}
}

func (inc *incarnation) reconcile() {
	if !inc.started {
		return
	}
	proxiesPending := false
	for name, spec := range inc.records.Workspace.Dependencies {
		proxiesPending = proxiesPending || inc.node.services.Proxies.Status[name].Serial != spec.Serial
	}
	inc.reconciler.Reconcile(inc.records, proxiesPending)
}

// stop ends all work, for a cause that is errIdle if the agent exits in good order.
func (inc *incarnation) stop(cause error) {
	if inc.ended() {
		return
	}
	inc.cause = cause
	inc.node.onLeave = func() {}
	inc.election.stepDown()
	if inc.graceful() {
		inc.reconciler.DropAll()
	}
	inc.end()
	inc.updateServices()
	inc.reconciler.Halt()
	for _, r := range slices.Clone(inc.runners) {
		r.limitReturns()
	}
	inc.finishStopping()
}

func (inc *incarnation) graceful() bool { return errors.Is(inc.cause, errIdle) }

// finishStopping goes on from stop, once the runners have given their last samples and the term is resigned.
func (inc *incarnation) finishStopping() {
	if !inc.ended() || inc.finished || len(inc.runners) > 0 || inc.election.resigning {
		return
	}
	inc.finished = true
	switch n := inc.node; {
	case !inc.shared() && inc.graceful():
		inc.logf("agent %s is done: %v", inc.id, inc.cause)
		n.exit(Exit{Agent: inc.id})
	case !inc.shared():
		n.exit(Exit{Err: inc.cause})
	case inc.graceful():
		inc.logf("agent %s has left", inc.id)
		inc.signOff()
	default:
		inc.logf("agent %s has stopped sending: %v", inc.id, inc.cause)
		inc.signOff()
	}
}

func (inc *incarnation) compile(s scope, config string, done func(*program.Program, error)) {
	retry(s, read("compile", func(ctx context.Context, h IO) (*program.Program, error) {
		return h.Compile(ctx, config)
	}), func(prog *program.Program, err error) {
		done(prog, inc.noteCompiled(config, err))
	})
}

// noteCompiled says in the heartbeat whether this agent can compile some sources, given the error from trying. It
// returns the error, which on a shared store wraps reconciler.ErrCannotRun if the failure is this agent's own.
func (inc *incarnation) noteCompiled(config string, err error) error {
	_, unreadable := errors.AsType[UnreadableError](err)
	if unreadable || err == nil {
		inc.heartbeat.setUnreadable(config, unreadable)
	}
	if unreadable && inc.shared() {
		return fmt.Errorf("%w: %w", reconciler.ErrCannotRun, err)
	}
	return err
}

// The methods below make an incarnation the reconciler's Host.

// Prepare compiles a task's sources, and has the runner prepare it.
func (inc *incarnation) Prepare(t *reconciler.Task) reconciler.Runner {
	if inc.runner == nil {
		inc.runner = inc.startRunner()
	}
	r := inc.runner
	inc.task = t
	inc.compile(inc.scope, t.Config, func(prog *program.Program, err error) {
		if err == nil {
			err = t.SelectSimulation(prog)
		}
		if err == nil && r.stopping {
			err = errors.New("the agent has stopped")
		}
		if err != nil {
			t.Err = err
			inc.prepared(t)
			return
		}
		inc.emit(Prepare{Runner: r.id, Task: t})
	})
	return r
}

func (inc *incarnation) prepared(t *reconciler.Task) {
	if t.Err != nil && t.Wanted() {
		inc.logf("%v", t.Err)
	}
	inc.reconciler.Prepared(t)
	inc.reconcile()
}

// Halt stops the runner.
func (inc *incarnation) Halt() {
	grace := time.Duration(0)
	if inc.graceful() {
		grace = sharedClientGrace
	}
	inc.runner.stop(grace)
	inc.runner = nil
}

// Report puts the state of the preparations into the heartbeat.
func (inc *incarnation) Report(ready []string, failures, cannotRun map[string]string) {
	record := &inc.heartbeat.record
	record.Ready, record.Failures, record.CannotRun = ready, failures, cannotRun
	inc.heartbeat.sendSoon()
}

// Skip tells the coordinator that this agent will not begin a run.
func (inc *incarnation) Skip(run string) {
	inc.publisher.add(metrics.Sample{
		Progress: state.Progress{Run: run, Stage: state.StageDone}, Metrics: new(metrics.Set),
	})
}

// NewID returns a random id.
func (inc *incarnation) NewID() string { return inc.node.newID() }
