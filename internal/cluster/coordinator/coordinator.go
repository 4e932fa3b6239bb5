// Package coordinator decides when each run starts, drains and ends, and which agent runs which of its shards.
// Events and the time go in; run records to store come out. It reads no clock and does no I/O.
//
// Every agent of a run has an assignment in the run's record, and acknowledges it in a sample before it is given
// the next. Packages steering, guardrail and verdict size populations, check guardrails and judge the result.
package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// AttachTimeout is how long an attached apply (one that stays to follow its runs) may be silent before they drain.
	AttachTimeout = 3 * time.Second

	// Tick is the longest that a caller may leave between calls of Decide.
	Tick = 250 * time.Millisecond

	// stallThreshold is the pause between calls of Decide from which the coordinator assumes that its own process was
	// frozen, and so does not count the pause as an agent's or an apply's silence.
	stallThreshold = time.Second

	// saveInterval is how often totals are saved. It bounds how many samples a report has to add up.
	saveInterval = time.Minute
)

// Options configure a coordinator.
type Options struct {
	// SharedStore is false for the embedded store, whose only agent never expires.
	SharedStore bool
	// Epoch is the number of the leader term.
	Epoch int64
	// Agent is the agent that the coordinator runs in, on a shared store. Since is when its incarnation began.
	Agent string
	Since time.Time
	// StartDelay is how far ahead a run's start is set, so that every agent learns of it in time.
	StartDelay time.Duration
}

// Coordinator is the state machine that drives the runs of one workspace, for one leader term.
type Coordinator struct {
	options   Options
	workspace *state.Workspace
	agents    map[string]*knownAgent
	// sortedAgents caches agentIDs. It is nil after an agent has been added or removed.
	sortedAgents []string
	// expired holds when each agent expired. newlyExpired are those that TakeExpired has yet to return.
	expired      map[string]time.Time
	newlyExpired []string
	// caughtUp is the time up to which every write has been observed.
	caughtUp time.Time
	// sequence is the position of the latest sample in the store's stream of samples.
	sequence uint64
	// attached holds when each attached apply was last heard from, by id.
	attached map[string]time.Time
	runs     map[string]*run
	pools    map[string]*state.PoolStatus
	// queues are by name. queuesBegun counts the generations that have begun in this term.
	queues      map[string]*queue
	queuesBegun int64
	// ended holds the ids of the runs that have ended.
	ended     map[string]bool
	decidedAt time.Time
}

// Decision is a run's new record. Totals, when set, must be saved before it.
// Both are valid until the coordinator is next used.
type Decision struct {
	Run    *state.Run
	Totals *metrics.Totals
	// Halt, if set, must be written to the workspace's halt latch first.
	Halt *state.Stop
}

func newCoordinator(o Options) *Coordinator {
	return &Coordinator{
		options: o, workspace: &state.Workspace{},
		agents: map[string]*knownAgent{}, attached: map[string]time.Time{}, runs: map[string]*run{}, ended: map[string]bool{},
		pools: map[string]*state.PoolStatus{}, expired: map[string]time.Time{}, queues: map[string]*queue{},
	}
}

// SetWorkspace records what commands have asked for.
func (c *Coordinator) SetWorkspace(now time.Time, w *state.Workspace) {
	c.workspace = w
	attached, ended := map[string]time.Time{}, map[string]bool{}
	for i := range w.Specs {
		spec := &w.Specs[i]
		if c.ended[spec.Run] {
			ended[spec.Run] = true
			continue
		}
		if c.runs[spec.Run] == nil {
			c.runs[spec.Run] = c.newRun(now, spec)
		}
		c.runs[spec.Run].setSpec(spec)
		for _, id := range spec.Attached {
			attached[id] = cmp.Or(c.attached[id], now)
		}
	}
	c.attached, c.ended = attached, ended
}

