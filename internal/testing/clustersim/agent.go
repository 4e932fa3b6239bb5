package clustersim

import (
	"errors"
	"time"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	rejoinPause = 250 * ms
	clockEvery  = 10 * time.Second
	lastWords   = 3 * time.Second
)

// agent is one incarnation, wired as package agent wires it. It is a duty.Host.
type agent struct {
	*scope
	state  *state.Records
	duties *reconciler.Member
	runner *runner

	record    state.Agent
	heartbeat *membership.Heartbeat
	grant     membership.Grant
	// beats counts the heartbeats that have begun; beating is set while one is out, and amended if the record has changed since.
	beats            int
	beating, amended bool

	// queue holds the samples that follow the delivered ones.
	queue     []metrics.Sample
	delivered int

	election coordinator.Election
	// leader is set during a campaign or a term; there is no other before standAt.
	leader  *leader
	standAt time.Duration
}

func (m *machine) incarnate() {
	a := &agent{scope: m.process.child(), record: state.Agent{ID: m.newID(m.name), Timeout: m.timeout}}
	var from snapshot
	var storeNow time.Time
	a.ask(time.Second, atStore(func() { from, storeNow = m.store.snapshot(), m.trueTime() }), func(answered bool) {
		if !answered {
			m.process.after(rejoinPause, m.incarnate)
			return
		}
		a.state, a.duties = from.Records, reconciler.New(a.record.ID, a)
		a.record.Since = a.clock()
		a.election.ObserveInitialLease(a.clock(), storeNow, from.Lease)
		a.heartbeat = membership.NewHeartbeat(a.clock(), m.timeout, true)
		a.renewGrant()
		a.checkClock(func(answered bool) {
			if answered {
				a.join(from)
			} else {
				m.process.after(rejoinPause, m.incarnate)
			}
		})
	})
}

func (a *agent) join(from snapshot) {
	a.agent = a
	a.note("%s joins %s", a.record.ID, a.record.Refused)
	a.beat()
	a.every(clockEvery, func() { a.checkClock(func(bool) {}) })
	a.watch(from, false, a.hear)
	a.do(a.reconcile)
}

func (a *agent) checkClock(done func(answered bool)) {
	var stored time.Time
	before := a.clock()
	a.ask(2*time.Second, atStore(func() { stored = a.trueTime() }), func(answered bool) {
		if answered {
			a.record.Refused = membership.JudgeClock(a.record.Refused, before, stored, a.clock())
		}
		done(answered)
	})
}

func (a *agent) beat() {
	if a.heartbeat.Ended(a.clock()) {
		a.end("it had no heartbeat")
		return
	}
	a.beats, a.beating, a.amended = a.beats+1, true, false
	a.record.SendUntil = a.heartbeat.Until()
	began, record, number := a.clock(), a.record, a.beats
	a.reckon(func() { a.heartbeat.Declare(began, a.timeout) })
	a.ask(a.timeout/2, atStore(func() { a.store.putAgent(record) }), func(stored bool) {
		pause := retryPause
		if a.beating = false; stored {
			a.reckon(func() { a.heartbeat.Stored(a.clock(), began) })
			pause = membership.BeatEvery(a.timeout)
		}
		if a.amended {
			pause = 0
		}
		a.beatAfter(pause-a.clock().Sub(began), number)
	})
}

// beatAfter does nothing if another heartbeat has followed that of a number by then.
func (a *agent) beatAfter(d time.Duration, number int) {
	a.after(d, func() {
		if a.beats == number {
			a.beat()
		}
	})
}

func (a *agent) amend() {
	if a.amended = true; !a.beating {
		a.beatAfter(0, a.beats)
	}
}

func (a *agent) reckon(hear func()) {
	before := a.heartbeat.Until()
	if hear(); !a.heartbeat.Until().Equal(before) {
		a.renewGrant()
	}
}

func (a *agent) renewGrant() {
	a.grant = a.grant.Renewed(a.clock(), a.heartbeat.Until())
	a.noteRight(a.grant.Until.Sub(epoch) - a.skew)
}

