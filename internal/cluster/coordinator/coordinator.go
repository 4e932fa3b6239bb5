// Package coordinator decides who runs what, and when each run starts, drains
// and ends, and with what result. Events and the time go in; records to store
// come out. It reads no clock and does no I/O.
package coordinator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// AttachTimeout is how long an attached apply may be silent before its runs drain.
	AttachTimeout = 3 * time.Second

	// Tick is the longest that a caller may leave between calls of Decide.
	Tick = 250 * time.Millisecond

	// stallAfter is a pause between decisions so long that the coordinator itself must
	// have been frozen, and cannot hold others' silence against them.
	stallAfter = time.Second

	// saveEvery bounds how many samples a report has to add up.
	saveEvery = time.Minute
)

// Options tune a coordinator to its store.
type Options struct {
	// SharedStore is unset for the embedded store, whose one agent never expires.
	SharedStore bool
	// Epoch is the coordinator's term.
	Epoch int64
	// Agent is the coordinator's own, on a shared store, and Since is when that incarnation began.
	Agent string
	Since time.Time
	// StartDelay is how far ahead a run's start is set, so that every agent hears of it in time.
	StartDelay time.Duration
}

// Coordinator follows one workspace.
type Coordinator struct {
	options   Options
	workspace *state.Workspace
	agents    map[string]*knownAgent
	// expired holds when each agent did; unnamed are those that Expired has yet to return.
	expired      map[string]time.Time
	newlyExpired []string
	// caughtUp is the time up to which everything has been heard.
	caughtUp time.Time
	// sequence is the place of the latest sample.
	sequence uint64
	// attached are by id, with when each was last heard.
	attached map[string]time.Time
	runs     map[string]*run
	pools    map[string]*state.PoolStatus
	// ended holds the runs that need nothing more.
	ended     map[string]bool
	decidedAt time.Time
}

// Decision is a run's new record. Totals, when set, must be saved before it.
// Both are valid until the coordinator is next used.
type Decision struct {
	Run    *state.Run
	Totals *metrics.Totals
	// Halt, when set, must first be given to the workspace's latch.
	Halt *state.Stop
}

// New returns a coordinator for a workspace whose earlier runs have all ended.
func New(o Options, earlier []string) *Coordinator {
	c := &Coordinator{
		options: o, workspace: &state.Workspace{},
		agents: map[string]*knownAgent{}, attached: map[string]time.Time{}, runs: map[string]*run{}, ended: map[string]bool{},
		pools: map[string]*state.PoolStatus{}, expired: map[string]time.Time{},
	}
	for _, id := range earlier {
		c.ended[id] = true
	}
	return c
}

// SetWorkspace takes in what commands have asked for.
func (c *Coordinator) SetWorkspace(now time.Time, w *state.Workspace) {
	c.workspace = w
	attached, ended := map[string]time.Time{}, map[string]bool{}
	for i := range w.Specs {
		o := &w.Specs[i]
		if ended[o.Run] = c.ended[o.Run]; ended[o.Run] {
			continue
		}
		if c.runs[o.Run] == nil {
			c.runs[o.Run] = c.newRun(now, o)
		}
		c.runs[o.Run].setSpec(o)
		for _, id := range o.Attached {
			if attached[id] = c.attached[id]; attached[id].IsZero() {
				attached[id] = now
			}
		}
	}
	c.attached, c.ended = attached, ended
}

func (c *Coordinator) newRun(now time.Time, spec *state.RunSpec) *run {
	r := &run{
		Run: spec.NewRun(), progress: map[string]state.Progress{}, sampleSilence: map[string]time.Duration{},
		lastAgentAt: now, changed: true,
	}
	r.Checkpoint.StartSequence = c.sequence
	r.guardrails = guardrail.NewMonitor(r.Run, 0)
	return r
}

// SetThresholds says how a run is to be judged.
func (c *Coordinator) SetThresholds(id string, thresholds []*program.Threshold) {
	if r := c.runs[id]; r != nil {
		r.thresholds = thresholds
	}
}

// SetSimulation gives a run what its latest revision compiled to.
func (c *Coordinator) SetSimulation(id string, s *program.Simulation) {
	if r := c.runs[id]; r != nil {
		r.simulation, r.compileErr = s, nil
		r.guardrails.Configure(s.Guardrails)
	}
}

