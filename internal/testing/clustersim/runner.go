package clustersim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/plugin/call"
)

// runner steps a real engine on virtual time, against one provider.
type runner struct {
	*process
	id node.RunnerID
	// name distinguishes its clients from those of every other runner.
	name string
	// agent is the incarnation that it belongs to.
	agent  string
	engine *engine.Engine
	// epoch is the time on the machine's clock at which the engine's clock is zero.
	epoch time.Time
	gate  deadline.Gate
	// provider is nil while it is down.
	provider  *provider
	templates []template
	halted    bool

	// replies has an entry for each of the engine's workers. Their number changes at resizeAt, on the engine's clock.
	replies  [][]call.Reply
	resizeAt time.Duration
	commands []func(now time.Duration)
	// task is the revision that the engine is preparing.
	task *reconciler.Task
	// stepAt is the true time of the next step that is scheduled.
	stepAt time.Duration
}

// template is what a provider knows about a call.
type template struct{ run, action string }

func newRunner(p *process, id node.RunnerID) *runner {
	r := &runner{
		process: p, id: id, name: fmt.Sprint(p.name, ".", p.serial), epoch: p.clock(), stepAt: traffic.Never,
		agent: p.agent, replies: make([][]call.Reply, 1), gate: deadline.Gate{Deadline: p.deadline},
		engine: engine.New(engine.Options{Epoch: p.clock(), RemoteQueues: !p.embedded}),
	}
	r.provider = &provider{runner: r}
	return r
}

// prepare takes a while, as starting a provider does.
func (r *runner) prepare(t *reconciler.Task) {
	for _, action := range t.Revision.Simulation.Actions {
		t.Revision.Bindings = append(t.Revision.Bindings, engine.Binding{Template: uint32(len(r.templates))})
		r.templates = append(r.templates, template{t.ID, action.Name})
	}
	r.after(r.between(ms, pick(r.world, 20*ms, 20*ms, 600*ms)), func() {
		if r.halted {
			t.Err = errors.New("the agent has stopped")
			r.post(node.Prepared{Task: t})
			return
		}
		r.task = t
		r.command(func(now time.Duration) { r.engine.Prepare(now, t.ID, t.Seed, t.Revision) })
	})
}

func (r *runner) stop() {
	r.logf("%s halts", r.name)
	r.halted = true
	r.command(func(now time.Duration) {
		r.engine.Halt(now)
		if r.provider != nil {
			r.provider.cancelAll()
		}
		r.provider = nil
		r.stepEngine(now)
		r.engine.AbandonCalls(now, 0)
		r.stepEngine(now)
		r.post(node.RunnerStopped{Runner: r.id, Engine: r.engine, Now: now})
		r.engine = nil
	})
}

// killProvider has the provider die without a reply, and another take its place after a time.
func (r *runner) killProvider(downFor time.Duration) {
	if r.provider == nil || r.halted {
		return
	}
	r.provider.calls, r.provider = nil, nil
	r.command(func(now time.Duration) {
		r.engine.Suspend(now, 0, "provider http stopped unexpectedly")
		r.engine.AbandonCalls(now, 0)
	})
	r.after(downFor, func() {
		r.command(func(now time.Duration) {
			r.provider = &provider{runner: r}
			r.engine.Resume(now, 0)
		})
	})
}

func (r *runner) command(c func(now time.Duration)) {
	r.commands = append(r.commands, c)
	r.stepIn(0)
}

func (r *runner) stepIn(d time.Duration) {
	if at := r.now + max(d, 0); at < r.stepAt {
		r.stepAt = at
		r.after(d, func() {
			if r.stepAt == at {
				r.iterate()
			}
		})
	}
}

// iterate gives the engine the replies and the commands that have come. r.engine is nil once the runner has halted.
func (r *runner) iterate() {
	now, commands := r.clock().Sub(r.epoch), r.commands
	r.stepAt, r.commands = traffic.Never, nil
	if r.engine == nil {
		return
	}
	r.gate.Enforce(r.engine, now, r.clock(), r.deadline)
	if now >= r.resizeAt {
		r.resize(now)
	}
	next := r.stepEngine(now)
	for _, c := range commands {
		if r.engine != nil {
			c(now)
		}
	}
	if len(commands) > 0 && r.engine != nil {
		next = r.stepEngine(now)
	}
	if r.gate.Suspended {
		next = min(next, now+deadline.PollInterval)
	}
	if next != traffic.Never {
		r.stepIn(r.trueTimeUntil(r.epoch.Add(next)))
	}
}