func (c *Coordinator) newRun(now time.Time, spec *state.RunSpec) *run {
	r := &run{
		Run: spec.NewRun(), progress: map[string]state.Progress{}, sampleSilence: map[string]time.Duration{},
		liveSeconds: liveSeconds{seconds: map[int64]*liveSecond{}}, lastAgentAt: now, changed: true,
	}
	r.Checkpoint.StartSequence = c.sequence
	r.guardrails = guardrail.NewMonitor(r.Run, 0)
	return r
}

// SetThresholds sets the thresholds that a run is judged by.
func (c *Coordinator) SetThresholds(id string, thresholds []*program.Threshold) {
	if r := c.runs[id]; r != nil {
		r.thresholds = thresholds
	}
}

// SetSimulation sets the compiled form of a run's latest revision.
func (c *Coordinator) SetSimulation(id string, s *program.Simulation) {
	if r := c.runs[id]; r != nil {
		r.simulation, r.compileErr = s, nil
		r.guardrails.Configure(s.Guardrails)
	}
}

// SetCompileError says why a run's latest revision could not be compiled. The run is then stopped, since it must not
// continue without its guardrails.
func (c *Coordinator) SetCompileError(id string, why error) {
	if r := c.runs[id]; r != nil {
		r.compileErr = why
	}
}

// UntrackedWindows returns those of the thresholds' time windows for which a run's totals have no sum yet.
func (c *Coordinator) UntrackedWindows(id string, windows []state.Window) []state.Window {
	r := c.runs[id]
	isTracked := func(w state.Window) bool { return r == nil || r.totals.Windows[w] != nil }
	return slices.DeleteFunc(slices.Clone(windows), isTracked)
}

// AddWindows gives a run its metrics so far in each of its thresholds' time windows. Later samples are added to them.
func (c *Coordinator) AddWindows(id string, windows map[state.Window]*metrics.Sum) {
	if r := c.runs[id]; r != nil {
		for w, sum := range windows {
			r.totals.Track(w, sum)
		}
	}
}

// ObserveAttached records a keep-alive from an attached apply.
func (c *Coordinator) ObserveAttached(now time.Time, id string) {
	if _, known := c.attached[id]; known {
		c.attached[id] = now
	}
}

// AddSample counts an agent's sample. sequence is its position in the store's stream of samples.
func (c *Coordinator) AddSample(sequence uint64, s metrics.Sample) {
	c.sequence = max(c.sequence, sequence)
	r := c.runs[s.Run]
	if r == nil {
		return
	}
	r.lastWrite.unsavedSamples++
	c.countQueued(r, sequence, s)
	if sequence <= max(r.Checkpoint.Sequence, r.totals.Sequence) {
		r.replaySample(sequence, s)
	} else {
		r.addSample(sequence, s)
	}
}

// Idle reports whether every run has ended.
func (c *Coordinator) Idle() bool { return len(c.runs) == 0 }

// Decide advances every run as far as it can, and returns the records that must be stored.
func (c *Coordinator) Decide(now time.Time) []Decision {
	sinceLast := now.Sub(c.decidedAt)
	if sinceLast > stallThreshold {
		for id := range c.attached {
			c.attached[id] = now
		}
	}
	c.decidedAt = now
	c.expireAgents(now)
	c.updateQueues()

	var decisions []Decision
	// active holds the simulations that have an unfinished run, which their next run must wait for.
	active := map[string]bool{}
	for _, spec := range c.workspace.Specs {
		r := c.runs[spec.Run]
		if r == nil {
			continue
		}
		r.sumSamples()
		r.enforceMaxDuration(now, sinceLast)
		r.updateQueueAccounts()
		c.step(now, r, active[spec.Simulation] || r.awaitsQueueUser)
		c.publishQueues(r)
		c.checkGuardrails(now, r, sinceLast)
		breachesChanged := r.guardrails.TakeChanged()
		r.changed = r.changed || breachesChanged
		if r.Phase.Ended() {
			delete(c.runs, r.ID)
			c.ended[r.ID] = true
		} else {
			active[spec.Simulation] = true
		}
		r.awaitNextSecond()
		d, due := c.decisionFor(now, r)
		if due {
			decisions = append(decisions, d)
		}
	}
	c.endUnusedQueues()
	return decisions
}

