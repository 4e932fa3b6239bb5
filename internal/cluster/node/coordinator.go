package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// sampleWait is how long to wait for a sample before asking whether the store still has it.
const sampleWait = time.Second

// coordinatorLoop feeds the coordinator from the store, and stores its decisions. It works in rounds: it takes all the
// updates and samples that have come, decides once, and stores the result. Anything that arrives during a round waits
// for the next round, because a decision is valid only until the coordinator is next used. A round begins once a tick,
// or sooner if what has come is urgent.
type coordinatorLoop struct {
	term        *term
	coordinator *coordinator.Coordinator
	// inherited is what the store held when the term began.
	inherited coordinator.StoredState
	timer     *timer
	// runConfigs holds, by run, the digest of the sources whose thresholds and guardrails the coordinator has.
	runConfigs map[string]string

	updates []timedUpdate
	samples []numberedSample
	// urgency is the highest among the first ratedUpdates and ratedSamples.
	urgency                    coordinator.Urgency
	ratedUpdates, ratedSamples int
	// roundBegan is when the last round began.
	roundBegan time.Time
	// lastSequence is the sequence number of the last sample that has come, and onSample is called for each.
	lastSequence uint64
	onSample     func()
	// silence is how long the loop has waited for a stored sample since the last one came.
	silence time.Duration
	// busy is set before the first round and during each.
	busy bool
}

type timedUpdate struct {
	state.Update
	receivedAt time.Time
}

type numberedSample struct {
	metrics.Sample
	sequence uint64
}

// StoredStateOf returns the state that a new coordinator resumes from, given the records and the previous leader lease.
func StoredStateOf(records *state.Records, previous *state.LeaderLease) coordinator.StoredState {
	stored := coordinator.StoredState{
		Workspace: records.Workspace, Runs: maps.Clone(records.Runs), Agents: maps.Clone(records.Agents),
		Pools: maps.Clone(records.Pools), Totals: map[string]*metrics.Totals{}, PreviousLease: previous,
	}
	for id, run := range stored.Runs {
		if !run.Phase.Ended() {
			stored.Runs[id] = run.Clone() // the coordinator changes it
		}
	}
	return stored
}

func newCoordinatorLoop(t *term) *coordinatorLoop {
	c := &coordinatorLoop{
		term: t, inherited: StoredStateOf(t.records, t.previousLease), runConfigs: map[string]string{}, busy: true,
	}
	c.timer = t.newTimer(c.beginRound)
	return c
}

// history is what a term reads of the store besides its records.
type history struct {
	lastSample uint64
	totals     map[string]*metrics.Totals
	storeNow   time.Time
}

func historyOp(runs map[string]*state.Run) operation[history] {
	return read("history", func(ctx context.Context, io IO) (past history, err error) {
		past.totals = map[string]*metrics.Totals{}
		if past.lastSample, err = io.LastSampleSequence(ctx); err != nil {
			return past, err
		}
		for id, run := range runs {
			if run.Phase.Ended() {
				continue
			}
			if past.totals[id], err = io.SavedTotals(ctx, id); err != nil {
				return past, err
			}
		}
		past.storeNow, err = io.Now(ctx)
		return past, err
	})
}

// takeOver resumes the runs of earlier terms, and disarms the schedules that were left without an agent.
func (c *coordinatorLoop) takeOver(done func()) {
	t := c.term
	request(t.scope, historyOp(c.inherited.Runs), then(t, func(past history) {
		c.inherited.Sequence, c.inherited.Totals = past.lastSample, past.totals
		options := coordinator.Options{
			SharedStore: t.sharedStore(), Epoch: t.epoch(), Since: t.inc.joinedAt, StartDelay: t.node.options.StartDelay,
		}
		if t.sharedStore() {
			options.Agent = t.inc.id
		}
		c.coordinator, c.lastSequence = coordinator.Resume(options, t.now(), past.storeNow, c.inherited)
		hasSchedules := len(c.inherited.Workspace.Schedules) > 0
		if !t.sharedStore() || !hasSchedules || !c.inherited.SchedulesLost(past.storeNow, t.inc.joinedAt) {
			c.watchSamples(done)
			return
		}
		request(t.scope, changeOp("lose schedules", func(w *state.Workspace) bool {
			w.LoseSchedules()
			return true
		}), then(t, func(*state.Workspace) { t.readWorkspace(func() { c.watchSamples(done) }) }))
	}))
}

func (c *coordinatorLoop) watchSamples(done func()) {
	t, after := c.term, c.lastSequence
	request(t.scope, write("watch samples", func(ctx context.Context, io IO) error {
		return io.WatchSamples(ctx, after, func(sequence uint64, s metrics.Sample, err error) {
			io.Post(callback{t.scope, func() { c.receive(numberedSample{s, sequence}, err) }})
		})
	}), then(t, func(none) { done() }))
}