func (a *agent) hear(e entry) {
	_ = a.state.Apply(e.Update) // the model's watches do not fail
	a.election.ObserveLease(a.clock(), e.Lease)
	if !e.Current.IsZero() {
		a.election.SetCaughtUp(e.Current)
		a.reckon(func() { a.heartbeat.HearCurrent(a.clock(), e.Current) })
	}
	if a.runner != nil && e.Pool != nil {
		a.runner.hearPool(e.Pool)
	}
	a.reconcile()
	if a.leader == nil && a.now >= a.standAt && a.election.ShouldCampaign() && a.record.Refused == "" && !a.heartbeat.Ended(a.clock()) {
		a.campaign()
	}
}

func (a *agent) reconcile() {
	a.duties.Reconcile(reconciler.Records{Workspace: a.state.Workspace, Runs: a.state.Runs, Pools: a.state.Pools})
}

func (a *agent) Prepare(t *reconciler.Task) reconciler.Runner {
	if a.runner == nil {
		a.runner = newRunner(a)
	}
	r, program := a.runner, a.programs[t.Config]
	if t.Order != nil {
		t.Revision.Simulation = program.Simulation(t.Order.Simulation)
	} else {
		t.Pool = program.Pool(t.Restores)
		t.Revision.Simulation = t.Pool.Restoration
	}
	for _, action := range t.Revision.Simulation.Actions {
		t.Revision.Bindings = append(t.Revision.Bindings, engine.Binding{Template: uint32(len(r.templates))})
		r.templates = append(r.templates, template{t.Run, action.Name})
	}
	done := func(err error) {
		a.after(0, func() {
			t.Err = err
			a.duties.Prepared(t)
			a.reconcile()
		})
	}
	a.after(a.between(ms, pick(a.world, 20*ms, 20*ms, 600*ms)), func() {
		if r.halted {
			done(errors.New("the agent has stopped"))
		} else {
			r.prime(t, done)
		}
	})
	return r
}

func (a *agent) Halt() {
	a.runner.post(a.runner.halt)
	a.runner = nil
}

func (a *agent) Tell(ready []string, failures, unable map[string]string) {
	a.record.Ready, a.record.Failures, a.record.CannotRun = ready, failures, unable
	a.amend()
}

func (a *agent) Skip(run string) {
	a.send(metrics.Sample{Progress: state.Progress{Run: run, Stage: state.StageDone}, Metrics: new(metrics.Set)})
}

func (a *agent) NewID() string { return a.newID("") }

func (a *agent) send(s metrics.Sample) {
	s.Agent = a.record.ID
	if a.queue = append(a.queue, s); len(a.queue) == 1 {
		a.after(0, func() {
			a.deliver(a.scope, func(all bool) {
				if !all {
					a.end("figures could not be stored")
				}
			})
		})
	}
}

// deliver empties the queue, one sample at a time.
func (a *agent) deliver(in *scope, done func(all bool)) {
	if len(a.queue) == 0 {
		done(true)
		return
	}
	s, n := a.queue[0], a.delivered+1
	in.insist(a.timeout, atStore(func() { a.store.putSample(n, s) }), func(stored bool) {
		if !stored {
			done(false)
			return
		}
		a.queue, a.delivered = a.queue[1:], n
		a.deliver(in, done)
	})
}

// end is for an incarnation that cannot go on. The next one follows.
func (a *agent) end(why string) {
	a.happened["lapse"]++
	a.stop(why)
	for i := range a.queue {
		a.queue[i].MarkInterrupted()
	}
	a.bidFarewell(false, func() { a.process.after(rejoinPause, a.incarnate) })
}

func (a *agent) stop(why string) {
	a.note("%s has stopped sending: %s", a.record.ID, why)
	if a.leader != nil {
		a.leader.stepDown(why)
	}
	if r := a.runner; r != nil {
		a.duties.Halt()
		r.turn()
	}
	a.over = true
}

// bidFarewell waits for the store, and gives it the last samples and the last heartbeat.
func (a *agent) bidFarewell(graceful bool, done func()) {
	record, process := a.record, a.process
	record.Gone, record.Leaving, record.Ready = true, graceful, nil
	if record.SendUntil = a.heartbeat.Until(); a.clock().Before(record.SendUntil) {
		record.SendUntil = a.clock()
	}
	process.insist(healing, atStore(func() {}), func(bool) {
		a.deliver(process, func(bool) {
			process.insist(lastWords, atStore(func() { a.store.putAgent(record) }), func(bool) { done() })
		})
	})
}