// step makes one run's decisions. mustWait says that an earlier run of its simulation or queues has not ended.
func (c *Coordinator) step(now time.Time, r *run, mustWait bool) {
	agents, cannotRun := c.candidatesFor(now, r)
	c.collectFaultStats(r)
	abandoned := c.checkAbandoned(now, r, agents)
	if abandoned {
		r.closeQueueAccounts()
		Abandon(now, r.spec, r.Run, r.thresholds, &r.totals)
		r.changed = true
		return
	}
	stop := c.findStop(now, r, cannotRun)
	if r.onlyFlushing {
		r.endAfterExport(stop, agents)
		return
	}
	if stop != nil {
		r.stop(stop)
	}
	switch {
	case r.Phase != state.Starting:
		c.stepStarted(now, r, agents)
	case r.Stop != nil:
		r.end()
	case !mustWait:
		r.rebalance(now, agents)
		proxiesUp, proxyStop := c.proxiesReady(now)
		poolsUp, poolStop := c.poolsReady(r)
		if stop := cmp.Or(proxyStop, poolStop); stop != nil {
			r.stop(stop)
			r.end()
		} else if proxiesUp && poolsUp && r.isPrepared(agents) {
			r.Phase, r.StartedAt, r.changed = state.Running, now.Add(c.options.StartDelay), true
		}
	}
}

func (c *Coordinator) stepStarted(now time.Time, r *run, agents candidates) {
	for id := range agents.expired {
		if r.isActive(id) {
			r.steerer.SkipBefore(secondsBegun(now.Sub(r.StartedAt)))
		}
	}
	r.rebalance(now, agents)
	isDone := r.updatePhase()
	if isDone {
		c.finish(now, r, agents)
	}
}

// finish ends a run whose agents are all done, unless it must wait for its proxies, queues or exports.
func (c *Coordinator) finish(now time.Time, r *run, agents candidates) {
	waits := r.mayInjectFaults || r.awaitsQueues(now, c.settleLimit())
	if waits {
		r.Phase, r.changed = state.Draining, r.changed || r.Phase != state.Draining
		return
	}
	for _, transfer := range r.Sharing.Unassigned {
		if transfer.Lost {
			r.noteGap(transfer.At, r.Elapsed, noDestinationReason)
		}
	}
	if r.awaitsExport(agents) {
		r.Phase, r.onlyFlushing, r.changed = state.Draining, true, true
		return
	}
	r.end()
}

// isPrepared reports whether a run is assigned, and every agent that could take part has prepared it.
func (r *run) isPrepared(agents candidates) bool {
	active := r.activeAgents()
	notReady := func(id string) bool { return !agents.isReady(id) }
	return len(active) > 0 && !slices.ContainsFunc(slices.Concat(active, agents.eligible), notReady)
}

// findStop returns a reason to stop a run before its own end, or nil.
func (c *Coordinator) findStop(now time.Time, r *run, cannotRun string) *state.Stop {
	if r.Stop != nil && r.Stop.Lost {
		return nil // nothing that comes later changes why it ended
	}
	if r.spec.Stop != nil {
		return r.spec.Stop
	}
	for _, id := range r.assignedAgents() {
		if a := c.agents[id]; a != nil && a.Failures[r.ID] != "" {
			return state.ErrorStop(a.Failures[r.ID])
		}
	}
	if cannotRun != "" {
		return state.ErrorStop("no agent can run it: " + cannotRun)
	}
	if r.compileErr != nil && r.Phase.Active() {
		return state.ErrorStop(r.compileErr.Error())
	}
	for _, id := range r.spec.Attached {
		if c.silentFor(now, c.attached[id]) > c.allowedSilence(AttachTimeout) {
			return &state.Stop{Reason: "the apply that was attached to it is gone", Early: true}
		}
	}
	return cmp.Or(c.checkExhaustedPools(now, r), c.checkStarved(r))
}