func (c *coordinatorLoop) receive(s numberedSample, err error) {
	if err != nil {
		c.term.fail(err)
		return
	}
	c.samples, c.lastSequence, c.silence = append(c.samples, s), s.sequence, 0
	if c.onSample != nil {
		c.onSample()
	}
	c.scheduleRound()
}

// start begins the first round, once every sample that is now in the store has arrived.
func (c *coordinatorLoop) start() {
	c.roundBegan = c.term.now()
	c.awaitSamples(func() { c.loadSpecs(c.inherited.Workspace, 0, func() { c.feed(nil) }) })
}

func (c *coordinatorLoop) onUpdate(u state.Update) {
	if u.Lease == nil && u.Run == nil { // the leader wrote lease and run records itself
		c.updates = append(c.updates, timedUpdate{u, c.term.now()})
		c.scheduleRound()
	}
}

// scheduleRound sets the time of the next round by the most urgent of the updates and samples that are waiting.
func (c *coordinatorLoop) scheduleRound() {
	if c.busy || c.term.ended() {
		return
	}
	for ; c.ratedUpdates < len(c.updates); c.ratedUpdates++ {
		c.urgency = max(c.urgency, c.coordinator.UpdateUrgency(c.updates[c.ratedUpdates].Update))
	}
	for ; c.ratedSamples < len(c.samples); c.ratedSamples++ {
		c.urgency = max(c.urgency, c.coordinator.SampleUrgency(&c.samples[c.ratedSamples].Progress))
	}
	c.timer.set(c.coordinator.Interval(c.urgency) - c.term.now().Sub(c.roundBegan))
}

func (c *coordinatorLoop) beginRound() {
	updates := c.updates
	c.updates, c.busy, c.roundBegan = nil, true, c.term.now()
	c.urgency, c.ratedUpdates, c.ratedSamples = coordinator.Routine, 0, 0
	// These updates can expire an agent, which must not happen before its last samples have arrived.
	mayExpire := func(u timedUpdate) bool { return !u.Current.IsZero() || u.Agent != nil && u.Agent.Gone }
	if slices.ContainsFunc(updates, mayExpire) {
		c.awaitSamples(func() { c.feed(updates) })
	} else {
		c.feed(updates)
	}
}

// awaitSamples calls done once every sample that is now in a shared store has arrived. No guardrail is judged
// meanwhile, so it ends the term if none comes for a heartbeat timeout. The next term watches the samples afresh.
func (c *coordinatorLoop) awaitSamples(done func()) {
	t := c.term
	if !t.sharedStore() || c.coordinator.Idle() {
		done()
		return
	}
	last := read("last sample", func(ctx context.Context, io IO) (uint64, error) { return io.LastSampleSequence(ctx) })
	request(t.scope, last, then(t, func(last uint64) {
		timeout := t.newTimer(func() {
			c.onSample, c.silence = nil, c.silence+sampleWait
			if c.silence > t.inc.timeout() {
				t.fail(errors.New("the store has samples that it does not deliver"))
				return
			}
			c.awaitSamples(done)
		})
		timeout.set(sampleWait)
		c.onSample = func() {
			if c.lastSequence >= last {
				c.onSample = nil
				timeout.stop()
				done()
			}
		}
		c.onSample()
	}))
}

// feed gives the coordinator some updates, and the samples that have come. If a sample says that a run is stopping, it
// first reads the workspace: the sample may have overtaken the halt or the drain that caused it, and be mistaken for
// the run's planned end.
func (c *coordinatorLoop) feed(updates []timedUpdate) {
	t, samples := c.term, c.samples
	c.samples = nil
	applyAndDecide := func() {
		for _, s := range samples {
			c.coordinator.AddSample(s.sequence, s.Sample)
		}
		for _, u := range updates {
			c.apply(u)
		}
		c.storeDecisions(c.coordinator.Decide(t.now()))
	}
	if !slices.ContainsFunc(updates, func(u timedUpdate) bool { return u.Workspace != nil }) &&
		!slices.ContainsFunc(samples, func(s numberedSample) bool { return s.Stage >= state.StageDraining }) {
		applyAndDecide()
		return
	}
	t.readWorkspace(func() {
		c.coordinator.SetWorkspace(t.now(), t.records.Workspace)
		c.loadSpecs(t.records.Workspace, 0, applyAndDecide)
	})
}

func (c *coordinatorLoop) apply(u timedUpdate) {
	switch {
	case u.Agent != nil:
		c.coordinator.ObserveAgent(u.receivedAt, u.Agent)
	case !u.Current.IsZero():
		c.coordinator.SetCaughtUp(u.Current)
	case u.Pool != nil:
		c.coordinator.ObservePool(u.Pool)
	case u.AttachedApply != "":
		c.coordinator.ObserveAttached(u.receivedAt, u.AttachedApply)
	}
}

