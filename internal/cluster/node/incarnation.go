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

// sharedClientGrace is how long an agent that exits gracefully waits for the on_stop of its shared clients.
const sharedClientGrace = state.EmbeddedTimeout / 2

// errGracefulStop is the cause of an incarnation's end when nothing has failed.
var errGracefulStop = errors.New("nothing is left to run")

// incarnation is a node's membership of the workspace under one id. Its scope ends when it stops working.
// On a shared store it then signs off, and the node joins again under a new id.
type incarnation struct {
	scope
	id string
	// joinedAt is when its first send deadline began.
	joinedAt time.Time
	// records mirrors the store, without heartbeats, and with only this agent's view of each run.
	records *state.Records
	// confirmedAt is the latest time at which the workspace record was known to be the store's current one.
	confirmedAt time.Time
	// started is set once it sends heartbeats and runs load.
	started bool

	heartbeat  heartbeat
	publisher  publisher
	election   election
	queues     queues
	reconciler *reconciler.Reconciler
	// runner is nil until it is needed, and again after a halt. runners also holds the runners that are stopping.
	runner  *runner
	runners []*runner
	// task is the revision of a run or pool that is being prepared, or nil.
	task *reconciler.Task

	// stopCause is why it stopped working, and finished is set once the runners and the term have ended too.
	stopCause error
	finished  bool
}

// join begins an incarnation: it opens the workspace, watches its records, and reads the store's clock.
func (n *Node) join() {
	inc := &incarnation{scope: n.processScope.child(), id: n.newID()}
	n.onLeave = func() { n.exit(Exit{}) } // it has no shards to hand over yet
	if !n.options.SharedStore {
		inc.openWatch()
		return
	}
	request(inc.scope, write("reopen", func(ctx context.Context, io IO) error {
		if err := io.Reopen(ctx); err != nil {
			return err
		}
		return io.CheckPermissions(ctx)
	}), func(_ none, err error) {
		if err != nil {
			inc.failToJoin(err)
			return
		}
		inc.openWatch()
	})
}

func (inc *incarnation) openWatch() {
	inc.watch(viewOf(inc.id), func(records *state.Records, err error) {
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
	if !inc.sharedStore() || errors.Is(err, state.ErrNewerFormat) {
		n.exit(Exit{Err: err})
		return
	}
	if err.Error() != n.joinError {
		n.joinError = err.Error()
		inc.logf("waiting for the store: %v", err)
	}
	n.processScope.after(rejoinPause, n.join)
}

func (inc *incarnation) begin(clock clockReading) {
	n := inc.node
	n.current, n.joinError, n.onLeave = inc, "", inc.leave
	inc.joinedAt = inc.now()
	inc.reconciler = reconciler.New(inc.id, inc)
	inc.heartbeat.init(inc)
	inc.queues.init(inc)
	inc.publisher = publisher{inc: inc, flushing: map[string]state.Progress{}}
	inc.election.init(inc, clock.store)
	// The embedded agent starts once its term is ready for the first command, sample or heartbeat.
	if inc.sharedStore() {
		inc.heartbeat.updateClockRefusal(clock)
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
	inc.checkFreeSpace(false)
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
		inc.confirmedAt = u.Current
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
	if u.Run != nil || u.Workspace != nil {
		inc.queues.update()
	}
	inc.reconcile()
	inc.election.onUpdate(u)
}

// timeout is the workspace's heartbeat_timeout.
func (inc *incarnation) timeout() time.Duration {
	return inc.records.Workspace.Timeout(inc.sharedStore())
}

// electionProofTimeout returns a timeout for a request that must ride out an election among a shared store's servers.
// The embedded store has no elections, and its requests get no timeout.
func (inc *incarnation) electionProofTimeout(extra time.Duration) time.Duration {
	if !inc.sharedStore() {
		return 0
	}
	return inc.timeout() + extra
}

// updateServices gives the records to the proxies and servers. An agent whose clock is wrong injects no faults, since
// it cannot tell when they start and end.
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

// stop ends all work. The cause is errGracefulStop if nothing has failed.
func (inc *incarnation) stop(cause error) {
	if inc.ended() {
		return
	}
	inc.stopCause = cause
	inc.node.onLeave = func() {}
	inc.election.stepDown()
	if inc.graceful() {
		inc.reconciler.DropAll()
	}
	inc.end()
	inc.queues.noteHalt()
	inc.updateServices()
	inc.reconciler.Halt()
	for _, r := range slices.Clone(inc.runners) {
		r.limitItemReturn()
	}
	inc.finishStopping()
}

func (inc *incarnation) graceful() bool { return errors.Is(inc.stopCause, errGracefulStop) }

// finishStopping completes a stop, once the runners have given their last samples and the term is resigned.
func (inc *incarnation) finishStopping() {
	if !inc.ended() || inc.finished || len(inc.runners) > 0 || inc.election.resigning {
		return
	}
	inc.finished = true
	switch n := inc.node; {
	case !inc.sharedStore() && inc.graceful():
		inc.logf("agent %s is done: %v", inc.id, inc.stopCause)
		n.exit(Exit{Agent: inc.id})
	case !inc.sharedStore():
		n.exit(Exit{Err: inc.stopCause})
	case inc.graceful():
		inc.logf("agent %s has left", inc.id)
		inc.signOff()
	default:
		inc.logf("agent %s has stopped sending: %v", inc.id, inc.stopCause)
		inc.signOff()
	}
}

func (inc *incarnation) compile(s scope, config string, done func(*program.Program, error)) {
	retry(s, read("compile", func(ctx context.Context, io IO) (*program.Program, error) {
		return io.Compile(ctx, config)
	}), func(prog *program.Program, err error) {
		done(prog, inc.noteCompiled(config, err))
	})
}

// noteCompiled says in the heartbeat whether this agent can compile some sources, given the error from trying. It
// returns the error, which on a shared store wraps reconciler.ErrCannotRun if another agent might succeed.
func (inc *incarnation) noteCompiled(config string, err error) error {
	_, unreadable := errors.AsType[UnreadableError](err)
	if unreadable || err == nil {
		inc.heartbeat.setUnreadable(config, unreadable)
	}
	if unreadable && inc.sharedStore() {
		return fmt.Errorf("%w: %w", reconciler.ErrCannotRun, err)
	}
	return err
}

// The methods below make an incarnation a reconciler.Agent.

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
		inc.queues.sealed = inc.queues.sealed || t.Revision.Simulation.Sealed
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
	inc.queues.noteHalt()
}

// Report lists in the heartbeat the runs and pools that are ready, have failed, or cannot run on this agent.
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