// resize picks another number of workers.
func (r *runner) resize(now time.Duration) {
	workers := pick(r.world, 1, 1, 2, 3)
	r.engine.SetWorkers(now, workers)
	for len(r.replies) < workers {
		r.replies = append(r.replies, nil)
	}
	r.resizeAt = now + r.between(time.Second, 10*time.Second)
}

// stepEngine steps the engine and its workers, and then each that another wakes.
func (r *runner) stepEngine(now time.Duration) (next time.Duration) {
	due, nextOf := make([]int, len(r.replies)), make([]time.Duration, len(r.replies))
	for worker := range due {
		due[worker] = worker
	}
	for len(due) > 0 {
		worker, step := due[0], r.engine.Step
		if worker > 0 {
			step = r.engine.Worker(worker).Step
		}
		replies := r.replies[worker]
		due, r.replies[worker] = due[1:], nil
		out := step(now, replies)
		r.passOn(out)
		nextOf[worker] = out.Next
		for _, woken := range out.Wake {
			if !slices.Contains(due, woken) {
				due = append(due, woken)
			}
		}
	}
	return slices.Min(nextOf)
}

func (r *runner) passOn(out *engine.Output) {
	if r.provider != nil {
		r.provider.deadline = r.gate.Deadline
		for i := range out.Batches {
			r.provider.acceptBatch(&out.Batches[i])
		}
	}
	for _, s := range out.Samples {
		r.post(node.Sample{Sample: s})
	}
	for _, p := range out.Prepared {
		r.task.Err = p.Err
		r.post(node.Prepared{Task: r.task})
	}
	if out.HasPoolRequests {
		r.post(node.PoolRequestsReady{Runner: r.id})
	}
	if out.HasQueueTraffic {
		r.post(node.QueueTrafficReady{Runner: r.id})
	}
}

// provider models a separate process, which keeps running while its agent is frozen.
type provider struct {
	runner   *runner
	deadline deadline.Deadline
	calls    []*attempt
}

// attempt is a call that has no reply yet.
type attempt struct {
	id   uint64
	sent bool
}

func (p *provider) acceptBatch(b *call.Batch) {
	r := p.runner
	for _, c := range b.Calls {
		// The path is /ID/ITEM, and neither needs escaping.
		path := strings.Split(strings.TrimSuffix(string(c.Args), `"}`), "/")
		a, req := &attempt{id: c.ID}, request{template: r.templates[c.Template], client: path[1], item: path[2]}
		req.holder = r.name + "#" + strconv.FormatUint(c.Client, 10)
		if req.action == takerAction {
			r.target.valueOf(req).takenBy = participant{req.run, r.agent}
		}
		p.calls = append(p.calls, a)
		r.schedule(r.between(0, pick(r.world, ms, ms, ms, 20*ms)), func() { p.send(a, req) })
	}
	for _, id := range b.Cancel {
		if i := slices.IndexFunc(p.calls, func(a *attempt) bool { return a.id == id }); i >= 0 {
			p.cancel(p.calls[i])
		}
	}
}

// send sends a call that has waited for a connection.
func (p *provider) send(a *attempt, req request) {
	r := p.runner
	if r.dead || !slices.Contains(p.calls, a) {
		return
	}
	if !p.deadline.Allows(r.clock()) {
		p.cancel(a)
		return
	}
	a.sent = true
	reply, value := r.target.serve(r.agent, req)
	reply.ServiceTime = r.between(5*ms, 60*ms)
	r.schedule(reply.ServiceTime, func() {
		if value != nil && !r.dead && slices.Contains(p.calls, a) {
			value.putBy, value.putAt = participant{req.run, r.agent}, r.now
		}
		p.reply(a, reply)
	})
}

func (p *provider) cancel(a *attempt) {
	if a.sent {
		p.reply(a, call.Reply{Status: call.StatusCancelled})
	} else {
		p.reply(a, call.Reply{Status: call.StatusNotSent})
	}
}

func (p *provider) cancelAll() {
	for len(p.calls) > 0 {
		p.cancel(p.calls[0])
	}
}

func (p *provider) reply(a *attempt, reply call.Reply) {
	if i := slices.Index(p.calls, a); i >= 0 {
		reply.ID, p.calls = a.id, slices.Delete(p.calls, i, i+1)
		replies := &p.runner.replies[call.WorkerOf(a.id)]
		*replies = append(*replies, reply)
		p.runner.stepIn(0)
	}
}