// SetCompileError says why a run's latest revision could not be compiled. The
// run does not go on without its guardrails.
func (c *Coordinator) SetCompileError(id string, why error) {
	if r := c.runs[id]; r != nil {
		r.compileErr = why
	}
}

// UntrackedWindows returns those of some windows that a run has no sum for.
func (c *Coordinator) UntrackedWindows(id string, windows []state.Window) []state.Window {
	r := c.runs[id]
	return slices.DeleteFunc(slices.Clone(windows), func(w state.Window) bool { return r == nil || r.totals.Windows[w] != nil })
}

// AddWindows takes in what the history holds of the windows that a run's
// thresholds judge. Later samples are added to them.
func (c *Coordinator) AddWindows(id string, windows map[state.Window]*metrics.Sum) {
	if r := c.runs[id]; r != nil {
		for w, sum := range windows {
			r.totals.Track(w, sum)
		}
	}
}

// ObserveAttached takes in a sign of life from an attached apply.
func (c *Coordinator) ObserveAttached(now time.Time, id string) {
	if _, known := c.attached[id]; known {
		c.attached[id] = now
	}
}

// AddSample takes in an agent's figures, by their place in the history.
func (c *Coordinator) AddSample(sequence uint64, s metrics.Sample) {
	c.sequence = max(c.sequence, sequence)
	r := c.runs[s.Run]
	if r == nil {
		return
	}
	if r.lastWrite.unsaved++; sequence <= max(r.Checkpoint.Sequence, r.totals.Sequence) {
		r.replaySample(sequence, s)
	} else {
		r.addSample(sequence, s)
	}
}

// Idle reports whether every run has ended.
func (c *Coordinator) Idle() bool { return len(c.runs) == 0 }

// Decide moves every run on as far as it can, and returns those that changed.
func (c *Coordinator) Decide(now time.Time) []Decision {
	sinceLast := now.Sub(c.decidedAt)
	if sinceLast > stallAfter {
		for id := range c.attached {
			c.attached[id] = now
		}
	}
	c.decidedAt = now
	c.expireAgents(now)

	var decisions []Decision
	// going holds the simulations with a run that a later one has to wait for.
	active := map[string]bool{}
	for _, o := range c.workspace.Specs {
		r := c.runs[o.Run]
		if r == nil {
			continue
		}
		r.enforceMaxDuration(now, sinceLast)
		c.step(now, r, active[o.Simulation])
		c.checkGuardrails(now, r, sinceLast)
		breachesChanged := r.guardrails.TakeChanged()
		r.changed = r.changed || breachesChanged
		if r.Phase.Ended() {
			delete(c.runs, r.ID)
			c.ended[r.ID] = true
		} else {
			active[o.Simulation] = true
		}
		if d, due := c.decisionFor(now, r); due {
			decisions = append(decisions, d)
		}
	}
	return decisions
}

func (c *Coordinator) step(now time.Time, r *run, mustWait bool) {
	agents, cannotRun := c.candidatesFor(now, r)
	c.collectFaultStats(r)
	if c.checkAbandoned(now, r, agents) {
		Abandon(now, r.spec, r.Run, r.thresholds, &r.totals)
		r.changed = true
		return
	}
	if stop := c.findStop(now, r, cannotRun); stop != nil {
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
	if slices.ContainsFunc(r.activeAgents(), func(id string) bool { return slices.Contains(agents.expired, id) }) {
		r.steerer.SkipBefore(secondsBegun(now.Sub(r.StartedAt)))
	}
	r.rebalance(now, agents)
	r.updatePhase()
}

// isPrepared reports whether a run is dealt, and every agent that could share it is ready.
func (r *run) isPrepared(agents candidates) bool {
	active := r.activeAgents()
	return len(active) > 0 && !slices.ContainsFunc(slices.Concat(active, agents.eligible), func(id string) bool { return !agents.isReady(id) })
}

// findStop returns the reason, if there is one, to end a run from outside.
func (c *Coordinator) findStop(now time.Time, r *run, cannotRun string) *state.Stop {
	if r.Stop != nil && r.Stop.Lost {
		return nil // nothing that comes later changes why it ended
	}
	if r.spec.Stop != nil {
		return r.spec.Stop
	}
	for _, id := range slices.Sorted(maps.Keys(r.Assignments)) {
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
	return c.checkExhaustedPools(now, r)
}