// loadSpecs gives the coordinator the thresholds and simulation of each run in w.Specs[index:] with changed sources.
func (c *coordinatorLoop) loadSpecs(w *state.Workspace, index int, done func()) {
	t := c.term
	if index == len(w.Specs) {
		done()
		return
	}
	spec := &w.Specs[index]
	next := func() { c.loadSpecs(w, index+1, done) }
	if t.records.Run(spec).Phase.Ended() || c.runConfigs[spec.Run] == spec.Config {
		next()
		return
	}
	c.runConfigs[spec.Run] = spec.Config
	c.loadThresholds(spec, func() {
		t.compile(t.scope, spec.Config, func(prog *program.Program, err error) {
			var sim *program.Simulation
			if err == nil {
				sim, err = reconciler.Simulation(prog, spec.Simulation, spec.SearchStep)
			}
			if err != nil {
				c.coordinator.SetCompileError(spec.Run, err)
			} else {
				c.coordinator.SetSimulation(spec.Run, sim)
			}
			next()
		})
	})
}

// loadThresholds gives the coordinator a run's thresholds. A failure is only logged: the reconciler most likely cannot
// load these sources either, and fails the run with the cause. Without thresholds the run cannot pass in any case.
func (c *coordinatorLoop) loadThresholds(spec *state.RunSpec, done func()) {
	t := c.term
	finish := func(err error) {
		if err != nil {
			t.logf("run %s: %v", spec.Run, err)
		}
		done()
	}
	retry(t.scope, read("thresholds", func(ctx context.Context, io IO) ([]*program.Threshold, error) {
		return io.Thresholds(ctx, spec)
	}), func(thresholds []*program.Threshold, err error) {
		c.coordinator.SetThresholds(spec.Run, thresholds)
		windows := c.coordinator.UntrackedWindows(spec.Run, verdict.Windows(thresholds))
		if len(windows) == 0 {
			finish(err)
			return
		}
		retry(t.scope, totalsOp(spec.Run, windows...), func(totals *metrics.Totals, err error) {
			if err == nil {
				c.coordinator.AddWindows(spec.Run, totals.Windows)
			}
			finish(err)
		})
	})
}

func totalsOp(run string, windows ...state.Window) operation[*metrics.Totals] {
	return read("totals", func(ctx context.Context, io IO) (*metrics.Totals, error) {
		return io.Totals(ctx, run, windows...)
	})
}

// storeDecisions writes each decision in turn: the halt latch if it asks for one, then the run's totals and record.
func (c *coordinatorLoop) storeDecisions(decisions []coordinator.Decision) {
	t := c.term
	if len(decisions) == 0 {
		c.removeAgents(c.coordinator.TakeExpired())
		return
	}
	switch d := &decisions[0]; {
	case d.Halt != nil:
		halt := *d.Halt
		d.Halt = nil
		t.changeWorkspace("latch", func(w *state.Workspace) bool {
			w.Latch(halt)
			return true
		}, then(t, func(*state.Workspace) { c.storeDecisions(decisions) }))
	case d.Totals != nil:
		totals := d.Totals
		d.Totals = nil
		put := write("totals", func(ctx context.Context, _ IO) error { return t.writer.PutTotals(ctx, d.Run.ID, totals) })
		retry(t.scope, put, func(_ none, err error) {
			then(t, func(none) { c.storeDecisions(decisions) })(none{}, TolerateUnsavedTotals(d.Run, err))
		})
	default:
		put := write("run", func(ctx context.Context, _ IO) error { return t.writer.PutRun(ctx, d.Run) })
		retry(t.scope, put, then(t, func(none) {
			if run := d.Run; run.Phase.Ended() {
				t.logf("run %s of %s: %s (%s)", run.ID, run.Simulation, run.Result, run.Reason)
				delete(c.runConfigs, run.ID)
			}
			c.storeDecisions(decisions[1:])
		}))
	}
}

// TolerateUnsavedTotals returns the error from saving a run's totals, unless the store is full, so that the run can
// still end. Its figures then expire with its samples, so it does not count as passed.
func TolerateUnsavedTotals(run *state.Run, err error) error {
	if !errors.Is(err, state.ErrFull) {
		return err
	}
	if !run.Phase.Ended() {
		return nil // checkFreeSpace drains it
	}
	reason := "its totals could not be saved, because " + err.Error()
	run.Gaps = append(run.Gaps, state.Gap{At: run.Elapsed, Reason: reason})
	if run.Result == state.ResultPassed {
		run.Result, run.Reason = state.ResultStopped, "incomplete: "+reason
	}
	return nil
}

// removeAgents takes back the items of agents that have expired, removes their records, and ends the round.
func (c *coordinatorLoop) removeAgents(expired []string) {
	t := c.term
	if len(expired) > 0 {
		id := expired[0]
		t.logf("agent %s is gone", id)
		delete(t.records.Agents, id)
		t.allocator.expire(id)
		remove := write("remove agent", func(ctx context.Context, io IO) error { return io.RemoveAgent(ctx, id) })
		request(t.scope, remove, then(t, func(none) { c.removeAgents(expired[1:]) }))
		return
	}
	t.tookOver, c.busy = true, false
	t.idle.update()
	c.scheduleRound()
}
